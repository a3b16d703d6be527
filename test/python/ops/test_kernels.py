"""What kernels promise beyond the rows of the tables."""

import itertools
import locale
import struct

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from harness import floats, op
from tensorflow.compiler.tf2xla.python import xla

import tensorspool


def by_kernels(function, **options):
    return tensorspool.function(
        function, autograph=False, fallback=False, _compiler={"optimize": False}, **options
    )


def outcome(function, *inputs):
    try:
        return function(*inputs).numpy().tolist()
    except tf.errors.InvalidArgumentError:
        return "error"


def test_the_matrices_that_tensorflow_finds_singular():
    rng = np.random.default_rng(0)
    pairs = [np.outer(a, b) for a, b in itertools.product(itertools.combinations(range(1, 8), 2), repeat=2)]
    larger = [rng.integers(-3, 4, [n, n - 1]) @ rng.integers(-3, 4, [n - 1, n]) for n in (3, 5, 9, 16) * 30]
    for dtype in (tf.float32, tf.float64):
        inverse = by_kernels(tf.linalg.inv, input_signature=[tf.TensorSpec(None, dtype)])
        matrices = [tf.constant(a, dtype) for a in pairs + larger]
        raises = [outcome(tf.linalg.inv, a) == "error" for a in matrices]
        assert any(raises) and not all(raises)
        assert [outcome(inverse, a) == "error" for a in matrices] == raises


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize("order", [2, 3, 5, 8, 12, 16])
def test_small_matrices_without_full_rank_round_as_in_tensorflow(order, dtype):
    def factors(a):
        gram = tf.matmul(a, a, transpose_a=True)
        return tf.linalg.band_part(tf.linalg.cholesky(gram), -1, 0), tf.equal(tf.linalg.det(gram), 0)

    rng = np.random.default_rng(order)
    a = tf.constant(
        rng.integers(-3, 4, [60, 20, order - 1]) @ rng.integers(-3, 4, [60, order - 1, order]), dtype
    )
    for got, want in zip(by_kernels(factors)(a), factors(a), strict=True):
        np.testing.assert_array_equal(got, want)


def test_least_squares_without_full_rank_is_finite_where_tensorflows_is():
    rng = np.random.default_rng(0)
    a = tf.constant(rng.integers(-3, 4, [200, 6, 2]) @ rng.integers(-3, 4, [200, 2, 3]), tf.float32)
    b = tf.constant(floats(200, 6, 1))
    want = np.isfinite(tf.linalg.lstsq(a, b))
    assert want.any() and not want.all()
    np.testing.assert_array_equal(np.isfinite(by_kernels(tf.linalg.lstsq)(a, b)), want)


def test_long_sums_do_not_drift():
    count = 3_000_000
    ids = tf.zeros([count], tf.int32)

    @by_kernels
    def means(x):
        pairs = tf.stack([x, x], 1)
        return [
            tf.reduce_mean(x),
            tf.reduce_mean(pairs, 0)[0],
            tf.math.real(tf.reduce_mean(tf.complex(x, x))),
            tf.math.segment_mean(pairs, ids)[0, 0],
            tf.sparse.segment_mean(x, ids, ids)[0],
            tf.nn.softmax(tf.concat([[0.0], tf.math.log(x)], 0))[1] * (1 + 0.7 * count),
        ]

    np.testing.assert_allclose(means(tf.fill([count], 0.7)), 0.7, rtol=1e-5)


def test_ctc_loss_with_the_blank_first():
    logits, at, labels = floats(7, 2, 5), [[0, 0], [0, 1], [0, 2], [1, 0]], np.array([1, 4, 4, 2], np.int32)
    loss, gradient = by_kernels(op("CTCLossV2"))(tf.constant(logits), at, tf.constant(labels), [7, 4])
    want = op("CTCLoss")(np.roll(logits, -1, 2), at, labels - 1, [7, 4])
    np.testing.assert_allclose(loss, want.loss, rtol=1e-5)
    np.testing.assert_allclose(gradient, np.roll(want.gradient, 1, 2), atol=1e-5)


def test_samplers_with_an_implementation_for_cpus():
    def draw(seed, strengths):
        tfd = tfp.distributions
        with tf.GradientTape() as tape:
            tape.watch(strengths)
            shares = tfd.Dirichlet(strengths).sample(4, seed=seed)
        return [
            shares,
            tape.gradient(shares, strengths, shares),
            tfd.Binomial([5.0, 90.0], probs=0.3).sample(4, seed=seed),
            tfd.Multinomial(40.0, probs=shares).sample(seed=seed),
            tfd.Poisson(strengths).sample(4, seed=seed),
            tfd.TruncatedNormal(0.0, 1.0, -1.0, strengths).sample(4, seed=seed),
        ]

    inputs = tf.constant([1, 2]), tf.constant([0.5, 2.0, 30.0])
    got = tensorspool.function(draw, autograph=False, fallback=False)(*inputs)
    for ours, theirs in zip(got, tf.function(draw, autograph=False)(*inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_stacks_with_reference_handles():
    def last_first(x, pops):
        handle = tf.raw_ops.Stack(elem_type=tf.float32)
        steps = [tf.raw_ops.StackPush(handle=handle, elem=x)]
        with tf.control_dependencies(steps):
            steps.append(tf.raw_ops.StackPush(handle=handle, elem=2 * x))
        for _ in range(pops):
            with tf.control_dependencies(steps):
                steps.append(tf.raw_ops.StackPop(handle=handle, elem_type=tf.float32))
        with tf.control_dependencies(steps), tf.control_dependencies([tf.raw_ops.StackClose(handle=handle)]):
            return tf.stack(steps)

    compiled = tensorspool.function(last_first, autograph=False, fallback=False)
    for _ in range(2):
        np.testing.assert_array_equal(compiled(tf.constant(3.0), 2), [3, 6, 6, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match="empty"):
        compiled(tf.constant(3.0), 3)


def test_letter_case_and_scripts_of_all_characters():
    def convert(texts, points):
        cases = [change(texts, encoding="utf-8") for change in (tf.strings.lower, tf.strings.upper)]
        return *cases, tf.strings.unicode_script(points)

    points = np.arange(-2, 0x110002, dtype=np.int32)
    characters = "".join(chr(point) for point in range(1, 0x20000) if not 0xD800 <= point <= 0xDFFF)
    rng = np.random.default_rng(0)
    pieces = [*(each.encode() for each in "ΣΣΣAα '.\u0301ʰİß1"), b"\xff", b"\xe2\x82", b"\xed\xa0\x80"]
    words = [b"".join(pieces[index] for index in rng.integers(len(pieces), size=6)) for _ in range(2000)]
    texts = tf.constant([characters.encode(), *words])
    for ours, theirs in zip(by_kernels(convert)(texts, points), convert(texts, points), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_numbers_are_written_with_a_point_in_any_locale(tmp_path, monkeypatch):
    # A locale with a decimal comma, in glibc's format: a magic number, offsets, and six items.
    items = [b",\0\0\0", bytes(4), bytes(4), struct.pack("=I", ord(",")), bytes(4), b"UTF-8\0\0\0"]
    (tmp_path / "comma").mkdir()
    (tmp_path / "comma/LC_NUMERIC").write_bytes(
        struct.pack("=8I", 0x20031114, 6, *range(32, 56, 4)) + b"".join(items)
    )
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    convert = by_kernels(lambda x: (text := tf.strings.as_string(x, 2), tf.strings.to_number(text)))
    locale.setlocale(locale.LC_NUMERIC, "comma")
    try:
        assert locale.str(1.5) == "1,5"
        assert [each.numpy() for each in convert(tf.constant(1.5))] == [b"1.50", 1.5]
    finally:
        locale.setlocale(locale.LC_NUMERIC, "C")


@pytest.mark.parametrize(("start", "first"), [([1, 2], (1, 2)), ([-1, 9], (0, 3))])
def test_a_dynamic_slice_is_moved_until_it_fits(start, first):
    x = floats(4, 6)
    got = tensorspool.function(xla.dynamic_slice, fallback=False)(tf.constant(x), tf.constant(start), [2, 3])
    np.testing.assert_array_equal(got, x[first[0] :, first[1] :][:2, :3])
