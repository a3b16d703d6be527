"""Converts one model of a manifest for another runtime: convert.py ENGINE ROUTE FOLDER NAME OUTPUT.

By the route "whole" the converter gets the model's signature, and by "frozen" a graph with fixed shapes.
"""

import json
import pathlib
import runpy
import sys

import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def frozen_graph(path: pathlib.Path, model: dict) -> tf.compat.v1.GraphDef:
    """With a placeholder of the recorded shape in place of each input."""
    graph = tf.compat.v1.GraphDef()
    outputs = [spec["tensor"].partition(":")[0] for spec in model["outputs"]]
    if path.is_dir() and model["control_flow"] != "tf1" and "StatefulPartitionedCall" in outputs[0]:
        function, owner = signature_function(path, model)
        frozen = convert_variables_to_constants_v2(function.get_concrete_function(), lower_control_flow=False)
        if len(frozen.inputs) > len(model["inputs"]):
            sys.exit("Its tables cannot be frozen")
        graph = frozen.graph.as_graph_def()
        model = {
            side: [spec | {"tensor": tensor.name} for spec, tensor in zip(model[side], tensors, strict=True)]
            for side, tensors in (("inputs", frozen.inputs), ("outputs", frozen.outputs))
        }
    elif path.is_dir() or path.suffix == ".meta":
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            if path.is_dir():
                tf.compat.v1.saved_model.load(session, ["serve"], str(path))
            else:
                saver = tf.compat.v1.train.import_meta_graph(str(path), clear_devices=True)
                saver.restore(session, str(path.with_suffix("")))
            graph = session.graph.as_graph_def()
            graph = tf.compat.v1.graph_util.convert_variables_to_constants(session, graph, outputs)
    elif path.suffix == ".pbtxt":
        text_format.Parse(path.read_text(), graph)
    else:
        graph.ParseFromString(path.read_bytes())
    with tf.Graph().as_default() as fed:
        inputs = {
            spec["tensor"]: tf.compat.v1.placeholder(spec["dtype"], spec["shape"], f"fed{index}")
            for index, spec in enumerate(model["inputs"])
        }
        results = tf.import_graph_def(graph, inputs, [spec["tensor"] for spec in model["outputs"]])
        names = [tf.identity(result, f"fetched{index}").op.name for index, result in enumerate(results)]
    for node in (graph := fed.as_graph_def()).node:
        node.attr.pop("_class", None)
    return tf.compat.v1.graph_util.extract_sub_graph(graph, names)


def signature_function(path: pathlib.Path, model: dict):
    """The signature, traced for the recorded shapes, and the object that keeps its variables alive."""
    loaded = tf.saved_model.load(str(path))
    keys, signature = [spec["key"] for spec in model["inputs"]], model.get("signature", "serving_default")

    @tf.function(input_signature=[tf.TensorSpec(spec["shape"], spec["dtype"]) for spec in model["inputs"]])
    def call(*inputs):
        results = loaded.signatures[signature](**dict(zip(keys, inputs, strict=True)))
        return [results[spec["key"]] for spec in model["outputs"]]

    return call, loaded


def names(model: dict) -> list[list[str]]:
    return [
        [f"{stem}{i}" for i in range(len(model[side]))]
        for stem, side in (("fed", "inputs"), ("fetched", "outputs"))
    ]


def to_onnxruntime(path: pathlib.Path, model: dict, output: pathlib.Path) -> None:
    if path.is_dir():
        source = ["--saved-model", str(path), "--signature_def", model.get("signature", "serving_default")]
    else:
        inputs, outputs = (",".join(f"{name}:0" for name in side) for side in names(model))
        source = ["--graphdef", str(path), "--inputs", inputs, "--outputs", outputs]
    sys.argv[1:] = [*source, "--opset", "18", "--extra_opset", "ai.onnx.contrib:1", "--output", str(output)]
    runpy.run_module("tf2onnx.convert", run_name="__main__")


def to_litert(path: pathlib.Path, model: dict, output: pathlib.Path) -> None:
    if path.is_dir():
        function, owner = signature_function(path, model)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()], owner)
    else:
        converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(str(path), *names(model))
    output.write_bytes(converter.convert())


def to_openvino(path: pathlib.Path, model: dict, output: pathlib.Path) -> None:
    import openvino
    import openvino_tokenizers  # noqa: F401 (it adds the ops on strings)

    openvino.save_model(openvino.Core().read_model(path), output, compress_to_fp16=False)


if __name__ == "__main__":
    engine, route, folder, name, output = sys.argv[1:]
    models = json.loads(pathlib.Path(folder, "manifest.json").read_text())["models"]
    model = next(model for model in models if model["name"] == name)
    path = pathlib.Path(folder, model["file"])
    if path.is_dir() and b"tfp." in (path / "saved_model.pb").read_bytes():
        import tensorflow_probability.python.distributions  # noqa: F401 (loading needs its types)
    if route == "frozen":
        graph, path = frozen_graph(path, model), pathlib.Path(f"{output}.pb")
        path.write_bytes(graph.SerializeToString())
    globals()[f"to_{engine}"](path, model, pathlib.Path(output))
