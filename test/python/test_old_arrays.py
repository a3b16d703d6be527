"""An array of TensorFlow 1 that becomes a list keeps its rules, on both back ends."""

import itertools

import pytest
import tensorflow as tf
from comparing import assert_same, compiled

from tensorspool import _core

raw = tf.raw_ops


def outcome(function, args):
    try:
        return function(*map(tf.constant, args))
    except tf.errors.OpError as error:
        return type(error)


def check_calls(fn, backend, calls):
    ours, theirs = compiled(fn, backend=backend), tf.function(fn)
    stages = compiled(fn).explain(*map(tf.constant, calls[0])).stages
    assert "TensorArrayV3" in stages["imported"]
    assert "TensorArray" not in stages["lifted"]
    for args in calls:
        got, want = outcome(ours, args), outcome(theirs, args)
        if isinstance(want, type) or isinstance(got, type):
            assert got is want, args
        else:
            assert_same(got, want)


@pytest.mark.parametrize("backend", ["native", "xla"])
@pytest.mark.parametrize("gathers", [False, True])
@pytest.mark.parametrize(
    ("shape", "identical", "grows"),
    [(None, False, False), (None, True, False), ([2], False, True), ([None], True, True)],
)
def test_writes_in_a_loop(backend, gathers, shape, identical, grows):
    def fn(size, count, slots, widths, first, end):
        handle, flow = raw.TensorArrayV3(
            size=size,
            dtype=tf.int32,
            element_shape=shape,
            identical_element_shapes=identical,
            dynamic_size=grows,
        )
        for i in tf.range(count):
            flow = raw.TensorArrayWriteV3(
                handle=handle, index=slots[i], value=tf.range(widths[i]) + i, flow_in=flow
            )
        length = raw.TensorArraySizeV3(handle=handle, flow_in=flow)
        if gathers:
            return length, raw.TensorArrayGatherV3(
                handle=handle, indices=tf.range(first, end), flow_in=flow, dtype=tf.int32
            )
        return length, raw.TensorArrayReadV3(handle=handle, index=first, flow_in=flow, dtype=tf.int32)

    even = [2, 2, 2]
    writes = [
        (3, 3, [0, 1, 2], even),
        (3, 2, [2, 0, 0], even),  # One slot stays unset.
        (3, 0, [0, 0, 0], even),  # All do.
        (3, 3, [0, 1, 0], even),
        (2, 3, [0, 1, 2], even),
        (3, 3, [0, 1, 2], [2, 2, 3]),
        (-1, 0, [0, 0, 0], even),
    ]
    reads = [(0, 3), (0, 2), (1, 2), (1, 1), (3, 4)]
    check_calls(fn, backend, [(*write, *read) for write, read in itertools.product(writes, reads)])


@pytest.mark.parametrize("backend", ["native", "xla"])
@pytest.mark.parametrize("grows", [False, True])
def test_reads_in_a_loop_of_what_was_scattered(backend, grows):
    def fn(rows, size, start, count):
        handle, flow = raw.TensorArrayV3(size=size, dtype=tf.float32, dynamic_size=grows)
        flow = raw.TensorArrayScatterV3(
            handle=handle, indices=tf.range(start, start + 2), value=rows, flow_in=flow
        )
        total = tf.zeros([2])
        for i in tf.range(start, count):
            total += tf.reshape(
                raw.TensorArrayReadV3(handle=handle, index=i, flow_in=flow, dtype=tf.float32), [2]
            )
        return total

    rows = [[1.0, 2.0], [3.0, 5.0]]
    check_calls(fn, backend, [(rows, *rest) for rest in itertools.product([2, 3, 1, -1], [0, 1], [2, 3])])


@pytest.mark.parametrize("size", [0, 2])
def test_no_rows_may_have_any_shape(size):
    def fn(count, width):
        handle, flow = raw.TensorArrayV3(size=size, dtype=tf.float32, element_shape=[3])
        flow = raw.TensorArrayScatterV3(
            handle=handle, indices=tf.range(count), value=tf.ones([count, width]), flow_in=flow
        )
        return raw.TensorArrayGatherV3(
            handle=handle, indices=tf.range(size), flow_in=flow, dtype=tf.float32, element_shape=[3]
        )

    check_calls(fn, "native", [(0, 4), (size, 3)])


def test_the_steps_of_a_recurrence_allocate_nothing():
    @compiled
    def recur(rows):
        count = tf.shape(rows)[0]
        (inputs, unstacked), (outputs, flow) = (raw.TensorArrayV3(size=count, dtype=tf.float32) for _ in "io")
        unstacked = raw.TensorArrayScatterV3(
            handle=inputs, indices=tf.range(count), value=rows, flow_in=unstacked
        )
        state = tf.zeros([40])
        for i in tf.range(count):
            row = raw.TensorArrayReadV3(handle=inputs, index=i, flow_in=unstacked, dtype=tf.float32)
            state = tf.tanh(state + tf.ensure_shape(row, [40]))
            flow = raw.TensorArrayWriteV3(handle=outputs, index=i, value=state, flow_in=flow)
        return raw.TensorArrayGatherV3(
            handle=outputs, indices=tf.range(count), flow_in=flow, dtype=tf.float32
        )

    def allocations(steps):
        rows = tf.ones([steps, 40])
        function = recur.get_concrete_function(tf.TensorSpec([None, 40]))
        function(rows)
        before = _core.counters()["allocations"]
        assert function(rows).shape == (steps, 40)
        return _core.counters()["allocations"] - before

    assert 0 < allocations(5000) <= allocations(500)
