import itertools

import numpy as np
import tensorflow as tf
from edge_values import COMPLEXES, FLOATS, array, each_op, with_gradients
from harness import fails, floats, op, row

TYPES = (*FLOATS, *COMPLEXES)
SINGULAR = array([[1, 2], [2, 4]])
DETERMINANTS = each_op("MatrixDeterminant", "LogMatrixDeterminant")
RIDGE = np.float64(0.5)


def definite(*shape, dtype=tf.float32):
    a = floats(*shape, shape[-1], dtype=dtype)
    return a @ a.conj().swapaxes(-1, -2) + 3 * np.eye(shape[-1], dtype=a.dtype)


def regular(*shape, dtype=tf.float32):
    """Far from singular, and in need of pivoting."""
    a = floats(*shape, shape[-1], dtype=dtype)
    return a + 2 * shape[-1] * np.roll(np.eye(shape[-1], dtype=a.dtype), 1, axis=0)


def recombined(values, left, right):
    return tf.matmul(left * values[..., None, :], right, adjoint_b=True)


def eigenvectors(a):
    """Each vector is fixed only up to its phase, so these are compared through what is fixed."""
    values, vectors = tf.raw_ops.SelfAdjointEigV2(input=a)
    return values, tf.abs(vectors), recombined(values, vectors, vectors)


def singular_vectors(a):
    values, u, v = tf.raw_ops.Svd(input=a)
    return values, tf.abs(u), tf.abs(v), recombined(values, u, v)


def full_singular_vectors(a):
    _, u, v = tf.raw_ops.Svd(input=a, full_matrices=True)
    return tf.matmul(u, u, adjoint_a=True), tf.matmul(v, v, adjoint_a=True)


def rebuilt_from_eigenvectors(a):
    values, vectors = tf.raw_ops.SelfAdjointEigV2(input=a)
    return values, recombined(values, vectors, vectors), tf.matmul(vectors, vectors, adjoint_a=True)


def rebuilt_from_singular_vectors(a):
    values, u, v = tf.raw_ops.Svd(input=a)
    return values, recombined(values, u, v), full_singular_vectors(a)


GRADES = np.logspace(0, -7, 40)
DEGENERATE = [
    array(a)
    for a in (
        np.zeros([20, 20]),
        np.ones([40, 40]),
        np.eye(33),
        np.eye(30, k=1) + np.eye(30, k=-1),
        np.diag(np.arange(24) % 3) + np.eye(24, k=1),
        definite(40) * GRADES * GRADES[:, None],
        definite(20) * 1e30,
    )
]

ROWS = [
    *(row(op("Cholesky"), definite(2, 4, dtype=dtype)) for dtype in TYPES),
    *(
        row(op("Cholesky"), a)
        for a in (definite(1), definite(37), definite(0), definite(0, 2), np.tril(definite(3)))
    ),
    # Where it fails, TensorFlow leaves the upper triangle uninitialised.
    row(
        lambda a: tf.linalg.band_part(tf.linalg.cholesky(a), -1, 0),
        array([[[1, 2], [2, 1]], [[4, 0], [0, 9]], [[np.nan, 0], [0, 1]], [[1, 0], [0, 0]]]),
    ),
    row(with_gradients(tf.linalg.cholesky), definite(3), needs="unknown_dims"),
    *(row(op("Cholesky"), definite(150, dtype=dtype)) for dtype in (tf.float32, tf.complex128)),
    row(
        lambda a: tf.linalg.band_part(tf.linalg.cholesky(a), -1, 0), definite(70) - 70 * np.eye(70, dtype="f")
    ),
    fails(op("Cholesky"), floats(2, 3), message="square"),
    fails(op("Cholesky"), floats(2)),
    *(
        row(
            op("MatrixTriangularSolve", lower=lower, adjoint=adjoint),
            definite(2, 1, 4, dtype=dtype),
            floats(3, 4, width, dtype=dtype),
        )
        for lower, adjoint in itertools.product((False, True), repeat=2)
        for dtype, width in ((tf.float32, 1), (tf.complex128, 3))
    ),
    *(
        row(
            op("MatrixTriangularSolve", lower=lower, adjoint=adjoint),
            definite(75, dtype=dtype),
            floats(75, width, dtype=dtype),
        )
        for lower, adjoint in itertools.product((False, True), repeat=2)
        for dtype, width in ((tf.float64, 1), (tf.float64, 130), (tf.complex128, 9))
    ),
    row(op("MatrixTriangularSolve"), definite(20), floats(20, 19)),
    row(op("MatrixTriangularSolve"), array([[0, 2], [2, 4]]), array([[1], [1]])),
    row(op("MatrixTriangularSolve"), definite(2), floats(2, 0)),
    fails(op("MatrixTriangularSolve"), definite(2), floats(3, 1)),
    *(
        row(
            op("MatrixSolve", adjoint=dtype.is_complex),
            regular(2, 5, dtype=dtype),
            floats(2, 5, 3, dtype=dtype),
        )
        for dtype in TYPES
    ),
    *(row(op("MatrixSolve"), regular(n), floats(n, 1)) for n in (0, 1, 33)),
    row(op("MatrixSolve"), array([[1, 2], [2, np.nan]]), floats(2, 1)),
    fails(op("MatrixSolve"), SINGULAR, floats(2, 1), message="not invertible"),
    fails(op("MatrixSolve"), regular(2, 2), floats(1, 2, 1)),
    *(row(each_op("MatrixInverse", "Lu"), regular(2, 5, dtype=dtype)) for dtype in TYPES),
    *(row(each_op("MatrixInverse", "Lu"), regular(101, dtype=dtype)) for dtype in TYPES),
    row(each_op("MatrixInverse", "Lu"), regular(2, 0)),
    row(op("MatrixInverse", adjoint=True), regular(3, dtype=tf.complex64)),
    *(fails(op(name), SINGULAR, message="not invertible") for name in ("MatrixInverse", "Lu")),
    fails(op("MatrixInverse"), array([[np.nan, 2], [2, 4]])),
    *(row(DETERMINANTS, regular(3, 4, dtype=dtype)) for dtype in TYPES),
    *(
        row(DETERMINANTS, a)
        for a in (SINGULAR, regular(2, 0), array([[np.nan, 2], [2, 4]]), array([[np.inf, 2], [2, 4]]))
    ),
    *(row(op("Qr"), floats(2, 5, 3, dtype=dtype)) for dtype in TYPES),
    *(
        row(op("Qr", full_matrices=full), floats(*shape))
        for full in (False, True)
        for shape in ((3, 5), (6, 2), (1, 1), (0, 2, 2))
    ),
    *(
        row(op("Qr", full_matrices=full), floats(*shape, dtype=dtype))
        for full, shape, dtype in (
            (False, (130, 70), tf.float64),
            (True, (90, 41), tf.complex128),
            (False, (40, 99), tf.float64),
        )
    ),
    row(op("Qr"), array([[2, 1], [0, 0], [0, 0]])),
    *(row(eigenvectors, definite(2, 4, dtype=dtype), tolerance=1e-4) for dtype in TYPES),
    *(
        row(lambda a: tf.raw_ops.SelfAdjointEigV2(input=a, compute_v=False).e, definite(n))
        for n in (0, 1, 20)
    ),
    *(row(eigenvectors, definite(77, dtype=dtype), tolerance=1e-8) for dtype in (tf.float64, tf.complex128)),
    *(row(rebuilt_from_eigenvectors, a, tolerance=1e-4) for a in DEGENERATE),
    fails(op("SelfAdjointEigV2"), array([[np.nan, 2], [2, 4]])),
    *(row(singular_vectors, floats(2, 5, 3, dtype=dtype), tolerance=1e-4) for dtype in TYPES),
    row(singular_vectors, floats(18, 25, dtype=tf.float64)),
    *(
        row(singular_vectors, floats(*shape, dtype=tf.complex128), tolerance=1e-8)
        for shape in ((90, 41), (17, 60))
    ),
    *(
        row(rebuilt_from_singular_vectors, a, tolerance=1e-4)
        for a in (*DEGENERATE, floats(50, 20), floats(2, 3, 40))
    ),
    row(op("Svd"), np.full([20, 20], np.inf)),
    row(op("Svd"), array([[np.nan, 2], [2, 4]])),
    *(row(full_singular_vectors, floats(*shape)) for shape in ((2, 4), (3, 0))),
    row(lambda a: tf.linalg.svd(a, compute_uv=False), floats(3, 3)),
    *(
        row(op("MatrixSolveLs", fast=fast), floats(2, m, n, dtype=dtype), floats(2, m, 2, dtype=dtype), RIDGE)
        for fast in (False, True)
        for m, n, dtype in ((6, 3, tf.float32), (2, 4, tf.complex128))
    ),
    *(
        row(
            op("MatrixSolveLs", fast=fast),
            floats(70, 30, dtype=tf.float64),
            floats(70, 2, dtype=tf.float64),
            RIDGE,
        )
        for fast in (False, True)
    ),
    fails(
        op("MatrixSolveLs"), array([[1, 2], [0, 0]]), floats(2, 1), np.float64(0), message="rank deficient"
    ),
    row(
        op("MatrixSolveLs", fast=False),
        floats(40, 90, dtype=tf.complex128),
        floats(40, 1, dtype=tf.complex128),
        RIDGE,
    ),
    row(
        op("MatrixSolveLs", fast=False),
        np.tile(floats(50, 10, dtype=tf.float64), 2),
        floats(50, 3, dtype=tf.float64),
        RIDGE,
    ),
    row(op("MatrixSolveLs", fast=False), SINGULAR, floats(2, 1), RIDGE),
    *(
        row(op("TridiagonalSolve"), floats(2, 3, n, dtype=dtype), floats(2, n, 2, dtype=dtype))
        for n, dtype in ((1, tf.float32), (7, tf.float64), (4, tf.complex128))
    ),
    row(op("TridiagonalSolve", partial_pivoting=False), floats(3, 5) + array([[0], [8], [0]]), floats(5, 1)),
    row(op("TridiagonalSolve"), array([[0, 0]] * 3), floats(2, 1)),
    fails(op("TridiagonalSolve"), floats(3, 4), floats(3, 1)),
    row(op("TridiagonalMatMul"), *(floats(2, 1, 4, seed=seed) for seed in range(3)), floats(2, 4, 3)),
]
