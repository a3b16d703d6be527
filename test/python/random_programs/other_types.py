"""Statements on complex numbers and 16-bit floats, which are also moved about as any tensor is.

A tensor of 16-bit floats only meets operations that round correctly, so that its every bit is TensorFlow's.
"""

import math

from .program import COMPLEXES, HALVES

COMPLEX_FUNCTIONS = [
    ("tf.math.conj({0})", 40),
    ("-{0} * 1j", 40),
    ("tf.exp(tf.complex(tf.sin(tf.math.real({0})), tf.math.imag({0})))", 3),
    ("tf.sqrt({0} * tf.math.conj({0}) + (1 + 1j))", 40),
    ("tf.math.log({0} * tf.math.conj({0}) + (1 - 1j))", 9),
    ("tf.tanh({0} / 50)", 2),
]
ROUGH_FUNCTIONS = ["tf.tanh({0})", "tf.sigmoid({0})", "tf.exp(-tf.square({0}))", "tf.sin({0}) * tf.cos({0})"]


def enter(b, x):
    """From a real tensor to one of the program's other type."""
    dtype = b.other_type
    if dtype in HALVES and x.exact:
        return b.define(f"tf.cast(tf.stop_gradient({x}), tf.{dtype})", x, dtype=dtype)
    if dtype in HALVES and x.is_float:
        return roughly(b, x, dtype)
    if x.is_float:
        y = b.broadcastable(x.dtype, x.shape)
        text = f"tf.cast(tf.complex({x}, {y}), tf.{dtype})"
        return b.define(text, x, dtype=dtype, bound=x.bound + y.bound, exact=False)


def roughly(b, x, dtype):
    """There and back, scaled so that a last place of the 16-bit type is within the tolerance."""
    narrow = f"tf.cast(tf.tanh({x}), tf.{dtype})"
    forms = [form.format(narrow) for form in ROUGH_FUNCTIONS]
    if x.rank:
        forms += [f"tf.nn.softmax({narrow})", f"{narrow} - tf.reduce_mean({narrow}, -1, keepdims=True)"]
    if x.rank > 1 and (size := x.shape[-1]) <= 128:
        forms.append(f"{narrow} @ tf.cast({b.operand('int32', [size, size])} % 3 - 1, tf.{dtype}) / {size}")
    return b.define(f"tf.cast({b.choice(forms)}, tf.{x.dtype}) / 512", x, bound=1, exact=False)


def half_statement(b, x):
    y = b.broadcastable(x.dtype, x.shape)
    kind = b.randrange(6)
    if kind == 0:
        return b.define(f"{x} {b.choice(['<', '==', '>='])} {y}", x, dtype="bool", bound=1)
    if kind == 1:
        return b.define(f"tf.cast({x}, tf.float32)", x, dtype="float32", exact=False)
    forms = [
        (f"{x} + {y}", x.bound + y.bound),
        (f"{x} * {y} - {x}", x.bound * (y.bound + 1)),
        (f"{x} / (tf.abs({y}) + 1.3)", x.bound),
        (f"tf.floor({x} * 0.7 + {y})", x.bound + y.bound + 1),
        (f"tf.maximum({x}, -{y})", max(x.bound, y.bound)),
    ]
    if x.rank and x.shape[0] <= 1000:
        forms.append((f"tf.cumsum({x})", x.bound * x.shape[0]))
    text, bound = b.choice(forms)
    return b.define(text, x, bound=bound)


def complex_statement(b, x):
    real, kind = COMPLEXES[x.dtype], b.randrange(8)
    if kind == 0:
        text = b.choice(["tf.math.real({})", "tf.math.imag({})", "tf.abs({} + 50) - 50"]).format(x)
        return b.define(text, x, dtype=real, exact=False)
    if kind == 1:
        text, bound = b.choice(COMPLEX_FUNCTIONS)
        return b.define(text.format(x), x, bound=min(bound, x.bound + 2), exact=False)
    if kind == 2 and x.rank:
        axis = b.randrange(x.rank)
        shape = [size for index, size in enumerate(x.shape) if index != axis]
        return b.define(f"tf.reduce_mean({x}, {axis})", x, shape=shape, exact=False)
    if kind == 3 and x.rank:
        text = f"tf.signal.fft({x}) / {x.shape[-1]}" if b.chance(0.5) else f"tf.signal.ifft({x})"
        return b.define(text, x, exact=False)
    if kind in (4, 5) and x.rank > 1:
        k, adjoint = x.shape[-1], b.chance(0.4)
        n = min(b.dimension(), max(1, 8000 // max(k, math.prod(x.shape[:-1]))))
        y = b.operand(x.dtype, [n, k] if adjoint else [k, n])
        bound = x.bound * y.bound * math.sqrt(k)
        text = f"tf.matmul({x}, {y}, adjoint_b={adjoint})"
        return b.define(text, x, shape=[*x.shape[:-1], n], bound=bound, exact=False)
    y = b.broadcastable(x.dtype, x.shape)
    forms = [(f"{x} - {y}", x.bound + y.bound), (f"{x} * {y}", x.bound * y.bound), (f"{x} / ({y} + 50j)", 4)]
    text, bound = b.choice(forms)
    return b.define(text, x, bound=bound, exact=False)


def statement(b, x):
    return (half_statement if x.dtype in HALVES else complex_statement)(b, x)
