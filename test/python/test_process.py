"""Threads, forks, Ctrl-C and exit."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf
from comparing import compiled, run_python


def collatz_steps(n):
    """Never ends for 0."""

    def step(n, steps):
        return tf.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    return tf.while_loop(lambda n, _: n != 1, step, (n, 0))[1]


def test_many_threads_make_the_first_calls():
    function, start = compiled(collatz_steps), threading.Barrier(6)

    def work(index):
        start.wait()
        return [int(function(tf.constant(n, [tf.int32, tf.int64][index % 2]))) for n in [27, 6] * 50]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [[111, 8] * 50] * 6
    assert function.experimental_get_tracing_count() == 2


@pytest.mark.parametrize(
    "wrap", [lambda fn: fn, lambda fn: tf.function(lambda n: fn(n))], ids=["eager", "graph"]
)
def test_ctrl_c_stops_an_endless_loop(wrap):
    """The timer can only fire if the loop runs without the GIL."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does before each cell.
    inner = compiled(collatz_steps)
    function = wrap(inner)
    assert function(tf.constant(27)) == 111
    for _ in range(2):
        timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
        # TensorFlow wraps a KeyboardInterrupt that comes while it is raising an op's error.
        with pytest.raises(KeyboardInterrupt if function is inner else RuntimeError) as caught:
            timer.start()
            function(tf.constant(0))
        assert "KeyboardInterrupt" in repr(caught.value)
        timer.join()
        assert function(tf.constant(6)) == 8


def test_ctrl_c_lets_a_short_op_in_a_graph_finish():
    @compiled(fallback=True)
    def interrupted(n):
        tf.py_function(lambda: os.kill(os.getpid(), signal.SIGINT), [], [])
        return collatz_steps(n)

    with pytest.warns(UserWarning, match="PyFunc"), pytest.raises(KeyboardInterrupt):
        tf.function(lambda n: interrupted(n))(tf.constant(27))


def test_a_handler_of_the_users_own_does_not_cancel_the_call():
    go_on, signals = tf.Variable(True), []

    @compiled(fallback=True)
    def wait():
        def signal_once():
            os.kill(os.getpid(), signal.SIGINT)

        tf.py_function(signal_once, [], [])
        return collatz_steps(tf.where(go_on, 27, 1))

    before = signal.signal(signal.SIGINT, lambda *_: signals.append(1))
    try:
        with pytest.warns(UserWarning, match="PyFunc"):
            assert wait() == 111
    finally:
        signal.signal(signal.SIGINT, before)
    assert signals == [1]


def test_print_reaches_a_notebook():
    script = """
        import builtins, io, sys
        builtins.get_ipython = lambda: None
        cell = sys.stdout = io.StringIO()
        import tensorflow as tf, tensorspool
        def report(x):
            tf.print("sum", x + x)
        tensorspool.function(report, fallback=False, autograph=False)(tf.constant(2))
        assert "sum 4" in cell.getvalue()
    """
    run_python(script)


def test_fork_and_then_exit_while_other_threads_run():
    script = """
        import os, sys, threading, time
        import tensorflow as tf
        sys.path.insert(0, sys.argv[1])
        from test_process import collatz_steps, compiled

        count = tf.Variable(0)
        counted = compiled(lambda n: count.assign_add(collatz_steps(n)), autograph=False)
        square = compiled(lambda x: x @ x, autograph=False)
        x, zero, six = tf.ones([300, 300]), tf.constant(0), tf.constant(6)
        assert int(counted(six)) == 8 and square(x).numpy()[0, 0] == 300

        def call_for_ever():
            while True:
                square(x)

        threading.Thread(target=counted, args=[zero], daemon=True).start()
        time.sleep(0.3)
        if (child := os.fork()) == 0:
            fresh = compiled(lambda n: n + 1, autograph=False)
            got = int(counted(six)), square(x).numpy()[0, 0], int(fresh(six))
            os._exit(got != (16, 300, 7))
        assert os.waitpid(child, 0)[1] == 0
        threading.Thread(target=call_for_ever, daemon=True).start()
        time.sleep(0.1)
    """
    run_python(script, os.path.dirname(__file__))


def test_a_numpy_argument_before_any_tensor():
    script = """
        import numpy as np, tensorspool
        print(tensorspool.function(lambda x: 2 * x)(np.ones(2, np.float32)).numpy())
    """
    assert run_python(script).stdout == "[2. 2.]\n"
