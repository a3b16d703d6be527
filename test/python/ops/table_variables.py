"""Reads and updates of variables, whose final values are compared too."""

import numpy as np
import tensorflow as tf
from harness import Variable, fails, floats, integers, of_each_size, op, row

MATRIX = Variable(floats(4, 3))
PAIRS = [[3, 2], [0, 1], [3, 2]]


def on_handles(name, **attributes):
    def call(*inputs):
        return op(name, **attributes)(*(x.handle if isinstance(x, tf.Variable) else x for x in inputs))

    call.__name__ = name
    return call


def reads_around_updates(variable, value):
    first = variable.read_value()
    variable.assign_add(value)
    second = variable.read_value()
    variable.assign(value)
    variable.scatter_nd_sub([[0]], value[1:2])
    return first, second, value


def assign_slice(variable, value):
    variable[::-2, 1:].assign(value)


ACCESS = [
    *(row(lambda v: v.read_value(), Variable(x)) for x in of_each_size(2)),
    *(row(lambda v, x: v.assign(x), Variable(x), x[::-1]) for x in of_each_size(2)),
    *(row(lambda v, x: v.assign_add(x), Variable(x), x[::-1]) for x in of_each_size(2)[:-1]),
    *(row(lambda v, x: v.assign_sub(x), Variable(x), x[::-1]) for x in of_each_size(2)[:-1]),
    row(reads_around_updates, MATRIX, floats(4, 3)),
    row(on_handles("VariableShape"), MATRIX),
    row(on_handles("VarIsInitializedOp"), MATRIX),
    row(on_handles("DisableCopyOnRead"), MATRIX),
    fails(on_handles("AssignAddVariableOp"), MATRIX, floats(3)),
    fails(on_handles("AssignVariableOp", validate_shape=True), MATRIX, floats(3)),
    *(row(on_handles("ResourceGather", dtype=tf.float32), MATRIX, at) for at in (3, [[1, 1], [0, 2]])),
    row(on_handles("ResourceGather", dtype=tf.float32, batch_dims=1), MATRIX, integers(4, 2, high=3)),
    fails(on_handles("ResourceGather", dtype=tf.float32), MATRIX, [4]),
    row(on_handles("ResourceGatherNd", dtype=tf.float32), MATRIX, PAIRS),
    *(row(assign_slice, MATRIX, value) for value in (floats(2, 2), floats())),
    fails(assign_slice, MATRIX, floats(3)),
]

UPDATES = ("Update", "Add", "Sub", "Min", "Max")
SCATTERS = [
    *(
        row(on_handles("ResourceScatter" + how), variable, [3, 0, 3], value)
        for how in (*UPDATES, "Mul", "Div")
        for variable, value in [(MATRIX, floats(3, 3)), (MATRIX, 2.0), (Variable(integers(4)), [7, -1, 2])]
    ),
    row(on_handles("ResourceScatterUpdate"), Variable([b"a", b"b"]), 1, b"c"),
    *(fails(on_handles("ResourceScatterAdd"), MATRIX, at, floats(1, 3)) for at in ([4], [-1], [0, 1])),
    fails(on_handles("ResourceScatterDiv"), Variable([4]), [0], [0]),
    *(row(on_handles("ResourceScatterNd" + how), MATRIX, PAIRS, floats(3)) for how in UPDATES),
    fails(on_handles("ResourceScatterNdAdd"), MATRIX, [[4, 0]], floats(1)),
]


def step(name, slots, *scalars, gradient_at=None, dtype=np.float32, rows=None, **attributes):
    """Later slots are larger, as the mean of squares is than the square of the mean."""
    variables = [
        Variable(floats(5, 2, dtype=dtype, low=index + 0.1, high=index + 0.9) ** 2) for index in range(slots)
    ]
    inputs = [scalar if isinstance(scalar, np.int64) else dtype(scalar) for scalar in scalars]
    at = len(inputs) if gradient_at is None else gradient_at
    inputs[at:at] = [floats(len(rows), 2, dtype=dtype), rows] if rows else [floats(5, 2, dtype=dtype)]
    prefix = "ResourceSparseApply" if rows else "ResourceApply"
    return row(twice(on_handles(prefix + name, **attributes)), *variables, *inputs)


def twice(update):
    """A call's first update of a variable is TensorFlow's own op."""

    def call(*inputs):
        for _ in range(2):
            update(*inputs)

    call.__name__ = update.__name__
    return call


def dense_and_sparse(*arguments, **options):
    return [step(*arguments, rows=rows, **options) for rows in (None, [3, 0, 3])]


ADAM = (0.81, 0.9, 0.1, 0.9, 0.95, 1e-3)
OPTIMIZERS = [
    step("GradientDescent", 1, 0.1),
    step("GradientDescent", 1, 0.1, dtype=np.float64),
    *(
        each
        for name in ("Momentum", "KerasMomentum")
        for nesterov in (False, True)
        for each in dense_and_sparse(name, 2, 0.1, 0.9, gradient_at=1, use_nesterov=nesterov)
    ),
    *dense_and_sparse("Adagrad", 2, 0.1),
    *dense_and_sparse("AdagradV2", 2, 0.1, 0.01),
    *dense_and_sparse("AdagradV2", 2, 0.1, 0.01, update_slots=False),
    *dense_and_sparse("Adadelta", 3, 0.1, 0.9, 0.01),
    *dense_and_sparse("AdagradDA", 3, 0.1, 0.5, 0.2, np.int64(3), gradient_at=0),
    *dense_and_sparse("ProximalGradientDescent", 1, 0.1, 2.0, 0.2),
    *dense_and_sparse("ProximalAdagrad", 2, 0.1, 2.0, 0.2),
    *dense_and_sparse("Ftrl", 3, 0.1, 5.0, 0.2, -0.5, gradient_at=0),
    *dense_and_sparse("FtrlV2", 3, 0.1, 1.0, 0.2, 0.3, -0.7, gradient_at=0),
    *dense_and_sparse("FtrlV2", 3, 0.1, 1.0, 0.2, 0.3, -0.5, gradient_at=0, multiply_linear_by_lr=True),
    *(step(name, 2, 0.1, 0.8, 0.7, 0.9) for name in ("AddSign", "PowerSign")),
    *(step("Adam", 3, *ADAM, use_nesterov=nesterov) for nesterov in (False, True)),
    step("AdamWithAmsgrad", 4, *ADAM),
    step("AdaMax", 3, 0.81, 0.1, 0.9, 0.95, 1e-3),
    *dense_and_sparse("RMSProp", 3, 0.1, 0.9, 0.5, 0.01),
    *dense_and_sparse("CenteredRMSProp", 4, 0.1, 0.9, 0.5, 20.0),
    fails(on_handles("ResourceApplyGradientDescent"), MATRIX, 0.1, floats(3)),
    *(
        fails(on_handles("ResourceSparseApplyAdagrad"), MATRIX, MATRIX, 0.1, gradient, rows)
        for gradient, rows in [(floats(1, 3), [4]), (floats(1, 2), [0]), (floats(2, 3), [0])]
    ),
]

GENERATORS = [
    row(on_handles(name), Variable(np.array([-300, 7, 9], np.int64)), algorithm, count)
    for name, algorithm, count in [("RngReadAndSkip", 1, np.uint64(5)), ("RngSkip", np.int64(1), np.int64(1))]
] + [fails(on_handles("RngReadAndSkip"), Variable(np.array([1, 2, 3], np.int64)), 2, np.uint64(5))]


def draws(state):
    generator = tf.random.Generator(state=state, alg="philox")
    return generator.normal([3]), generator.uniform([5], 0, 9, tf.int32), generator.make_seeds(2)


GENERATORS.append(row(draws, Variable(np.array([1, 2, 3], np.int64)), needs="static"))

ROWS = ACCESS + SCATTERS + OPTIMIZERS + GENERATORS
