"""Converts one model of a manifest for ONNX Runtime or LiteRT: convert.py ENGINE FOLDER NAME OUTPUT."""

import json
import pathlib
import sys

import tensorflow as tf
from google.protobuf import text_format


def frozen_graph(path: pathlib.Path, model: dict) -> tf.compat.v1.GraphDef:
    """With a placeholder of the recorded shape in place of each input."""
    graph = tf.compat.v1.GraphDef()
    outputs = [spec["tensor"].partition(":")[0] for spec in model["outputs"]]
    if path.is_dir():
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            graph = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).graph_def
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
    keys = [spec["key"] for spec in model["inputs"]]

    @tf.function(input_signature=[tf.TensorSpec(spec["shape"], spec["dtype"]) for spec in model["inputs"]])
    def call(*inputs):
        results = loaded.signatures["serving_default"](**dict(zip(keys, inputs, strict=True)))
        return [results[spec["key"]] for spec in model["outputs"]]

    return call, loaded


def names(model: dict) -> list[list[str]]:
    return [
        [f"{stem}{i}" for i in range(len(model[side]))]
        for stem, side in (("fed", "inputs"), ("fetched", "outputs"))
    ]


def to_onnx(path: pathlib.Path, model: dict, output: pathlib.Path) -> None:
    import tf2onnx

    if model["control_flow"] == "tf2":
        from tf2onnx import tf_loader

        graph, inputs, outputs = tf_loader.from_saved_model(str(path), None, None)
    else:
        graph = frozen_graph(path, model)
        inputs, outputs = ([f"{name}:0" for name in side] for side in names(model))
    tf2onnx.convert.from_graph_def(graph, input_names=inputs, output_names=outputs, output_path=str(output))


def to_litert(path: pathlib.Path, model: dict, output: pathlib.Path) -> None:
    if model["control_flow"] != "tf2":
        frozen = output.with_suffix(".pb")
        frozen.write_bytes(frozen_graph(path, model).SerializeToString())
        converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(str(frozen), *names(model))
    else:
        function, owner = signature_function(path, model)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([function.get_concrete_function()], owner)
    output.write_bytes(converter.convert())


if __name__ == "__main__":
    engine, folder, name, output = sys.argv[1:]
    models = json.loads(pathlib.Path(folder, "manifest.json").read_text())["models"]
    model = next(model for model in models if model["name"] == name)
    convert = {"onnxruntime": to_onnx, "litert": to_litert}[engine]
    convert(pathlib.Path(folder, model["file"]), model, pathlib.Path(output))
