"""Each vector width, and the cache of compiled code on disk."""

import concurrent.futures
import os
import pathlib
import platform
import re
import subprocess
import sys

import pytest
import tensorflow as tf
from comparing import assert_same, check, compiled, normal


def mixture(x, weights):
    states, state = tf.TensorArray(tf.float32, size=0, dynamic_size=True), tf.zeros_like(x[0])
    for row in x:
        state = tf.tanh(row + tf.linalg.matvec(weights, tf.nn.softmax(state)))
        states = states.write(states.size(), tf.where(state > 0, tf.floor(state * 3), tf.sin(state)))
    return states.stack(), tf.argmax(states.stack(), axis=0), tf.reduce_max(x, axis=1)


@pytest.mark.parametrize(
    "cpu, flag", [("x86-64", "sse2"), ("haswell", "avx2"), ("skylake-avx512", "avx512vl")]
)
@pytest.mark.parametrize("known", [True, False])
def test_vector_widths(cpu, flag, known):
    if platform.machine() != "x86_64":
        pytest.skip("x86 only")
    args = normal(0, 9, 37), normal(1, 37, 37)
    options = {
        "_compiler": {"cpu": cpu},
        "input_signature": [tf.TensorSpec(a.shape if known else [None] * 2) for a in args],
    }
    if flag in pathlib.Path("/proc/cpuinfo").read_text().split():
        check(mixture, *args, **options)
    else:
        assert "x float>" in compiled(mixture, **options).explain(*args).stages["llvm"]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORSPOOL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run_afresh(scale):
    """Whether the code came from the cache. The result must be right either way."""

    def fn(x):
        return tf.cumsum(x * scale)

    x, ours = normal(0, 100), compiled(fn)
    assert_same(ours(x), fn(x))
    return "loaded from the cache" in str(ours.explain(x))


def test_the_cache_is_keyed_by_the_program(cache):
    assert [run_afresh(scale) for scale in (2.0, 2.0, 3.0, 2.0)] == [False, True, False, True]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:-40] + b"x" * 40, lambda data: b""]
)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    run_afresh(2.0)
    (entry,) = cache.glob("llvmcache-*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run_afresh(2.0), run_afresh(2.0)] == [False, True]


def test_many_writers_leave_one_whole_entry(cache):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(run_afresh, [2.0] * 8))
    assert len(list(cache.glob("llvmcache-*"))) == 1
    assert run_afresh(2.0)


def test_a_cache_that_cannot_be_written_is_only_a_miss(cache):
    cache.write_text("a file where the folder should be")
    assert [run_afresh(2.0), run_afresh(2.0)] == [False, False]


def test_only_the_user_can_read_or_write_an_entry(cache):
    umask = os.umask(0)
    try:
        run_afresh(2.0)
    finally:
        os.umask(umask)
    (entry,) = cache.glob("llvmcache-*")
    assert (cache.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    entry.chmod(0o666)
    assert [run_afresh(2.0), run_afresh(2.0)] == [False, True]


def test_a_folder_that_others_can_write_is_not_used(cache, capfd):
    run_afresh(2.0)
    cache.chmod(0o777)
    assert [run_afresh(scale) for scale in (2.0, 3.0)] == [False, False]
    assert len(list(cache.glob("llvmcache-*"))) == 1
    assert capfd.readouterr().err.count("others can write") == 1


@pytest.mark.parametrize("base", ["", "relative"])
def test_the_base_folder_counts_only_if_it_is_absolute(base, tmp_path, monkeypatch):
    monkeypatch.delenv("TENSORSPOOL_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", base)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    run_afresh(2.0)
    assert [entry.parent for entry in tmp_path.rglob("llvmcache-*")] == [tmp_path / ".cache/tensorspool"]


def test_a_narrow_store_of_one_lane_leaves_its_neighbours_alone():
    script = """
import tensorflow as tf, tensorspool

def narrowed(x, a, b):
    x = tf.reshape(x, [a, b, -1])
    return [tf.cast(x, dtype) for dtype in (tf.bfloat16, tf.int32, tf.int16, tf.int8)]

one = tf.constant(1)
results = tensorspool.function(narrowed)(tf.constant(-15, tf.int64), one, one)
assert [float(each[0, 0, 0]) for each in results] == [-15] * 4
"""
    environment = os.environ | {"TENSORSPOOL_GUARD_MEMORY": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_another_build_does_not_use_the_cache(cache, tmp_path):
    def evaluate(tool):
        program = 'func.func @main() -> tensor<i32> { %0 = "tf.Const"() {value = dense<7> : tensor<i32>} : '
        program += "() -> tensor<i32>  return %0 : tensor<i32> }"
        subprocess.run([tool, "-spool-evaluate"], input=program, text=True, check=True, capture_output=True)
        return len(list(cache.glob("llvmcache-*")))

    tool = pathlib.Path(__file__).parents[2] / "python/tensorspool/_bin/tensorspool-opt"
    binary = bytearray(tool.read_bytes())
    binary[re.search(rb"\x03\0\0\0GNU\0", binary).end()] ^= 1  # The first byte of the build id
    other = tmp_path / "other"
    other.write_bytes(binary)
    other.chmod(0o700)
    assert [evaluate(tool), evaluate(tool), evaluate(other)] == [1, 1, 2]
