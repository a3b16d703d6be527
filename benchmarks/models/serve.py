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


def onnxruntime_call(path, model, arrays, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    feeds = dict(zip(sorted(item.name for item in session.get_inputs()), arrays, strict=True))
    return lambda: session.run(None, feeds)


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
    call = globals()[f"{engine}_call"](path, model, arrays, threads)
    results = call()
    start = time.time() - started
    assert len(results) == len(model["outputs"])
    for index, result in enumerate(results):
        np.testing.assert_allclose(result, recorded[f"out{index}"], rtol=1e-3, atol=1e-4)
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < deadline:
        before = time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    peak = re.search(r"VmHWM:\s*(\d+)", pathlib.Path("/proc/self/status").read_text())
    return {"latency": statistics.median(times), "start": start, "memory": int(peak[1]) / 1024}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
