"""How `enable()` cuts a graph into compiled parts, and what it leaves between them."""

import concurrent.futures
import contextlib
import json
import socket
import threading

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, normal, run_python
from enabled import check_enabled, many_small_ops, smooth

import tensorspool

v1 = tf.compat.v1


@pytest.mark.parametrize(
    "activation",
    [
        tf.identity,
        tf.nn.relu,
        tf.nn.relu6,
        tf.nn.elu,
        tf.nn.leaky_relu,
        tf.nn.gelu,
        lambda x: tf.nn.gelu(x, approximate=True),
        lambda x: x * tf.sigmoid(x),
        lambda x: tf.tanh(tf.sin(tf.exp(x))),
    ],
)
def test_ops_that_grappler_has_fused(activation):
    @tf.function
    def layers(x, weights, filters, bias):
        for _ in tf.range(3):
            x = tf.reshape(activation(tf.nn.bias_add(tf.reshape(x, [8, 3]) @ weights, bias)), [1, 2, 4, 3])
            x = activation(tf.nn.bias_add(tf.nn.conv2d(x, filters, 1, "SAME"), bias))
        return x

    args = normal(0, 1, 2, 4, 3), normal(1, 3, 3) / 2, normal(2, 2, 2, 3, 3) / 4, normal(3, 3)
    assert "fallback" not in check_enabled(lambda: layers(*args), calls=1, tolerance=1e-4)


@pytest.mark.parametrize("rank", [2, 4])
def test_an_addition_that_grappler_has_fused_as_a_bias(rank):
    @tf.function
    def layers(x, weights, bias):
        for _ in tf.range(3):
            x = tf.nn.relu((x @ weights if rank == 2 else tf.nn.conv2d(x, weights, 1, "SAME")) + bias)
        return x

    sizes = [2] * (rank - 2)
    args = normal(0, *sizes, 4, 3), normal(1, *sizes, 3, 3) / 2, normal(2, *[1] * (rank - 1), 3)
    check_enabled(lambda: layers(*args), calls=1, tolerance=1e-4)


def test_branches_and_cases():
    @tf.function
    def wander(x):
        for step in tf.range(-1, 9):
            x = tf.switch_case(
                step % 5 - 1, [lambda x=x: x + 1, lambda x=x: smooth(x), lambda x=x: tf.tanh(x)]
            )
            if x[0] > 1:
                x -= 0.5
        return x

    check_enabled(lambda: wander(normal(0, 3)), calls=1)


def test_a_loop_inside_one_that_tensorflow_keeps():
    queue = tf.queue.FIFOQueue(9, tf.float32, [[6]])

    @tf.function
    def relay(x):
        seen = tf.TensorArray(tf.float32, 3)
        for step in tf.range(3):
            queue.enqueue(smooth(x))
            x = queue.dequeue()
            seen = seen.write(step, x)
        return seen.stack()

    assert "its Queue" in check_enabled(lambda: relay(normal(0, 6)), calls=3)


def test_an_op_of_tensorflows_between_a_loop_and_its_gradient():
    @tf.custom_gradient
    def detour(x):
        return tf.reshape(
            tf.numpy_function(np.sin, [x], tf.float32), x.shape
        ), lambda slope: slope * tf.cos(x)

    @tf.function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = detour(tf.scan(lambda a, b: tf.tanh(a * b + 1), x)) ** 2
        return tape.gradient(y, x)

    assert "fallback" not in check_enabled(lambda: slope(normal(0, 6, 2)), calls=2)


def test_two_holders_of_one_lock_are_not_joined():
    section = tf.CriticalSection()

    @tf.function
    def both(x, y):
        return section.execute(lambda: smooth(x)), section.execute(lambda: smooth(y))

    check_enabled(lambda: both(normal(0, 6), normal(1, 6)), calls=2)


def test_a_loop_reads_its_variable_between_the_writes_around_it():
    def program():
        gain = tf.Variable(0.5)

        @tf.function
        def twice(x):
            gain.assign_add(0.25)
            first = tf.scan(lambda a, b: gain * a + b, x)
            gain.assign(gain * 2)
            return first, tf.scan(lambda a, b: gain * a + b, x), gain.assign_sub(1.0)

        return twice(normal(0, 6)), twice(normal(1, 6))

    check_enabled(program, calls=4)


def test_a_loop_that_updates_variables():
    def program():
        table, steps = tf.Variable(normal(0, 5, 2)), tf.Variable(0)

        @tf.function
        def train():
            for row in tf.range(20):
                table.scatter_nd_add([[row % 5]], [tf.gather(table, steps % 3)])
                steps.assign_add(1)

        train()
        return table.numpy(), steps.numpy()

    check_enabled(program, calls=1)


def test_a_loop_ends_once_another_thread_changes_its_weights():
    matrix, x = tf.Variable(tf.eye(2)), tf.ones([1, 2])
    settle = tf.function(
        lambda x: tf.while_loop(lambda x: tf.reduce_sum(x) > 1e-3, lambda x: [x @ matrix], [x])
    )
    with tensorspool.enable():
        settle(0 * x)
        threading.Timer(0.1, matrix.assign, [tf.zeros([2, 2])]).start()
        assert_same(settle(x), [0 * x])


def test_a_table_lookup_among_many_ops_falls_back():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([0, 1], [0.5, 2.0]), -1.0)
    walk = tf.function(lambda x: tf.foldl(lambda x, key: many_small_ops(x * table[key]), tf.range(3), x))
    assert "LookupTableFindV2 [fallback]" in check_enabled(lambda: walk(normal(0, 6)), calls=1)


@contextlib.contextmanager
def old_graph(is_old=False):
    with tf.Graph().as_default(), v1.Session() as session:
        try:
            if is_old:
                v1.disable_control_flow_v2()
            yield session
        finally:
            v1.enable_control_flow_v2()


@pytest.mark.parametrize("is_old", [False, True])
def test_training_in_a_session(is_old):
    data, start = normal(0, 5, 2, 3).numpy(), normal(1, 3, 3).numpy()

    def program():
        with old_graph(is_old) as session:
            x = v1.placeholder(tf.float32, [None, 2, 3])
            weights = v1.get_variable("weights", initializer=start, use_resource=not is_old)
            states = tf.scan(lambda h, step: tf.tanh(h @ weights + step), x)
            loss = tf.reduce_mean(states**2)
            train = v1.train.AdamOptimizer(0.1).minimize(loss)
            session.run(v1.global_variables_initializer())
            return [session.run([loss, states, train], {x: data[:length]})[:2] for length in (5, 5, 3)]

    check_enabled(program, calls=3, tolerance=1e-4)


def test_a_session_feeds_and_fetches_any_tensor():
    def program():
        with old_graph() as session:
            x, unfed = v1.placeholder(tf.float32, [6]), v1.placeholder(tf.float32, [6])
            middle, noise = smooth(x) * 2, tf.random.uniform([6]) * unfed
            end = smooth(middle + noise)
            zeros, ones = np.zeros(6), np.ones(6)
            return session.run([middle, end], {x: ones, noise: zeros}), session.run(
                end, {middle: ones, noise: ones}
            )

    check_enabled(program, calls=2)


def test_a_session_keeps_its_variables_and_its_seeded_draws():
    def program():
        with old_graph() as session:
            count = v1.get_variable("count", initializer=0.0)
            _, counted = tf.while_loop(
                lambda n, _: n < 3,
                lambda n, _: (n + 1, count.assign_add(1.0) + 0),
                (0, 0.0),
                parallel_iterations=1,
            )
            noise = tf.scan(
                lambda a, b: a + b * tf.random.uniform([], seed=3), tf.ones(4), parallel_iterations=1
            )
            session.run(count.initializer)
            return session.run(noise), session.run([noise, counted]), session.run(count)

    report = check_enabled(program, calls=0)
    assert "AssignAddVariableOp" in report and "stateless random op" in report


def test_a_partial_run():
    def program():
        with old_graph() as session:
            x, y = v1.placeholder(tf.float32, [6]), v1.placeholder(tf.float32, [6])
            first = smooth(x)
            second = many_small_ops(first + y)
            handle = session.partial_run_setup([first, second], [x, y])
            return session.partial_run(
                handle, second, {y: session.partial_run(handle, first, {x: np.ones(6)})}
            )

    check_enabled(program, calls=0)


def test_a_loop_leaves_another_device_unless_the_user_placed_it():
    process = run_python(
        """
        import os
        os.environ["TF_XLA_FLAGS"] = "--tf_xla_enable_xla_devices"
        import tensorflow as tf, tensorspool
        tensorspool.enable()
        with tf.device("/device:XLA_CPU:0"):
            gain = tf.Variable(0.5)
        for device in None, "/device:XLA_CPU:0":
            with tf.device(device), tensorspool.profile() as profile:
                total = tf.function(lambda x: tf.foldl(lambda a, b: gain * a + b, x))(tf.ones([3, 16]))
            print(profile.calls, float(total[0]))
        """
    )
    assert process.stdout.split() == ["1", "1.75", "0", "1.75"]


def test_two_traces_of_one_program_give_the_same_bits():
    with tensorspool.enable():
        first, second = (tf.function(lambda x: smooth(many_small_ops(x)))(normal(0, 40)) for _ in range(2))
    assert_same(first, second, tolerance=0)


def test_two_workers_train_as_they_do_without():
    worker = """
        import json, os, sys
        import tensorflow as tf, tensorspool
        index, *ports = map(int, sys.argv[1:])
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        strategy = tf.distribute.MultiWorkerMirroredStrategy()

        def train():
            with strategy.scope():
                weights = tf.Variable(tf.eye(3) / 2, aggregation=tf.VariableAggregation.SUM)

            def step():
                with tf.GradientTape() as tape:
                    loss = tf.scan(lambda h, x: tf.tanh(h @ weights + x), tf.fill([5, 2, 3], index - 0.3))
                weights.assign_sub(0.01 * tape.gradient(loss, weights))

            run = tf.function(lambda: strategy.run(step))
            run(), run()
            return weights.numpy().tolist()

        want = train()
        with tensorspool.enable(), tensorspool.profile() as profile:
            print(json.dumps([train(), want, profile.calls]))
        strategy.reduce("SUM", strategy.run(tf.ones, ([],)), None)  # Neither leaves while the other needs it.
        """
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = [each.getsockname()[1] for each in (first, second)]
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for process in pool.map(lambda index: run_python(worker, index, *ports), range(2)):
            got, want, calls = json.loads(process.stdout)
            assert_same(np.float32(got), np.float32(want))
            assert calls == 2
