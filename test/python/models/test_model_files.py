"""The ways in which people save a model, and hold its files."""

import gzip
import os
import shutil
import tarfile
import tempfile
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same
from saving import Recurrent, normal, old_graph, reference_variable, v1, write_graph

import tensorspool


def check_is_recurrent(path):
    assert_same(tensorspool.load(path)(steps=normal(2, 3)), Recurrent()(normal(2, 3)))


def test_a_keras_model_saved_without_export(tmp_path):
    network = keras.Sequential([keras.Input([3]), keras.layers.Dense(3), keras.layers.Dense(3)])
    network.set_weights([normal(*each.shape, seed=i) for i, each in enumerate(network.weights)])
    tf.saved_model.save(network, str(tmp_path))
    assert_same(tensorspool.load(tmp_path)(inputs=normal(2, 3)), {"output_0": network(normal(2, 3))})


@pytest.mark.parametrize("text", [False, True])
def test_a_checkpoint_with_its_meta_file(tmp_path, text):
    with old_graph(), v1.Session() as session:
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 0]), 0)
        tf.gather(reference_variable([1.5, 2.5]), table.lookup(v1.placeholder(tf.string, name="x")), name="y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model.ckpt"), 7)
        v1.train.export_meta_graph(
            str(tmp_path / "model.ckpt-7.meta"), as_text=text, saver_def=v1.train.Saver().saver_def
        )
    for name in ("model.ckpt-7.meta", "model.ckpt-7", "."):
        assert tensorspool.load(tmp_path / name, outputs=["y"])(x="a")["y"] == 2.5
    with pytest.raises(ValueError, match="Name the tensors to fetch"):
        tensorspool.load(tmp_path)
    with pytest.raises(ValueError, match="only a checkpoint's weights"):
        tensorspool.load(tmp_path / "model.ckpt-7.index")


def train(folder, **options):
    """Saves y = 1 with its graph at step 9, and y = 5 without at step 10."""
    folder.mkdir(exist_ok=True)
    with old_graph() as graph, v1.Session() as session:
        tf.identity(weight := v1.Variable(0.0), "y")
        saver = v1.train.Saver(**options)
        for value, step in (1.0, 9), (5.0, 10):
            session.run(weight.assign(value))
            saver.save(session, str(folder / "model.ckpt"), step, write_meta_graph=step == 9)
        write_graph(graph, folder, text=True)
    return folder


def y_of(path):
    return tensorspool.load(path, outputs=["y"])()["y"]


def test_a_training_folder_gives_its_latest_weights(tmp_path):
    folder = train(tmp_path / "first").rename(tmp_path / "moved")
    archives = [shutil.make_archive(tmp_path / "run", kind, folder) for kind in ("zip", "gztar")]
    for path in (folder, folder / "checkpoint", folder / "model.ckpt-10", *archives):
        assert y_of(path) == 5
    assert y_of(folder / "model.ckpt-9") == y_of(folder / "model.ckpt-9.meta") == 1


def test_no_older_checkpoint_stands_in_for_the_latest(tmp_path):
    record = (train(tmp_path) / "checkpoint").rename(tmp_path / "aside")
    with pytest.raises(FileNotFoundError, match="checkpoints: model.ckpt-9, model.ckpt-10"):
        y_of(tmp_path)
    record.rename(tmp_path / "checkpoint")
    (tmp_path / "model.ckpt-10.index").unlink()
    with pytest.raises(FileNotFoundError, match="'model.ckpt-10', whose files are not beside it"):
        y_of(tmp_path)
    for file in tmp_path.glob("model.ckpt-9.*"):
        file.rename(tmp_path / file.name.replace("model.ckpt-9", "published"))
    assert y_of(tmp_path) == 1


def test_checkpoints_that_cannot_be_run_are_named(tmp_path):
    old = train(tmp_path / "old", write_version=v1.train.SaverDef.V1)
    for path in (old, old / "model.ckpt-10", old / "model.ckpt-9.meta"):
        with pytest.raises(ValueError, match="first format, V1"):
            y_of(path)
    prefix = tf.train.Checkpoint(weight=tf.Variable(1.0)).save(str(tmp_path / "new/ckpt"))
    for path in (prefix, tmp_path / "new"):
        with pytest.raises(FileNotFoundError, match="holds only weights"):
            y_of(path)


def test_a_compressed_graph(tmp_path):
    with old_graph() as graph:
        tf.constant(3.0, name="y")
    (tmp_path / "frozen.pb.gz").write_bytes(gzip.compress(graph.as_graph_def().SerializeToString()))
    assert y_of(tmp_path / "frozen.pb.gz") == 3


def test_the_fingerprint_is_not_the_model(recurrent):
    with pytest.raises(ValueError, match="only describes a model"):
        tensorspool.load(recurrent / "fingerprint.pb")


def save_vocabulary(folder, content, name="words.txt"):
    (folder / name).write_bytes(content)
    module = tf.Module()
    module.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(folder / name), tf.string, -2, tf.int64, -1), -1
    )
    find = tf.function(lambda x: {"y": module.table.lookup(x)}, [tf.TensorSpec([None], tf.string, "x")])
    tf.saved_model.save(module, str(folder / "model"), find)
    return find


def test_a_vocabulary_keeps_its_carriage_returns_and_is_not_empty(tmp_path):
    find = save_vocabulary(tmp_path, b"a\r\n\r\r\nb\rc\nd\r")
    words = ["a", "\r", "b\rc", "bc", "d", "d\r"]
    assert_same(tensorspool.load(tmp_path / "model")(x=words), find(tf.constant(words)))
    (tmp_path / "model/assets/words.txt").write_bytes(b"")
    with pytest.raises(ValueError, match="words.txt is empty"):
        tensorspool.load(tmp_path / "model")(x=words)


def test_a_zip_whose_names_are_utf8_without_the_flag(tmp_path):
    save_vocabulary(tmp_path, b"a\nb\n", "é.txt")
    with zipfile.ZipFile(path := tmp_path / "model.zip", "w") as archive:
        for file in (tmp_path / "model").rglob("*"):
            archive.write(file, str(file.relative_to(tmp_path)).replace("é", "@@"))
    path.write_bytes(path.read_bytes().replace(b"@@.txt", "é.txt".encode()))
    assert tensorspool.load(path)(x=["b"])["y"].tolist() == [1]


@pytest.mark.parametrize("resource", [False, True])
def test_a_saver_that_reshapes(tmp_path, resource):
    with old_graph(), v1.Session() as session:
        v1.Variable(np.arange(6.0), name="weights")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"))
    with old_graph():
        tf.transpose(v1.Variable(np.zeros([2, 3]), name="weights", use_resource=resource), name="y")
        v1.train.Saver(reshape=True).export_meta_graph(str(tmp_path / "model.meta"))
    assert_same(tensorspool.load(tmp_path, outputs=["y"])()["y"], np.arange(6.0).reshape(2, 3).T)


def test_inputs_with_defaults_may_be_left_out(tmp_path):
    three = tf.constant(3.0)

    @tf.function(input_signature=[tf.TensorSpec([], name="x"), tf.TensorSpec([], name="scale")])
    def scaled(x, scale=three):
        return {"y": x * scale}

    tf.saved_model.save(tf.Module(), str(tmp_path), scaled)
    model = tensorspool.load(tmp_path)
    assert [model(x=2)["y"], model(x=2, scale=5)["y"]] == [6, 10]


def test_a_signature_without_outputs_still_runs(tmp_path):
    module = tf.Module()
    module.total = tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32, "x")])
    def add(x):
        tf.debugging.assert_less(module.total.assign_add(x), 5, "too much")
        return {}

    tf.saved_model.save(module, str(tmp_path), add)
    model = tensorspool.load(tmp_path)
    assert model(x=3) == {}
    with pytest.raises(ValueError, match="too much"):
        model(x=3)


def test_text_with_misleading_comments_and_numbers_out_of_range(tmp_path):
    (tmp_path / "graph.pbtxt").write_text("""
        # Cut from the meta_graphs of a SavedModel.
        node { name: "y" op: "Const" attr { key: "dtype" value { type: DT_DOUBLE } }
               attr { key: "value" value { tensor { dtype: DT_DOUBLE tensor_shape { dim { size: 4 } }
                                                    double_val: [1e400, -1e400, 1e-400, 2f] } } } }
    """)
    assert tensorspool.load(tmp_path / "graph.pbtxt", outputs=["y"])()["y"].tolist() == [
        np.inf,
        -np.inf,
        0,
        2,
    ]


def test_nothing_in_a_function_is_advised_or_taken_as_an_input(tmp_path):
    encode = tf.function(
        lambda x: {"y": tf.io.encode_base64(x, name="coded")}, [tf.TensorSpec([], tf.string)]
    )
    tf.saved_model.save(tf.Module(), str(tmp_path), encode)
    with pytest.raises(tensorspool.UnsupportedError, match="Save the model with a signature") as caught:
        tensorspool.load(tmp_path)
    assert "Name inputs" not in str(caught.value)
    with pytest.raises(ValueError, match="'coded:0' lies inside the function"):
        tensorspool.load(tmp_path, inputs=["coded:0"])


def test_a_snapshot_may_link_to_its_blobs_and_nowhere_else(recurrent, tmp_path):
    blobs, snapshot = tmp_path / "repository/blobs", tmp_path / "repository/snapshots/1a2b/export"
    blobs.mkdir(parents=True)
    shutil.copytree(recurrent, snapshot)
    for number, file in enumerate([each for each in snapshot.rglob("*") if each.is_file()]):
        file.symlink_to(os.path.relpath(file.rename(blobs / str(number)), file.parent))
    check_is_recurrent(snapshot)
    check_is_recurrent(snapshot / "saved_model.pb")

    blobs.symlink_to(blobs.rename(tmp_path / "elsewhere"))
    with pytest.raises(ValueError, match="leads out of the model's folder"):
        tensorspool.load(snapshot)


def test_the_highest_version_of_a_serving_folder(recurrent, tmp_path):
    (tmp_path / "9").mkdir()
    shutil.copytree(recurrent, tmp_path / "10")
    check_is_recurrent(tmp_path)
    (tmp_path / "011").mkdir()
    with pytest.raises(FileNotFoundError, match="highest version, '.*011', holds no"):
        tensorspool.load(tmp_path)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where archives are unpacked. Nothing may be left there."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert not list(folder.iterdir())


@pytest.mark.parametrize("kind", ["gztar", "bztar", "xztar", "tar", "zip"])
@pytest.mark.parametrize("inside", [".", "my model/saved_model", "served/3"])
def test_archives(recurrent, tmp_path, scratch, kind, inside):
    shutil.copytree(recurrent, tmp_path / "packed" / inside)
    (tmp_path / "packed/__MACOSX").mkdir()
    (tmp_path / "packed/__MACOSX/._saved_model.pb").write_bytes(b"\0")
    archive = tmp_path / shutil.make_archive(tmp_path / "model", kind, tmp_path / "packed")
    check_is_recurrent(archive)
    archive.write_bytes(archive.read_bytes()[:2000])
    with pytest.raises(ValueError, match="is not a whole"):
        tensorspool.load(archive)


def tar_of(path, name, **fields):
    member = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(member, field, value)
    path.write_bytes(member.tobuf() + bytes(1024))
    return path


@pytest.mark.parametrize(
    "name", ["../../escaped", "{folder}/escaped", "a/../../../escaped", "..\\..\\escaped"]
)
def test_no_member_is_written_outside(tmp_path, scratch, name):
    name = name.format(folder=tmp_path)
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr(name, b"")
    for path in (tmp_path / "model.zip", tar_of(tmp_path / "model.tar", name)):
        with pytest.raises(ValueError, match="lies outside the model"):
            tensorspool.load(path)
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_in_archives_are_refused(recurrent, tmp_path, scratch, kind):
    path = tar_of(
        tmp_path / "model.tar", "saved_model.pb", type=kind, linkname=str(recurrent / "saved_model.pb")
    )
    with pytest.raises(ValueError, match="is a link or a device"):
        tensorspool.load(path)


def test_an_archive_past_the_limit_is_refused_unread(tmp_path, scratch):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("saved_model.pb", b"")
        archive.infolist()[0].file_size = 2**30
    for path in (tmp_path / "model.zip", tar_of(tmp_path / "model.tar", "saved_model.pb", size=2**30)):
        with pytest.raises(ValueError, match="unpacks to more than 256 MiB"):
            tensorspool.load(path)


@pytest.mark.parametrize("names", [["a", "a/b"], ["a/b", "a"], ["."], ["a" * 300], ["a/" * 1500 + "b"]])
def test_members_that_cannot_be_files(tmp_path, scratch, names):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        for name in names:
            archive.writestr(name, b"")
    with pytest.raises(ValueError, match="model.zip' is not a whole"):
        tensorspool.load(tmp_path / "model.zip")


def test_an_error_names_the_archive(copied, tmp_path):
    (copied / "variables/variables.index").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ValueError, match="model.zip/variables/variables.index' is only a Git LFS pointer"):
        tensorspool.load(shutil.make_archive(tmp_path / "model", "zip", copied))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x1c\0\0\0TFL3" + bytes(16), "TensorFlow Lite model"),
        (b"\x08\x07\x12\x02me\x3a\x00\x42\x02\x10\x0d", "ONNX model"),
        ("node {}".encode("utf-16"), "UTF-16"),
        (b"\n<!DOCTYPE html>", "failed download"),
        (b'{"format": "graph-model"}', "is JSON"),
        (b"\x28\xb5\x2f\xfd" + bytes(16), "zstd"),
        (b"\x80\x04\x95" + bytes(16), "pickle"),
    ],
)
def test_other_formats_are_named(tmp_path, content, message):
    (tmp_path / "model.bin").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        tensorspool.load(tmp_path / "model.bin")
