"""Statements on tensors. Each takes a Builder and a first operand, and returns None if it does not apply."""

import math
from dataclasses import replace

OPS = []
#: Those that compute nothing, and so take any type.
MOVES = []


def op(weight, moves=False):
    def register(function):
        OPS.extend([function] * weight)
        MOVES.extend([function] * weight * moves)
        return function

    return register


# Each is defined everywhere, with a gentle slope. The number bounds its result.
SMOOTH = [
    ("tf.tanh({})", 1),
    ("tf.sigmoid({})", 1),
    ("tf.sin({})", 1),
    ("tf.cos({})", 1),
    ("tf.math.erf({})", 1),
    ("tf.nn.softplus({})", 41),
    ("tf.nn.elu({})", 40),
    ("tf.exp(-tf.square({}))", 1),
    ("tf.math.expm1(tf.sin({}))", 2),
    ("tf.math.log(tf.square({}) + 1)", 8),
    ("tf.math.log1p(tf.square({}))", 8),
    ("tf.sqrt(tf.square({}) + 1)", 40),
    ("tf.math.rsqrt(tf.square({}) + 1)", 1),
    ("tf.math.reciprocal(tf.square({}) + 1)", 1),
    ("(tf.square({}) + 1) ** -0.3", 1),
    ("tf.tanh({}) ** 3", 1),
    ("tf.atan({})", 2),
]


@op(6)
def smooth(b, x):
    if x.is_float:
        text, bound = b.choice(SMOOTH)
        return b.define(text.format(x), x, bound=min(bound, x.bound + 2), exact=False)


@op(3)
def piecewise(b, x):
    if x.dtype == "bool":
        return b.define(f"~{x}", x)
    forms = [
        "-{}",
        "tf.identity({})",
        "tf.zeros_like({})",
        "tf.ones_like({})",
        "tf.stop_gradient({})",
        "1 - {}",
    ]
    if x.exact or not b.tapes:
        forms += ["tf.abs({})", "tf.nn.relu({})", "tf.clip_by_value({}, -1, 2)"]
    if x.exact:
        forms += ["tf.sign({})", *(["tf.floor({})", "tf.round({})", "tf.math.ceil({})"] * x.is_float)]
    return b.define(b.choice(forms).format(x), x, bound=x.bound + 1)


@op(14)
def binary(b, x):
    y = b.broadcastable(x.dtype, x.shape)
    p, q = b.sample([x, y], 2)
    if x.dtype == "bool":
        return b.define(f"{p} {b.choice('&|^')} {q}", x)
    exact, larger = x.exact and y.exact, max(x.bound, y.bound)
    forms = [
        (f"{p} + {q}", x.bound + y.bound, exact),
        (f"{p} - {q}", x.bound + y.bound, exact),
        (f"{p} * {q}", x.bound * y.bound, False),
        (f"{x} * 3 + {y}", 3 * x.bound + y.bound, exact),
        (f"tf.math.squared_difference({p}, {q})", (x.bound + y.bound) ** 2, False),
    ]
    if exact or not b.tapes:
        forms += [(f"tf.{name}({p}, {q})", larger, exact) for name in ("maximum", "minimum")]
    if x.is_float:
        forms.append((f"{p} / ({q} * {q} + 1)", p.bound, False))
    else:
        divisor = b.choice([f"(2 * {q} + 1)", f"({q} * 0 + 3)"])
        forms += [(f"{p} // {divisor}", p.bound, True), (f"{p} % {divisor}", 2 * q.bound + 3, True)]
    if x.shape == y.shape:
        forms.append((f"tf.add_n([{x}, {y}, {x}])", 3 * larger, exact))
    text, bound, exact = b.choice(forms)
    return b.define(text, x, bound=bound, exact=exact)


@op(2)
def outer(b, x):
    if x.dtype != "bool" and x.rank < 4:
        y = b.operand(x.dtype, [b.dimension()])
        shape = (*x.shape, *y.shape)
        if math.prod(shape) < 20000:
            return b.define(
                f"{x}[..., None] - {y}", x, shape=shape, bound=x.bound + y.bound, exact=x.exact and y.exact
            )


@op(3)
def compare(b, x):
    if x.exact and x.dtype != "bool":
        y = b.broadcastable(x.dtype, x.shape, exact=True)
        return b.define(f"{x} {b.choice(['<', '<=', '>', '>=', '==', '!='])} {y}", x, dtype="bool", bound=1)


@op(3, moves=True)
def select(b, x):
    condition, y = b.broadcastable("bool", x.shape), b.broadcastable(x.dtype, x.shape)
    return b.define(
        f"tf.where({condition}, {x}, {y})", x, bound=max(x.bound, y.bound), exact=x.exact and y.exact
    )


@op(3)
def cast(b, x):
    dtype = b.choice([*b.dtypes, "bool"])
    if x.exact or "float" in dtype:
        return b.define(f"tf.cast({x}, tf.{dtype})", x, dtype=dtype)


@op(6, moves=True)
def strided_slice(b, x):
    parts, shape = [], []
    for size in x.shape[: b.randint(1, 4)]:
        kind = b.randrange(6)
        if kind == 0:
            parts.append(b.choice(["{}", "{}", f"{{}} - {size}"]).format(b.index(size)))
        elif kind < 3:
            parts.append(":")
            shape.append(size)
        else:
            start, stop = sorted(b.sample(range(size + 1), 2))
            step = b.choice([1, 1, 1, 2, 3])
            shape.append(len(range(start, stop, step)))
            if b.chance(0.2):
                parts.append(f"{stop - 1}:{start - 1 if start else ''}:{-step}")
            else:
                end = "" if stop == size else b.number(b.choice([stop, stop - size]))
                parts.append(f"{b.number(start)}:{end}:{step}")
    if parts:
        return b.define(f"{x}[{', '.join(parts)}]", x, shape=[*shape, *x.shape[len(parts) :]])


@op(2, moves=True)
def window(b, x):
    if x.rank:
        length = b.randint(1, x.shape[0])
        start = b.index(x.shape[0] - length + 1)
        rest = x.rank - 1
        by_slice = f"tf.slice({x}, [{start}{', 0' * rest}], {[length] + [-1] * rest})"
        return b.define(
            b.choice([by_slice, f"{x}[{start}:{start} + {length}]"]), x, shape=[length, *x.shape[1:]]
        )


@op(4, moves=True)
def transpose(b, x):
    if x.rank > 1:
        order = b.sample(range(x.rank), x.rank)
        return b.define(f"tf.transpose({x}, {order})", x, shape=[x.shape[axis] for axis in order])


@op(4, moves=True)
def reshape(b, x):
    shape, left = [], math.prod(x.shape)
    for _ in range(b.randrange(3)):
        shape.append(b.choice([size for size in (1, 2, *b.dimensions) if left % size == 0]))
        left //= shape[-1]
    if 1 in x.shape and b.chance(0.5):
        axis = x.shape.index(1)
        return b.define(f"tf.squeeze({x}, {axis})", x, shape=resized(x, axis))
    if x.rank < 4 and b.chance(0.25):
        axis = b.randint(0, x.rank)
        return b.define(f"tf.expand_dims({x}, {axis})", x, shape=[*x.shape[:axis], 1, *x.shape[axis:]])
    sizes = ", ".join([*map(b.number, shape), b.choice(["-1", str(left)])])
    return b.define(f"tf.reshape({x}, [{sizes}])", x, shape=[*shape, left])


def resized(x, axis, *sizes):
    return [*x.shape[:axis], *sizes, *x.shape[axis + 1 :]]


def joint(parts):
    return {"bound": max(x.bound for x in parts), "exact": all(x.exact for x in parts)}


@op(4, moves=True)
def concat(b, x):
    if x.rank:
        axis = b.randrange(x.rank)
        sizes = [
            b.choice([x.shape[axis], 1, min(b.dimension(), 2 * x.shape[axis])])
            for _ in range(b.randint(1, 2))
        ]
        parts = [x, *(b.operand(x.dtype, resized(x, axis, size)) for size in sizes)]
        b.shuffle(parts)
        text = f"tf.concat([{', '.join(map(str, parts))}], {b.choice([axis, axis - x.rank])})"
        return b.define(text, x, shape=resized(x, axis, x.shape[axis] + sum(sizes)), **joint(parts))


@op(3, moves=True)
def stack(b, x):
    if x.rank < 4:
        axis, parts = (
            b.randint(0, x.rank),
            [x, *(b.operand(x.dtype, x.shape) for _ in range(b.randint(0, 2)))],
        )
        shape = [*x.shape[:axis], len(parts), *x.shape[axis:]]
        return b.define(f"tf.stack([{', '.join(map(str, parts))}], {axis})", x, shape=shape, **joint(parts))


@op(3, moves=True)
def split(b, x):
    if not x.rank:
        return None
    axis = b.randrange(x.rank)
    size = x.shape[axis]
    if size <= 4 and b.chance(0.5):
        text, shapes = f"tf.unstack({x}, {size}, {axis})", [resized(x, axis)] * size
    elif count := b.choice([0, *(n for n in (2, 3, 4) if size % n == 0)]):
        text, shapes = f"tf.split({x}, {count}, {axis})", [resized(x, axis, size // count)] * count
    elif size > 1:
        first = b.randint(1, size - 1)
        text, shapes = (
            f"tf.split({x}, [{first}, -1], {axis})",
            [resized(x, axis, n) for n in (first, size - first)],
        )
    else:
        return None
    b.add(f"{(parts := b.name('p'))} = {text}")
    return [b.define(f"{parts}[{i}]", x, shape=shape) for i, shape in enumerate(shapes) if b.chance(0.8)]


@op(3, moves=True)
def rearrange(b, x):
    if not x.rank:
        shape = b.shape()
        return b.define(
            f"tf.fill([{', '.join(map(b.number, shape))}] + tf.zeros([{len(shape)}], tf.int32), {x})",
            x,
            shape=shape,
        )
    axis = b.randrange(x.rank)
    twice = [2 if i == axis else 1 for i in range(x.rank)]
    margins = [[b.randrange(2), b.randrange(3)] for _ in x.shape]
    forms = [
        (f"tf.reverse({x}, [{axis}])", x.shape),
        (f"tf.roll({x}, {b.index(5)}, {axis})", x.shape),
        (f"tf.tile({x}, {twice})", resized(x, axis, 2 * x.shape[axis])),
        (
            f"tf.pad({x}, {margins})",
            [size + sum(margin) for size, margin in zip(x.shape, margins, strict=True)],
        ),
    ]
    if x.rank < 4:
        forms.append((f"tf.broadcast_to({x}, {[3, *x.shape]})", [3, *x.shape]))
    text, shape = b.choice(forms)
    return b.define(text, x, shape=shape)


@op(4, moves=True)
def gather(b, x):
    if x.rank:
        axis, count = b.choice([0, b.randrange(x.rank)]), min(b.dimension(), 40)
        size = x.shape[axis]
        if x.rank > 1 and b.chance(0.2):
            pairs = f"tf.stack([{b.indices(x.shape[0], count)}, {b.indices(x.shape[1], count)}], 1)"
            return b.define(f"tf.gather_nd({x}, {pairs})", x, shape=[count, *x.shape[2:]])
        if b.chance(0.4):
            return b.define(f"tf.gather({x}, {b.index(size)}, axis={axis})", x, shape=resized(x, axis))
        return b.define(
            f"tf.gather({x}, {b.indices(size, count)}, axis={axis})", x, shape=resized(x, axis, count)
        )


@op(3)
def scatter(b, x):
    if x.rank and x.dtype != "bool":
        count = b.randint(1, min(3, x.shape[0]))
        rows = b.operand(x.dtype, resized(x, 0, count))
        places = f"({b.indices(x.shape[0], count, distinct=True)})[:, None]"
        text = f"tf.tensor_scatter_nd_{b.choice(['update', 'add'])}({x}, {places}, {rows})"
        return b.define(text, x, bound=x.bound + rows.bound, exact=x.exact and rows.exact)


@op(1)
def one_hot(b, x):
    size = b.dimension()
    if x.dtype != "bool":
        return b.define(
            f"tf.one_hot({b.index(size + 1)}, {size}, dtype=tf.{x.dtype})",
            x,
            shape=[size],
            bound=1,
            exact=True,
        )


@op(7)
def reduce(b, x):
    axes = sorted(b.sample(range(x.rank), b.randint(min(1, x.rank), x.rank)))
    keep, count = b.chance(0.4), math.prod(x.shape[axis] for axis in axes)
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes]
    if x.dtype == "bool":
        forms = [("any", 1, True), ("all", 1, True)]
    else:
        forms = [("sum", x.bound * count, x.exact)] * 2 + [("mean", x.bound, False)]
        if x.exact or not b.tapes:
            forms += [("max", x.bound, x.exact), ("min", x.bound, x.exact)]
        if x.is_float:
            forms.append(("logsumexp", x.bound + 9, False))
    name, bound, exact = b.choice(forms)
    return b.define(
        f"tf.reduce_{name}({x}, {axes}, keepdims={keep})", x, shape=shape, bound=bound, exact=exact
    )


@op(4)
def along_axis(b, x):
    if not x.rank or x.dtype == "bool":
        return None
    axis, kind = b.randrange(x.rank), b.randrange(4)
    if kind == 0:
        text = f"tf.cumsum({x}, {axis}, exclusive={b.chance(0.3)}, reverse={b.chance(0.3)})"
        return b.define(text, x, bound=x.bound * x.shape[axis])
    if kind == 1 and x.is_float:
        return b.define(
            f"tf.nn.{b.choice(['softmax', 'log_softmax'])}({x})", x, bound=2 * x.bound + 9, exact=False
        )
    if kind == 2 and x.exact:
        dtype = b.choice(["int32", "int64"])
        text = f"tf.{b.choice(['argmax', 'argmin'])}({x}, {axis}, output_type=tf.{dtype})"
        return b.define(text, x, dtype=dtype, shape=resized(x, axis), bound=x.shape[axis])
    if kind == 3 and x.exact and not b.tapes:  # Which of equal elements comes first is not promised.
        count = b.randint(1, min(5, x.shape[-1]))
        return b.define(f"tf.math.top_k({x}, {count}).values", x, shape=[*x.shape[:-1], count])


@op(2)
def extremes(b, x):
    """An extreme and its position, which are found together."""
    if x.rank and x.exact and x.dtype != "bool":
        axis, kind = b.randrange(x.rank), b.choice(["max", "min"])
        text = f"tf.arg{kind}({x}, {axis}, output_type=tf.int32)"
        b.define(text, x, dtype="int32", shape=resized(x, axis), bound=x.shape[axis])
        return b.define(f"tf.reduce_{kind}({x}, {axis})", x, shape=resized(x, axis))


@op(6)
def product(b, x):
    if not x.is_float or not x.rank:
        return None
    *batch, k = x.shape
    n = min(b.dimension(), max(1, 20000 // k))
    if x.rank == 1:
        y = b.operand(x.dtype, [n, k])
        text, shape = b.choice([f"tf.linalg.matvec({y}, {x})", f"tf.einsum('k,nk->n', {x}, {y})"]), [n]
    else:
        flip_x, flip_y = b.chance(0.25), b.chance(0.3)
        *batch, m, k = (*x.shape[:-2], *x.shape[:-3:-1]) if flip_x else x.shape
        n = min(n, max(1, 20000 // math.prod([*batch, max(k, m)])))
        y = b.operand(x.dtype, [*b.choice([batch, []]), *([n, k] if flip_y else [k, n])])
        text, shape = f"tf.matmul({x}, {y}, {flip_x}, {flip_y})", [*batch, m, n]
    return b.define(text, x, shape=shape, bound=x.bound * y.bound * math.sqrt(k), exact=False)


@op(1)
def solve(b, x):
    if x.is_float and x.rank == 2 and x.shape[0] <= 8:
        scale = 1 / (x.bound**2 * x.shape[1] + 1)
        matrix = (
            f"tf.matmul({x}, {x}, transpose_b=True) * {scale:.3g} + tf.eye({x.shape[0]}, dtype=tf.{x.dtype})"
        )
        forms = ["tf.linalg.solve({}, {})", "tf.linalg.cholesky_solve(tf.linalg.cholesky({}), {})"]
        return b.define(b.choice(forms).format(matrix, x), x, bound=2 * x.bound, exact=False)


@op(6)
def uneven(b, x):
    """Through a tensor whose length along one axis changes from step to step, and may be 0."""
    if not x.rank or x.dtype == "bool":
        return None
    axis = b.randrange(x.rank)
    size, skip = x.shape[axis], ":, " * axis
    cut, y = b.index(size + 1), b.operand(x.dtype, x.shape)
    head, tail = f"{x}[{skip}:{cut}]", f"{y}[{skip}{cut}:]"
    kind = b.randrange(5)
    if kind == 0:
        return b.define(f"tf.concat([{tail}, -{head}], {axis})", x, **joint([x, y]))
    part = b.choice(
        [
            head,
            f"{x}[{skip}{cut}::-1]",
            f"tf.gather({x}, tf.range({cut}), axis={axis})",
            f"{head} - {y}[{skip}{size} - ({cut}):]",
            f"{tail} + {x}[{skip}:1]",
            f"tf.cumsum({head}, {axis}) - tf.cumsum({head}, {axis}, exclusive=True)",
            f"{head}[{skip}1:] - {y}[{skip}:{cut}][{skip}:-1]",
            f"{tail}[{skip}2:] - {tail}[{skip}1:-1]",
        ]
    )
    like = replace(x, shape=resized(x, axis), bound=x.bound + y.bound + 1, exact=x.exact and y.exact)
    padded = f"tf.concat([{part}, {x}[{skip}:1]], {axis})"
    if kind == 1 and like.exact:
        text = f"tf.argmax({padded}, {axis}, output_type=tf.int32)"
        return b.define(text, like, dtype="int32", bound=size)
    if kind == 2 and not b.tapes:
        return b.define(f"tf.maximum(tf.reduce_max({part}, {axis}), -9)", like, bound=like.bound + 9)
    if kind == 3 and x.is_float:
        return b.define(f"tf.reduce_sum(tf.nn.softmax({padded}) ** 2, {axis})", like, bound=size, exact=False)
    return b.define(f"tf.reduce_sum({part} + 1, {axis})", like, bound=like.bound * size)


@op(2)
def piece_by_piece(b, x):
    """A loop over runs of rows, some of them empty, whose results are joined."""
    if not x.rank or x.dtype == "bool":
        return None
    count = b.randint(1, 5)
    splits = f"tf.constant({sorted([0, x.shape[0], *(b.randint(0, x.shape[0]) for _ in range(count - 1))])})"
    change = b.choice(["tf.cumsum({0})", "{0}[::-1] + 1", "{0} - tf.reduce_sum({0}, 0)"])
    if b.tapes or b.chance(0.5):
        piece = change.format(f"{x}[{splits}[i]:{splits}[i + 1]]")
        array = f"tf.TensorArray(tf.{x.dtype}, {b.number(count)}, infer_shape=False)"
        joined = f"loop({count}, lambda i, a: [a.write(i, {piece})], {array})[0].concat()"
    else:
        rows = f"tf.RaggedTensor.from_row_splits({x}, {splits}, validate=False)"
        spec = f"tf.RaggedTensorSpec({[None] * x.rank}, tf.{x.dtype}, 0, tf.int32)"
        joined = (
            f"tf.map_fn(lambda row: {change.format('row')}, {rows}, fn_output_signature={spec}).flat_values"
        )
    return b.define(f"tf.reshape({joined}, {list(x.shape)})", x, bound=(x.bound + 1) * (x.shape[0] + 1))


@op(1, moves=True)
def measure(b, x):
    text = b.choice([f"tf.size({x})", f"tf.rank({x})", f"tf.reduce_sum(tf.shape({x}))"])
    return b.define(text, x, dtype="int32", shape=[], bound=math.prod(x.shape) + 4)


@op(3)
def cancel(b, x):
    """Values whose kind changes if a product is not rounded, or a sum is taken in another order."""
    if not x.is_float:
        return None
    y, one = b.broadcastable(x.dtype, x.shape), f"tf.cast({b.hidden(1)}, tf.{x.dtype})"
    twin = b.define(f"{x} * {one}", x)
    paid_back = f"tf.reshape(tf.stack([{x}, -{twin}], -1), [-1])"
    forms = [
        f"tf.sqrt({x} * {x} - {twin} * {twin})",
        f"tf.sign({x} * {y} - {y} * {twin})",
        f"tf.sign({x} * {x} * 0.3 + {twin} * {twin} * -0.3)",
        f"tf.sign(tf.reshape(tf.cumsum({paid_back})[1::2], {list(x.shape)}))",
    ]
    if x.exact:
        forms += [f"tf.floor({x} / (10 * {one}) * (80 * {one}) - 8 * {twin})"] * 2
    return b.define(f"tf.stop_gradient({b.choice(forms)})", x, bound=1, exact=True)


@op(1)
def long_sum(b, x):
    """The drift of a mean of many values, magnified."""
    if x.is_float:
        copies, rows = b.choice([30_000, 1_000_000]) // math.prod(x.shape), b.choice([1, 2])
        short = f"tf.sigmoid(tf.reshape(tf.stop_gradient({x}), [1, -1]))"
        long = f"tf.tile({short}, [{rows}, {b.number(copies)}])"
        text = f"(tf.reduce_mean({long} * 0.7 + 0.1, 1) - 0.7 * tf.reduce_mean({short}) - 0.1) * 8"
        return b.define(text, x, shape=[rows], bound=1, exact=False)


@op(2)
def stabilised(b, x):
    """Formulas that overflow or vanish as written, and that tf.function rewrites outside a tape."""
    if not x.is_float or b.tapes:
        return None
    # A constant would be folded as written, and Grappler has to know the shape.
    large = f"tf.ensure_shape({x} * tf.cast({b.hidden(400)}, tf.{x.dtype}), {list(x.shape)})"
    tiny = f"tf.ensure_shape({x} * (1e-20 * tf.cast({b.hidden(1)}, tf.{x.dtype})), {list(x.shape)})"
    kind = b.randrange(4 if x.rank and x.exact else 2)
    if kind < 2:
        text = [f"tf.math.log(1 + {tiny})", f"(tf.exp({tiny}) - 1)"][kind]
        return b.define(f"{text} * 1e20", x, exact=False)
    if kind == 2:
        return b.define(f"tf.math.log(tf.nn.softmax({large})) / 400", x, bound=2 * x.bound + 1, exact=False)
    text = f"tf.{b.choice(['argmax', 'argmin'])}(tf.{b.choice(['sigmoid', 'tanh'])}({large}), -1, tf.int32)"
    return b.define(text, x, dtype="int32", shape=x.shape[:-1], bound=x.shape[-1])


@op(2)
def narrow_cast(b, x):
    if x.is_float and x.exact:
        dtype, scale = b.choice([("int8", 100), ("uint8", 200), ("int16", 2**15), ("uint16", 2**16)])
        text = f"tf.cast(narrowed(tf.stop_gradient({x}) * {scale}, tf.{dtype}), tf.int32)"
        return b.define(text, x, dtype="int32", bound=2**16)


@op(2)
def through_sparse(b, x):
    if not (x.is_float and x.exact and x.rank) or b.tapes:
        return None
    y = b.operand(x.dtype, x.shape, exact=True)
    p, q = (f"sparse({each}, {list(x.shape)})" for each in (x, y))
    forms = [f"tf.sparse.{name}({p}, {q})" for name in ("add", "maximum", "minimum")]
    forms.append(f"deserialized(serialized({p}), tf.{x.dtype})")
    text = f"tf.ensure_shape(tf.sparse.to_dense({b.choice(forms)}), {list(x.shape)})"
    return b.define(text, x, bound=x.bound + y.bound)
