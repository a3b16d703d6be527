"""Arrays as arguments, results and captures. `tf.function` has none, so eager code is the reference."""

import copy

import pytest
import tensorflow as tf
from comparing import assert_same, check, check_program, compiled, normal
from tensorflow.python.ops import list_ops

import tensorspool


def eagerly(fn, **options):
    return fn


def growing(dtype=tf.float32, **options):
    return tf.TensorArray(dtype, size=0, dynamic_size=True, clear_after_read=False, **options)


def test_an_array_goes_in_and_comes_out_call_after_call():
    def program(jit):
        append = jit(lambda log, x: {"seen": log["seen"].write(log["seen"].size(), x * x), "last": x})
        log = {"seen": growing()}
        for step in range(6):
            log = append(log, normal(step, 2))
            if step == 3:
                log["seen"] = log["seen"].write(0, -log["seen"].read(1))
        return log, log["seen"].stack(), log["seen"].concat(), log["seen"].gather([4, 0])

    check_program(program, reference=eagerly)


def test_growth_does_not_retrace():
    append = compiled(lambda array: array.write(array.size(), 1.0))
    array = growing(element_shape=[])
    for _ in range(8):
        array = append(array)
    assert (int(array.size()), append.experimental_get_tracing_count()) == (8, 1)


def test_an_argument_is_left_as_it_was():
    overwrite = compiled(lambda array: array.write(0, 9.0))
    for array in growing().unstack([1.0, 2.0]), compiled(lambda: growing().unstack([1.0, 2.0]))():
        assert_same(overwrite(array).stack(), tf.constant([9.0, 2.0]))
        assert_same(array.stack(), tf.constant([1.0, 2.0]))


def test_uneven_elements_and_strings():
    def program(jit):
        @jit
        def extend(pieces, words, n):
            return pieces.write(pieces.size(), tf.range(n)), words.write(words.size(), words.read(0))

        pieces = growing(tf.int32, infer_shape=False).write(0, [[1, 2]]).write(1, 7)
        return extend(*extend(pieces, growing(tf.string).write(0, "reed"), tf.constant(3)), tf.constant(0))

    check_program(program, reference=eagerly)


def test_unset_slots_stay_unset():
    def program(jit):
        fill = jit(lambda array, index: array.write(index, [1.0, 2.0]))
        array = tf.TensorArray(tf.float32, size=4, clear_after_read=False)
        array = fill(fill(array, tf.constant(2)), tf.constant(0))
        return array.read(1), array.stack()

    check_program(program, reference=eagerly)


def test_a_result_has_the_errors_of_an_eager_array():
    array = compiled(lambda: tf.TensorArray(tf.float32, size=2).unstack([1.0, 2.0]))()
    for use in lambda: array.read(2), lambda: array.read(-1), lambda: array.write(2, 0.0):
        with pytest.raises(tf.errors.OutOfRangeError):
            use()


def test_an_element_that_a_read_has_cleared_stays_cleared():
    array = tf.TensorArray(tf.float32, size=3).unstack([3.0, 4.0, 5.0])
    array.read(1)

    @compiled
    def shift(array, first, count):
        for index in tf.range(first, first + count):
            array = array.write(0, array.read(index))
        return array

    one, two = tf.constant(1), tf.constant(2)
    assert_same(shift(array, two, one).stack(), tf.constant([5.0, 0.0, 5.0]))
    assert compiled(lambda array: array.write(1, 7.0).read(1))(array) == 7
    for read in (
        lambda: shift(array, tf.constant(0), two),
        lambda: shift(array, two, one).read(1),
        compiled(lambda: array.read(1)),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match="index 1 twice"):
            read()
    with tf.GradientTape(), pytest.raises(tf.errors.InvalidArgumentError, match="cleared by a read"):
        shift(array, one, one)


def test_arrays_past_the_limits_are_unsupported():
    size = compiled(lambda array: array.size())
    for array in growing().write(0, tf.ones([1] * 33)), growing(tf.qint8):
        with pytest.raises(tensorspool.UnsupportedError):
            size(array)


def test_a_result_can_be_copied():
    array = compiled(lambda: growing().unstack([1.0, 2.0]))()
    assert_same(copy.deepcopy(array).stack(), array.stack())


def test_an_array_of_fixed_size_has_a_static_length():
    length = compiled(lambda array: array.stack().shape[0])
    arrays = [tf.TensorArray(tf.float32, size=n).unstack(tf.ones(n)) for n in (2, 3)]
    assert [int(length(array)) for array in arrays * 3] == [2, 3] * 3


def test_signature_and_concrete_function():
    spec = tf.TensorArraySpec([None], dynamic_size=True)
    total = compiled(lambda array: tf.reduce_sum(array.stack()), input_signature=[spec])
    for width in 1, 3, 3:
        array = growing().unstack(tf.ones([2, width]))
        assert total(array) == total.get_concrete_function()(array) == 2 * width
    assert total.experimental_get_tracing_count() == 1
    with pytest.raises(TypeError):
        total(growing(tf.int32).unstack([[1]]))


def test_a_captured_array_is_read_at_each_call():
    def program(jit):
        holder = {"taps": growing().unstack(normal(0, 3, 2))}

        @jit
        def total(count):
            return tf.foldl(lambda sum, k: sum + holder["taps"].read(k), tf.range(count), tf.zeros(2))

        before = [total(tf.constant(3)) for _ in range(3)]
        holder["taps"] = holder["taps"].write(0, normal(1, 2)).write(3, normal(2, 2))
        assert holder["taps"].size() == 4
        return before, total(tf.constant(4))

    check_program(program, reference=eagerly)
    assert "_implementation" not in vars(tf.TensorArray)


def test_gradients_flow_through_arguments_results_and_captures():
    def program(jit):
        x = normal(0, 3, 2)
        with tf.GradientTape() as tape:
            tape.watch(x)
            captured = growing().write(0, x[0] * x[1])
            mix = jit(lambda array, i: array.write(i, tf.sin(array.read(i)) * captured.read(i - 1)))
            loss = tf.reduce_sum(mix(growing().unstack(x), tf.constant(1)).stack() ** 2)
        return loss, tape.gradient(loss, x)

    check_program(program, reference=eagerly)


def test_gathers_and_scatters_of_a_watched_result_have_the_right_gradient():
    def program(jit):
        x, weights = tf.constant([5.0, 6.0]), tf.constant([1.0, 10.0])
        make = jit(lambda x: growing().unstack(x))
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            picked = make(x).gather([0, 0])
            overwritten, lengthened = make(x).scatter([0, 0], 2 * x), make(x).scatter([1, 2], 3 * x)
            results = picked * weights, overwritten.stack() * weights, lengthened.stack()[1:] * weights
        return [tape.gradient(result, x) for result in results]

    check_program(program, reference=eagerly)


def test_arrays_pass_between_an_outer_function_and_compiled_code():
    append = compiled(lambda array, x: array.write(array.size(), 2 * x))

    @tf.function
    def doubled(values):
        array = growing(element_shape=[])
        for value in values:
            array = append(array, value)
        return array.stack()

    assert_same(doubled(tf.constant([1.0, 4.0])), tf.constant([2.0, 8.0]))


@pytest.mark.parametrize("dtype", [tf.float32, tf.float16, tf.bool, tf.complex128, tf.int8, tf.string])
def test_lists_of_tensorflow_survive_the_round_trip(dtype):
    def item(*shape):
        return tf.fill(shape, "ab") if dtype == tf.string else tf.cast(tf.fill(shape, 3), dtype)

    even = list_ops.tensor_list_from_tensor(item(3, 2), [None])
    uneven = list_ops.tensor_list_set_item(list_ops.tensor_list_reserve(None, 3, dtype), 1, item(2, 0))
    uneven = list_ops.tensor_list_set_item(uneven, 2, item(4))
    bounded = list_ops.empty_tensor_list([2], dtype, max_num_elements=5)
    nested = list_ops.tensor_list_set_item(list_ops.tensor_list_reserve([], 2, tf.variant), 1, uneven)
    optional = tf.raw_ops.OptionalFromValue(components=[even, item(1)])
    same = compiled(lambda handle: tf.identity(handle))
    for handle in even, uneven, bounded, nested, optional, tf.stack([even, uneven]):
        assert tf.io.serialize_tensor(same(handle)) == tf.io.serialize_tensor(handle)


def test_ragged_rows_in_a_map():
    rows = tf.ragged.constant([[1.0, 2.0], [], [3.0]])
    check(lambda rows: tf.map_fn(tf.cumsum, rows), rows, fallback=True)


def test_a_loop_over_an_argument_allocates_nothing_per_step():
    total = compiled(
        lambda array: tf.foldl(lambda sum, i: sum + array.read(i), tf.range(array.size()), tf.zeros(2))
    )
    array = compiled(lambda: growing().unstack(tf.ones([5000, 2])))()
    total(array)
    before = tensorspool._core.counters()["allocations"]
    assert_same(total(array), tf.fill([2], 5000.0))
    assert tensorspool._core.counters()["allocations"] - before < 100


def test_a_list_that_is_not_as_tracing_saw_it_is_still_read_right():
    first = compiled(lambda handle: list_ops.tensor_list_pop_back(handle, tf.float32)[1])
    expected = list_ops.tensor_list_set_item(list_ops.tensor_list_reserve([2], 1, tf.float32), 0, tf.ones(2))
    concrete = first.get_concrete_function(expected)
    other = list_ops.tensor_list_from_tensor(tf.ones([1, 2]), None)
    other = list_ops.tensor_list_push_back(
        tf.raw_ops.TensorListResize(input_handle=other, size=2), [3.0, 4.0]
    )
    assert_same((concrete(expected), concrete(other)), (tf.ones(2), tf.constant([3.0, 4.0])))
    with pytest.raises(tf.errors.InvalidArgumentError):
        concrete(list_ops.tensor_list_from_tensor(tf.ones([1, 2], tf.int8), [2]))
