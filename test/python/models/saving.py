"""Makes the models that the tests load, and runs them in TensorFlow."""

import contextlib

import numpy as np
import tensorflow as tf
from comparing import assert_same

import tensorspool

v1 = tf.compat.v1


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@contextlib.contextmanager
def old_graph():
    """A graph in which loops, branches, arrays and variables are those of TensorFlow 1."""
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        v1.enable_control_flow_v2()


def reference_variable(value, name=None, **options):
    return v1.Variable(value, name=name, use_resource=False, **options)


def write_graph(graph, folder, text=False):
    path = folder / ("graph.pbtxt" if text else "graph.pb")
    tf.io.write_graph(graph, str(folder), path.name, as_text=text)
    return path


def save_old_model(session, folder, inputs, outputs, text=False, **options):
    signature = v1.saved_model.predict_signature_def(inputs, outputs)
    builder = v1.saved_model.Builder(str(folder))
    builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature}, **options)
    builder.save(as_text=text)
    return folder


def check_old_graph(build, folder, *calls):
    """`build()` returns inputs and outputs. Each call's values give the same outputs as in a session."""
    with old_graph(), v1.Session() as session:
        inputs, outputs = build()
        session.run(v1.global_variables_initializer())
        save_old_model(session, folder / "model", {"x": inputs[0]}, {"y": outputs[0]})
        wanted = [session.run(outputs, dict(zip(inputs, values, strict=True))) for values in calls]
    fed, fetched = ([tensor.name for tensor in side] for side in (inputs, outputs))
    model = tensorspool.load(folder / "model", inputs=fed, outputs=fetched)
    for values, want in zip(calls, wanted, strict=True):
        got = model(dict(zip(fed, values, strict=True)))
        assert_same([got[name] for name in fetched], list(want))


class Recurrent(tf.Module):
    """A small RNN over any number of steps, which goes on from where its last call ended."""

    def __init__(self):
        self.weights = tf.Variable(normal(3, 3))
        self.bias = tf.Variable(normal(3, seed=1))
        self.state = tf.Variable(tf.zeros([1, 3]))

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="steps")])
    def __call__(self, steps):
        states, state = tf.TensorArray(tf.float32, size=tf.shape(steps)[0], element_shape=[3]), self.state + 0
        for i in tf.range(tf.shape(steps)[0]):
            state = tf.tanh(state @ self.weights + steps[i] + self.bias)
            states = states.write(i, state[0])
        self.state.assign(state)
        return {"states": states.stack()}


def save_recurrent(folder, **options):
    module = Recurrent()
    tf.saved_model.save(module, str(folder), module.__call__, tf.saved_model.SaveOptions(**options))
    return folder
