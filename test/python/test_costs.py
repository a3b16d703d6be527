"""What array operations cost, in allocations and copies. docs/arrays.md makes these promises."""

import sys

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check, compiled, normal

from tensorspool import _core


def cost(fn, *args):
    """The counters' growth during one call of a function that is compiled already."""
    fn(*args)
    before = _core.counters()
    fn(*args)
    return {name: count - before[name] for name, count in _core.counters().items()}


def test_a_million_appends_allocate_a_logarithmic_number_of_times():
    @compiled
    def count(n):
        seen = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
        for i in tf.range(n):
            seen = seen.write(seen.size(), i)
        return seen.stack()

    np.testing.assert_array_equal(count(tf.constant(10**6)), np.arange(10**6))
    thousand, million = (cost(count, tf.constant(n)) for n in (10**3, 10**6))
    doublings = 10
    assert 0 < million["allocations"] - thousand["allocations"] <= 8 * doublings
    assert million["list_copies"] == 0


@pytest.mark.parametrize("width", [3, 40, 300, 30_000])
def test_a_steady_loop_allocates_nothing_per_step(width):
    @compiled
    def relax(x, weights, steps):
        states = tf.TensorArray(tf.float32, size=steps)
        for i in tf.range(steps):
            mixed = tf.tanh(x @ weights) @ tf.transpose(weights)
            x = tf.nn.softmax(x + mixed) if i % 2 == 0 else x - tf.reduce_mean(mixed)
            states = states.write(i, x)
        return states.stack()

    x, weights = normal(0, 1, width), normal(1, width, 5)
    few, many = (cost(relax, x, weights, tf.constant(steps)) for steps in (10, 100))
    assert many["allocations"] == few["allocations"]


def test_only_an_old_version_that_is_still_needed_costs_a_copy():
    def overwrite(x, keeps_old):
        old = tf.TensorArray(tf.float32, size=8).unstack(x * 2)
        new = old.write(0, 7.0)
        return new.stack(), (old.stack() + new.read(1) if keeps_old else new.read(1))

    x = normal(0, 8)
    assert cost(compiled(overwrite), x, False)["list_copies"] == 0
    assert_same(compiled(overwrite)(x, True), tf.function(overwrite)(x, True))

    def both(x):
        old = tf.TensorArray(tf.float32, size=8).unstack(x * 2)
        return old.write(0, 7.0).stack(), old.write(1, 7.0).stack()

    assert cost(compiled(both), x)["list_copies"] == 1


@pytest.mark.parametrize("through", ["array", "slice"])
def test_the_gradient_of_a_read_touches_one_element(through):
    def gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            rows = tf.TensorArray(tf.float32, size=x.shape[0]).unstack(x)
            total = tf.zeros([4])
            for i in tf.range(x.shape[0]):
                total = tf.sin(total + (rows.read(i) if through == "array" else x[i]))
        return tape.gradient(total, x)

    x = normal(0, 200, 4)
    assert_same(compiled(gradient)(x), tf.function(gradient)(x), 1e-4)
    spent = cost(compiled(gradient), normal(0, 5000, 4))
    assert spent["allocations"] < 200
    assert spent["list_copies"] == 0
    assert "StridedSliceGrad" not in compiled(gradient).explain(x).stages["optimised"]


@pytest.mark.parametrize("lookup", [tf.gather, lambda table, i: tf.gather_nd(table, [[i]])[0]])
def test_the_gradient_of_a_gather_touches_one_row(lookup):
    def gradient(table):
        with tf.GradientTape() as tape:
            tape.watch(table)
            total = tf.zeros([4])
            for i in tf.range(table.shape[0]):
                total = tf.sin(total + lookup(table, i // 2))
        return tf.convert_to_tensor(tape.gradient(total, table))

    table = normal(0, 200, 4)
    assert_same(compiled(gradient)(table), tf.function(gradient)(table), 1e-4)
    code = compiled(gradient).explain(table).stages["optimised"]
    assert '"tf.UnsortedSegmentSum"' not in code and '"tf.ScatterNd"' not in code


def test_a_short_array_in_each_step_needs_no_memory_of_its_own():
    def triangle(row, steps, last):
        for _ in tf.range(steps):
            sums = tf.TensorArray(tf.int32, size=30)
            for i in tf.range(last):
                sums = sums.write(i, (row[i % 30] + row[i % 30 - 1]) % 7)
            row = sums.stack()
        return row

    row, ours = tf.range(30), compiled(triangle)
    check(triangle, row, tf.constant(9), tf.constant(25))
    few, many = (cost(ours, row, tf.constant(steps), tf.constant(30))["allocations"] for steps in (2, 500))
    assert few == many
    with pytest.raises(tf.errors.InvalidArgumentError, match="30"):
        ours(row, tf.constant(2), tf.constant(31))


def join_by_array(values, splits, count):
    pieces = tf.TensorArray(
        values.dtype, size=count, infer_shape=False, element_shape=[None, *values.shape[1:]]
    )
    for i in tf.range(count):
        pieces = pieces.write(i, tf.cumsum(values[splits[i] : splits[i + 1]]))
    return pieces.concat()


def join_by_map(values, splits, count):
    rows = tf.RaggedTensor.from_row_splits(values, splits[: count + 1], validate=False)
    spec = tf.RaggedTensorSpec([None, *values.shape[1:]], values.dtype, 0, tf.int32)
    return tf.map_fn(lambda row: tf.cumsum(row)[1:], rows, fn_output_signature=spec)


@pytest.mark.parametrize("join", [join_by_array, join_by_map])
@pytest.mark.parametrize("row", [[], [3]], ids=str)
def test_uneven_items_that_are_only_joined_need_no_memory_each(join, row):
    splits = np.cumsum([0, 0, *np.random.default_rng(0).integers(0, 20, 999)], dtype=np.int32)
    arguments = normal(0, splits[-1], *row), tf.constant(splits), tf.constant(1000)
    assert_same(compiled(join)(*arguments), tf.function(join)(*arguments))
    assert cost(compiled(join), *arguments)["allocations"] < 100


def test_joining_no_items_or_a_negative_number():
    values, splits = normal(0, 4, 3), tf.constant([0, 0, 4])
    for count in (0, 1):
        check(join_by_array, values, splits, tf.constant(count))
    with pytest.raises(tf.errors.InvalidArgumentError):
        compiled(join_by_array)(values, splits, tf.constant(-1))


@pytest.mark.parametrize("join", [join_by_array, join_by_map])
def test_threads_join_uneven_items_in_order_and_report_a_bad_one(join):
    splits = np.cumsum([0, *np.random.default_rng(0).integers(0, 300, 2000)], dtype=np.int32)
    values, count = tf.range(splits[-1]), tf.constant(2000)
    function, expected = compiled(join), tf.function(join)(values, tf.constant(splits), count)
    assert "iterations are independent" in str(function.explain(values, tf.constant(splits), count))
    for _ in range(5):
        assert_same(function(values, tf.constant(splits), count), expected)
    with pytest.raises(tf.errors.InvalidArgumentError):
        compiled(join_by_array)(values, tf.constant(splits[:1500]), count)


def test_a_repeated_eager_call_runs_few_python_functions():
    function, x, calls = compiled(lambda x: x + 1), tf.ones(3), []
    function(x), function(x)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        function(x)
    finally:
        sys.setprofile(None)
    assert len(calls) < 25, calls


@pytest.mark.filterwarnings("ignore:tensorspool leaves")
def test_strings_that_every_call_gets_are_copied_once():
    def pick(words, rows):
        return tf.gather(words, rows), tf.py_function(lambda all: all[-1], [words], tf.string)

    function, rows = compiled(pick, fallback=True), tf.constant([1, 4999])
    words, others = (tf.strings.as_string(tf.range(first, first + 5000)) for first in (0, 7))
    for each in (words, words, words, others, words, words):
        assert_same(function(each, rows), pick(each, rows))
    _core.take_traffic()
    function(words, rows)
    assert _core.take_traffic()[0] < 5000


def test_an_update_computed_from_its_variable_is_made_in_place():
    mean, x = tf.Variable(tf.zeros(100_000)), normal(0, 100_000)

    def address():
        return np.from_dlpack(tf.identity(mean)).ctypes.data

    @compiled
    def update(x):
        mean.assign_add(0.1 * (x - mean))

    update(x)
    before = address()
    for _ in range(3):
        update(x)
        assert address() == before
