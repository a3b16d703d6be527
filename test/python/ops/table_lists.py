"""What each TensorList op does with set, unset and uneven slots."""

import numpy as np
import tensorflow as tf
from harness import fails, floats, of_each_size, op, row

F = tf.float32
ANY = -1
SCALAR = NONE = np.zeros([0], np.int32)
PAIR, TRIPLE, ROWS_OF_TWO = floats(2), floats(3), floats(3, 2)

length = op("TensorListLength")
push = op("TensorListPushBack")
put = op("TensorListSetItem")
grow = op("TensorListSetItem", resize_if_index_out_of_bounds=True)
resize = op("TensorListResize")
scatter_into = op("TensorListScatterIntoExistingList")
zeros_like = op("ZerosLike")
declared = op("TensorListElementShape", shape_type=tf.int32)
join = op("TensorListConcatLists", element_dtype=F)


def empty(shape=ANY, limit=-1, dtype=F):
    return op("EmptyTensorList", element_dtype=dtype)(shape, limit)


def reserve(count, shape=ANY, dtype=F):
    return op("TensorListReserve", element_dtype=dtype)(shape, count)


def of_rows(rows, shape=ANY):
    return op("TensorListFromTensor")(rows, shape)


def of_items(*items, shape=ANY):
    """None leaves a slot unset."""
    result = reserve(len(items), shape)
    for index, item in enumerate(items):
        result = result if item is None else put(result, index, item)
    return result


def get(items, index, shape=ANY, dtype=F):
    return op("TensorListGetItem", element_dtype=dtype)(items, index, shape)


def pop(items, shape=ANY, dtype=F):
    return op("TensorListPopBack", element_dtype=dtype)(items, shape)


def stack(items, shape=ANY, dtype=F, count=-1):
    return op("TensorListStack", element_dtype=dtype, num_elements=count)(items, shape)


def gather(items, indices, shape=ANY):
    return op("TensorListGather", element_dtype=F)(items, indices, shape)


def concat(items, shape=ANY, leading=()):
    return op("TensorListConcatV2", element_dtype=F)(items, shape, np.array(leading, np.int64))


def old_concat(items, shape=None):
    return op("TensorListConcat", element_dtype=F, element_shape=shape)(items)


def split(whole, lengths, shape=ANY):
    return op("TensorListSplit")(whole, shape, tf.cast(lengths, tf.int64))


def scatter(rows, indices, count=-1, shape=ANY):
    return op("TensorListScatterV2")(rows, indices, shape, count)


def old_and_new(rows, item):
    old = of_rows(rows)
    stacked = stack(old)
    versions = [put(old, 0, item), push(old, item), pop(old)[0], resize(old, 1), old]
    return rows, stacked, [stack(version) for version in versions]


def push_then_pop(x):
    rest, last = pop(push(push(empty(dtype=x.dtype), x[0]), x[1]), dtype=x.dtype)
    return last, stack(rest, dtype=x.dtype), length(rest)


SLOTS = [
    row(lambda n: length(reserve(n)), 3),
    fails(lambda n: length(reserve(n)), -1),
    *(row(lambda shape: declared(empty(shape)), shape) for shape in (SCALAR, [2, -1])),
    row(lambda x: declared(push(empty(), x)), PAIR),
    row(lambda: op("TensorListElementShape", shape_type=tf.int64)(empty([-1, 4]))),
    *(row(push_then_pop, x) for x in [*of_each_size(2, 3), floats(2, 3000)]),
    row(lambda x: stack(push(reserve(2), x)), PAIR),
    row(lambda x, n: stack(push(empty(limit=n), x)), PAIR, 1),
    fails(lambda x, n: length(push(push(empty(limit=n), x), x)), PAIR, 1, message="full list"),
    fails(lambda x: length(push(empty([3]), x)), PAIR),
    row(lambda x, n: stack(grow(empty(limit=1), n, x)), PAIR, 2),
    row(lambda shape: pop(reserve(2), shape)[1], [3]),
    fails(lambda x: pop(of_items(x, None))[1], PAIR),
    fails(lambda n: pop(reserve(n, [2]))[1], 0, message="empty list"),
    *(row(lambda x, i: get(of_rows(x), i), ROWS_OF_TWO, i) for i in (0, 2)),
    *(fails(lambda x, i: get(of_rows(x), i), ROWS_OF_TWO, i, message="Trying to access") for i in (3, -1)),
    row(lambda x, i: get(of_items(x, None), i), PAIR, 1),
    row(lambda x, y, shape: get(of_items(x, None, y), 1, shape), PAIR, TRIPLE, [4]),
    fails(lambda x, y: get(of_items(x, None, y), 1), PAIR, TRIPLE),
    fails(lambda n: get(reserve(n, [-1]), 0), 1),
    *(row(lambda d=d: get(reserve(1, [2], d), 0, dtype=d)) for d in (tf.bool, tf.string, tf.complex64)),
    row(lambda x, y: [get(put(of_rows(x), 1, y), i) for i in range(3)], ROWS_OF_TWO, floats(2, 2)),
    *(
        fails(lambda x, i: length(put(reserve(2), i, x)), PAIR, i, message="Trying to modify")
        for i in (2, -1)
    ),
    fails(lambda x: length(put(reserve(2, [3]), 0, x)), PAIR),
    *(row(lambda x, i: stack(grow(of_rows(x), i, x[0])), ROWS_OF_TWO, i) for i in (1, 3, 500)),
    row(lambda x, n: stack(resize(resize(of_rows(x), n), 4)), ROWS_OF_TWO, 1),
    fails(lambda n: length(resize(reserve(2), n)), -1),
    row(old_and_new, ROWS_OF_TWO, PAIR),
]

MANY_SLOTS = [
    *(
        row(lambda x: stack(of_rows(x), dtype=x.dtype), x)
        for x in [*of_each_size(3, 2), floats(2, 0), TRIPLE]
    ),
    row(lambda x: stack(of_items(None, x, None), count=3), PAIR),
    row(lambda n: stack(reserve(n, [2, -1]), [-1, 3]), 2),
    row(lambda n: stack(reserve(n, [2])), 0),
    row(lambda x, y: stack(put(of_items(x, y), 1, x)), PAIR, TRIPLE),
    row(lambda x, y: stack(push(resize(of_items(x), 0), y)), PAIR, TRIPLE),
    fails(lambda x, y: stack(of_items(x, y)), PAIR, TRIPLE),
    *(fails(lambda n: stack(reserve(n, [-1])), n) for n in (0, 2)),
    fails(lambda x: stack(of_rows(x)), floats(0, 2)),
    fails(lambda x: stack(of_rows(x), count=2), ROWS_OF_TWO),
    fails(lambda x, shape: stack(of_rows(x), shape), ROWS_OF_TWO, [3]),
    fails(lambda x: length(of_rows(x)), floats()),
    fails(lambda x, shape: length(of_rows(x, shape)), ROWS_OF_TWO, [3]),
    row(lambda x, y, at: gather(of_items(x, None, y), at), PAIR, TRIPLE, [1, 0, 0]),
    row(lambda x, at: gather(of_rows(x, [2]), at), ROWS_OF_TWO, NONE),
    row(lambda at: gather(reserve(1, [0]), at), [5]),
    *(
        fails(lambda x, y, at: gather(of_items(x, None, y), at), PAIR, TRIPLE, at)
        for at in ([0, 2], [1], [3], [-1], NONE)
    ),
    *(
        row(lambda x, at: stack(op("TensorListScatter")(x, at, ANY)), ROWS_OF_TWO, at)
        for at in ([0, 1, 2], [4, 0, 4])
    ),
    row(lambda x, at, n: stack(scatter(x, at, n)), ROWS_OF_TWO, [0, 1, 2], 5),
    *(
        fails(lambda x, at, n: length(scatter(x, at, n)), ROWS_OF_TWO, at, n)
        for at, n in [([0, 1, -1], -1), ([0, 1], -1), ([0, 1, 3], 3), ([0, 1, 2], -2)]
    ),
    *(
        row(lambda x, y, at: stack(scatter_into(of_items(None, x), y, at)), PAIR, ROWS_OF_TWO, at)
        for at in ([0, 1, 2], [2, 3, 2], [1, 1, 1])
    ),
    fails(lambda x, at: length(scatter_into(reserve(3), x, at)), ROWS_OF_TWO, [0]),
    row(lambda x: concat(of_rows(x)), floats(2, 3, 2)),
    row(lambda x: concat(of_items(x, x[:0], x[:1])), ROWS_OF_TWO),
    row(lambda x: concat(of_items(x, None, x)), ROWS_OF_TWO),
    row(lambda x: concat(of_items(x, None, x[:1]), leading=[9, 2]), ROWS_OF_TWO),
    *(row(lambda n: concat(reserve(n), [3, 2]), n) for n in (0, 2)),
    fails(lambda x: concat(of_items(x, None, x[:1])), ROWS_OF_TWO),
    fails(lambda x: concat(of_rows(x)), TRIPLE),
    fails(lambda x: concat(of_items(x, x[:, :1])), ROWS_OF_TWO),
    fails(lambda n: concat(reserve(n)), 0),
    row(lambda x: old_concat(of_items(x, None, x)), ROWS_OF_TWO),
    row(lambda n: old_concat(reserve(n), [None, 2]), 0),
    fails(lambda x: old_concat(of_items(x, None, shape=[3, 2]), [None, 2]), ROWS_OF_TWO),
    *(row(lambda x, at: concat(split(x, at)), ROWS_OF_TWO, at) for at in ([1, 0, 2], [1, 1, 1])),
    row(lambda x: stack(split(x, [2, 2], [2])), floats(4)),
    *(fails(lambda x, at: length(split(x, at)), ROWS_OF_TWO, at) for at in ([1, 1], [2, 2], [4, -1])),
    fails(lambda x: length(split(x, [1])), floats()),
    row(lambda x, y: stack(join(of_rows(x), of_items(None, y))), ROWS_OF_TWO, PAIR),
    fails(lambda shape: length(join(reserve(1, [2]), reserve(1, shape))), [-1]),
]


def pushed_in_batch(x, rows):
    one = of_rows(x)
    lists = op("TensorListPushBackBatch")(tf.stack([one, empty(), one]), rows)
    return [stack(each) for each in [*tf.unstack(lists, 3), one]]


def nested(x, y):
    return push(push(empty(dtype=tf.variant), of_rows(x)), of_items(y, None))


def inner(outer, index):
    return stack(get(outer, index, SCALAR, tf.variant))


def updated_inside(x, y):
    outer = nested(x, y)
    changed = put(outer, 0, push(get(outer, 0, SCALAR, tf.variant), y))
    stacked = stack(changed, SCALAR, tf.variant)
    return inner(outer, 0), inner(changed, 0), stack(tf.gather(stacked, 1))


SUMS_AND_NESTING = [
    row(lambda x, y: stack(tf.add_n([of_items(x, None, None), of_items(y, x, None)])), PAIR, -PAIR * 3),
    row(lambda x: (lambda a: (stack(tf.add_n([a, a, a])), stack(a), x))(of_rows(x)), ROWS_OF_TWO),
    row(lambda x, y: concat(tf.add_n([of_items(x, y), of_items(x, None), of_items(None, y)])), PAIR, TRIPLE),
    row(lambda: declared(tf.add_n([reserve(1, [2, -1]), reserve(1, [-1, 3])]))),
    row(lambda x: stack(push(tf.add_n([empty(limit=0), empty(limit=0)]), x)), PAIR),
    fails(lambda n: length(tf.add_n([reserve(n), reserve(0)])), 1),
    fails(lambda x, y: length(tf.add_n([of_items(x), of_items(y)])), PAIR, floats(1)),
    row(lambda x: stack(zeros_like(of_rows(x))), ROWS_OF_TWO),
    row(lambda x, y: concat(zeros_like(of_items(x, None, y)), leading=[0, 1]), PAIR, TRIPLE),
    row(lambda x: stack(push(zeros_like(empty(limit=0)), x)), PAIR),
    row(pushed_in_batch, floats(1, 2), ROWS_OF_TWO),
    fails(pushed_in_batch, floats(1, 2), floats(2, 2)),
    row(updated_inside, ROWS_OF_TWO, PAIR),
    row(lambda x, y: [inner(tf.add_n([nested(x, y), nested(x, y)]), i) for i in (0, 1)], ROWS_OF_TWO, PAIR),
    row(lambda x, y: [inner(zeros_like(nested(x, y)), i) for i in (0, 1)], ROWS_OF_TWO, PAIR),
    fails(lambda n: inner(reserve(n, SCALAR, tf.variant), 0), 1),
    fails(lambda x: length(tf.stack([of_rows(x), of_rows(x)])), ROWS_OF_TWO),
]

ROWS = SLOTS + MANY_SLOTS + SUMS_AND_NESTING
