"""However a loop over a dataset is written, TensorFlow only fetches its elements."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check, check_program, normal

import tensorspool
from tensorspool import _core

pytestmark = pytest.mark.filterwarnings("ignore:tensorspool leaves")


def smooth(row):
    return tf.scan(lambda level, value: 0.9 * level + value, row)


def plain_for(rows):
    total = tf.zeros([4])
    for row in rows:
        total += smooth(row)
    return total


def enumerated(rows):
    total = tf.zeros([4])
    for index, row in enumerate(rows, 2):
        total += smooth(row) * tf.cast(index, tf.float32)
    return total


def with_break(rows):
    seen = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[4])
    for row in rows:
        if row[0] < 0:
            continue
        seen = seen.write(seen.size(), smooth(row))
        if seen.size() == 2:
            break
    return seen.stack()


def reduced(rows):
    return rows.reduce((0, tf.zeros([4])), lambda state, row: (state[0] + 1, state[1] + smooth(row)))


def scanned_and_cut(rows):
    sums = rows.scan(tf.zeros([4]), lambda total, row: (total + smooth(row), total))
    return sums.take_while(lambda total: total[0] < 1).reduce(tf.zeros([4]), lambda _, total: total)


def nested_and_growing(rows):
    joined = tf.zeros([0])
    for row in rows:
        for other in rows.take(2):
            joined = tf.concat([joined, smooth(row * other)], 0)
    return joined


@pytest.mark.parametrize(
    "form", [plain_for, enumerated, with_break, reduced, scanned_and_cut, nested_and_growing]
)
def test_only_fetching_is_left_to_tensorflow(form):
    function, reference = tensorspool.function(form), tf.function(form)
    for count in 9, 1, 0:
        rows = tf.data.Dataset.from_tensor_slices(normal(0, 9, 4)).take(count)
        assert_same(function(rows), reference(rows))
    report = str(function.explain(rows))
    assert "IteratorGetNextAsOptional" in report
    assert not any(op in report for op in ("ReduceDataset", "ScanDataset", "TakeWhileDataset"))


def test_an_array_is_written_in_place_beside_a_break():
    @tensorspool.function
    def squares(numbers):
        seen = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[])
        for number in numbers:
            if number == 50:
                break
            seen = seen.write(seen.size(), number * number)
        return seen.stack()

    before = _core.counters()["list_copies"]
    assert squares(tf.data.Dataset.range(100)).numpy().tolist() == [n * n for n in range(50)]
    assert _core.counters()["list_copies"] == before


def test_elements_with_structure():
    def lengths(items):
        total = 0.0
        for item in items:
            total += tf.reduce_sum(item["ragged"]) + tf.reduce_sum(item["sparse"].values)
            total += tf.cast(tf.strings.length(item["word"]), tf.float32)
        return total

    parts = {
        "ragged": tf.ragged.constant([[[1.0], [2.0, 3.0]], [[], [4.0]]]),
        "sparse": tf.sparse.from_dense([[0.0, 5.0], [6.0, 7.0]]),
        "word": ["warp", "shuttle"],
    }
    assert check(lengths, tf.data.Dataset.from_tensor_slices(parts), fallback=True) == 39


def test_elements_that_are_datasets():
    def total(windows):
        result = tf.constant(0, tf.int64)
        for window in windows:
            for number in window:
                result = 2 * result + number
        return result

    check(total, tf.data.Dataset.range(7).window(3), fallback=True)


def test_the_dataset_sees_what_the_body_assigns():
    def program(jit):
        weight, fetches = tf.Variable(1.0), tf.Variable(0.0)
        numbers = tf.data.Dataset.from_tensor_slices(tf.range(1.0, 9.0))

        @jit
        def train(batches):
            for batch in batches:
                weight.assign_add(batch + fetches)
                if weight > 100:
                    break

        train(numbers.map(lambda x: x * weight + fetches.assign_add(1.0)))
        return weight.numpy(), fetches.numpy()

    check_program(program, fallback=True)


def test_seeded_draws_start_again_with_each_loop():
    def program(jit):
        @jit
        def noise(numbers):
            total = 0.0
            for _ in numbers:
                total += tf.random.uniform([], seed=3)
            return total

        return [noise(tf.data.Dataset.range(3)) for _ in range(2)]

    check_program(program, fallback=True)


def test_errors_of_the_dataset_and_of_the_body():
    @tensorspool.function
    def pick(indices):
        total = 0.0
        for index in indices:
            total += tf.gather(tf.ones([3]), index)
        return total

    with pytest.raises(tf.errors.InvalidArgumentError, match="tf.gather"):
        pick(tf.data.Dataset.range(5))
    with pytest.raises(tf.errors.InvalidArgumentError, match="division by zero"):
        pick(tf.data.Dataset.range(3).map(lambda index: 1 // index))
    np.testing.assert_equal(pick(tf.data.Dataset.range(3)).numpy(), 3)
