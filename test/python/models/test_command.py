"""`tensorspool inspect`, `run` and `compile`, and the libraries that the last one writes."""

import ctypes
import pathlib
import platform
import re
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same
from saving import Recurrent, normal, old_graph, v1, write_graph

from tensorspool._command import main

EXAMPLE = pathlib.Path(__file__).parents[3] / "examples/c/run_model.c"


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return "".join(capsys.readouterr())

    return run


@pytest.fixture
def lookup(tmp_path):
    """Its names would end a C comment or string."""
    graph = v1.GraphDef()
    with old_graph() as built:
        tf.gather(v1.placeholder(tf.float32, None, "table"), v1.placeholder(tf.int32, [], "index"), name="y")
    graph.CopyFrom(built.as_graph_def())
    graph.node[-1].name = 'y */ "\n#error'
    return write_graph(graph, tmp_path)


def test_inspect_shows_the_interface_loops_and_arrays(command, recurrent):
    text = command("inspect", recurrent)
    assert re.search(r"signature 'serving_default'\s+inputs:\s+steps  float32\[\?,3\]", text)
    assert re.search(r"outputs:\s+states  float32\[\?,3\]", text)
    assert re.search(r"loops:\s+while in ", text)
    assert re.search(r"arrays:\s+TensorArrayV2  float32\[3\], storage dense", text)
    assert "unsupported ops: none" in text


def test_inspect_lists_unsupported_ops(command, tmp_path):
    with old_graph() as graph:
        tf.io.encode_base64(tf.io.serialize_tensor(v1.placeholder(tf.float32, name="x")))
    text = command("inspect", write_graph(graph, tmp_path), status=1)
    assert re.search(r"inputs:\s+x:0(?s:.*)unsupported ops:\s+EncodeBase64 at .*\s+SerializeTensor at", text)


def test_run_reads_npy_and_npz(command, recurrent, tmp_path):
    steps, output = normal(4, 3), tmp_path / "out.npz"
    np.save(tmp_path / "a=b.npy", steps)
    np.savez(tmp_path / "feeds.npz", steps=steps)
    for argument in (tmp_path / "a=b.npy", f"steps={tmp_path}/a=b.npy", tmp_path / "feeds.npz"):
        assert "states  float32[4,3]" in command("run", recurrent, "-o", output, argument)
        assert_same(dict(np.load(output)), Recurrent()(steps))
        output.unlink()


def test_a_failed_run_leaves_the_output_alone(command, lookup, tmp_path):
    (output := tmp_path / "out.npz").write_text("kept")
    np.savez(tmp_path / "feeds.npz", table=normal(2), index=np.int32(5))
    np.save(tmp_path / "pickle.npy", np.array([None]))
    assert "is not in [0, 2)" in command("run", lookup, tmp_path / "feeds.npz", "-o", output, status=1)
    assert "pickle.npy' is not a whole" in command(
        "run", lookup, tmp_path / "pickle.npy", "-o", output, status=1
    )
    (tmp_path / "open.npy").write_bytes((tmp_path / "pickle.npy").read_bytes().replace(b"}", b"("))
    assert "open.npy' is not a whole" in command("run", lookup, tmp_path / "open.npy", "-o", output, status=1)
    assert output.read_text() == "kept"


def test_a_c_program_runs_a_compiled_model(command, recurrent, tmp_path):
    folder, program = tmp_path / "the library", tmp_path / "run_model"
    command("compile", recurrent, "-o", folder, "--name", "model")
    assert sorted(path.name for path in folder.iterdir()) == ["libmodel.so", "model.h"]
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{folder}", f"-L{folder}"]
    subprocess.run(["cc", EXAMPLE, *flags, "-lmodel", f"-Wl,-rpath,{folder}", "-o", program], check=True)

    def run(numbers, *shape):
        text = " ".join(map(str, numbers.flat))
        return subprocess.run([program, *map(str, shape)], input=text, capture_output=True, text=True)

    steps = normal(6, 3)
    for length in (6, 2):  # Three short calls are one long one, as the model keeps its state.
        got = np.float32(run(steps, length, 3).stdout.split()).reshape(6, 3)
        assert_same(got, Recurrent()(steps)["states"])
    failed = run(steps, 2, 4)
    assert (failed.returncode, failed.stderr) == (
        3,
        "The input 'steps' must have shape [?,3], but has [2,4]\n",
    )

    # Only the kernels that the model uses are linked.
    linked = (folder / "libmodel.so").read_bytes()
    assert b"TensorListStack" in linked
    assert not [
        name for name in (b"MaxPoolGrad", b"libpng", b"RegexReplace", b"MatrixSolve") if name in linked
    ]
    needed = subprocess.check_output(["ldd", folder / "libmodel.so"], text=True)
    system = {"libc", "libm", "libpthread", "libstdc++", "libgcc_s"}
    assert set(re.findall(r"^\s*(\S+)\.so\S* =>", needed, re.MULTILINE)) <= system
    exported = subprocess.check_output(["nm", "-Dj", "--defined-only", folder / "libmodel.so"], text=True)
    assert {name.partition("_")[0] for name in exported.split()} == {"model"}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The features are those of x86-64")
def test_a_library_checks_for_every_feature_that_it_was_built_with(command, tmp_path):
    with old_graph() as graph:
        x = v1.placeholder(tf.float32, [64], "x")
        tf.cast(tf.cast(x, tf.uint8) // 8, tf.float32, name="y")
    path, program = write_graph(graph, tmp_path), tmp_path / "run_model"

    def run_on_haswell(cpu):
        command("compile", path, "-o", tmp_path, "--name", "model", "--cpu", cpu)
        flags = [f"-I{tmp_path}", f"-L{tmp_path}", "-lmodel", f"-Wl,-rpath,{tmp_path}"]
        subprocess.run(["cc", EXAMPLE, *flags, "-o", program], check=True)
        emulated = ["qemu-x86_64", "-cpu", "Haswell", program, "64"]
        return subprocess.run(emulated, input="17 " * 64, capture_output=True, text=True)

    refused = run_on_haswell("alderlake")
    assert refused.returncode == 9 and "needs a CPU with gfni" in refused.stderr
    # What Zen 3 has beyond Haswell is left unused.
    assert run_on_haswell("znver3").stdout.split() == ["2"] * 64


class CTensor(ctypes.Structure):
    _fields_ = [
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
    ]


def test_a_library_returns_errors_and_goes_on(command, lookup, tmp_path):
    cpu = "x86-64" if platform.machine() == "x86_64" else "generic"
    command("compile", lookup, "-o", tmp_path, "--cpu", cpu, "--shape", "table=?")
    assert "GRAPH_INPUT_TABLE, /* float32[?] */" in (tmp_path / "graph.h").read_text()
    library, model, output = ctypes.CDLL(tmp_path / "libgraph.so"), ctypes.c_void_p(), CTensor()
    library.graph_message.restype = ctypes.c_char_p
    assert library.graph_create(0, ctypes.byref(model)) == 9
    assert b"interface version 1" in library.graph_message()
    assert library.graph_create(1, ctypes.byref(model)) == 0

    table, index = np.float32([5, 6]), np.array(2, np.int32)
    inputs = (CTensor * 2)(
        CTensor(1, 1, (ctypes.c_int64 * 1)(2), table.ctypes.data), CTensor(3, 0, None, index.ctypes.data)
    )
    assert library.graph_run(model, None, ctypes.byref(output)) == 3
    assert library.graph_run(model, inputs, ctypes.byref(output)) == 3
    assert b"is not in [0, 2)" in library.graph_message()
    index[...] = 1
    assert library.graph_run(model, inputs, ctypes.byref(output)) == 0
    assert ctypes.c_float.from_address(output.data).value == 6
    library.graph_destroy(model)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--name", "a b", "C identifier"),
        ("--cpu", "abacus", "abacus"),
        ("--shape", "steps=4", "must have shape [?,3]"),
        ("--shape", "other=4", "no input 'other'"),
    ],
)
def test_compile_refuses_and_writes_nothing(command, recurrent, tmp_path, option, value, message):
    assert message in command("compile", recurrent, "-o", tmp_path / "out", option, value, status=1)
    assert not (tmp_path / "out").exists()
