"""Graphs of Enter, Switch, Merge, NextIteration and Exit, against a session."""

import numpy as np
import pytest
import tensorflow as tf
from saving import check_old_graph, normal, old_graph, reference_variable, v1, write_graph

import tensorspool


def scalar(dtype=tf.float32, name=None):
    return v1.placeholder(dtype, [], name)


def test_loops_nest_and_may_take_no_step(tmp_path):
    def build():
        n, x = scalar(tf.int32), scalar()

        def outer(i, total):
            _, inner = tf.while_loop(lambda j, _: j < i, lambda j, t: (j + 1, t * 0.5 + x), (0, total))
            return i + 1, inner + 1

        return [n, x], tf.while_loop(lambda i, _: i < n, outer, (0, x))

    check_old_graph(build, tmp_path, (4, 2.0), (0, 3.0))


def test_branches_nest_and_share_predicates(tmp_path):
    def build():
        p, q, x = scalar(tf.bool), scalar(tf.bool), v1.placeholder(tf.float32, [2])
        first = tf.cond(
            p, lambda: tf.cond(q, lambda: x + 1, lambda: x * 3), lambda: tf.cond(p, lambda: x, lambda: -x)
        )
        second = tf.cond(p, lambda: tf.reduce_sum(tf.sin(first), 0, keepdims=True), lambda: first)
        return [p, q, x], [first, second]

    check_old_graph(build, tmp_path, *[(p, q, normal(2)) for p in (True, False) for q in (True, False)])


def test_only_the_branch_that_is_taken_runs(tmp_path):
    def build():
        i = scalar(tf.int32)
        return [i], [tf.cond(i < 3, lambda: tf.gather([1.0, 2.0, 3.0], i), lambda: 0.0)]

    check_old_graph(build, tmp_path, (1,), (7,))


def test_loops_in_branches_and_in_conditions(tmp_path):
    def build():
        n = scalar(tf.int32)

        def doubled(start):
            return tf.while_loop(lambda k: k < 10, lambda k: [k * 2], [start])[0]

        def step(k):
            return [tf.cond(k % 3 > 0, lambda: k + 1, lambda: k + doubled(k + 1))]

        return [n], [tf.while_loop(lambda k: k + doubled(n) < 60, step, [n])[0]]

    check_old_graph(build, tmp_path, (1,), (5,), (80,))


def test_the_body_may_use_what_the_condition_computed(tmp_path):
    def build():
        x, seen = scalar(), []

        def condition(value):
            seen.append(value * value)
            return seen[0] < 100

        return [x], tf.while_loop(condition, lambda value: [seen[0] + 1], [x])

    check_old_graph(build, tmp_path, (1.5,))


def test_a_merge_tells_which_input_it_took(tmp_path):
    def build():
        p = scalar(tf.bool)
        no, yes = tf.raw_ops.Switch(data=2.0, pred=p)
        return [p], list(tf.raw_ops.Merge(inputs=[yes + 1, no]))

    check_old_graph(build, tmp_path, (True,), (False,))


def test_gradient_of_a_branch(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None])
        y = tf.cond(x[0] > 0, lambda: tf.sin(x * x) * x, lambda: tf.exp(x) * x)
        return [x], [y, *tf.gradients(tf.reduce_sum(y * y), x)]

    check_old_graph(build, tmp_path, ([1.0, 2.0],), ([-1.0, 2.0, 0.5],))


def test_gradient_of_a_scan_with_a_branch(tmp_path):
    def build():
        steps, weights = v1.placeholder(tf.float32, [None, 2, 3]), reference_variable(normal(3, 3))

        def step(state, x):
            return tf.cond(x[0, 0] > 0, lambda: tf.tanh(state @ weights + x), lambda: state * x)

        states = tf.scan(step, steps, tf.ones([2, 3]))
        return [steps], [states, *tf.gradients(tf.reduce_sum(states**2), [steps, weights])]

    check_old_graph(build, tmp_path, (normal(6, 2, 3),), (normal(4, 2, 3, seed=1),))


def test_gradient_of_nested_loops(tmp_path):
    def build():
        x = scalar()

        def outer(i, value):
            return i + 1, tf.while_loop(lambda j, _: j <= i, lambda j, v: (j + 1, tf.sin(v) * x), (0, value))[
                1
            ]

        _, y = tf.while_loop(lambda i, _: i < 3, outer, (0, x))
        return [x], [y, *tf.gradients(y, x)]

    check_old_graph(build, tmp_path, (1.3,))


def test_gradient_of_a_loop_in_a_branch(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [3])
        y = tf.cond(x[0] > 0, lambda: tf.scan(lambda a, b: tf.sin(a) * b, x), lambda: x * x)
        return [x], [y, *tf.gradients(y, x)]

    check_old_graph(build, tmp_path, ([1.0, 2.0, 3.0],), ([-1.0, 2.0, 3.0],))


def test_an_array_gives_each_item_with_its_own_shape(tmp_path):
    def build():
        n = scalar(tf.int32)
        array = tf.TensorArray(tf.int32, 0, dynamic_size=True, infer_shape=False, clear_after_read=False)

        def step(i, array, _):
            return i + 1, array.write(i, tf.concat([array.read(i - 1), [i]], 0)), tf.size(array.read(i - 1))

        _, array, size = tf.while_loop(lambda i, *_: i < n, step, (1, array.write(0, [7]), 0))
        return [n], [array.concat(), array.read(n - 1), array.size(), size]

    check_old_graph(build, tmp_path, (4,))


def test_an_unset_slot_has_the_shape_that_a_gather_declared(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [2])
        handle, flow = tf.raw_ops.TensorArrayV3(size=3, dtype=tf.float32)
        flow = tf.raw_ops.TensorArrayWriteV3(handle=handle, index=0, value=x, flow_in=flow)
        rows = tf.raw_ops.TensorArrayGatherV3(
            handle=handle, indices=[1], flow_in=flow, dtype=tf.float32, element_shape=[5]
        )
        with tf.control_dependencies([rows]):
            unset = tf.raw_ops.TensorArrayReadV3(handle=handle, index=2, flow_in=flow, dtype=tf.float32)
        return [x], [rows, tf.shape(unset + 1)]

    check_old_graph(build, tmp_path, (normal(2),))


def test_an_array_keeps_its_errors(tmp_path):
    with old_graph() as graph:
        i = scalar(tf.int32, "i")
        tf.identity(tf.TensorArray(tf.float32, 2).write(0, 1.0).write(i, 2.0).stack(), "y")
    model = tensorspool.load(write_graph(graph, tmp_path))
    with pytest.raises(ValueError, match="already been written"):
        model(i=0)
    with pytest.raises(ValueError, match="not resizeable"):
        model(i=2)
    np.testing.assert_array_equal(model(i=1)["y:0"], [1, 2])


def test_a_tensor_in_a_branch_can_be_fetched_when_it_is_taken(tmp_path):
    with old_graph() as graph:
        x = scalar(name="x")
        tf.cond(x > 0, lambda: -x, lambda: tf.square(x, "square"))
    model = tensorspool.load(write_graph(graph, tmp_path), outputs=["cond/square:0"])
    assert model(x=-3.0)["cond/square:0"] == 9
    with pytest.raises(ValueError, match="branch was not taken"):
        model(x=3.0)


@pytest.mark.parametrize(
    "options", [{"outputs": ["while/next:0"]}, {"inputs": ["x:0", "while/Identity:0"], "outputs": ["y:0"]}]
)
def test_a_tensor_in_a_loop_is_neither_fed_nor_fetched(tmp_path, options):
    with old_graph() as graph:
        tf.identity(
            tf.while_loop(lambda v: v < 9, lambda v: [tf.add(v, 1, "next")], [scalar(name="x")])[0], "y"
        )
    with pytest.raises(ValueError, match="inside a loop"):
        tensorspool.load(write_graph(graph, tmp_path), **options)


def random_expression(rng, values, depth):
    """Loops and branches that nest at random, and use values from outside them."""
    a, b = (values[i] for i in rng.integers(len(values), size=2))
    kind = rng.integers(4) if depth else 0
    if kind == 0:
        return tf.sin(a) * b + 0.3

    def part(*more):
        return random_expression(rng, [*values, *more, *more], depth - 1)

    if kind == 1:
        return part(part())
    if kind == 2:
        return tf.cond(a > b, part, part)
    count = int(rng.integers(3))
    return tf.while_loop(lambda i, _: i < count, lambda i, v: (i + 1, part(v) + v), (0, a))[1]


@pytest.mark.parametrize("seed", range(6))
def test_random_nests_and_their_gradients(tmp_path, seed):
    def build():
        inputs, rng = [scalar(tf.float64), scalar(tf.float64)], np.random.default_rng(seed)
        y = random_expression(rng, inputs, 3) * random_expression(rng, inputs, 3)
        return inputs, [y, *tf.gradients(y, inputs, unconnected_gradients="zero")]

    check_old_graph(build, tmp_path, (0.4, 0.9), (1.1, -0.2))
