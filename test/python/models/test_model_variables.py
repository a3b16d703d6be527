"""Checkpoints, and the state that a model keeps."""

import concurrent.futures

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same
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


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize(
    "update",
    [
        lambda weight: weight.assign(weight * 3),
        lambda weight: weight.assign_add([1.0]),
        lambda weight: v1.scatter_update(weight, [0], [7.0]),
    ],
)
def test_a_saved_value_that_the_init_op_changes_is_not_used(tmp_path, update, resource):
    with old_graph(), v1.Session() as session:
        weight, x = v1.Variable([2.0], name="weight", use_resource=resource), v1.placeholder(tf.float32, [])
        session.run(weight.initializer)
        save_old_model(
            session, tmp_path / "model", {"x": x}, {"y": weight * x}, main_op=tf.group(update(weight))
        )
    with pytest.raises(RuntimeError, match="'weight' has no saved value"):
        tensorspool.load(tmp_path / "model")


def test_a_graph_that_was_not_frozen_says_so(tmp_path):
    with old_graph() as graph:
        tf.multiply(reference_variable(2.0, "weight"), v1.placeholder(tf.float32), "y")
    with pytest.raises(RuntimeError, match="'weight' has no saved value"):
        tensorspool.load(write_graph(graph, tmp_path), outputs=["y"])
