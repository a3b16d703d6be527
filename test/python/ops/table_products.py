import itertools

import tensorflow as tf
from edge_values import COMPLEXES, HALVES, array, with_gradients
from harness import Many, fails, floats, integers, op, row

SIZES = {"a": 2, "b": 3, "c": 4, "d": 5, "e": 1, "z": 0}
EQUATIONS = """
    ab->ba  ab->  abc->ca  aa->a  aa->  aba->b  a->aa  ab,bc->ac  ab,bc->ca  ab,cb->ac  ba,bc->ac  a,a->
    a,b->ba  ab,ab->a
    ab,ab->ba  ,ab->ab  ab,cab->ac  ac,cab->ab  abc,acd->abd  abc,acd->dab  abcd,cdb->a  abcd,db->ca
    abc,dc->adb  ab,cd->ac  aab,bc->ac  aeb,ebc->ace  ab,bc->aac  az,zb->ab  za,ab->zb
""".split()  # noqa: SIM905


def einsum(equation, *shapes, dtype=tf.float32):
    shapes = shapes or [[SIZES[label] for label in labels] for labels in equation.split("->")[0].split(",")]
    return op("Einsum", equation=equation), Many(
        *(floats(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes))
    )


def flipped(name, keys, dtype, left=(), right=()):
    for a, b in itertools.product((False, True), repeat=2):
        x = floats(*left, *((4, 3) if a else (3, 4)), dtype=dtype)
        y = floats(*right, *((5, 4) if b else (4, 5)), dtype=dtype)
        yield row(op(name, **dict(zip(keys, (a, b), strict=True))), x, y)


def sparse_product(**attributes):
    return op("SparseTensorDenseMatMul", **attributes)


LARGE = [
    (1, 300, 290, False, False),
    (2, 300, 41, False, True),
    (270, 70, 131, True, False),
    (40, 90, 1, False, False),
]
PLACES, SQUARE = array([[0, 1], [2, 0], [2, 2]], tf.int64), array([3, 3], tf.int64)

ROWS = [
    *flipped("MatMul", ("transpose_a", "transpose_b"), tf.float32),
    *flipped("MatMul", ("transpose_a", "transpose_b"), tf.complex64),
    *flipped("BatchMatMulV2", ("adj_x", "adj_y"), tf.float64, (2, 1), (3,)),
    *flipped("BatchMatMulV2", ("adj_x", "adj_y"), tf.complex128, (2, 3)),
    *(
        row(tf.matmul, floats(m, k), floats(k, n))
        for m, k, n in ((1, 1, 1), (0, 3, 2), (2, 0, 3), (1, 70, 130), (67, 90, 45))
    ),
    *(row(tf.matmul, floats(3, 9, dtype=dtype), floats(9, 2, dtype=dtype)) for dtype in HALVES),
    *(
        row(tf.matmul, integers(3, 4, dtype=dtype), integers(4, 2, dtype=dtype))
        for dtype in (tf.int32, tf.int64)
    ),
    *(
        row(
            op("MatMul", transpose_a=flip_a, transpose_b=flip_b),
            values(*((k, m) if flip_a else (m, k)), dtype=dtype),
            values(*((n, k) if flip_b else (k, n)), dtype=dtype),
        )
        for values, dtype in (
            (floats, tf.complex64),
            (floats, tf.float16),
            (integers, tf.int32),
            (integers, tf.int64),
        )
        for m, k, n, flip_a, flip_b in LARGE
    ),
    *(
        row(
            op("BatchMatMulV3", Tout=tf.int32, adj_y=flip),
            integers(m, k, dtype=tf.int8, low=-128, high=-120),
            integers(*((n, k) if flip else (k, n)), dtype=tf.int8, low=-128, high=-120),
        )
        for m, k, n, flip in ((1, 2100, 300, False), (3, 2100, 37, True), (200, 300, 140, False))
    ),
    *(
        row(tf.matmul, floats(m, 70, dtype=dtype), floats(70, n, dtype=dtype))
        for dtype in HALVES
        for m, n in ((1, 4200), (2, 160), (3, 151), (4, 208))
    ),
    row(
        op("BatchMatMulV3", Tout=tf.int32),
        integers(4, 600, dtype=tf.uint8, low=200, high=255),
        integers(600, 83, dtype=tf.uint8, low=200, high=255),
    ),
    row(*einsum("abc,dc->abd", (2, 3, 100), (90, 100), dtype=tf.bfloat16)),
    *(
        row(
            op("MatMul", transpose_a=flip_a, transpose_b=flip_b),
            floats(*((k, m) if flip_a else (m, k)), dtype=tf.bfloat16),
            floats(*((n, k) if flip_b else (k, n)), dtype=tf.bfloat16),
        )
        for m, k, n in ((30, 70, 83), (401, 33, 17))
        for flip_a, flip_b in itertools.product((False, True), repeat=2)
    ),
    # Enough products for threads to share, with a broadcast and a transpose.
    row(op("BatchMatMulV2", adj_y=True), floats(5, 7, 20, 33), floats(7, 41, 33)),
    row(*einsum("bqhd,bkhd->bhqk", (6, 20, 3, 16), (6, 40, 3, 16), dtype=tf.float64)),
    # One factor serves a whole batch.
    row(lambda x, w: tf.matmul(x, [w], transpose_b=True), floats(5, 1, 40), floats(30, 40)),
    row(lambda x, w: x @ w[None, None], floats(3, 40), floats(40, 30)),
    row(lambda x, w: x @ tf.tile(w, [2, 1, 1]), floats(2, 3, 40), floats(1, 40, 30)),
    row(lambda x, w: x @ tf.tile(w, [2, 1, 1]), floats(1, 3, 40), floats(1, 40, 30)),
    row(lambda x, w: x @ w, floats(2, 3, 4, 40), floats(2, 1, 40, 30)),
    row(tf.linalg.matvec, floats(30, 40), floats(2, 3, 40), needs="unknown_dims"),
    row(op("BatchMatMulV2", adj_x=True, adj_y=True), floats(1, 40, 30), floats(5, 2, 40)),
    row(op("BatchMatMulV2"), floats(30, 40, dtype=tf.complex64), floats(5, 40, 1, dtype=tf.complex64)),
    fails(lambda x, w: x @ tf.tile(w, [2, 1, 1]), floats(3, 3, 40), floats(1, 40, 30)),
    row(op("BatchMatMul"), floats(2, 3, 4), floats(2, 4, 1)),
    row(op("BatchMatMulV2"), floats(6, 1, 4), floats(4, 3)),
    row(op("BatchMatMulV2"), floats(0, 1, 4), floats(1, 4, 3)),
    row(op("BatchMatMulV3", Tout=tf.int32), integers(2, 3, 4, dtype=tf.int8), integers(4, 2, dtype=tf.int8)),
    fails(op("MatMul"), floats(2, 3), floats(2, 3), message="Matrix size-incompatible"),
    fails(op("MatMul"), floats(3), floats(3, 2)),
    fails(op("BatchMatMulV2"), floats(2, 2, 3), floats(3, 3, 3), message="compatible batch dimensions"),
    fails(op("BatchMatMul"), floats(2, 2, 3), floats(1, 3, 3)),
    *(row(*einsum(equation)) for equation in EQUATIONS),
    *(row(*einsum("abc,acd->dab", dtype=dtype)) for dtype in (tf.float64, tf.float16, *COMPLEXES)),
    row(*einsum("...ab,...bc->...ac", (2, 1, 3, 4), (5, 4, 2))),
    row(*einsum("a...b,bd...->...a", (2, 1, 3, 4), (4, 2, 5, 1))),
    row(*einsum("...a,a->...", (3,), (3,))),
    row(*einsum("a...->...", (2, 3, 4))),
    row(*einsum("...ab,...bc->...ca", (2, 5, 3, 4), (2, 5, 4, 2))),
    row(*einsum("a...b,bc->c...a", (2, 5, 3, 4), (4, 6))),
    row(*einsum("...aa->...a", (3, 20, 20))),
    row(*einsum("aba->a", (9, 40, 9))),
    fails(*einsum("aa->a", (2, 3))),
    fails(*einsum("...a->a", (2, 3))),
    row(with_gradients(lambda a, b: tf.einsum("hd,thd->ht", a, b)), floats(2, 3), floats(4, 2, 3)),
    fails(*einsum("ab,bc->ac", (2, 3), (1, 2))),
    fails(*einsum("ab->a", (2, 3, 4))),
    fails(*einsum("...a,...a->...", (2, 3), (4, 3))),
    row(op("Cross"), floats(2, 3), floats(2, 3, seed=1)),
    row(op("Cross"), integers(3), integers(3, seed=1)),
    fails(op("Cross"), floats(2), floats(2)),
    *(row(sparse_product(), PLACES, floats(3), SQUARE, floats(3, width)) for width in (1, 2)),
    row(
        sparse_product(adjoint_a=True, adjoint_b=True),
        PLACES,
        floats(3, dtype=tf.complex64),
        SQUARE,
        floats(2, 3, dtype=tf.complex64),
    ),
    fails(sparse_product(), PLACES + 1, floats(3), SQUARE, floats(3, 2)),
]
