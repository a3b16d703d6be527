"""The mutable arrays and stacks of TensorFlow 1."""

import functools

import numpy as np
import tensorflow as tf
from harness import fails, floats, op, row

# These resources live for one run of a graph, and so cannot be used eagerly.
row = functools.partial(row, graph=True)
fails = functools.partial(fails, graph=True)

F = tf.float32
PAIR, TRIPLE, ROWS_OF_TWO = floats(2), floats(3), floats(3, 2)
NONE = np.zeros([0], np.int32)


class Array:
    """Threads the flow through each op, so that they run in order."""

    def __init__(self, size=None, *, made=None, **attributes):
        self.handle, self.flow = made or op("TensorArrayV3", dtype=F, **attributes)(size)

    def _update(self, name, *inputs):
        self.flow = op(name)(self.handle, *inputs, self.flow)
        return self

    def _query(self, name, *inputs, **attributes):
        result = op(name, **attributes)(self.handle, *inputs, self.flow)
        with tf.control_dependencies(tf.nest.flatten(result)):
            self.flow = tf.identity(self.flow)
        return result

    def write(self, index, value):
        return self._update("TensorArrayWriteV3", index, value)

    def scatter(self, indices, rows):
        return self._update("TensorArrayScatterV3", indices, rows)

    def split(self, whole, lengths):
        return self._update("TensorArraySplitV3", whole, tf.cast(lengths, tf.int64))

    def read(self, index):
        return self._query("TensorArrayReadV3", index, dtype=F)

    def gather(self, indices, shape=None):
        return self._query("TensorArrayGatherV3", indices, dtype=F, element_shape=shape)

    def concat(self, shape=None):
        return self._query("TensorArrayConcatV3", dtype=F, element_shape_except0=shape)

    def size(self):
        return self._query("TensorArraySizeV3")

    def close(self):
        op("TensorArrayCloseV3")(self.handle)
        return self

    def gradient(self, source="a"):
        return Array(made=self._query("TensorArrayGradV3", source=source))

    def gradient_with_shape(self, prefix):
        return Array(made=op("TensorArrayGradWithShape", source="a")(self.handle, self.flow, prefix))


def read_twice(array):
    return array.read(0), array.read(0)


def write_after_read(array, x):
    return array.read(0), array.write(0, x).flow


def gather_then_read(array, x):
    return array.write(0, x).gather([0], [2]), array.read(1)


def filled(x, **attributes):
    return Array(3, **attributes).scatter([0, 1, 2], x)


ARRAYS = [
    row(lambda n: Array(n).size(), 3),
    fails(lambda n: Array(n).size(), -1),
    row(lambda x, i: Array(2).write(i, x).read(i), PAIR, 1),
    row(lambda x, i: Array(0, dynamic_size=True).write(i, x).size(), PAIR, 4),
    *(fails(lambda x, i: Array(2).write(i, x).flow, PAIR, i) for i in (2, -1)),
    fails(lambda x: Array(2).write(0, x).write(0, x).flow, PAIR, message="already been written"),
    fails(lambda x: write_after_read(Array(1, element_shape=[2], clear_after_read=False), x), PAIR),
    fails(lambda x: Array(1, element_shape=[3]).write(0, x).flow, PAIR),
    fails(lambda x: Array(1).write(0, x).flow, 1),
    fails(lambda x, y: Array(2, identical_element_shapes=True).write(0, x).write(1, y).flow, PAIR, TRIPLE),
    row(lambda x: Array(2, identical_element_shapes=True).write(0, x).read(1), PAIR),
    fails(lambda x: Array(2).write(0, x).read(1), PAIR),
    row(lambda x: read_twice(filled(x, clear_after_read=False)), ROWS_OF_TWO),
    fails(lambda x: read_twice(filled(x)), ROWS_OF_TWO, message="cleared"),
    *(fails(lambda x, i: filled(x).read(i), ROWS_OF_TWO, i) for i in (3, -1)),
    row(
        lambda x, at: Array(0, dynamic_size=True, element_shape=[2]).scatter(at, x).gather([4, 1, 0]),
        ROWS_OF_TWO,
        [4, 0, 2],
    ),
    *(
        fails(lambda x, at: Array(3).scatter(at, x).flow, ROWS_OF_TWO, at)
        for at in ([0, 1, 1], [0, 1, 3], [0])
    ),
    row(lambda x: gather_then_read(Array(2), x), PAIR),
    row(lambda at: Array(1).gather(at, [2]), NONE),
    fails(lambda at: Array(1, element_shape=[2]).gather(at), NONE),
    fails(lambda x, at: filled(x).gather(at), ROWS_OF_TWO, [1, 1]),
    fails(lambda x, y: Array(2).write(0, x).write(1, y).gather([0, 1]), PAIR, TRIPLE),
    row(lambda x, at: Array(3).split(x, at).concat(), ROWS_OF_TWO, [2, 0, 1]),
    row(lambda x, at: Array(1, dynamic_size=True).split(x, at).read(1), ROWS_OF_TWO, [1, 2]),
    *(fails(lambda x, at: Array(2).split(x, at).flow, ROWS_OF_TWO, at) for at in ([1, 1], [3], [1, 1, 1])),
    row(lambda n: Array(n).concat([2]), 0),
    fails(lambda n: Array(n).concat(), 0),
    fails(lambda x: filled(x).concat(), TRIPLE),
    fails(lambda x: Array(2).write(0, x).write(1, x[:, :1]).concat(), ROWS_OF_TWO),
    row(lambda x: filled(x).close().close().flow, ROWS_OF_TWO),
    fails(lambda x: filled(x).close().read(0), ROWS_OF_TWO, message="closed"),
]


def by_source(x):
    array = filled(x)
    array.flow = array.gradient("a").write(0, x[1]).flow
    return array.gradient("a").read(0), array.gradient("b").read(0)


def growth_after_gradient(x):
    array = Array(0, dynamic_size=True)
    array.gradient()
    return array.write(0, x).flow


def gradient_after_close(x):
    array = filled(x)
    gradient = array.gradient()
    array.close()
    return gradient.write(1, x[0]).read(1)


def read_past_gradient(index):
    gradient = Array(1, element_shape=[2]).gradient()
    return gradient.read(index), gradient.size()


GRADIENTS = [
    row(
        lambda x: (filled(x).gradient().write(1, x[0]).scatter([1, 1, 2], x).gather([0, 1, 2]), x),
        ROWS_OF_TWO,
    ),
    row(lambda x: Array(2).split(x, [1, 2]).gradient().write(1, x[1:]).concat(), ROWS_OF_TWO),
    row(lambda x, prefix: filled(x).gradient_with_shape(prefix).read(2), ROWS_OF_TWO, [4]),
    row(by_source, ROWS_OF_TWO),
    row(gradient_after_close, ROWS_OF_TWO),
    row(read_past_gradient, 3),
    fails(growth_after_gradient, PAIR),
    fails(lambda x, y: filled(x).gradient().write(0, y).flow, ROWS_OF_TWO, TRIPLE),
    fails(lambda x: filled(x).gradient().write(3, x[0]).flow, ROWS_OF_TWO),
    fails(lambda x: read_twice(filled(x, clear_after_read=False).gradient()), ROWS_OF_TWO),
    fails(lambda x: filled(x).gradient().gradient().flow, ROWS_OF_TWO),
    fails(lambda n: Array(n).gradient().read(0), 1),
]


def on_stack(*steps):
    """Each step is "pop", "close", or the position of an input to push."""

    def call(limit, *items):
        handle = op("StackV2", elem_type=F)(limit)
        run = {"pop": op("StackPopV2", elem_type=F), "close": op("StackCloseV2")}
        return [
            run[step](handle) if step in run else op("StackPushV2")(handle, items[step]) for step in steps
        ]

    return call


STACKS = [
    row(on_stack(0, 1, "pop", 0, "pop", "pop", "close", "close"), -1, PAIR, ROWS_OF_TWO),
    row(on_stack(0, "pop", 0), 1, PAIR),
    fails(on_stack(0, 0), 1, PAIR),
    fails(on_stack(0), 0, PAIR),
    fails(on_stack(0), -1, 7),
    fails(on_stack(0, "pop", "pop"), -1, PAIR),
    fails(on_stack(0, "close", "pop"), -1, PAIR),
    fails(on_stack("close", 0), -1, PAIR),
]

ROWS = ARRAYS + GRADIENTS + STACKS
