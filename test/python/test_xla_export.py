"""`export`, and its loader."""

import functools
import json
import pathlib
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, compiled, line_of, normal, run_python
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

import tensorspool
from tensorspool import _exported
from tensorspool._tensorflow._xla_plans import Plan

xla = functools.partial(compiled, backend="xla")


def collatz(n, table):
    seen = tf.TensorArray(tf.int64, size=0, dynamic_size=True)
    while n != 1:
        seen = seen.write(seen.size(), n)
        n = tf.where(n % 2 == 0, n // 2, 3 * n + 1)
    return {"path": seen.stack(), "pick": table[seen.size() - 8]}


SIX, TABLE = tf.constant(6, tf.int64), np.arange(3.0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("export")
    xla(collatz).export(path, SIX, table=TABLE)
    return path


def test_the_loader_runs_alone_with_only_jax(folder, tmp_path):
    shutil.copy(_exported.__file__, tmp_path / "loader.py")
    script = """
        import sys
        sys.modules["tensorflow"] = sys.modules["tensorspool"] = None
        sys.path.insert(0, sys.argv[1])
        import loader
        results = loader.load(sys.argv[2])(n=6, table=[7, 8, 9])
        print(results["path"].tolist(), results["path"].dtype, results["pick"], results["pick"].dtype)
    """
    assert (
        run_python(script, tmp_path, folder).stdout.strip() == "[6, 3, 10, 5, 16, 8, 4, 2] int64 7.0 float64"
    )


def test_errors_name_the_line_and_an_overflow_names_the_capacity(folder, tmp_path):
    model = tensorspool.load(folder)
    with pytest.raises(ValueError, match="slice index 8") as caught:
        model(n=7, table=TABLE)
    assert line_of(collatz, "return") in str(caught.value)
    with pytest.raises(ValueError, match="capacity=111"):
        model(n=27, table=TABLE)
    xla(collatz, capacity=111).export(tmp_path, tf.TensorSpec([], tf.int64), tf.TensorSpec([104], tf.float64))
    assert tensorspool.load(tmp_path)(n=27, table=np.ones(104))["path"].shape == (111,)


@pytest.mark.parametrize(
    "feeds, text",
    [
        ({"n": 6}, "No value"),
        ({"n": 6, "table": TABLE, "m": 1}, "no input 'm'"),
        ({"n": 6.5, "table": TABLE}, "dtype int64"),
        ({"n": np.int32(6), "table": TABLE}, "dtype int64"),
        ({"n": 6, "table": np.ones(4)}, "shape"),
    ],
)
def test_refused_inputs(folder, feeds, text):
    with pytest.raises(ValueError, match=text):
        tensorspool.load(folder)(feeds)


def test_damaged_and_later_exports_are_refused(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    manifest = json.loads((folder / "manifest.json").read_text())
    for text, problem in (
        (json.dumps(manifest | {"version": 2}), "version 2"),
        (json.dumps(manifest | {"program": "../other"}), "not a file of an export"),
        (json.dumps(manifest)[:200], "corrupt"),
    ):
        (tmp_path / "manifest.json").write_text(text)
        with pytest.raises(ValueError, match=problem):
            tensorspool.load(tmp_path)
    shutil.copy(folder / "manifest.json", tmp_path)
    (tmp_path / manifest["program"]).write_bytes(b"ML")
    with pytest.raises(ValueError, match="corrupt"):
        tensorspool.load(tmp_path)


def test_exporting_replaces_only_an_export(tmp_path):
    for factor in 2, 3:
        compiled(lambda x, by: x * by).export(tmp_path, tf.constant(1), factor)
    assert tensorspool.load(tmp_path)(x=5) == {"output_0": 15}
    assert len(list(tmp_path.iterdir())) == 3
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(FileExistsError):
        xla(tf.abs).export(tmp_path, tf.constant(1))


def test_variables_seeds_structures_and_arrays(tmp_path):
    level, last, gain = tf.Variable([1.0, 2.0]), tf.Variable(0.0), tf.constant([2, 3], tf.bfloat16)

    def step(pair, unused, *, n):
        rows = tf.TensorArray(tf.float32, size=0, dynamic_size=True, infer_shape=False)
        for i in tf.range(n):
            level.assign_add(pair["a"] - 2 * pair["b"] * tf.cast(gain, tf.float32))
            rows = rows.write(i, level[: i + 1])
        last.assign(tf.random.uniform([], seed=3))
        return rows, None, last + 0, tf.constant(4)

    x = normal(0, 2)
    ours, plain = xla(step), compiled(step)
    ours.export(tmp_path, {"a": x, "b": x}, x, n=tf.constant(2))
    assert level.numpy().tolist() == [1, 2]
    model = tensorspool.load(tmp_path)
    feeds = {"pair/a": x.numpy(), "pair/b": -x.numpy(), "unused": x.numpy(), "n": 2}
    results = [model(feeds) for _ in range(2)]
    for got in results:
        rows, _, drawn, four = plain({"a": x, "b": -x}, x, n=tf.constant(2))
        assert_same(got, {"output_0": [rows.read(0), rows.read(1)], "output_1": drawn, "output_2": four})
    model.reset()
    assert_same(model(feeds), results[0], 0)


def test_an_export_tells_nothing_of_its_authors_folders(folder):
    for file in folder.iterdir():
        assert str(pathlib.Path(__file__).parent).encode() not in file.read_bytes()
    assert "seen.size" not in (folder / "manifest.json").read_text()


def test_updates_before_an_error_are_kept_if_the_program_was_made_for_that(tmp_path):
    calls = tf.Variable(0)

    def count(at):
        with tf.control_dependencies([calls.assign_add(1)]):
            return calls.assign_add(tf.gather([10, 20], at))

    xla(count).export(tmp_path, tf.constant(0))
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    for expected in 12, 11:
        model = tensorspool.load(tmp_path)
        with pytest.raises(ValueError, match="Index 2"):
            model(at=2)
        assert model(at=0) == {"output_0": expected}
        for check in manifest["checks"]:  # As the first exports have it.
            check.pop("stores", None)
        (tmp_path / "manifest.json").write_text(json.dumps(manifest))


def test_an_export_asks_for_float32_products_and_a_call_follows_tensorflow(tmp_path):
    def products(x):
        return x @ x, tf.einsum("ij,kj->ik", x, x), tf.nn.conv2d(x[None, None], x[None, None], 1, "SAME")

    def precisions_in_a_call():
        function = xla(products)
        function(x)
        plan = function.get_concrete_function(x)._inference_function.executable().function.latest_plans()[0]
        return Plan(plan).lowered([x], "stablehlo").decode().count("HIGHEST")

    x = normal(0, 3, 3)
    xla(products).export(tmp_path, x)
    (program,) = tmp_path.glob("program-*")
    text = str(stablehlo.deserialize_portable_artifact(mlir.make_ir_context(), program.read_bytes()))
    assert (text.count("HIGHEST"), text.count("DEFAULT")) == (6, 0)
    assert precisions_in_a_call() == 0
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        assert precisions_in_a_call() == 6
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(True)


def test_a_size_that_was_made_a_constant_is_checked(tmp_path):
    function = xla(lambda n: tf.roll(tf.range(n), 1, 0))
    with pytest.raises(tensorspool.UnsupportedError, match="not specs"):
        function.export(tmp_path, tf.TensorSpec([], tf.int32))
    function.export(tmp_path, tf.constant(3))
    model = tensorspool.load(tmp_path)
    assert model(n=3)["output_0"].tolist() == [2, 0, 1]
    with pytest.raises(ValueError, match="size 4"):
        model(n=4)


def test_the_device_check_tells_right_from_wrong(tmp_path):
    tools = pathlib.Path(__file__).parents[2] / "tools/device_check"
    script = """
        import os, runpy, sys
        del sys.argv[0]
        sys.path.insert(0, os.path.dirname(sys.argv[0]))
        if sys.argv[0].endswith("check.py"):
            sys.modules["tensorflow"] = sys.modules["tensorspool"] = None
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
        except SystemExit as end:
            print("exit", end.code)
    """
    run_python(script, tools / "record.py", tmp_path / "out", "-k", "moving_score,spike_times,ode_gradient")
    programs = tmp_path / "out/programs"
    shutil.copytree(programs / "benchmark.moving_score", programs / "spoiled")
    arrays = dict(np.load(programs / "spoiled/arrays.npz"))
    np.savez(programs / "spoiled/arrays.npz", **arrays | {"output 0": 1.01 * arrays["output 0"]})
    report = run_python(script, tmp_path / "out/check.py", "--seconds", "0.01").stdout
    assert re.search(r"ok +benchmark.moving_score +exported .* jax .* jit_compile .* 0 copies", report), (
        report
    )
    for name in "spike_times", "ode_gradient":  # A write under a branch, and one after a read.
        assert re.search(rf"ok +benchmark.{name} .* 0 copies", report), report
    assert re.search(r"FAIL spoiled +values differ", report) and "exit 1" in report
