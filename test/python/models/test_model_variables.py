"""Checkpoints, and the state that a model keeps."""

import concurrent.futures

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, run_python
from saving import (
    Recurrent,
    check_old_graph,
    normal,
    old_graph,
    reference_variable,
    save_old_model,
    save_recurrent,
    v1,
    write_graph,
)

import tensorspool


def test_state_lasts_until_it_is_reset(recurrent):
    model, module = tensorspool.load(recurrent), Recurrent()
    calls = [normal(length, 3, seed=length) for length in (4, 4, 2, 0, 7)]
    wanted = [module(steps) for steps in calls]
    assert_same([model(steps=steps) for steps in calls], wanted)
    model.reset()
    assert_same(model(steps=calls[0]), wanted[0])


def test_arrays_are_not_shared_with_variables(tmp_path):
    module = tf.Module()
    module.last = tf.Variable([0.0, 0.0])

    @tf.function(input_signature=[tf.TensorSpec([2], name="x")])
    def swap(x):
        before = module.last.read_value()
        return {"before": before, "now": module.last.assign(x)}

    tf.saved_model.save(module, str(tmp_path), swap)
    model, x = tensorspool.load(tmp_path), np.float32([1, 2])
    for array in [*model(x=x).values(), x]:
        array[:] = 9
    np.testing.assert_array_equal(model(x=x)["before"], [1, 2])
    model.reset()
    np.testing.assert_array_equal(model(x=x)["before"], [0, 0])


def test_one_function_may_read_a_constant_and_a_changing_variable(tmp_path):
    module = tf.Module()
    module.fixed, module.count = tf.Variable(10), tf.Variable(0)
    read = tf.function(lambda handle: tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.int32))

    @tf.function(input_signature=[])
    def step():
        module.count.assign_add(1)
        return {"y": read(module.fixed.handle) + read(module.count.handle)}

    tf.saved_model.save(module, str(tmp_path), step)
    model = tensorspool.load(tmp_path)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: model()["y"], range(200))) == list(range(11, 211))


@pytest.mark.parametrize("resource", [False, True])
def test_old_variables_are_updated(tmp_path, resource):
    def build():
        x, i = v1.placeholder(tf.float32, [2]), v1.placeholder(tf.int32, [1])
        total, rows, steps = (
            v1.Variable(value, use_resource=resource) for value in (normal(2), normal(3, 2), 0)
        )

        def count(k):
            with tf.control_dependencies([v1.assign_add(steps, k)]):
                return [k + 1]

        done = tf.while_loop(lambda k: k < 4, count, [0])
        with tf.control_dependencies(
            [v1.assign(total, total * 0.5 + x), v1.scatter_add(rows, i, [x]), *done]
        ):
            return [x, i], [total + 0, tf.gather(rows, [0, 2]), steps + 0]

    check_old_graph(build, tmp_path, (normal(2), [0]), (normal(2, seed=1), [2]))


def test_a_reference_variable_is_updated_only_in_the_branch_taken(tmp_path):
    def build():
        p, count = v1.placeholder(tf.bool, []), reference_variable(5)
        return [p], [tf.cond(p, lambda: v1.assign_sub(count, 2) + 0, lambda: count + 100)]

    check_old_graph(build, tmp_path, (True,), (False,), (True,))


def test_a_reference_variable_as_a_predicate(tmp_path):
    def build():
        x, training = v1.placeholder(tf.float32, []), reference_variable(True)

        def step(i, y):
            return i + 1, tf.cond(training, lambda: y * 2, lambda: y - x)

        first = tf.cond(training, lambda: tf.cond(training, lambda: x + 1, lambda: x), lambda: x * 3)
        looped = tf.while_loop(lambda i, y: i < 3, step, [0, first])[1]
        with tf.control_dependencies([looped]):
            flipped = v1.assign(training, x > 0)
        return [x], [looped, tf.cond(flipped, lambda: x + 10, lambda: x - 10)]

    check_old_graph(build, tmp_path, (1.0,), (-2.0,), (3.0,))


def test_partitioned_variables(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [1, 150])
        parts = [
            v1.get_variable(f"w{axis}", [150, 150], partitioner=v1.fixed_size_partitioner(3, axis))
            for axis in (0, 1)
        ]
        return [x], [x @ part for part in parts]

    check_old_graph(build, tmp_path, (normal(1, 150),))


def test_a_checkpoint_whose_tensors_are_cut_across_shards(tmp_path):
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=16)
    save_recurrent(tmp_path, experimental_sharding_callback=policy)
    assert len(list(tmp_path.glob("variables/*.data-*"))) > 3
    assert_same(tensorspool.load(tmp_path)(steps=normal(3, 3)), Recurrent()(normal(3, 3)))


def test_variables_of_every_dtype(tmp_path):
    dtypes = [
        "bool",
        "int8",
        "uint8",
        "int16",
        "int32",
        "int64",
        "uint64",
        "float16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ]
    module = tf.Module()
    module.values = {dtype: tf.Variable(np.array([[0, 1, 77]]).astype(dtype)) for dtype in dtypes}
    read = tf.function(lambda: {key: value.read_value() for key, value in module.values.items()}, [])
    tf.saved_model.save(module, str(tmp_path), read)
    assert_same(tensorspool.load(tmp_path)(), read())


def test_local_variables_start_from_their_constant_initialisers(tmp_path):
    with old_graph(), v1.Session() as session:
        small, large = (
            reference_variable(tf.ones([size]), collections=[v1.GraphKeys.LOCAL_VARIABLES])
            for size in (2, 2000)
        )
        x = v1.placeholder(tf.float32, [])
        y = tf.reduce_sum(v1.assign_add(small, [x, x])) + tf.reduce_sum(large)
        save_old_model(
            session, tmp_path / "model", {"x": x}, {"y": y}, main_op=v1.local_variables_initializer()
        )
    model = tensorspool.load(tmp_path / "model")
    assert [model(x=1.0)["y"] for _ in range(2)] == [2004, 2006]


def assign_in_a_branch(weight):
    return tf.cond(weight[0] > 1, lambda: weight.assign([9.0]) + 0, lambda: tf.zeros([1]))


def assign_in_a_loop(weight):
    def step(i):
        with tf.control_dependencies([weight.assign_add([1.0])]):
            return [i + 1]

    return tf.while_loop(lambda i: i < 3, step, [0])


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize(
    ("update", "want"),
    [
        (lambda weight: weight.assign(weight * 3), 6),
        (lambda weight: weight.assign_add([1.0]), 3),
        (lambda weight: v1.scatter_update(weight, [0], [7.0]), 7),
        (assign_in_a_branch, 9),
        (assign_in_a_loop, 5),
    ],
)
def test_the_init_op_runs_once_after_the_checkpoint_is_restored(tmp_path, update, want, resource):
    with old_graph(), v1.Session() as session:
        weight, x = v1.Variable([2.0], name="weight", use_resource=resource), v1.placeholder(tf.float32, [])
        session.run(weight.initializer)
        save_old_model(
            session, tmp_path / "model", {"x": x}, {"y": weight * x}, main_op=tf.group(update(weight))
        )
    model = tensorspool.load(tmp_path / "model")
    assert model(x=1.0)["y"] == want
    model.reset()
    assert model(x=2.0)["y"] == 2 * want


def test_an_init_op_that_calls_one_function_twice(tmp_path):
    @tf.function
    def set_to(handle, value):
        tf.raw_ops.AssignVariableOp(resource=handle, value=value)
        return value

    with tf.Graph().as_default(), v1.Session() as session:
        first, second = v1.Variable(1.0), v1.Variable(2.0)
        session.run(v1.global_variables_initializer())
        calls = [set_to(each.handle, tf.constant(value)) for each, value in [(first, 10.0), (second, 20.0)]]
        save_old_model(
            session,
            tmp_path / "model",
            {"x": (x := v1.placeholder(tf.float32))},
            {"y": first + second + x},
            main_op=tf.group(calls),
        )
    assert tensorspool.load(tmp_path / "model")(x=0.0)["y"] == 30


def test_the_init_op_runs_at_the_first_call_and_only_as_far_as_needed(tmp_path):
    with old_graph(), v1.Session() as session:
        weight, other, x = reference_variable(2.0), reference_variable(1), v1.placeholder(tf.float32, [])
        session.run(v1.global_variables_initializer())
        failing = weight.assign(tf.debugging.check_numerics(weight / 0, "at the start"))
        unsupported = other.assign(tf.size(tf.io.matching_files("*")))
        save_old_model(
            session, tmp_path / "model", {"x": x}, {"y": weight * x}, main_op=tf.group(failing, unsupported)
        )
    model = tensorspool.load(tmp_path / "model")
    for _ in range(2):
        with pytest.raises(ValueError, match="at the start"):
            model(x=1.0)


@pytest.mark.parametrize("resource", [False, True])
def test_variables_of_one_name_in_two_containers_are_two(tmp_path, resource):
    def build():
        x, variables = v1.placeholder(tf.float32, []), []
        for container, value in [("left", 1.0), ("right", 20.0)]:
            with v1.container(container):
                variables.append(v1.Variable(value, use_resource=resource))
            variables[-1].op._set_attr("shared_name", v1.AttrValue(s=b"weight"))
        return [x], [variables[0] * x + variables[1]]

    check_old_graph(build, tmp_path, (3.0,))


def test_stateless_numbers_that_xla_would_draw_are_refused(tmp_path):
    module = tf.Module()
    draw = tf.function(lambda seed: tf.random.stateless_uniform([3], seed))
    fused = tf.function(lambda seed: draw(seed) + 1, jit_compile=True)
    doubled = tf.function(lambda seed: seed * 2, jit_compile=True)
    bodies = {"inside": fused, "beside": lambda seed: draw(doubled(seed))}
    signatures = {
        name: tf.function(lambda seed, body=body: {"y": body(seed)}).get_concrete_function(
            tf.TensorSpec([2], tf.int32, "seed")
        )
        for name, body in bodies.items()
    }
    tf.saved_model.save(module, str(tmp_path), signatures)
    with pytest.raises(tensorspool.UnsupportedError, match="jit_compile=True"):
        tensorspool.load(tmp_path, signature="inside")
    assert_same(tensorspool.load(tmp_path, signature="beside")(seed=[1, 2]), {"y": draw(tf.constant([2, 4]))})


def test_seeded_draws_go_on_when_another_shape_is_compiled(tmp_path):
    noisy = tf.function(
        lambda x: {"y": x + tf.random.uniform([], seed=3)}, input_signature=[tf.TensorSpec([None], name="x")]
    )
    tf.saved_model.save(tf.Module(), str(tmp_path), noisy)
    ours, theirs = tensorspool.load(tmp_path), tf.saved_model.load(tmp_path).signatures["serving_default"]
    for length in (2, 3, 2, 4):
        assert_same(ours(x=np.zeros(length, np.float32)), theirs(x=tf.zeros(length)))


def test_a_child_forked_during_a_call(tmp_path):
    module = tf.Module()
    module.begun, module.ended = tf.Variable(0), tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int64, "steps")])
    def work(steps):
        module.begun.assign_add(1)
        _, x = tf.while_loop(lambda i, x: i < steps, lambda i, x: (i + 1, tf.sin(x)), (steps * 0, 1.0))
        with tf.control_dependencies([x]):
            return {"x": x, "open": module.begun - module.ended.assign_add(1)}

    tf.saved_model.save(module, str(tmp_path), work)
    script = """
        import os, signal, sys, threading, time, tensorspool
        model = tensorspool.load(sys.argv[1])
        model(steps=1)

        def fork_during(steps, check):
            threading.Thread(target=model, args=[{"steps": steps}], daemon=True).start()
            time.sleep(0.1)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if check() else 1)
            assert os.waitpid(child, 0)[1] == 0

        def is_whole():
            return model(steps=1)["open"] == 0

        def refuses_until_reset():
            try:
                return model(steps=1) and False
            except RuntimeError as error:
                model.reset()
                return "forked" in str(error) and is_whole()

        fork_during(10**7, is_whole)
        fork_during(2**62, refuses_until_reset)
    """
    run_python(script, tmp_path)


def test_a_graph_that_was_not_frozen_says_so(tmp_path):
    with old_graph() as graph:
        tf.multiply(reference_variable(2.0, "weight"), v1.placeholder(tf.float32), "y")
    with pytest.raises(RuntimeError, match="'weight' has no saved value"):
        tensorspool.load(write_graph(graph, tmp_path), outputs=["y"])
