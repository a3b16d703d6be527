"""Libraries for aarch64, run under qemu. `./dev aarch64` builds the runtime that they need."""

import pathlib
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same
from saving import Recurrent, normal, old_graph, v1, write_graph

from tensorspool import _core, _shared_library
from tensorspool._command import main
from tensorspool._model import open_saved

TARGET = "aarch64-linux-gnu"
EXAMPLE = pathlib.Path(__file__).parents[3] / "examples/c/run_model.c"
needs_runtime = pytest.mark.skipif(not (_shared_library._PARTS / TARGET).exists(), reason="./dev aarch64")


def emulate(model, folder, numbers, *shape):
    assert main(["compile", str(model), "-o", str(folder), "--name", "model", "--target", TARGET]) == 0
    flags = [f"-I{folder}", f"-L{folder}", "-lmodel", f"-Wl,-rpath,{folder}"]
    subprocess.run([f"{TARGET}-gcc", EXAMPLE, *flags, "-o", folder / "run_model"], check=True)
    # One of the first 64-bit cores, which has no later extension.
    qemu = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", f"/usr/{TARGET}"]
    printed = subprocess.check_output(
        [*qemu, folder / "run_model", *map(str, shape)], input=" ".join(map(str, numbers.flat)), text=True
    )
    return np.float32(printed.split())


def test_the_code_is_for_neon(recurrent, tmp_path):
    with open_saved(recurrent, ["serve"]) as saved:
        model = _core.Model(saved, *saved.choose("serving_default", None, None))
    (tmp_path / "code.o").write_bytes(model.compile("", TARGET)[0])
    listing = subprocess.check_output(["llvm-objdump-22", "-d", tmp_path / "code.o"], text=True)
    assert "elf64-littleaarch64" in listing and ".4s" in listing


def test_a_missing_runtime_is_named(recurrent, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(_shared_library, "_PARTS", tmp_path)
    assert main(["compile", str(recurrent), "-o", str(tmp_path / "out"), "--target", TARGET]) == 1
    assert f"no runtime for {TARGET}" in capsys.readouterr().err


@needs_runtime
def test_a_recurrent_model_keeps_its_state(recurrent, tmp_path):
    steps = normal(6, 3)
    assert_same(emulate(recurrent, tmp_path, steps, 2, 3).reshape(6, 3), Recurrent()(steps)["states"])


@needs_runtime
def test_subnormals_are_flushed_on_every_thread(tmp_path):
    with old_graph() as graph:
        x = v1.placeholder(tf.float32, [256, 256], "x")
        tf.concat([x * 1e-20, x @ x], 0, name="y")
    got = emulate(write_graph(graph, tmp_path), tmp_path, np.full([256, 256], 1e-21), 256, 256)
    assert got.size == 2 * 256 * 256 and not got.any()
