"""The files that `load` takes, the names that it is given, and the arrays that a model is called with."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, run_python
from saving import Recurrent, normal, old_graph, reference_variable, save_old_model, v1, write_graph

import tensorspool


@pytest.fixture
def chain(tmp_path):
    """x -> hidden -> y, beside an op that is not supported."""
    with old_graph() as graph:
        x = v1.placeholder(tf.float32, [None], "x")
        hidden = tf.multiply(x, tf.constant(2.0, name="scale"), "hidden")
        tf.add(hidden, v1.placeholder_with_default(1.0, [], "shift"), "y")
        tf.io.encode_base64(tf.io.serialize_tensor(hidden, name="text"), name="coded")
        tf.quantization.quantize(hidden, 0, 1, tf.quint8, name="quantised")
    return write_graph(graph, tmp_path)


def test_tensorflow_is_not_imported(recurrent):
    script = """
        import sys, tensorspool
        assert tensorspool.load(sys.argv[1])(steps=[[1, 2, 3]])["states"].shape == (1, 3)
        assert "tensorflow" not in sys.modules
    """
    run_python(script, recurrent)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: keras.layers.LSTM(4, return_sequences=True),
        lambda: keras.layers.GRU(4, go_backwards=True),
        lambda: keras.layers.Bidirectional(keras.layers.LSTM(4)),
    ],
    ids=["LSTM", "GRU", "Bidirectional"],
)
def test_keras_exports(tmp_path, layer):
    tokens = keras.Input([None], dtype="int32", name="tokens")
    hidden = layer()(keras.layers.Embedding(9, 3)(tokens))
    network = keras.Model(tokens, keras.layers.Dense(2, "softmax")(keras.layers.Dropout(0.5)(hidden)))
    network.export(tmp_path, verbose=False)
    model = tensorspool.load(tmp_path)
    for value in (np.int32([[1, 5, 2, 0], [3, 8, 0, 0]]), np.int32([[4, 4, 7]])):
        assert_same(model(tokens=value), {"output_0": network(value)})


def test_paths_as_people_give_them(copied, tmp_path):
    folder = copied.rename(tmp_path / "mon modèle 模型")
    for path in (folder, f"{folder}/", folder / "saved_model.pb"):
        assert_same(tensorspool.load(path)(steps=normal(2, 3)), Recurrent()(normal(2, 3)))


def test_a_saved_model_in_text_with_windows_line_ends(tmp_path):
    with old_graph(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [1, 3])
        y = x @ reference_variable(normal(3, 2))
        session.run(v1.global_variables_initializer())
        file = (
            save_old_model(session, tmp_path / "model", {"x": x}, {"y": y}, text=True) / "saved_model.pbtxt"
        )
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert_same(tensorspool.load(file.parent)(x=normal(1, 3)), {"y": normal(1, 3) @ normal(3, 2)})


@pytest.mark.parametrize("text", [False, True])
def test_constants_keep_their_values(tmp_path, text):
    values = [
        np.float32([np.inf, -np.inf, np.nan, -0.0, 1e-30]),
        np.float32(-np.inf),
        np.float64(1 / 3),
        np.float16([1.5, -2]),
        np.int8(-7),
        np.int64(-(2**63)),
        np.uint64(2**64 - 1),
        np.complex64(1 - 2j),
        np.array([True, False]),
        np.zeros([0, 2], np.int32),
        np.array([b"a\0\xff\"'\\\n", b""], object),
    ]
    with old_graph() as graph:
        names = [tf.constant(value).name for value in values] + [v1.constant([1, 2], shape=[2, 2]).name]
    results = tensorspool.load(write_graph(graph, tmp_path, text), outputs=names)()
    for name, value in zip(names, [*values, np.int32([[1, 2], [2, 2]])], strict=True):
        np.testing.assert_array_equal(results[name], value, strict=True)


def test_text_written_by_hand(tmp_path):
    (tmp_path / "graph.txt").write_text("""
        # Lists, angle brackets, separators and fields that nobody knows.
        node < name: 'x' op: "Place" "holder"; attr { key: "dtype", value: { type: DT_FLOAT } }
               new: [{a: 1}] >
        node { name: "\\x79" op: "Mul" input: ["x", "x:0"] attr { key: "T" value { type: 1 } } }
    """)
    assert tensorspool.load(tmp_path / "graph.txt")(x=3.0) == {"y:0": 9}


def test_any_tensor_is_fed_or_fetched(chain):
    assert tensorspool.load(chain, outputs=["y:0"])(x=[3])["y:0"] == 7
    assert tensorspool.load(chain, inputs=["hidden"], outputs=["y"])({"hidden:0": [3]})["y"] == 4
    model = tensorspool.load(chain, inputs=["x:0", "scale:0", "shift:0"], outputs=["y:0", "hidden:0", "x:0"])
    assert model(x=[3], scale=5, shift=2) == {"y:0": 17, "hidden:0": 15, "x:0": 3}


def test_all_unsupported_ops_are_named_at_once(chain):
    with pytest.raises(
        tensorspool.UnsupportedError, match=r"(?s)EncodeBase64.*QuantizeV2.*SerializeTensor at 'text'"
    ):
        tensorspool.load(chain)
    with pytest.raises(
        tensorspool.UnsupportedError, match=r"(?s)EncodeBase64 at 'coded'.*SerializeTensor at 'text'"
    ):
        tensorspool.load(chain, outputs=["coded"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["hiden:0"]}, "no node named 'hiden'. Did you mean 'hidden'"),
        ({"outputs": ["y:1"]}, "no tensor 'y:1': the node has 1 output"),
        ({"outputs": ["y"], "inputs": []}, "must feed a value for placeholder tensor 'x:0'"),
        ({"outputs": ["y"], "inputs": ["x", "x:0"]}, "fed twice"),
    ],
)
def test_wrong_tensor_names(chain, options, message):
    with pytest.raises(ValueError, match=message):
        tensorspool.load(chain, **options)


def test_wrong_signatures_and_tags(recurrent):
    with pytest.raises(ValueError, match=r"no signature 'other'. Choose one of \['serving_default'\]"):
        tensorspool.load(recurrent, signature="other")
    with pytest.raises(ValueError, match=r"tags \['train'\]. It has \['serve'\]"):
        tensorspool.load(recurrent, tags="train")


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"step": normal(1, 3)}, r"no input 'step'. The model's inputs are \['steps'\]"),
        ({}, r"No value is given for \['steps'\]"),
        ({"steps": normal(1, 4)}, r"'steps' must have shape \[\?,3\], but has \[1,4\]"),
        ({"steps": np.ones([1, 3], complex)}, "'steps' must have dtype float32, but has complex128"),
        ({"steps": [[1, 2, 3], [4]]}, "'steps' is not an array: its rows differ"),
        ({"steps": [["a", "b", "c"]]}, "'steps' must have dtype float32"),
        ({"steps": normal(1, 3), "serving_default_steps:0": normal(1, 3)}, "given twice"),
    ],
)
def test_wrong_inputs(recurrent, feeds, message):
    with pytest.raises(ValueError, match=message):
        tensorspool.load(recurrent)(feeds)


def test_inputs_may_be_laid_out_in_any_way(recurrent):
    model, steps = tensorspool.load(recurrent), normal(2, 3)
    assert model.inputs["steps"] == ("serving_default_steps:0", np.float32, (None, 3))
    for value in (
        np.asfortranarray(steps),
        steps[::-1].copy()[::-1],
        steps.astype(">f4"),
        steps.astype(float),
        steps.tolist(),
    ):
        model.reset()
        assert_same(model(steps=value), Recurrent()(steps))


def test_an_error_names_no_op_of_the_compiler(tmp_path):
    with old_graph() as graph:
        index = v1.placeholder(tf.int32, name="index")
        tf.identity(tf.switch_case(index, [lambda: tf.constant(1), lambda: tf.constant(2)], name="pick"), "y")
    with pytest.raises(ValueError, match="\n  at node 'pick"):
        tensorspool.load(write_graph(graph, tmp_path), outputs=["y"])(index=[1, 2])


def test_python_numbers_must_fit(tmp_path):
    with old_graph() as graph:
        tf.identity(v1.placeholder(tf.uint8, name="x"), "y")
    model = tensorspool.load(write_graph(graph, tmp_path))
    assert model(x=200)["y:0"] == 200
    for value in (1.5, 300, -1, [np.array([1, 300])], [np.int64(-1)], np.int64([256]), np.float32([1])):
        with pytest.raises(ValueError, match="must have dtype uint8"):
            model(x=value)


def test_strings_go_in_and_out(tmp_path):
    with old_graph() as graph:
        tf.gather(v1.placeholder(tf.string, [None], "labels"), [1], name="y")
    assert tensorspool.load(write_graph(graph, tmp_path))(labels=["no", "sí"])["y:0"].tolist() == [
        "sí".encode()
    ]


def test_a_long_chain_of_nodes(tmp_path):
    graph = v1.GraphDef()
    graph.node.add(name="n0", op="Placeholder").attr["dtype"].type = tf.int32.as_datatype_enum
    for i in reversed(range(30_000)):
        graph.node.add(name=f"n{i + 1}", op="Identity", input=[f"n{i}"]).attr[
            "T"
        ].type = tf.int32.as_datatype_enum
    assert tensorspool.load(write_graph(graph, tmp_path))(n0=5) == {"n30000:0": 5}
