"""In a graph, nothing that a compiled call waits for may need the thread that TensorFlow called it on."""

import functools
import threading

import numpy as np
import tensorflow as tf
from comparing import run_python

import tensorspool


def many_variables(jit):
    sums = [tf.Variable(tf.zeros(2)) for _ in range(8)]
    update = jit(lambda x: [total.assign_add(x, read_value=False) for total in sums] and x)
    return lambda x: update(x) + tf.add_n(sums)


def mapped_dataset(jit):
    @jit
    def total(x):
        for row in tf.data.Dataset.range(4).map(lambda i: tf.sin(tf.cast(i, tf.float32)) * 2 + 1):
            x += row
        return x

    return total


def iterator(jit):
    rows = iter(tf.data.Dataset.range(9).map(lambda i: tf.cos(tf.cast(i, tf.float32)) * 2 + 1))
    return jit(lambda x: x + next(rows))


def seeded_op_of_tensorflow(jit):
    labels = tf.zeros([1, 1], tf.int64)
    draw = functools.partial(tf.random.uniform_candidate_sampler, labels, 1, 2, True, 99, seed=3)
    return jit(lambda x: x + tf.cast(draw()[0], tf.float32))


def callback(jit):
    return jit(lambda x: tf.numpy_function(np.sqrt, [x], tf.float32))


def table(jit):
    squares = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 2], [1.0, 4.0]), 0.0)
    return jit(lambda x: squares[tf.cast(x, tf.int32)])


def array_and_gradient(jit):
    sums = jit(lambda x: tf.scan(tf.multiply, x))
    return lambda x: tf.gradients(sums(x), x)[0]


def critical_section(jit):
    section, count = tf.CriticalSection(), tf.Variable(0.0)

    def add(x):
        return section.execute(lambda: count.assign_add(x[0]) + 0)

    inner = jit(add)
    return lambda x: 0 * (add(x) + inner(x) + add(x)) + count


def in_a_graph(fn):
    return tf.function(lambda x: fn(x))


def compare_all():
    x = tf.constant([1.0, 2.0])
    xla = functools.partial(tensorspool.function, backend="xla")
    cases = [many_variables, mapped_dataset, iterator, seeded_op_of_tensorflow, callback, table]
    cases += [array_and_gradient, critical_section]
    for case, jit in [*((case, tensorspool.function) for case in cases), (many_variables, xla)]:
        ours, theirs = (in_a_graph(case(each)) for each in (jit, tf.function))
        for _ in range(3):
            np.testing.assert_allclose(ours(x), theirs(x), rtol=1e-6, err_msg=case.__name__)


def stop_a_loop():
    spins, stop = tf.Variable(0, dtype=tf.int64), tf.Variable(False)

    @tensorspool.function
    def wait():
        while not stop:
            spins.assign_add(1)

    waiter = threading.Thread(target=tf.function(lambda: wait()))
    waiter.start()
    while spins < 2:
        pass
    tf.function(lambda: stop.assign(True))()
    waiter.join()


def test_every_way_into_tensorflow_works_with_one_thread(request):
    script = """
        import faulthandler, sys, tensorflow as tf

        tf.config.threading.set_inter_op_parallelism_threads(1)
        faulthandler.dump_traceback_later(120, exit=True)
        sys.path.insert(0, sys.argv[1])
        import test_inter_op_pool as cases

        cases.compare_all()
        cases.stop_a_loop()
    """
    run_python(script, request.path.parent)
