"""The inputs that `tensorspool run` reads, the outputs that it writes, and its threads."""

import concurrent.futures
import io
import json
import os

import numpy as np
import pytest
import tensorflow as tf
from comparing import run_python

from tensorspool._command import main


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signatures")
    x, text = tf.TensorSpec([None], name="x"), tf.TensorSpec([None], tf.string, "text")
    signatures = {
        "serving_default": tf.function(lambda x: {"y": x * 2}, [x]),
        "both": tf.function(lambda x, text: {"y": x * 2, "loud": text + "!", "raw_bytes": text}, [x, text]),
        "masked": tf.function(lambda inputs, x: {"y": inputs * x}, [tf.TensorSpec([None], name="inputs"), x]),
        "hashes": tf.function(lambda x: {"y": x // 2}, [tf.TensorSpec([None], tf.uint64, "x")]),
    }
    tf.saved_model.save(tf.Module(), str(folder), signatures)
    return folder


@pytest.fixture
def run(saved, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", [1.0, 2.0])

    def run(*arguments, status=0):
        assert main(["run", str(saved), *arguments]) == status
        return capsys.readouterr().err

    return run


ROW = {"loud": "sí!", "raw_bytes": {"b64": "c8Ot"}, "y": 2.0}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("request_", "response"),
    [
        ({"instances": [1, 2.5]}, {"predictions": [2, 5]}),
        ({"inputs": [1]}, {"outputs": [2]}),
        ([1], {"outputs": [2]}),
        ({"instances": [2**70, 1], "parameters": {}}, {"predictions": [2.0**71, 2]}),
        ({"signature_name": "hashes", "inputs": [2**64 - 1, 2]}, {"outputs": [2**63 - 1, 1]}),
        ({"signature_name": "masked", "inputs": [3], "x": [2]}, {"outputs": [6]}),
        (
            {"signature_name": "both", "instances": [{"x": 1, "text": {"b64": "c8\r\nOt\n"}}]},
            {"predictions": [ROW]},
        ),
        ({"signature_name": "both", "instances": [{"x": 1, "text": "sí"}]}, {"predictions": [ROW]}),
        (
            {"signature_name": "both", "inputs": {"x": [], "text": [{"b64": "/w=="}]}},
            {"outputs": {"loud": [{"b64": "/yE="}], "raw_bytes": [{"b64": "/w=="}], "y": []}},
        ),
    ],
)
def test_the_json_of_tensorflow_serving(run, tmp_path, request_, response, encoding):
    (tmp_path / "in.json").write_text(json.dumps(request_, ensure_ascii=False), encoding)
    run("in.json", "-o", "out.json")
    assert json.loads((tmp_path / "out.json").read_bytes()) == response


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.csv", "1\n2\n", "is CSV"),
        ("x.txt", "a,b\n1,2\n", "is CSV"),
        ("x.bin", "\1\2", "unknown format"),
        ("x.json", '{"instances": [1,]}', "not a request in JSON: Expecting value: line 1"),
        ("x.json", '{"instances": [{"x": 1}, {"z": 1}]}', "Instance 1 does not have"),
        ("x.json", '{"instances": [1], "inputs": [1]}', "either"),
        ("x.json", '{"inputs": {"x": [1], "x": [2]}}', "given twice"),
        ("x.json", '{"instances": [1, null]}', "must have dtype float32, but has None"),
        ("x.json", '{"instances": ["1"]}', "must have dtype float32, but has strings"),
        ("x.json", '{"signature_name": "hashes", "inputs": [18446744073709551616]}', "cannot hold"),
        ("x.json", '{"signature_name": "hashes", "inputs": [18446744073709551615, -1]}', "cannot hold -1"),
        ("x.json", "[" * 100_000, "not a request in JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_other_inputs_are_named(run, tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    assert message in run(name, "-o", "out.npz", status=1)


def test_a_name_before_an_npz_file_is_heeded(run):
    np.savez("one.npz", [1.0])
    np.savez("two.npz", [1.0], [2.0])
    assert "no input 'bogus'" in run("bogus=one.npz", "-o", "out.npz", status=1)
    assert "which is meant" in run("x=two.npz", "-o", "out.npz", status=1)
    run("x=one.npz", "-o", "out.npy")
    assert np.load("out.npy").tolist() == [2]


def test_a_npy_file_cannot_hold_several_outputs(run):
    assert "holds one array" in run("x=x.npy", "--signature", "both", "-o", "out.npy", status=1)
    assert not os.path.exists("out.npy")


def test_outputs_go_through_a_link_and_into_a_pipe(run, tmp_path):
    os.symlink("target.npz", "link.npz")
    run("x.npy", "-o", "link.npz")
    assert os.path.islink("link.npz") and np.load("target.npz")["y"].tolist() == [2, 4]
    os.mkfifo("pipe.npy")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        piped = pool.submit((tmp_path / "pipe.npy").read_bytes)
        run("x.npy", "-o", "pipe.npy")
    assert np.load(io.BytesIO(piped.result())).tolist() == [2, 4]


def test_the_thread_count_is_the_users_and_else_the_environments(saved, run, tmp_path):
    script = """
        import os, sys, tensorspool
        from tensorspool._command import main

        def count_after_loading():
            tensorspool.load(sys.argv[1])
            return tensorspool._core.thread_count()

        assert count_after_loading() == 5
        os.environ["TF_NUM_INTRAOP_THREADS"] = "4"
        assert count_after_loading() == 4
        assert main(["run", sys.argv[1], "x.npy", "-o", "out.npz", "--threads", "7"]) == 0
        assert count_after_loading() == 7
        import tensorflow as tf
        tf.config.threading.set_intra_op_parallelism_threads(3)
        tensorspool.function(tf.sin)(tf.constant(1.0))
        assert count_after_loading() == 7
        tensorspool.set_thread_count(None)
        assert tensorspool._core.thread_count() == 3
    """
    run_python(script, saved, OMP_NUM_THREADS="5,1", TF_NUM_INTRAOP_THREADS="")
