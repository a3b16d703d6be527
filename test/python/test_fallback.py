"""With `fallback=True`, TensorFlow runs single ops inside compiled code."""

import struct
import warnings

import pytest
import tensorflow as tf
from comparing import assert_same, check, check_program, compiled, line_of, normal
from tensorflow.python.ops import list_ops

import tensorspool

pytestmark = pytest.mark.filterwarnings("ignore:tensorspool leaves these ops")


def lengths(words):
    out = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
    for word in words:
        out = out.write(out.size(), tf.strings.length(tf.io.encode_base64(word)))
    return out.stack()


def test_one_warning_names_the_op_and_the_line():
    function = tensorspool.function(lengths)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for words in ["a-b", "c"], ["a-b", "c"], ["d-e-f"]:
            assert_same(function(tf.constant(words)), lengths(tf.constant(words)))
    (message,) = [str(warning.message) for warning in caught if "tensorspool" in str(warning.message)]
    assert "EncodeBase64" in message
    assert line_of(lengths, "encode_base64") in message


def test_tables_keep_their_state():
    def program(jit):
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, default_value=0)

        @jit
        def count(words):
            for word in words:
                table.insert(word, table.lookup(word) + 1)
            return table.lookup(words)

        return [count(tf.constant(["a", "b", "a"])) for _ in range(3)], table.size()

    check_program(program, fallback=True)


def test_datasets_as_arguments_and_made_inside():
    def total(dataset, scale):
        sums = tf.TensorArray(tf.int64, size=0, dynamic_size=True, element_shape=[])
        for value in dataset.map(
            lambda x: x * scale
        ):  # This makes an op that calls a function and holds a list.
            sums = sums.write(sums.size(), value)
        iterator = iter(tf.data.Dataset.range(3))
        return sums.stack(), [next(iterator) for _ in range(2)]

    check(total, tf.data.Dataset.range(4), tf.constant(3, tf.int64), fallback=True)


def test_a_variable_that_an_op_of_tensorflow_updates():
    def program(jit):
        total = tf.Variable(tf.constant(0, tf.int64))

        @jit
        def add():
            total.assign_add(100)
            for value in tf.data.Dataset.range(4):
                total.assign_add(value)
            return total * 2

        return add(), add(), total.numpy()

    check_program(program, fallback=True)


def test_an_iterator_sees_and_changes_the_variables_of_its_dataset():
    total = tf.Variable(tf.constant(1, tf.int64))
    options = tf.data.Options()
    options.autotune.enabled = False  # Or another thread would fetch ahead.

    @tensorspool.function
    def run():
        iterator = iter(tf.data.Dataset.range(1, 9).map(lambda x: total.assign_add(x)).with_options(options))
        for _ in tf.range(3):
            total.assign(10 * next(iterator))
        return total + 0

    assert run() == total == ((2 * 10 + 2) * 10 + 3) * 10


def test_python_code_sees_and_changes_variables():
    def program(jit):
        level = tf.Variable(1.0)

        @jit
        def run():
            for _ in tf.range(3):
                level.assign_add(1.0)
                tf.py_function(lambda: level.assign(level * 2) + 0, [], tf.float32)
            return level + 0

        return run(), level.numpy()

    check_program(program, reference=lambda fn: fn, fallback=True)


def test_lists_cross_to_an_op_and_back():
    def copied(rows):
        handle = list_ops.tensor_list_from_tensor(rows, [2])
        handle = tf.io.parse_tensor(tf.io.serialize_tensor(handle), tf.variant)
        return list_ops.tensor_list_stack(list_ops.tensor_list_push_back(handle, rows[0]), tf.float32)

    check(copied, normal(0, 3, 2), fallback=True)


def test_an_error_of_tensorflow_keeps_its_class_and_gains_the_line():
    def parse(text):
        return tf.io.parse_tensor(text, tf.float32) + 1

    with pytest.raises(tf.errors.InvalidArgumentError, match="Could not parse") as caught:
        tensorspool.function(parse)(tf.constant("reed"))
    assert line_of(parse, "parse_tensor") in caught.value.message


def test_inside_an_outer_function():
    inner, words = tensorspool.function(lengths), tf.constant(["a-b", "c"])
    assert_same(tf.function(lambda words: inner(words) + 1)(words), lengths(words) + 1)


def test_print_goes_to_the_stream_asked_for(capfd, tmp_path):
    def report(x):
        for i in tf.range(2):
            tf.print("step", i, x)
        tf.print("done", output_stream=f"file://{tmp_path}/log")

    outputs = []
    for jit in tf.function, tensorspool.function:
        jit(report)(tf.constant([1.5, 2.0]))
        outputs.append([line for line in capfd.readouterr().err.splitlines() if line.startswith("step")])
    assert outputs[0] == outputs[1] == ["step 0 [1.5 2]", "step 1 [1.5 2]"]
    assert (tmp_path / "log").read_text() == "done\ndone\n"


def test_a_callback_has_a_gradient_and_tapes_of_its_own():
    def slope_of_square(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
        return tape.gradient(y, x)

    def slope(function, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, x)

    def program(jit):
        def sine(x):
            return tf.py_function(tf.sin, [x], tf.float32)

        x = tf.constant(1.0)
        inner_tape = jit(lambda x: tf.py_function(slope_of_square, [x], tf.float32))
        return inner_tape(x), inner_tape(x), jit(lambda x: slope(sine, x))(x), slope(jit(sine), x)

    check_program(program, fallback=True)


def test_a_result_that_was_not_asked_for_may_have_any_shape():
    check(lambda a: tf.sort(tf.abs(tf.linalg.eigvals(a))), normal(0, 3, 3), fallback=True)


def test_a_kernel_may_contradict_the_shape_that_was_traced():
    check(
        lambda x: tf.raw_ops.ApproxTopK(input=x, k=1, aggregate_to_topk=False), normal(0, 2, 2), fallback=True
    )


def test_ops_with_equal_seeds_each_have_their_stream():
    def program(jit):
        def crop():
            return tf.image.sample_distorted_bounding_box(
                [64, 64, 3], tf.zeros([1, 0, 4]), seed=7, use_image_if_no_bounding_boxes=True
            )[0]

        crops = jit(lambda: (crop(), crop()))
        return crops(), crops()

    check_program(program, fallback=True)


def test_clearing_the_session_starts_seeded_ops_again():
    def program(jit):
        draw = jit(lambda: tf.random.uniform([3], seed=5))
        first, second = draw(), draw()
        tf.keras.backend.clear_session()
        return first, second, draw(), draw()

    check_program(program)


def test_tables_that_are_named_after_their_nodes_stay_apart():
    def lookups():
        found = []
        for value in 1, 2:
            table = tf.raw_ops.MutableHashTableV2(
                key_dtype=tf.int64, value_dtype=tf.int64, use_node_name_sharing=True, name=f"apart_{value}"
            )
            key = tf.constant([value], tf.int64)
            with tf.control_dependencies(
                [tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=key, values=key)]
            ):
                found.append(tf.raw_ops.LookupTableSizeV2(table_handle=table))
        return found

    assert [int(size) for size in tensorspool.function(lookups)()] == [1, 1]


@pytest.mark.parametrize(
    "beyond",
    [
        lambda x: tf.quantization.dequantize(*tf.quantization.quantize(x, -3.0, 3.0, tf.qint8)),
        lambda x: tf.cast(tf.cast(x, tf.dtypes.experimental.float8_e5m2), tf.float32),
        lambda x: tf.reshape(2 * tf.reshape(x, [1] * 39 + [2]), [2]),
    ],
    ids=["quantized", "float8", "rank 40"],
)
def test_what_cannot_be_compiled_at_all_still_runs(beyond):
    def run(array):
        return array.write(1, beyond(array.read(0)))

    def array():
        return tf.TensorArray(tf.float32, 2, clear_after_read=False).write(0, normal(0, 2))

    with pytest.warns(UserWarning, match="TensorFlow runs it"):
        assert_same(tensorspool.function(run)(array()), run(array()))
    with pytest.raises(tensorspool.UnsupportedError):
        tensorspool.function(run, fallback=False)(array())


def test_a_sparse_tensor_crosses_to_tensorflow_and_back():
    def serialize(matrix):
        return tf.io.serialize_many_sparse(tf.sparse.from_dense(matrix), out_type=tf.variant)

    def deserialize(variants):
        mixed = tf.stack([variants[1, 0], variants[1, 1], variants[1, 2]])
        return [
            tf.raw_ops.DeserializeSparse(serialized_sparse=v, dtype=tf.float32) for v in (variants, mixed)
        ]

    matrix = tf.constant([[1.0, 0.0], [0.0, 4.0], [0.0, 0.0]])
    want = deserialize(serialize(matrix))
    assert_same(deserialize(compiled(serialize)(matrix)), want)
    assert_same(compiled(deserialize)(serialize(matrix)), want)


def test_under_enable_a_dataset_keeps_an_image_that_only_tensorflow_decodes():
    bmp = (
        struct.pack("<2sIHHIIiiHHIIiiII", b"BM", 58, 0, 0, 54, 40, 1, 1, 1, 24, 0, 4, 0, 0, 0, 0)
        + b"\1\2\3\0"
    )

    def decode(clip):
        return tf.map_fn(
            lambda file: tf.raw_ops.DecodeImage(contents=file), clip, fn_output_signature=tf.uint8
        )

    with tensorspool.enable(wait=True), tensorspool.profile() as profile:
        clips = list(tf.data.Dataset.from_tensors([bmp, bmp]).map(decode).ignore_errors())
    assert profile.calls == 1
    assert_same(clips, [decode(tf.constant([bmp, bmp]))])
