"""Runs one model in one engine, in a new process, and prints what it measured as JSON."""

import json
import pathlib
import re
import statistics
import sys
import time

import numpy as np


def tensorspool_call(path, model, arrays, threads):
    import tensorspool

    tensorspool.set_thread_count(threads)
    inputs, outputs = ([spec["tensor"] for spec in model[side]] for side in ("inputs", "outputs"))
    loaded, feeds = (
        tensorspool.load(path, inputs=inputs, outputs=outputs),
        dict(zip(inputs, arrays, strict=True)),
    )
    return lambda: list(loaded(feeds).values())


def tensorflow_call(path, model, arrays, threads):
    import tensorflow.compat.v1 as tf
    from google.protobuf import text_format

    session = tf.Session(graph=tf.Graph(), config=tf.ConfigProto(intra_op_parallelism_threads=threads))
    with session.graph.as_default():
        if path.endswith(".meta"):
            tf.train.import_meta_graph(path, clear_devices=True).restore(session, path.removesuffix(".meta"))
        elif pathlib.Path(path).is_dir():
            tf.saved_model.load(session, ["serve"], path)
        elif path.endswith(".pbtxt"):
            tf.import_graph_def(text_format.Parse(pathlib.Path(path).read_text(), tf.GraphDef()), name="")
        else:
            tf.import_graph_def(tf.GraphDef.FromString(pathlib.Path(path).read_bytes()), name="")
    inputs, outputs = ([spec["tensor"] for spec in model[side]] for side in ("inputs", "outputs"))
    prepared = session.make_callable(outputs, inputs)
    return lambda: prepared(*arrays)


def chosen(offered, model, side):
    """For each of the model's inputs or outputs, the position of the set of names that has it."""
    stem = {"inputs": "fed", "outputs": "fetched"}[side]
    wanted = [
        {spec["tensor"], spec.get("key"), f"{stem}{index}", f"{stem}{index}:0"}
        for index, spec in enumerate(model[side])
    ]
    return [[bool(names & set(each)) for each in offered].index(True) for names in wanted]


def as_text(array):
    return np.char.decode(array.astype(bytes)) if array.dtype.hasobject else array


def onnxruntime_call(path, model, arrays, threads):
    import onnxruntime
    import onnxruntime_extensions

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    inputs, outputs = (
        [items[index].name for index in chosen([[item.name] for item in items], model, side)]
        for side, items in (("inputs", session.get_inputs()), ("outputs", session.get_outputs()))
    )
    feeds = dict(zip(inputs, map(as_text, arrays), strict=True))
    return lambda: session.run(outputs, feeds)


def openvino_call(path, model, arrays, threads):
    import openvino
    import openvino_tokenizers  # noqa: F401 (it adds the ops on strings)

    core = openvino.Core()
    network = core.read_model(path)
    inputs, outputs = (
        chosen([port.names for port in getattr(network, side)], model, side) for side in ("inputs", "outputs")
    )
    network.reshape({index: list(array.shape) for index, array in zip(inputs, arrays, strict=True)})
    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(network, "CPU", options).create_infer_request()
    feeds = dict(zip(inputs, map(as_text, arrays), strict=True))

    def call():
        results = request.infer(feeds)
        return [results[index] for index in outputs]

    return call


def litert_call(path, model, arrays, threads):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=threads)
    interpreter.allocate_tensors()
    inputs = [item["index"] for item in interpreter.get_input_details()]
    feeds = list(zip(inputs, arrays, strict=True))
    outputs = [item["index"] for item in interpreter.get_output_details()]

    def call():
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return call


def measure(engine, path, model, recorded, threads, seconds, started):
    recorded = np.load(recorded)
    arrays = [recorded[f"in{index}"] for index in range(len(model["inputs"]))]
    arrays = [array.astype(object) if array.dtype.kind == "S" else array for array in arrays]
    call = globals()[f"{engine}_call"](path, model, arrays, threads)
    results = call()
    start = time.time() - started
    assert len(results) == len(model["outputs"])
    for index, result in enumerate(results):
        if (wanted := recorded[f"out{index}"]).dtype.kind == "S":
            assert [item.encode() if isinstance(item, str) else item for item in result.flat] == list(
                wanted.flat
            )
        else:
            np.testing.assert_allclose(result, wanted, rtol=1e-3, atol=1e-4)
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        before = time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    peak = re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())
    return {"latency": statistics.median(times), "start": start, "memory": int(peak[1]) / 1024}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
