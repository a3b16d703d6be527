"""TensorFlow's own tools, on a graph that calls compiled code."""

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check_program, compiled, normal
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tensorspool


def caller(jit, rate):
    inner = jit(lambda x: tf.scan(lambda level, value: tf.sin(rate * level + value), x))
    return tf.function(lambda x: 2 * inner(x)).get_concrete_function(tf.TensorSpec([5, 3]))


def our_ops(graph):
    nodes = (node for function in graph.library.function for node in function.node_def)
    return [node for node in nodes if node.op.endswith("TensorspoolCall")]


def test_a_frozen_caller_holds_the_trace_and_the_caller_stays_compiled():
    rate, x = tf.Variable(0.3), normal(0, 5, 3)
    outer = caller(compiled, rate)
    want, frozen = outer(x), convert_variables_to_constants_v2(outer)
    rate.assign(2.0)
    with tensorspool.profile() as profile:
        assert_same(tf.nest.flatten(frozen(x)), [want])
        assert profile.calls == 0
        assert_same(outer(x), caller(tf.function, rate)(x))
        assert profile.calls == 1


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter")
def test_conversion_to_lite_without_a_trackable_object():
    rate, x = tf.Variable(0.3), normal(0, 5, 3)
    outer = caller(compiled, rate)
    lite = tf.lite.Interpreter(
        model_content=tf.lite.TFLiteConverter.from_concrete_functions([outer]).convert()
    )
    lite.allocate_tensors()
    lite.set_tensor(lite.get_input_details()[0]["index"], x)
    lite.invoke()
    assert_same(lite.get_tensor(lite.get_output_details()[0]["index"]), outer(x))


def test_a_call_shows_in_the_profiler(tmp_path):
    @compiled
    def weave(x):
        return tf.cumsum(x)

    for _ in range(2):
        weave(tf.ones([3]))
    with tf.profiler.experimental.Profile(str(tmp_path)):
        weave(tf.ones([3]))
    [trace] = tmp_path.rglob("*.xplane.pb")
    assert b"weave" in trace.read_bytes()


def test_a_snapshot_is_found_by_the_same_program_alone(tmp_path):
    def snapshots_after(rate):
        scale = tf.constant(np.full(300, rate, np.float32))
        smooth = compiled(lambda x: tf.scan(lambda level, value: scale[0] * level + value, x))
        rows = tf.data.Dataset.from_tensor_slices(normal(0, 3, 4))
        list(rows.map(smooth).snapshot(str(tmp_path)))
        return len(list(tmp_path.iterdir()))

    assert [snapshots_after(rate) for rate in (0.5, 0.5, 0.25)] == [1, 1, 2]


def test_equal_functions_draw_separately():
    def program(jit):
        first, second = (jit(lambda: tf.random.uniform([2], seed=1)) for _ in range(2))
        return first(), second(), first()

    check_program(program)


def test_an_op_of_another_format_is_refused():
    outer = tf.function(lambda: compiled(lambda: tf.range(3) + 1)()).get_concrete_function().graph
    [node] = our_ops(outer.as_graph_def())
    assert node.attr["format"].s == b"tensorspool call 1"
    node.attr["format"].s = b"tensorspool call 2"
    later = tf.compat.v1.GraphDef(node=[node])
    run = tf.function(lambda: tf.graph_util.import_graph_def(later, return_elements=[f"{node.name}:0"]))
    with pytest.raises(tf.errors.FailedPreconditionError, match="another version of tensorspool"):
        run()
