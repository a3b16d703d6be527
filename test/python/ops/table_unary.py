import numpy as np
import tensorflow as tf
from edge_values import COMPLEXES, FLOATS, HALVES, SIGNED, UNSIGNED, array, each_op, edges
from harness import floats, integers, op, row

ANALYTIC = each_op(
    *(
        "Neg",
        "Sign",
        "Square",
        "Inv",
        "Reciprocal",
        "Sqrt",
        "Rsqrt",
        "Exp",
        "Expm1",
        "Log",
        "Log1p",
        "Sigmoid",
    ),
    *("Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"),
)
INLINE_COMPLEX = each_op("Sqrt", "Log", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")
EXACT = each_op("Abs", "Neg", "Floor", "Ceil", "Round", "IsNan", "IsInf", "IsFinite")
ACTIVATIONS = each_op("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")
ERRORS = each_op("Erf", "Erfc", "Erfinv", "Ndtri", "Lgamma", "Digamma")
BESSELS = each_op(*(f"Bessel{kind}" for kind in "I0 I0e I1 I1e J0 J1 K0 K0e K1 K1e Y0 Y1".split()), "Expint")  # noqa: SIM905
NUMBERS = (*FLOATS, *HALVES, *COMPLEXES, *SIGNED, *UNSIGNED, tf.bool)


def complex_spread(dtype):
    """Every pair of parts, from tiny to large, on both sides of the branch cuts and near the unit circle."""
    parts = np.array([1e-16, 1e-4, 0.6, 0.8, 1, 1.5, 7, 60])
    parts = np.concatenate([parts, -parts, [0]])
    return array(parts[:, None] + 1j * parts, dtype)


def on_the_cuts(dtype):
    """Numbers on both axes, with either zero as their other part."""
    parts = [(part, zero) for part in (-3.5, -0.5, 0.5, 3.5) for zero in (0.0, -0.0)]
    return array([complex(*pair[::order]) for pair in parts for order in (1, -1)], dtype)


def to_narrow_integers(x):
    return [tf.cast(x, dtype) for dtype in (tf.int8, tf.uint8, tf.int16, tf.uint16)]


#: In whole vectors, as TensorFlow wraps what is left over.
OUT_OF_RANGE = np.repeat([-40000, -129, -1.5, 127.9, 128, 256, 32767, 3e9, np.inf, np.nan], 64)


def to_each_type(x):
    return [tf.raw_ops.Cast(x=x, DstT=dtype) for dtype in NUMBERS]


def truncated(x):
    return [tf.raw_ops.Cast(x=x, DstT=dtype, Truncate=True) for dtype in (*HALVES, tf.float32)]


ROWS = [
    *(row(ANALYTIC, floats(3, 7, dtype=dtype)) for dtype in (*FLOATS, *HALVES, *COMPLEXES)),
    *(row(ANALYTIC, edges(dtype)) for dtype in FLOATS),
    row(ANALYTIC, floats(0, 3)),
    *(row(INLINE_COMPLEX, complex_spread(dtype)) for dtype in COMPLEXES),
    row(ANALYTIC, floats(9, low=-1e-6, high=1e-6)),
    row(each_op("Expm1", "Log1p"), floats(9, low=-1e-6, high=1e-6, dtype=tf.complex64)),
    row(each_op("Sigmoid", "Tanh", "Softplus", "Elu", "Sin"), array([-1000, -90, -20, 20, 90, 1000])),
    row(each_op("Sigmoid", "Softplus"), array([-30, -31])),
    *(row(EXACT, edges(dtype), tolerance=0) for dtype in (*FLOATS, tf.float16)),
    row(op("Rint"), edges(tf.float32), tolerance=0),
    *(row(each_op("Abs", "Neg", "Sign", "Square", "Relu", "Relu6"), edges(dtype)) for dtype in SIGNED),
    *(row(each_op("Invert", "PopulationCount", "Square"), edges(dtype)) for dtype in (*SIGNED, *UNSIGNED)),
    row(op("LogicalNot"), [True, False]),
    *(row(ACTIVATIONS, floats(19, low=-8, high=8, dtype=dtype)) for dtype in (*FLOATS, *HALVES)),
    row(ACTIVATIONS, edges(tf.float32)),
    row(op("LeakyRelu", alpha=1.5), floats(5, dtype=tf.float64)),
    *(row(ERRORS, floats(9, low=0.05, high=0.95, dtype=dtype)) for dtype in FLOATS),
    row(ERRORS, edges(tf.float32)),
    row(BESSELS, array([np.nan, np.inf, -np.inf, 0, -1], tf.float64)),
    *(row(BESSELS, floats(9, low=0.1, high=9, dtype=dtype)) for dtype in FLOATS),
    *(
        row(
            lambda x: [tf.math.real(x), tf.math.imag(x), tf.math.conj(x), tf.math.angle(x), tf.abs(x)], values
        )
        for values in (array([0, -1, 3 + 4j, -2j], dtype) for dtype in COMPLEXES)
    ),
    row(tf.abs, array([3e30 + 4e30j], tf.complex64)),
    *(
        row(to_each_type, floats(9, low=0, high=100, dtype=dtype))
        for dtype in (*FLOATS, *HALVES, tf.complex64)
    ),
    *(row(to_each_type, edges(dtype)) for dtype in (*SIGNED, *UNSIGNED)),
    row(to_each_type, [True, False]),
    *(row(to_narrow_integers, array(OUT_OF_RANGE, dtype)) for dtype in (*FLOATS, tf.complex64)),
    row(to_narrow_integers, np.repeat(array([32768, 65536]), 64)),
    *(row(ANALYTIC, on_the_cuts(dtype)) for dtype in COMPLEXES),
    row(
        lambda z: [tf.math.xlog1py(z, z), tf.math.xlogy(z, z), z**0.3, tf.math.angle(z)],
        on_the_cuts(tf.complex64),
    ),
    row(lambda x: [tf.cast(x, dtype) for dtype in (tf.int32, tf.int64, tf.bool)], edges(tf.float32)),
    row(
        lambda x: [tf.cast(x, dtype) for dtype in HALVES],
        np.append(edges(tf.float32), floats(50)),
        tolerance=0,
    ),
    *(row(truncated, floats(20, dtype=dtype), tolerance=0) for dtype in FLOATS),
    row(lambda x: tf.cast(x, tf.float32), integers(300, 300)),
]
