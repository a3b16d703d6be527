"""Errors are TensorFlow's, and name the user's line."""

import pytest
import tensorflow as tf
from comparing import compiled, line_of

import tensorspool


def read_at(values, index):
    array = tf.TensorArray(tf.float32, size=3).unstack(values)
    total = 0.0
    for step in tf.range(2):
        total += array.read(index + step)
    return total


@pytest.mark.parametrize(
    "wrap", [lambda fn: fn, lambda fn: tf.function(lambda *a: fn(*a))], ids=["eager", "graph"]
)
def test_a_bad_index_names_the_line_and_the_next_call_works(wrap):
    function = wrap(compiled(read_at))
    for _ in range(3):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            function(tf.ones(3), tf.constant(2))
        assert line_of(read_at, "array.read") in caught.value.message
        assert "total += array.read(index + step)" in caught.value.message
        assert function(tf.ones(3), tf.constant(1)) == 2


def multiply_rows(rows, weights):
    state = tf.zeros([4, 64])
    for step in tf.range(tf.shape(rows)[0]):
        state = tf.tanh(state + rows[step] @ weights)
    return state


def add_segments(index):
    total = tf.zeros([600, 2])
    for _ in tf.range(2):
        total += tf.math.unsorted_segment_sum(tf.ones([1, 2]), [index], 600)
    return total


def choose(index):
    return tf.switch_case(index, [lambda: 1, lambda: 2])


@pytest.mark.parametrize("in_graph", [False, True])
@pytest.mark.parametrize(
    ("fn", "shapes", "arguments", "op"),
    [
        (multiply_rows, [[None, 4, None], [None, 64]], [[[[1.0] * 64] * 4] * 3, [[1.0] * 64] * 65], "MatMul"),
        (add_segments, [[]], [700], "AddV2"),
        (choose, [None], [[1, 2]], "StatelessCase"),
    ],
)
def test_an_op_that_the_compiler_replaced_keeps_its_traced_name(fn, shapes, arguments, op, in_graph):
    arguments = [tf.constant(value) for value in arguments]
    signature = [tf.TensorSpec(shape, value.dtype) for shape, value in zip(shapes, arguments, strict=True)]
    inner = compiled(fn, input_signature=signature)
    function = tf.function(lambda *args: inner(*args), input_signature=signature) if in_graph else inner
    with pytest.raises(tf.errors.InvalidArgumentError, match=f'\n  {op} at File ".*test_errors.py"'):
        function(*arguments)


def test_failing_calls_leak_nothing():
    function = compiled(read_at)
    function(tf.ones(3), tf.constant(0))

    def held():
        counts = tensorspool._core.counters()
        return counts["allocations"] - counts["deallocations"]

    before = held()
    for _ in range(20):
        with pytest.raises(tf.errors.InvalidArgumentError):
            function(tf.ones(3), tf.constant(7))
    assert held() == before


def test_a_message_that_is_not_text_still_arrives():
    check = compiled(lambda ok, data: tf.Assert(ok, [data]) and None)
    with pytest.raises(tf.errors.InvalidArgumentError, match="assertion failed"):
        check(tf.constant(False), tf.constant(b"\xff\xfe"))


def test_too_much_memory_is_resource_exhausted():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        compiled(lambda n: tf.fill([n, n], 1.0))(tf.constant(2**30))


def encode(words):
    packed = tf.io.serialize_tensor(words)
    return tf.io.encode_base64(packed)


@pytest.mark.parametrize(
    "wrap", [lambda fn: fn, lambda fn: tf.function(lambda x: fn(x))], ids=["eager", "graph"]
)
def test_unsupported_ops_are_all_named_with_their_lines(wrap):
    with pytest.raises(tensorspool.UnsupportedError) as caught:
        wrap(compiled(encode))(tf.constant(["a"]))
    for part in (
        "SerializeTensor",
        line_of(encode, "serialize_tensor"),
        "EncodeBase64",
        line_of(encode, "encode_base64"),
        "fallback=True",
    ):
        assert part in str(caught.value)


def test_a_kernel_whose_tables_would_not_fit_in_memory():
    def fill(rows):
        return tf.sparse.fill_empty_rows(tf.SparseTensor([[0, 0]], [1.0], [rows, 1]), 0.0)[1]

    with pytest.raises(tf.errors.ResourceExhaustedError):
        compiled(fill)(tf.constant(2**50, tf.int64))


@pytest.mark.parametrize("helper", [read_at, tf.function(read_at)], ids=["python", "tf.function"])
@pytest.mark.parametrize(
    "wrap", [lambda fn: fn, lambda fn: tf.function(lambda *a: fn(*a))], ids=["eager", "graph"]
)
def test_an_error_in_a_helper_says_which_call(helper, wrap):
    def twice(values, first, second):
        early = helper(values, first)
        late = helper(values, second)
        return early + late

    function, good, bad = wrap(compiled(twice)), tf.constant(0), tf.constant(2)
    for indices, guilty, innocent in ((bad, good), "early =", "late ="), ((good, bad), "late =", "early ="):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            function(tf.ones(3), *indices)
        assert line_of(read_at, "array.read") in caught.value.message
        assert line_of(twice, guilty) in caught.value.message
        assert line_of(twice, innocent) not in caught.value.message


def test_a_warning_names_the_user_s_line_wherever_a_package_is_installed(tmp_path, monkeypatch):
    (tmp_path / "loom-1.0.dist-info").mkdir()
    (tmp_path / "loom").mkdir()
    (tmp_path / "loom/__init__.py").write_text(
        "import tensorflow as tf\nwrap = lambda x: tf.io.encode_base64(x)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import loom

    def encode(text):
        return loom.wrap(text)

    with pytest.warns(UserWarning, match="EncodeBase64") as caught:
        tensorspool.function(encode)(tf.constant("weft"))
    assert caught.pop(UserWarning).filename == __file__
