"""Whatever is wrong with a model's files, the message names it."""

import contextlib
import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from saving import normal, old_graph, v1, write_graph

import tensorspool

SHARD = "variables/variables.data-00000-of-00001"
INDEX = "variables/variables.index"


def cut(path):
    path.write_bytes(path.read_bytes()[:30])


def flip(path):
    content = bytearray(path.read_bytes())
    content[9] ^= 1
    path.write_bytes(content)


def link_outside(path):
    path.symlink_to(path.rename(path.parents[2] / "outside"))


def make_pipe(path):
    path.unlink()
    os.mkfifo(path)


@pytest.mark.parametrize(
    ("file", "damage", "error", "message"),
    [
        ("saved_model.pb", cut, ValueError, "saved_model.pb' is not a whole SavedModel.*past the end"),
        ("saved_model.pb", lambda path: path.write_bytes(b""), ValueError, "holds no nodes"),
        ("saved_model.pb", os.unlink, FileNotFoundError, "holds no saved_model.pb"),
        (INDEX, cut, ValueError, "index is cut short"),
        (INDEX, flip, ValueError, "index fails its checksum"),
        (INDEX, os.unlink, FileNotFoundError, "variables.index"),
        (SHARD, cut, ValueError, "is cut short: it has 30 bytes"),
        (SHARD, flip, ValueError, "'weights/.*' fails its checksum"),
        (SHARD, os.unlink, FileNotFoundError, "variables.data-00000-of-00001"),
        (SHARD, link_outside, ValueError, "out of the model's folder"),
        (SHARD, make_pipe, ValueError, "not a regular file"),
    ],
)
def test_damaged_files(copied, file, damage, error, message):
    damage(copied / file)
    with pytest.raises(error, match=message):
        tensorspool.load(copied)


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_keras_files_are_told_how_to_export(tmp_path, name):
    keras.Sequential([keras.Input([2]), keras.layers.Dense(1)]).save(tmp_path / name)
    with pytest.raises(ValueError, match=r"load_model\(path\).export"):
        tensorspool.load(tmp_path / name)


def node(name, op, *inputs, **attributes):
    fields = [f'input: "{input}"' for input in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}\n'


FLOAT = "type: DT_FLOAT"
X = node("x", "Placeholder", dtype=FLOAT)
CALL = {"Tin": f"list {{ {FLOAT} }}", "Tout": f"list {{ {FLOAT} }}", "f": 'func { name: "f" }'}
RECURSIVE = f"""library {{ function {{
    signature {{ name: "f" input_arg {{ name: "a" {FLOAT} }} output_arg {{ name: "b" {FLOAT} }} }}
    node_def {{ name: "again" op: "f" input: "a" }} ret {{ key: "b" value: "again:b:0" }} }} }}"""


def constant(fields):
    return node("y", "Const", dtype=FLOAT, value=f"tensor {{ dtype: DT_FLOAT {fields} }}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (X + 'node { name: "y', "on line 2: Unexpected end of string"),
        ("a {" * 500, "too deep"),
        (X + X, "Two nodes have the name 'x'"),
        (X + node("y", "Neg", "x"), "'T' is missing"),
        (X + node("y", "Neg", "x", T="i: 1"), "'T' is not of type type"),
        (X + node("y", "Mul", "x", T=FLOAT), "Expected 2 inputs"),
        (X + node("y", "Neg", "x", T="type: DT_DOUBLE"), "to be float64, but it is float32"),
        (X + node("y", "Unpack", "x", T=FLOAT, num="i: 4000000000"), "'num' must be from 0"),
        (X + node("y", "Mul", "x", "y", T=FLOAT), "cycle"),
        (X + node("y", "Exit", "x", T=FLOAT), "not inside a loop"),
        (X + node("y", "Invented", "x"), "Invented at 'y'"),
        (X + node("y", "PartitionedCall", "x", **CALL), "no function named 'f'"),
        (X + node("y", "PartitionedCall", "x", **CALL) + RECURSIVE, "calls itself"),
        (constant('tensor_shape { dim { size: 2 } } tensor_content: "abcd"'), "cannot be made of 4 bytes"),
        (constant("tensor_shape { dim { size: 1099511627776 } } float_val: [1, 2]"), "too large"),
    ],
    ids=lambda value: value if len(value) < 45 else "",
)
def test_malformed_graphs(tmp_path, text, message):
    (tmp_path / "graph.pbtxt").write_text(text)
    with pytest.raises((ValueError, tensorspool.UnsupportedError), match=message):
        tensorspool.load(tmp_path / "graph.pbtxt", outputs=["y"])


def test_changed_bytes_give_an_error_or_a_model(tmp_path):
    with old_graph() as graph:
        x = v1.placeholder(tf.float32, [3], "x")
        tf.identity(tf.scan(lambda a, b: tf.cond(a > b, lambda: a, lambda: a + b), x), "y")
    path, rng = write_graph(graph, tmp_path), np.random.default_rng(0)
    whole, loaded = path.read_bytes(), 0
    assert tensorspool.load(path)(x=normal(3))["y:0"].shape == (3,)
    for _ in range(300):
        content = bytearray(whole)
        content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        path.write_bytes(content)
        with contextlib.suppress(ValueError, tensorspool.UnsupportedError):
            tensorspool.load(path, outputs=["y"])
            loaded += 1
    assert 0 < loaded < 300
