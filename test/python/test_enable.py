"""`enable()`, on programs that know nothing of tensorspool."""

import gc
import re
import threading
import weakref

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, normal, run_python
from enabled import check_enabled, many_small_ops, smooth
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import convert_to_constants
from tensorflow.python.grappler import tf_optimizer

import tensorspool

pytestmark = pytest.mark.filterwarnings("error:tensorspool")


def test_a_function_from_before_and_no_trace_afterwards():
    function, x = tf.function(smooth), normal(0, 6)
    before = AtomicFunction.call_flat, tf_optimizer.OptimizeGraph
    check_enabled(lambda: function(x), calls=1)
    with tensorspool.profile() as profile:
        tensorspool.enable()
        with tensorspool.enable(datasets=False):
            pass
        function(x)
        tensorspool.disable()
        function(x)
    assert profile.calls == 1
    assert before == (AtomicFunction.call_flat, tf_optimizer.OptimizeGraph)


def test_the_environment_turns_it_off(monkeypatch):
    monkeypatch.setenv("TENSORSPOOL_DISABLE", "1")
    check_enabled(lambda: tf.function(smooth)(normal(0, 6)), calls=0)


def test_a_loop_is_compiled_before_its_first_call():
    count = tf.function(lambda limit: tf.while_loop(lambda n: n < limit, lambda n: [n + 1], [0])[0])
    with tensorspool.enable(), tensorspool.profile() as profile:
        assert count(tf.constant(10**8)) == 10**8
    assert profile.calls == 1


def test_a_function_without_a_loop_is_compiled_after_the_calls_that_the_profile_names():
    function, x = tf.function(many_small_ops), normal(0, 6)
    with tensorspool.enable(), tensorspool.profile() as profile:
        want = function(x)
        calls = int(re.search(r"compiled after (\d+) calls", str(profile))[1])
        for _ in range(calls - 1):
            function(x)
        assert profile.calls == 0
        assert_same(function(x), want)
        assert profile.calls == 1


def test_wait_forces_a_function_without_a_loop():
    def program():
        return tf.function(lambda x: tf.tanh(x) + 1)(normal(0, 6))

    assert "too few ops" in check_enabled(program, calls=0)
    check_enabled(program, calls=1, wait=True)


def test_the_calls_of_other_threads_are_decided_before_the_first():
    function, x = tf.function(many_small_ops), normal(0, 6)

    def program():
        results = []
        thread = threading.Thread(target=lambda: results.append(function(x)))
        thread.start()
        thread.join()
        return results

    check_enabled(program, calls=1)


def test_a_function_with_eigenvectors_is_decided_before_its_first_call():
    function = tf.function(
        lambda x: tf.abs(tf.linalg.eigh(many_small_ops(x) + tf.linalg.diag([1.0, 3, 5]))[1])
    )
    check_enabled(lambda: function(tf.eye(3)), calls=1, tolerance=1e-4)


def test_large_kernels_stay_with_tensorflow():
    @tf.function
    def roots(x):
        for _ in tf.range(2):
            x = tf.linalg.cholesky(x)
        return x

    x = tf.eye(400)
    assert "large kernels" in check_enabled(lambda: roots(x), calls=0)
    check_enabled(lambda: roots(x), calls=1, wait=True)


def test_a_loop_of_large_products_is_compiled():
    @tf.function
    def powers(x):
        for _ in tf.range(2):
            x = x @ x
        return x

    x = tf.eye(400)
    check_enabled(lambda: powers(x), calls=1)


def test_the_first_calls_shapes_stand_in_for_unknown_ones():
    def program(size):
        def roots(x):
            return tf.while_loop(lambda _: True, lambda x: [tf.linalg.cholesky(x)], [x], maximum_iterations=2)

        return tf.function(roots, input_signature=[tf.TensorSpec([None, None])])(tf.eye(size))

    check_enabled(lambda: program(3), calls=1)
    check_enabled(lambda: program(400), calls=0)


@pytest.mark.parametrize("calls_before", [0, 1])
def test_seeded_draws_do_not_depend_on_the_switch(calls_before):
    def make():
        return tf.function(lambda: smooth(tf.random.uniform([3], seed=5)))

    reference, function = make(), make()
    want = [reference() for _ in range(calls_before + 3)]
    got = [function() for _ in range(calls_before)]
    with tensorspool.enable(), tensorspool.profile() as profile:
        got += [function(), function()]
    assert_same([*got, function()], want)
    assert profile.calls == (0 if calls_before else 2)
    tf.random.set_seed(1)
    with tensorspool.profile() as profile:
        assert_same(function(), want[0])
    tf.random.set_seed(None)
    assert profile.calls == 0


def test_a_sampler_with_an_implementation_for_each_device():
    tfp = pytest.importorskip("tensorflow_probability")
    gamma = tfp.distributions.Gamma(2.0, 1.0)
    check_enabled(lambda: tf.function(lambda: smooth(gamma.sample(4, seed=[1, 2])))(), calls=1)


def test_what_is_left_to_tensorflow_and_why():
    queue, x = tf.queue.FIFOQueue(9, tf.float32, [[6]]), normal(0, 6)

    @tf.function
    def with_queue(x):
        for _ in tf.range(2):
            queue.enqueue(x)
            x = queue.dequeue()
        return x

    @tf.function
    def with_python(x):
        for _ in tf.range(2):
            x = tf.ensure_shape(tf.py_function(tf.exp, [x], tf.float32), [6])
        return x

    with_xla = tf.function(smooth, jit_compile=True)
    report = check_enabled(lambda: (with_xla(x), with_queue(x), with_python(x)), calls=0, fallback=False)
    assert all(reason in report for reason in ("replace_xla=True", "its Queue", "EagerPyFunc"))
    check_enabled(lambda: (with_xla(x), with_python(x)), calls=2, replace_xla=True, wait=True)


def test_a_loop_whose_ops_mostly_fall_back():
    @tf.function
    def respell(text):
        for _ in tf.range(2):
            text = tf.io.encode_base64(tf.io.encode_base64(tf.io.encode_base64(text)))
        return text

    assert "such as EncodeBase64" in check_enabled(lambda: respell(tf.constant("warp")), calls=0)


def test_the_profile_says_when_nothing_ran_in_a_graph():
    assert "Eager ops are not compiled" in check_enabled(lambda: tf.ones(3) + 1, calls=0)
    with tensorspool.profile() as profile:
        tf.function(smooth)(normal(0, 6))
    assert "call tensorspool.enable()" in str(profile)


def test_an_error_has_the_users_line():
    @tf.function
    def pick(x, index):
        for _ in tf.range(3):
            x += tf.gather(x, index)
        return x

    line = f"line {pick.python_function.__code__.co_firstlineno + 3}, in pick"
    raises = pytest.raises(tf.errors.InvalidArgumentError, match=rf"(?s){line}.*indices = 9 is not in")
    with tensorspool.enable(), tensorspool.profile() as profile, raises:
        pick(normal(0, 6), tf.constant(9))
    assert profile.calls == 1


def test_a_loop_with_an_effect_raises_for_a_value_that_nobody_reads():
    steps = tf.Variable(0)

    @tf.function
    def count(x, limit):
        total = 0.0
        for index in tf.range(limit):
            total += tf.gather(x, index)
            steps.assign_add(1)

    with tensorspool.enable(wait=True), pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        count(normal(0, 3), tf.constant(4))


def test_tapes_and_saved_models(tmp_path):
    module = tf.Module()
    module.gain = tf.Variable(0.5)
    module.run = tf.function(lambda x: smooth(module.gain * x), input_signature=[tf.TensorSpec([None])])
    with tensorspool.enable():
        module.run(normal(0, 6))
        tf.saved_model.save(module, tmp_path)
    assert b"Tensorspool" not in (tmp_path / "saved_model.pb").read_bytes()

    def program():
        loaded = tf.saved_model.load(tmp_path)
        with tf.GradientTape() as tape:
            y = loaded.run(normal(0, 6))
        return y, tape.gradient(y, loaded.gain), loaded.signatures["serving_default"](x=normal(1, 4))

    check_enabled(program, calls=3)


def test_a_graph_that_is_frozen_holds_no_op_of_ours():
    with tensorspool.enable(wait=True), tf.device("/job:localhost/replica:0/task:0/device:CPU:0"):
        function = tf.function(smooth).get_concrete_function(tf.TensorSpec([6]))
        graph = function.graph.as_graph_def()
        for node in graph.node:
            node.device = "/job:localhost/replica:0/task:0/device:CPU:0"
        function.graph.as_graph_def = lambda: graph
        inlined = convert_to_constants._run_inline_graph_optimization(function, True, False)
    assert "LoopCond" in {node.op for node in inlined.node}


def test_functions_of_datasets():
    gain = tf.Variable(2.0)

    def program():
        rows = tf.data.Dataset.from_tensor_slices({"x": normal(0, 4, 6)})
        rows = rows.map(lambda row: {"y": smooth(row["x"]) * gain}, num_parallel_calls=2).map(
            lambda row: row["y"]
        )
        gc.collect()
        return list(rows.batch(3)), list(rows.map(lambda y: tf.py_function(tf.exp, [smooth(y)], tf.float32)))

    check_enabled(program, calls=12)
    check_enabled(program, calls=0, datasets=False)


def test_an_iterator_is_saved_and_its_dataset_goes_back_to_tensorflow(tmp_path):
    signals = tf.data.Dataset.from_tensor_slices(normal(0, 30, 10))
    want = list(signals.map(smooth))
    with tensorspool.enable(), tensorspool.profile() as profile:
        rows = signals.map(smooth)
        iterator = iter(rows)
        got = [next(iterator) for _ in range(20)]
        tf.train.Checkpoint(iterator=iterator).write(tmp_path / "position")
        assert b"Tensorspool" not in rows._as_serialized_graph().numpy()
    assert profile.calls > 0
    assert_same([*got, *iterator], want)
    with tensorspool.profile() as profile:
        assert_same(list(rows), want)
    assert profile.calls == 0


def test_an_iterator_keeps_its_seeded_draws_past_disable():
    def make():
        signals = tf.data.Dataset.from_tensor_slices(normal(0, 4, 6))
        return signals.map(lambda x: smooth(x + tf.random.normal([6], seed=3)))

    with tensorspool.enable(), tensorspool.profile() as profile:
        noisy = make()
        iterator = iter(noisy)
        got = [next(iterator)]
    assert profile.calls > 0
    got += iterator
    with tensorspool.profile() as profile:
        got += noisy
    noisy = make()
    assert_same(got, [*noisy, *noisy])
    assert profile.calls == 0


def test_a_dropped_function_frees_its_trace():
    with tensorspool.enable(wait=True):
        function = tf.function(smooth)
        function(normal(0, 6))
        trace = weakref.ref(function.get_concrete_function(normal(0, 6)).graph)
        del function
        gc.collect()
        gc.collect()
        assert trace() is None


@pytest.mark.parametrize(("library", "steps"), [("keras", 2), ("tf_keras", 1)])
def test_keras(library, steps):
    keras = pytest.importorskip(library)
    x, y = normal(0, 8, 3, 2).numpy(), normal(1, 8, 2).numpy()

    def program():
        model = keras.Sequential([keras.Input([3, 2]), keras.layers.SimpleRNN(2)])
        model.set_weights([normal(2, *weight.shape) / 2 for weight in model.weights])
        model.compile("sgd", "mse", steps_per_execution=steps)
        losses = model.fit(x, y, batch_size=2, epochs=2, shuffle=False, verbose=0).history["loss"]
        return np.float32(losses), model.get_weights()

    with tensorspool.profile() as profile:
        check_enabled(program, tolerance=1e-4)
    layers = {lap.layer for lap in profile._findings().nanoseconds}
    assert any(re.fullmatch(r"sequential\w*/simple_rnn\w* \(gradient\)", layer) for layer in layers), layers


def test_an_lstm_with_an_implementation_for_each_device_is_compiled_with_its_gradient():
    layer, x = pytest.importorskip("tf_keras").layers.LSTM(2), normal(0, 2, 3, 2)

    @tf.function
    def slopes():
        with tf.GradientTape() as tape:
            y = layer(x)
        return tape.gradient(y, layer.weights)

    assert "slopes: 1 call" in check_enabled(slopes, calls=1)


def test_exec_runs_a_script_as_python_would(tmp_path):
    (tmp_path / "neighbour.py").write_text("RATE = 0.5")
    (tmp_path / "script.py").write_text(
        "import sys\n"
        "assert __name__ == '__main__' and 'tensorflow' not in sys.modules\n"
        "import neighbour, tensorflow as tf\n"
        "decay = tf.function(lambda x: tf.scan(lambda level, value: neighbour.RATE * level + value, x))\n"
        "print(sys.argv[1:], decay(tf.ones(3)).numpy().tolist())\n"
        "sys.exit(3)\n"
    )
    process = run_python(
        """
        import sys
        from tensorspool._command import main
        assert main(["exec", "no such script.py"]) == 2
        try:
            main(["exec", "--profile", "--wait", sys.argv[1], "--profile", "-x", "--", "y"])
        except SystemExit as stop:
            print("status", stop.code)
        """,
        tmp_path / "script.py",
    )
    assert process.stdout.startswith("['--profile', '-x', '--', 'y'] [1.0, 1.5, 1.75]\n1 compiled call")
    assert "script.py:4" in process.stdout and process.stdout.endswith("status 3\n")


def test_exec_reaches_workers_and_gathers_their_profiles(tmp_path):
    (tmp_path / "script.py").write_text(
        "import multiprocessing\n"
        "def work():\n"
        "    import tensorflow as tf\n"
        "    return float(tf.function(lambda x: tf.foldl(tf.add, x))(tf.ones(3)))\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        forked = multiprocessing.get_context('fork').Process(target=work)\n"
        "        forked.start()\n"
        "        print(pool.apply(work))\n"
        "        forked.join()\n"
    )
    process = run_python(
        """
        import sys
        from tensorspool._command import main
        main(["exec", "--profile", sys.argv[1]])
        """,
        tmp_path / "script.py",
    )
    assert process.stdout.startswith("3.0\n2 compiled calls") and "script.py:4" in process.stdout
