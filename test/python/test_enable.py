"""`enable()`, on programs that know nothing of tensorspool."""

import gc
import threading
import time
import weakref

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, normal, run_python
from tensorflow.python.data.ops.structured_function import StructuredFunctionWrapper
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.framework import config

import tensorspool
from tensorspool import _core
from tensorspool._core import Race
from tensorspool._tensorflow import _adopted, _native

pytestmark = pytest.mark.filterwarnings("error:tensorspool")


def smooth(x):
    return tf.scan(lambda level, value: 0.9 * level + value, x)


def check_enabled(program, calls=None, tolerance=1e-5, **options):
    """Asserts that `program()` gives the same with and without `enable()`, and returns the report."""
    want = program()
    with tensorspool.enable(**{"wait": True} | options), tensorspool.profile() as profile:
        got = program()
    assert_same(got, want, tolerance)
    assert profile.calls > 0 if calls is None else profile.calls == calls, profile
    return str(profile)


def wait_for_the_compiler():
    for thread in threading.enumerate():
        if thread.name == "tensorspool compiler":
            thread.join()


@pytest.fixture
def compiler_may_start(monkeypatch):
    may_start, compile_now = threading.Event(), _adopted.Code.compile
    monkeypatch.setattr(_adopted.Code, "compile", lambda *args: may_start.wait() and compile_now(*args))
    yield may_start
    may_start.set()
    wait_for_the_compiler()


def test_a_function_from_before_and_no_trace_afterwards():
    function, x = tf.function(smooth), normal(0, 6)
    before = AtomicFunction.call_flat, StructuredFunctionWrapper.__init__
    check_enabled(lambda: function(x), calls=1)
    with tensorspool.profile() as profile:
        tensorspool.enable(wait=True)
        with tensorspool.enable(datasets=False):
            pass
        function(x)
        tensorspool.disable()
        function(x)
    assert profile.calls == 1
    assert before == (AtomicFunction.call_flat, StructuredFunctionWrapper.__init__)


def test_the_environment_turns_it_off(monkeypatch):
    monkeypatch.setenv("TENSORSPOOL_DISABLE", "1")
    check_enabled(lambda: tf.function(smooth)(normal(0, 6)), calls=0)


def test_tensorflow_runs_the_calls_until_the_code_is_ready(compiler_may_start):
    total = tf.Variable(tf.zeros([6]))

    def make():
        return tf.function(lambda x: total.assign_add(smooth(x)))

    function, x = make(), normal(0, 6)
    with tensorspool.enable(), tensorspool.profile() as profile:
        function(x), function(x)
        assert profile.calls == 0 and "(2 times): it was being compiled" in str(profile)
        compiler_may_start.set()
        wait_for_the_compiler()
        function(x)
        make()(x)  # A new trace of the same program finds the code.
        assert profile.calls == 2
    assert_same(total, 4 * smooth(x))


def test_a_long_first_call_without_effects_moves_to_compiled_code():
    @tf.function
    def count(limit):
        return tf.while_loop(lambda n: n < limit, lambda n: [n + 1], [0])[0]

    with tensorspool.enable(), tensorspool.profile() as profile:
        assert count(tf.constant(10**8)) == 10**8
    assert profile.calls == 1


def test_a_turn_that_tensorflow_has_lost_is_cut_short(monkeypatch):
    run = _native.Executable.run
    monkeypatch.setattr(_native.Executable, "run", lambda *args: time.sleep(0.1) or run(*args))
    count = tf.function(lambda limit: tf.while_loop(lambda n: n < limit, lambda n: [n + 1], [0])[0])
    with tensorspool.enable(), tensorspool.profile() as profile:
        assert [count(tf.constant(10**8)) for _ in range(4)] == [10**8] * 4
    assert profile.calls == 4


def test_slower_code_is_given_up(monkeypatch):
    run = _native.Executable.run
    monkeypatch.setattr(_native.Executable, "run", lambda *args: time.sleep(0.2) or run(*args))
    function, x = tf.function(smooth), normal(0, 6)
    with tensorspool.enable():
        for _ in range(12):
            function(x)
            wait_for_the_compiler()
        with tensorspool.profile() as profile:
            function(x)
    assert profile.calls == 0 and "compiled code was no faster" in str(profile)


@pytest.mark.parametrize(
    ("compiled", "wins", "calls"),
    [(0.1, True, 3), (0.5, True, 7), (0.9, True, 15), (0.99, False, 15), (2, False, 3)],
)
def test_a_closer_race_takes_more_turns(compiled, wins, calls):
    race, made = Race(), 0
    while race.compiled_wins is None:
        race.add_compiled(compiled) if race.is_compiled_turn() else race.add_plain(1.0)
        made += 1
    assert (race.compiled_wins, made) == (wins, calls)


def test_a_function_without_a_loop_is_compiled_once_it_is_hot(monkeypatch):
    monkeypatch.setattr(_adopted, "_LARGE_OP_SECONDS", 1.0)
    function, x = tf.function(lambda x: tf.tanh(x) + 1), normal(0, 6)
    with tensorspool.enable(), tensorspool.profile() as profile:
        want = function(x)
        assert "no loop" in str(profile)
        monkeypatch.setattr(_adopted, "_HOT_SECONDS", -1)
        for _ in range(25):
            assert_same(function(x), want)
            wait_for_the_compiler()
    assert profile.calls > 0


def test_op_determinism_compiles_first():
    tf.config.experimental.enable_op_determinism()
    try:
        function = tf.function(smooth)
        check_enabled(lambda: [function(normal(0, 6)) for _ in range(9)], calls=9, wait=False)
    finally:
        config.disable_op_determinism()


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


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_seeded_function_goes_to_the_faster_side_with_its_sequence(monkeypatch, is_slow):
    def make():
        return tf.function(lambda: smooth(tf.random.uniform([3 if is_slow else 3000], seed=5)))

    if is_slow:
        run = _native.Executable.run
        monkeypatch.setattr(_native.Executable, "run", lambda *args: time.sleep(0.2) or run(*args))
    reference, function = make(), make()
    with tensorspool.enable():
        got = [function() for _ in range(8)]
        with tensorspool.profile() as profile:
            got.append(function())
    assert_same([*got, function()], [reference() for _ in range(10)])
    assert (profile.calls, "no faster" in str(profile)) == (not is_slow, is_slow)


def test_tensorflow_need_not_finish_a_seeded_call_that_it_has_lost():
    def make():
        def count(limit):
            return tf.random.uniform([], seed=5), tf.while_loop(lambda n: n < limit, lambda n: [n + 1], [0])

        return tf.function(count)

    reference, function = make(), make()
    with tensorspool.enable():
        got = [function(tf.constant(10**8))[0] for _ in range(2)]
    assert_same(got, [reference(tf.constant(1))[0] for _ in range(2)])


def test_a_sampler_with_an_implementation_for_each_device():
    tfp = pytest.importorskip("tensorflow_probability")
    gamma = tfp.distributions.Gamma(2.0, 1.0)
    check_enabled(lambda: tf.function(lambda: smooth(gamma.sample(4, seed=[1, 2])))(), calls=1)


def test_what_is_left_to_tensorflow_and_why():
    queue, x = tf.queue.FIFOQueue(9, tf.float32, [[6]]), normal(0, 6)
    with_xla = tf.function(smooth, jit_compile=True)
    with_queue = tf.function(lambda: (queue.enqueue(x), smooth(queue.dequeue()))[1])
    with_python = tf.function(lambda: smooth(tf.ensure_shape(tf.py_function(tf.exp, [x], tf.float32), [6])))
    report = check_enabled(lambda: (with_xla(x), with_queue(), with_python()), calls=0, fallback=False)
    assert all(reason in report for reason in ("jit_compile=True", "QueueDequeueV2", "EagerPyFunc"))
    check_enabled(lambda: (with_xla(x), with_python()), calls=2, replace_xla=True)


def test_tensorflow_has_the_last_word_on_errors(monkeypatch):
    with (
        tensorspool.enable(wait=True),
        pytest.raises(tf.errors.InvalidArgumentError, match="__inference_"),
    ):
        tf.function(lambda x, i: tf.gather(smooth(x), i))(normal(0, 6), tf.constant(9))

    def fail(*args):
        raise _core.Error(tf.errors.UNIMPLEMENTED, "Beyond us", [])

    monkeypatch.setattr(_native.Executable, "run", fail)
    function = tf.function(smooth)
    report = check_enabled(lambda: [function(normal(0, 6)) for _ in range(2)], calls=0)
    assert "(2 times): compiled code failed: Beyond us" in report


def test_tapes_and_saved_models(tmp_path):
    module = tf.Module()
    module.gain = tf.Variable(0.5)
    module.run = tf.function(lambda x: smooth(module.gain * x), input_signature=[tf.TensorSpec([None])])
    with tensorspool.enable(wait=True):
        module.run(normal(0, 6))
        tf.saved_model.save(module, tmp_path)
    assert b"Tensorspool" not in (tmp_path / "saved_model.pb").read_bytes()

    def program():
        loaded = tf.saved_model.load(tmp_path)
        with tf.GradientTape() as tape:
            y = loaded.run(normal(0, 6))
        return y, tape.gradient(y, loaded.gain), loaded.signatures["serving_default"](x=normal(1, 4))

    check_enabled(program, calls=3)


def test_functions_of_datasets():
    gain = tf.Variable(2.0)

    def program():
        rows = tf.data.Dataset.from_tensor_slices({"x": normal(0, 4, 6)})
        rows = rows.map(lambda row: {"y": smooth(row["x"]) * gain}, num_parallel_calls=2).map(
            lambda row: row["y"]
        )
        gc.collect()
        return list(rows.batch(3)), list(rows.map(lambda y: tf.py_function(tf.exp, [smooth(y)], tf.float32)))

    assert "EagerPyFunc" in check_enabled(program, calls=8)
    check_enabled(program, calls=0, datasets=False)


def test_a_dataset_is_timed_and_goes_back_to_tensorflow(tmp_path):
    signals = tf.data.Dataset.from_tensor_slices(normal(0, 30, 1000))
    want = list(signals.map(smooth))
    with tensorspool.enable(), tensorspool.profile() as profile:
        rows = signals.map(smooth)
        iterator = iter(rows)
        got = [next(iterator) for _ in range(20)]
        tf.train.Checkpoint(iterator=iterator).write(tmp_path / "position")
    assert profile.calls > 0 and "it was being timed" in str(profile)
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

    check_enabled(program, calls=8 // steps, tolerance=1e-4)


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
