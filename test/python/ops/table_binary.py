import numpy as np
import tensorflow as tf
from edge_values import COMPLEXES, FLOATS, HALVES, SIGNED, UNSIGNED, array, each_op, edge_pairs, edges
from harness import fails, floats, integers, of_each_size, op, row

RING = ("AddV2", "Sub", "Mul")
ORDER = ("Maximum", "Minimum", "Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual")
FIELD = (
    "Add",
    "Div",
    "RealDiv",
    "Pow",
    "SquaredDifference",
    "DivNoNan",
    "MulNoNan",
    "Xdivy",
    "Xlogy",
    "Xlog1py",
)
QUOTIENTS = ("Div", "TruncateDiv", "FloorDiv", "FloorMod")
BITS = ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift")
OF_OUTPUT = each_op("TanhGrad", "SigmoidGrad", "InvGrad", "ReciprocalGrad", "SqrtGrad", "RsqrtGrad")
OF_ACTIVATION = each_op(
    "ReluGrad", "Relu6Grad", "LeakyReluGrad", "EluGrad", "SeluGrad", "SoftplusGrad", "SoftsignGrad"
)
GAMMAS = each_op("Igamma", "Igammac", "IgammaGradA", "RandomGammaGrad")
BROADCASTS = [
    ((), ()),
    ((), (5,)),
    ((2, 3), ()),
    ((4, 1), (1, 3)),
    ((2, 1, 3, 1), (4, 1, 5)),
    ((3, 1), (3, 700)),
    ((0, 3), (1, 3)),
    ((1,), (2, 0)),
    ((70, 1, 30), (40, 1)),
]


def positive(*shape, **options):
    return floats(*shape, low=0.5, high=3, **options)


def condition(*shape):
    return integers(*shape) % 2 == 0


ROWS = [
    *(row(tf.subtract, floats(*left), floats(*right, seed=1)) for left, right in BROADCASTS),
    row(lambda x, y: (x * 2 - y) * (y + 1) + x, floats(2, 3), floats(3)),
    *(row(each_op(*RING, *ORDER, *FIELD, "Atan2"), *edge_pairs(dtype)) for dtype in FLOATS),
    *(
        row(
            each_op(*RING, "RealDiv", *QUOTIENTS, "Mod", "TruncateMod", "NextAfter"),
            *edge_pairs(dtype),
            tolerance=0,
        )
        for dtype in FLOATS
    ),
    *(
        row(
            each_op(*RING, *FIELD, "Equal", "NotEqual"), positive(3, 5, dtype=dtype), positive(5, dtype=dtype)
        )
        for dtype in (*FLOATS, *HALVES, *COMPLEXES)
    ),
    *(
        row(each_op(*ORDER, *QUOTIENTS), positive(40, 1, dtype=dtype), positive(9, dtype=dtype))
        for dtype in HALVES
    ),
    row(each_op("DivNoNan", "MulNoNan"), array([1j, np.inf], tf.complex64), array([0, 0], tf.complex64)),
    *(row(each_op(*RING, *ORDER, *BITS), *edge_pairs(dtype)) for dtype in (*SIGNED, *UNSIGNED)),
    *(row(each_op(*QUOTIENTS), *edge_pairs(dtype, divisors=True)) for dtype in (*SIGNED, *UNSIGNED)),
    *(
        row(each_op("Mod", "TruncateMod", "SquaredDifference"), *edge_pairs(dtype, divisors=True))
        for dtype in SIGNED[:2]
    ),
    *(row(op("Pow"), edges(dtype)[:, None], array([0, 1, 2, 5, 40], dtype)) for dtype in SIGNED),
    *(
        fails(op(name), [1, 2], [1, 0], message="division by zero")
        for name in ("Div", "FloorDiv", "FloorMod", "Mod")
    ),
    row(op("FloorDiv"), integers(0), 0),
    fails(op("Pow"), [2, 2], [1, -1], message="negative integer powers"),
    fails(tf.add, floats(2, 3), floats(2), message="Incompatible shapes: [2,3] vs. [2]"),
    fails(op("Equal"), floats(3), floats(2)),
    *(
        row(op(name, incompatible_shape_error=False), floats(3), floats(2), needs="static")
        for name in ("Equal", "NotEqual")
    ),
    row(each_op("Equal", "NotEqual"), [["a"], [""], ["ab"]], ["", "a"]),
    row(each_op("LogicalAnd", "LogicalOr", "Equal", "NotEqual"), [[True], [False]], [True, False]),
    row(op("ApproximateEqual", tolerance=0.5), [1.0, 1.0, 1.0, np.nan], [1.25, 1.5, 2.0, np.nan]),
    *(row(tf.complex, floats(2, 1, dtype=dtype), floats(3, dtype=dtype)) for dtype in FLOATS),
    # Gradients.
    *(
        row(OF_OUTPUT, positive(9, dtype=dtype), floats(9, dtype=dtype))
        for dtype in (*FLOATS, tf.float16, *COMPLEXES)
    ),
    row(OF_OUTPUT, [0.0, np.inf, np.nan, 0.0], [0.0, 0.0, 0.0, 1.0]),
    *(
        row(OF_ACTIVATION, floats(19, dtype=dtype), floats(19, low=-8, high=8, dtype=dtype))
        for dtype in FLOATS
    ),
    row(OF_ACTIVATION, *np.meshgrid(edges(tf.float32), edges(tf.float32))),
    fails(op("TanhGrad"), floats(1), floats(2)),
    fails(op("ReluGrad"), floats(1), floats(2)),
    # Special functions.
    *(row(GAMMAS, positive(4, 1, dtype=dtype), positive(5, dtype=dtype)) for dtype in FLOATS),
    row(each_op("Igamma", "Igammac"), [0.0, 1, 1, -1, np.nan], [1.0, 0, np.inf, 1, 1]),
    row(op("Polygamma"), array([[0], [1], [3]]), positive(5)),
    row(op("Zeta"), [1.0, 0.5, 2, 2, 3, 2.5], [1.0, 1, 0, -1, -1, 1.5]),
    *(
        row(op("Betainc"), positive(5, dtype=dtype), positive(dtype=dtype), array([0, 0.2, 0.7, 1, 2], dtype))
        for dtype in FLOATS
    ),
    fails(op("Betainc"), positive(2), positive(3), 0.5),
    # Choices.
    *(row(op("SelectV2"), condition(4, 1), values, values[0, ::-1]) for values in of_each_size(4, 3)),
    row(op("SelectV2"), condition(2, 1, 1), floats(3, 1), floats(300)),
    row(op("SelectV2"), True, floats(0, 3), 1.0),
    *(
        row(op("Select"), condition(*shape), floats(4, 3), floats(4, 3, seed=1))
        for shape in ((), (4,), (4, 3))
    ),
    fails(op("Select"), condition(3), floats(4, 3), floats(4, 3)),
    fails(op("Select"), True, floats(4, 3), floats(1, 3)),
    fails(op("SelectV2"), condition(3), floats(2), floats(2)),
    row(op("ClipByValue"), edges(tf.float32), -1.0, 2.0),
    row(op("ClipByValue"), integers(2, 3), integers(2, 3, seed=1), 60),
    row(op("ClipByValue"), [1.0, 1.0, 5.0], [np.nan, 3, 0], [2, 2, np.nan]),
    fails(op("ClipByValue"), floats(2, 3), floats(3), 1.0),
    # Biases.
    *(
        row(op("BiasAdd"), floats(2, 3, 4, dtype=dtype), floats(4, dtype=dtype))
        for dtype in (tf.float32, tf.bfloat16)
    ),
    row(op("BiasAdd", data_format="NCHW"), floats(2, 3, 4, 2), floats(3)),
    row(op("BiasAddV1"), integers(0, 3), integers(3)),
    fails(op("BiasAdd"), floats(2, 3), floats(1)),
]
