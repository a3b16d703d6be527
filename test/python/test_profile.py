import gc
import re
import threading

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check_program, compiled, normal

import tensorspool


def recur(x, weights):
    state = tf.zeros([64, 64])
    for _ in tf.range(x):
        state = tf.matmul(state + 1, weights)
        state = tf.sort(tf.tanh(state))
    return state


def rows_under(report, code):
    """The ops that the report gives for the line which holds `code`."""
    return re.search(rf"test_profile.py:\d+: .*{re.escape(code)}.*\n((?: {{19}}.*\n?)*)", str(report))[1]


def test_time_by_line_and_op():
    function, args = compiled(recur), (tf.constant(200), normal(0, 64, 64) / 8)
    usual = function(*args)
    with tensorspool.profile() as profile:
        assert_same(function(*args), usual, tolerance=0)
    del function
    gc.collect()
    assert str(profile).startswith("1 compiled call,") and "recur: 1 call" in str(profile)
    assert re.search(r"ms  MatMul$", rows_under(profile, "tf.matmul"), re.MULTILINE)
    assert "TopKV2 [generic kernel" in rows_under(profile, "tf.sort")


def test_copies_and_fallbacks_are_marked():
    @tensorspool.function
    def keep_both(rows, index):
        old = tf.TensorArray(tf.float32, 3).unstack(rows)
        new = old.write(index, tf.py_function(tf.exp, [rows[0]], tf.float32))
        return old.read(index), new.stack()

    with tensorspool.profile() as profile, pytest.warns(match="EagerPyFunc"):
        keep_both(normal(0, 3, 2), tf.constant(1))
    assert re.search(r"TensorListSetItem \[.*copy x 1\]", rows_under(profile, "old.write"))
    assert "EagerPyFunc [fallback]" in rows_under(profile, "old.write")


def test_calls_of_every_thread_and_graph_count_while_it_is_open():
    double = compiled(lambda x: 2 * x)
    double(tf.constant(1))
    with tensorspool.profile() as outer:
        thread = threading.Thread(target=double, args=[tf.constant(1)])
        thread.start()
        thread.join()
        with tensorspool.profile() as inner:
            list(tf.data.Dataset.range(5).map(double))
        assert outer.calls == 6
        with pytest.raises(tf.errors.InvalidArgumentError):
            compiled(lambda x: x // 0)(tf.constant(1))
    double(tf.constant(1))
    assert (outer.calls, inner.calls) == (7, 5)


def test_seeded_draws_go_on_through_a_profile():
    def program(jit):
        draw = jit(lambda: tf.random.uniform([100], seed=4) * 2)
        first = draw()
        with tensorspool.profile():
            second = draw()
        return first, second, draw()

    check_program(program)


def test_a_loaded_model_is_timed_by_op(tmp_path):
    module = tf.Module()
    module.run = tf.function(recur, input_signature=[tf.TensorSpec([], tf.int32), tf.TensorSpec([64, 64])])
    tf.saved_model.save(module, tmp_path, signatures=module.run)
    model, feeds = tensorspool.load(tmp_path), {"x": np.int32(200), "weights": normal(0, 64, 64).numpy() / 8}
    with tensorspool.profile() as profile:
        profiled = model(feeds)
    assert_same(profiled, model(feeds), tolerance=0)
    assert ("MatMul", "") in {(lap.op, lap.kind) for lap in profile._findings().nanoseconds}
