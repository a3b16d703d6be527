"""Compiled functions inside TensorFlow's graphs."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check_program, compiled, normal, run_python

import tensorspool


def smooth(values, rate):
    out = tf.TensorArray(tf.float32, size=tf.shape(values)[0])
    level = tf.zeros_like(values[0])
    for i in tf.range(tf.shape(values)[0]):
        level = tf.tanh(rate * level + values[i])
        out = out.write(i, level)
    return out.stack()


def called_ops(function, *args):
    """The ops that a call may reach."""
    graph = function.get_concrete_function(*args).graph.as_graph_def()
    bodies = {definition.signature.name: definition.node_def for definition in graph.library.function}
    pending, found = list(graph.node), set()
    while pending:
        node = pending.pop()
        found.add(node.op)
        for attribute in node.attr.values():
            pending += bodies.pop(attribute.func.name, [])
    return found


def test_an_outer_function_holds_one_op_for_each_direction():
    inner = compiled(smooth)

    @tf.function
    def slope(values, rate):
        with tf.GradientTape() as tape:
            tape.watch(rate)
            loss = tf.reduce_sum(inner(values, rate))
        return tape.gradient(loss, rate)

    ops = called_ops(slope, normal(0, 4, 2), tf.constant(0.5))
    assert any(op.endswith("TensorspoolCall") for op in ops)
    assert not any("While" in op or "TensorList" in op for op in ops)


def test_gradient_of_an_outer_loop_from_further_outside():
    def program(jit):
        inner, rate = jit(smooth), tf.Variable(0.5)

        @tf.function
        def repeated(values):
            for _ in tf.range(3):
                values = tf.reshape(inner(values, rate), [4, 2]) if values[0, 0] > 0 else -values
            return values

        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(repeated(normal(0, 4, 2)) ** 2)
        return loss, tape.gradient(loss, rate)

    check_program(program, 1e-4)


def test_effects_keep_their_order():
    def program(jit):
        level = tf.Variable(1.0)
        double, read = jit(lambda: level.assign(2 * level) is None), jit(lambda: level + 0)

        @tf.function
        def run():
            first = read()
            level.assign_add(1.0)
            double()
            second = read()
            level.assign_add(1.0)
            return first, second

        return run(), run(), level.numpy()

    check_program(program)


def test_parallel_dataset_map():
    def program(jit):
        inner, signal = jit(smooth), normal(0, 30, 2)
        lengths = tf.data.Dataset.from_tensor_slices([30, 4, 17, 1])
        return list(lengths.map(lambda n: inner(signal[:n], 0.5), num_parallel_calls=3))

    check_program(program)


def test_vectorized_map_and_gradients_for_each_example():
    def program(jit):
        inner, rate = jit(smooth), tf.Variable(0.5)

        def slope(values):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(inner(values, rate))
            return tape.gradient(loss, rate)

        batch = normal(0, 3, 4, 2)
        return tf.vectorized_map(lambda values: inner(values, rate), batch), tf.vectorized_map(slope, batch)

    with pytest.warns(UserWarning, match="arrays differ for each example"):
        check_program(program, 1e-4, fallback=True)
    with pytest.raises(tensorspool.UnsupportedError, match="arrays differ for each example"):
        program(compiled)


def smoothing_model(jit):
    class Smooth(keras.layers.Layer):
        def build(self, shape):
            self.rate = self.add_weight(shape=(), initializer=keras.initializers.Constant(0.3))

        @jit
        def over_time(self, x):
            return tf.transpose(smooth(tf.transpose(x), self.rate))

        def call(self, x):
            return self.over_time(x)

    model = keras.Sequential([keras.Input([5]), Smooth()])
    model.compile(keras.optimizers.SGD(0.5), "mse", jit_compile=False)
    return model


def test_fit_and_predict():
    def program(jit):
        model, x = smoothing_model(jit), normal(0, 8, 5)
        history = model.fit(x, normal(1, 8, 5), batch_size=4, epochs=2, shuffle=False, verbose=0).history
        return np.float32(history["loss"]), model.get_weights(), model.predict(x, batch_size=3, verbose=0)

    check_program(program, 1e-4)


@pytest.mark.parametrize("fallback", [True, False])
def test_under_jit_compile_what_xla_could_get_wrong_is_refused(fallback):
    def pick(x, at):
        return smooth(x, 0.5)[at]

    inner = tensorspool.function(pick, fallback=fallback)
    with pytest.raises(tensorspool.UnsupportedError, match="jit_compile=True") as caught:
        tf.function(lambda x, at: inner(x, at), jit_compile=True)(normal(0, 4, 2), tf.constant(9))
    assert "in pick" in str(caught.value)


def test_an_argument_on_a_gpu_is_reported():
    inner = compiled(smooth)

    def outer():
        with tf.device("GPU:0"):
            values = tf.ones([4, 2])
        return inner(values, 0.5)

    with pytest.warns(UserWarning, match='backend="xla"'):
        tf.function(outer).get_concrete_function()


class Smoother(tf.Module):
    def __init__(self):
        self.rate = tf.Variable(0.5)

    @compiled(input_signature=[tf.TensorSpec([None, 2])])
    def __call__(self, values):
        return smooth(values, self.rate)

    @compiled
    def collect(self, values):
        return tf.TensorArray(tf.float32, size=0, dynamic_size=True).unstack(self(values))

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def slope(self, values):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(self.collect(values).stack())
        return tape.gradient(loss, self.rate)


def test_a_saved_model_needs_no_tensorspool(tmp_path):
    module, values = Smoother(), tf.ones([3, 2])
    want = float(module(values)[-1, 0]), float(module.slope(values))
    # This one was traced before saving began, and so holds compiled code.
    tf.saved_model.save(module, tmp_path, signatures=module.slope.get_concrete_function())
    assert b"Tensorspool" not in (tmp_path / "saved_model.pb").read_bytes()
    script = """
        import sys
        sys.modules["tensorspool"] = None
        import tensorflow as tf
        model, values = tf.saved_model.load(sys.argv[1]), tf.ones([3, 2])
        print(float(model(values)[-1, 0]), float(model.signatures["serving_default"](values)["output_0"]))
    """
    assert tuple(map(float, run_python(script, tmp_path).stdout.split())) == pytest.approx(want, 1e-5)
    assert float(module.slope(values)) == want[1]


def test_a_loaded_model_is_compiled_with_its_caller(tmp_path):
    keras.utils.set_random_seed(0)
    layers = [
        keras.layers.Embedding(9, 3),
        keras.layers.Bidirectional(keras.layers.LSTM(4, return_sequences=True)),
    ]
    keras.Sequential([keras.Input([None], dtype="int32"), *layers]).export(tmp_path, verbose=False)
    model, tokens = tf.saved_model.load(tmp_path), tf.constant([[1, 8, 3], [0, 2, 2]])
    assert_same(compiled(lambda tokens: model.serve(tokens))(tokens), model.serve(tokens), 1e-4)


def train(strategy, jit, compiles_whole_step=False):
    with strategy.scope():
        model = smoothing_model(jit)
        model.optimizer.build(model.trainable_weights)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum((model(x) - y) ** 2) / 20
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    run = (jit if compiles_whole_step else tf.function)(lambda batch: strategy.run(step, batch))
    batches = tf.data.Dataset.from_tensor_slices((normal(0, 12, 5), normal(1, 12, 5))).batch(4)
    for batch in strategy.experimental_distribute_dataset(batches):
        run(batch)
    return float(model.get_weights()[0])


@pytest.fixture(scope="module")
def trained_alone():
    return pytest.approx(train(tf.distribute.get_strategy(), tf.function), 1e-4)


def test_mirrored_strategy(request, trained_alone):
    script = """
        import sys
        import pytest
        import tensorflow as tf
        import tensorspool

        (cpu,) = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        sys.path.insert(0, sys.argv[1])
        from test_embedding import compiled, train

        collective = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        summing = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice())
        print(train(collective, compiled(backend="xla")))
        print(train(collective, compiled), train(summing, compiled, compiles_whole_step=True))
        with pytest.warns(UserWarning, match="collective ops of several devices"):
            print(train(collective, tensorspool.function, compiles_whole_step=True))
        replica = compiled(lambda: 3 * tf.distribute.get_replica_context().replica_id_in_sync_group)
        assert [int(each) for each in collective.run(replica).values] == [0, 3]

        with summing.scope():
            count = tf.Variable(1.0, synchronization=tf.VariableSynchronization.ON_READ, trainable=False)
        for backend in "native", "xla":
            add = compiled(lambda x: count.assign_add(tf.reduce_sum(x)), backend=backend)
            tf.function(lambda x: summing.run(add, (x,)), input_signature=[tf.TensorSpec([None])])(tf.ones(3))
        assert [float(each) for each in count.values] == [7, 7]
    """
    assert list(map(float, run_python(script, request.path.parent).stdout.split())) == [trained_alone] * 4


def test_two_workers(request, trained_alone):
    script = """
        import sys
        import tensorflow as tf

        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        sys.path.insert(0, sys.argv[1])
        from test_embedding import compiled, train

        print(train(strategy, compiled), train(strategy, compiled(backend="xla")))
    """
    with socket.create_server(("localhost", 0)) as one, socket.create_server(("localhost", 0)) as other:
        workers = [f"localhost:{server.getsockname()[1]}" for server in (one, other)]

    def work(index):
        config = json.dumps({"cluster": {"worker": workers}, "task": {"type": "worker", "index": index}})
        return list(map(float, run_python(script, request.path.parent, TF_CONFIG=config).stdout.split()))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, range(2))) == [[trained_alone] * 2] * 2


def test_what_a_gradient_needs_survives_a_visit_to_another_device():
    script = """
        import tensorflow as tf, tensorspool
        from tensorflow.python.eager import context

        context.context().enable_xla_devices()

        def total(x):
            return tf.reduce_sum(tf.scan(lambda h, step: tf.tanh(h * step + step), x))

        def gradient(fn, device, x):
            with tf.GradientTape() as tape, tf.device(device):
                tape.watch(x)
                y = fn(x)
            return tape.gradient(y, x)

        x = tf.constant([0.1, 0.2, 0.3, 0.4])
        ours = tf.function(gradient)(tensorspool.function(total), "/device:XLA_CPU:0", x)
        tf.debugging.assert_near(ours, gradient(total, "/device:CPU:0", x))
    """
    run_python(script)
