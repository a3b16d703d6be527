#!/usr/bin/env python3
"""Compares tensorspool.load with TensorFlow, ONNX Runtime, LiteRT and OpenVINO, and prints Markdown tables.

It needs tensorflow, tf2onnx, onnxruntime, onnxruntime-extensions, ai-edge-litert, openvino and
openvino-tokenizers, best kept in an environment of their own. ONNX Runtime needs the locale en_US.UTF-8.

FOLDER's manifest.json is {"models": [{"name", "file", "control_flow": "tf1" or "tf2", "inputs", "outputs"}]}.
An input or output is {"tensor", "shape", "dtype"} and, in a signature, "key". NAME/io.npz holds in0, in1...
and the outputs that they must give: out0, out1...

Each engine runs with one thread and with one per core, and keeps its better figures. A model that does not
convert or run by its signature gets a second try as a frozen graph.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent
RIVALS = {"onnxruntime": "ONNX Runtime", "litert": "LiteRT", "openvino": "OpenVINO"}
SUFFIXES = {"onnxruntime": "onnx", "litert": "tflite", "openvino": "xml"}


def run(script: str, *arguments: object, **environment: str) -> str | None:
    """What the script printed, or None if it failed."""
    command = [sys.executable, HERE / script, *map(str, arguments)]
    try:
        done = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True, timeout=600
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        print(script, str(arguments)[:120], "failed:", done.stderr.strip()[-600:], file=sys.stderr)
    return None if done.returncode else done.stdout


def converted(args: argparse.Namespace, engine: str, route: str, name: str) -> Path | None:
    path = args.converted / f"{name}.{route}.{SUFFIXES[engine]}"
    failed = Path(f"{path}.failed")
    if (
        not path.exists()
        and not failed.exists()
        and run("convert.py", engine, route, args.folder, name, path) is None
    ):
        failed.touch()
    return None if failed.exists() else path


def measure_rival(args: argparse.Namespace, engine: str, model: dict) -> dict | None:
    takes_it_whole = engine == "openvino" or (args.folder / model["file"]).is_dir()
    for route in ["whole", "frozen"] if takes_it_whole else ["frozen"]:
        if figures := measure(args, engine, converted(args, engine, route, model["name"]), model):
            return figures
    return None


def measure(
    args: argparse.Namespace, engine: str, path: Path | None, model: dict, cache: str = ""
) -> dict | None:
    """Without a `cache`, each run starts from an empty one."""
    runs = []
    for threads in (1, len(os.sched_getaffinity(0))) if path else ():
        request = {"engine": engine, "path": str(path), "model": model, "threads": threads}
        request |= {"recorded": str(args.folder / model["name"] / "io.npz"), "seconds": args.seconds}
        with tempfile.TemporaryDirectory() as empty:
            printed = run(
                "serve.py",
                json.dumps(request | {"started": time.time()}),
                TENSORSPOOL_CACHE_DIR=cache or empty,
            )
        if not printed:
            break
        runs.append(json.loads(printed.splitlines()[-1]))
    return {key: min(figures[key] for figures in runs) for key in runs[0]} if runs else None


def print_table(title: str, rows: dict[str, dict], key: str, scale: float, digits: int) -> None:
    columns = (
        {"tensorspool": "tensorspool"}
        | ({"cached": "tensorspool, cached"} if key != "latency" else {})
        | {"tensorflow": "TensorFlow"}
        | RIVALS
    )
    print(f"\n| {title} | {' | '.join(columns.values())} |\n|---|{'--:|' * len(columns)}")
    for name, row in rows.items():
        cells = [f"{row[engine][key] * scale:.{digits}f}" if row[engine] else "no" for engine in columns]
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--converted", type=Path, required=True, help="where converted models are kept")
    parser.add_argument("--seconds", type=float, default=1.0, help="spent on the repeats of one run")
    parser.add_argument("-k", default="", help="only models whose name holds this")
    args = parser.parse_args()
    args.converted.mkdir(parents=True, exist_ok=True)

    rows = {}
    for model in json.loads((args.folder / "manifest.json").read_text())["models"]:
        name, path = model["name"], args.folder / model["file"]
        if args.k in name:
            rows[name] = {engine: measure_rival(args, engine, model) for engine in RIVALS}
            rows[name]["tensorflow"] = measure(args, "tensorflow", path, model)
            rows[name]["tensorspool"] = measure(args, "tensorspool", path, model)
            with tempfile.TemporaryDirectory() as cache:
                rows[name]["cached"] = measure(args, "tensorspool", path, model, cache)

    print_table("Latency, µs", rows, "latency", 1e6, 0)
    print_table("Start to first result, s", rows, "start", 1, 2)
    print_table("Peak memory, MB", rows, "memory", 1, 0)
    ratios = [
        min(row[engine]["latency"] for engine in RIVALS if row[engine]) / row["tensorspool"]["latency"]
        for row in rows.values()
        if row["tensorspool"] and any(row[engine] for engine in RIVALS)
    ]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(
            f"\nOver the better rival on {len(ratios)} models: geomean {mean:.2f}x, worst {min(ratios):.2f}x"
        )


if __name__ == "__main__":
    main()
