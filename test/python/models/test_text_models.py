"""Models that take text, with the tables and vocabulary files behind them."""

import concurrent.futures
import pathlib
import shutil
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from comparing import assert_same, check_program, compiled
from saving import old_graph, save_old_model, v1, write_graph
from tensorflow.core.protobuf import saved_model_pb2

import tensorspool
from tensorspool._command import main

TEXT = tf.TensorSpec([None], tf.string, "text")
LINES = ["The Größe of the loom!", "", "warp and WEFT"]
WHOLE_LINE, LINE_NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER


class Labeller(tf.Module):
    """Names the commonest of the known words of each line."""

    def __init__(self, vocabulary):
        words = tf.lookup.TextFileInitializer(vocabulary, tf.string, WHOLE_LINE, tf.int64, LINE_NUMBER)
        self.ids = tf.lookup.StaticVocabularyTable(words, 2)
        labels = tf.lookup.KeyValueTensorInitializer(np.arange(4), ["article", "size", "", "thread\0"])
        self.labels = tf.lookup.StaticHashTable(labels, "other")

    @tf.function(input_signature=[TEXT])
    def __call__(self, text):
        def label(line):
            words = tf.strings.split(tf.strings.regex_replace(tf.strings.lower(line, "utf-8"), r"\pP", ""))
            counts = tf.reduce_sum(tf.one_hot(self.ids.lookup(words), 6), 0)
            return self.labels.lookup(tf.argmax(counts * [1, 1, 1, 9, 0, 0]))

        return {"label": tf.map_fn(label, text)}


@pytest.fixture(scope="module")
def labeller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labeller")
    (vocabulary := folder / "words.txt").write_bytes("the\r\ngröße\r\nloom\r\nweft".encode())
    module = Labeller(str(vocabulary))
    tf.saved_model.save(module, str(folder / "model"), module.__call__)
    vocabulary.unlink()
    return folder / "model"


def test_text_goes_in_and_labels_come_out(labeller):
    model = tensorspool.load(labeller)
    want = tf.saved_model.load(str(labeller)).signatures["serving_default"](text=tf.constant(LINES))
    assert want["label"].numpy().tolist() == [b"article", b"article", b"thread\0"]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda _: model(text=LINES), range(40)):
            assert_same(got, want)
    with pytest.raises(ValueError, match="'text' must hold strings"):
        model(text=["warp", 1])


def test_a_c_program_passes_strings(labeller, tmp_path):
    model = shutil.copytree(labeller, tmp_path / "model")
    assert main(["compile", str(model), "-o", str(tmp_path), "--name", "model"]) == 0
    shutil.rmtree(model)
    source, program = pathlib.Path(__file__).parents[3] / "examples/c/label_text.c", tmp_path / "label_text"
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{tmp_path}", f"-L{tmp_path}"]
    subprocess.run(["cc", source, *flags, "-lmodel", f"-Wl,-rpath,{tmp_path}", "-o", program], check=True)
    assert (
        subprocess.check_output([program, *LINES, "GRÖßE", "loom"]) == b"article\narticle\nthread\0\nsize\n\n"
    )


def test_a_string_that_ends_in_a_zero_byte_is_never_cut(labeller, tmp_path, capsys):
    np.save(tmp_path / "text.npy", ["weft"])
    arguments = ["run", str(labeller), str(tmp_path / "text.npy"), "-o"]
    assert main([*arguments, str(tmp_path / "out.npz")]) == 1
    assert "ends in a zero byte" in capsys.readouterr().err and not (tmp_path / "out.npz").exists()
    assert main([*arguments, str(tmp_path / "out.json")]) == 0
    assert (tmp_path / "out.json").read_text() == '{"outputs": ["thread\\u0000"]}\n'


@pytest.mark.parametrize("name", ["../../words.txt", "{outside}", "link"])
def test_an_asset_cannot_lie_outside_the_model(labeller, tmp_path, name):
    model = shutil.copytree(labeller, tmp_path / "model")
    outside = shutil.copy(model / "assets/words.txt", tmp_path / "words.txt")
    (model / "assets/link").symlink_to(outside)
    saved = saved_model_pb2.SavedModel.FromString((model / "saved_model.pb").read_bytes())
    saved.meta_graphs[0].asset_file_def[0].filename = name.format(outside=outside)
    (model / "saved_model.pb").write_bytes(saved.SerializeToString())
    with pytest.raises(ValueError, match="the model's folder"):
        tensorspool.load(model)


@pytest.mark.parametrize("text", [False, True])
def test_a_table_of_columns_in_an_old_model(tmp_path, text):
    (file := tmp_path / "prices.csv").write_text("7,warp,1.5\n8,weft, -2\n9,reed,3\n")
    with old_graph(), v1.Session() as session:
        columns = tf.lookup.TextFileInitializer(str(file), tf.string, 1, tf.float32, 2, 2, ",")
        x = v1.placeholder(tf.string, [None])
        y = v1.lookup.StaticHashTable(columns, 0.0).lookup(x)
        assets = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
        options = {"main_op": v1.tables_initializer(), "assets_collection": assets}
        folder = save_old_model(session, tmp_path / "model", {"x": x}, {"y": y}, text, **options)
        frozen = write_graph(session.graph, tmp_path)
    assert tensorspool.load(folder)(x=["weft", "reed", "warp"])["y"].tolist() == [-2, 0, 1.5]
    with pytest.raises(ValueError, match="prices.csv', which is not among its assets"):
        tensorspool.load(frozen, outputs=[y.name])({x.name: ["weft"]})

    for content, message in [
        ("7,warp,1\n", "Invalid vocab_size"),
        ("7,warp,1\n\n8,b,2", "line 2 is empty"),
        ("7,a,1\n8,b", "number of columns"),
        ("7,a,1\n8,b,x", "not a valid float32"),
    ]:
        (folder / "assets/prices.csv").write_text(content)
        model = tensorspool.load(folder)
        with pytest.raises(ValueError, match=message):
            model(x=["warp"])


def test_the_tables_of_a_frozen_graph_are_filled(tmp_path):
    with old_graph() as graph:
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([3, 5], ["c", "e"]), "?")
        tf.identity(table.lookup(v1.placeholder(tf.int32, name="x")), "y")
    assert tensorspool.load(write_graph(graph, tmp_path), outputs=["y"])(x=[5, 4])["y"].tolist() == [
        b"e",
        b"?",
    ]


@pytest.mark.parametrize("default", [0, [0, 0]])
def test_a_mutable_table_is_restored_and_changed(tmp_path, default):
    module = tf.Module()
    module.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int32, default)
    module.table.insert(["old", "kept"], [np.add(default, 10), np.add(default, 20)])
    module.motto = tf.Variable(["warp", "", "weft"])

    @tf.function(input_signature=[TEXT])
    def count(text):
        for word in text:
            module.table.insert(word, module.table.lookup(word) + 1)
        module.table.remove(text[:1])
        total = tf.reduce_sum(module.table.export()[1])
        return {
            "counts": module.table.lookup(text),
            "size": module.table.size(),
            "total": total,
            "motto": module.motto + "!",
        }

    tf.saved_model.save(module, str(tmp_path), count)
    model, calls = tensorspool.load(tmp_path), [["old", "kept", "new"], ["kept", "new", "old", "old"]]
    wanted = [count(tf.constant(text)) for text in calls]
    assert_same([model(text=text) for text in calls], wanted)
    model.reset()
    assert_same(model(text=calls[0]), wanted[0])


def test_a_traced_function_leaves_only_its_tables_to_tensorflow():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["warp"], [1]), 0)
    with pytest.raises(tensorspool.UnsupportedError, match="LookupTableFindV2") as caught:
        compiled(lambda text: table.lookup(tf.strings.lower(text)))(tf.constant("Warp"))
    assert "StringLower" not in str(caught.value)


def test_other_image_formats_are_left_to_tensorflow_or_named(tmp_path):
    gif = b"GIF89a\1\0\1\0\x80\0\0\xff\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"

    def brightness(files):
        return tf.map_fn(
            lambda file: tf.reduce_max(tf.io.decode_png(file)), files, fn_output_signature=tf.uint8
        )

    check_program(lambda jit: jit(brightness)(tf.constant([gif] * 8)), fallback=True)
    with pytest.raises(tf.errors.UnimplementedError, match="only PNG"):
        tensorspool.function(brightness, fallback=False)(tf.constant([gif] * 8))
    with old_graph() as graph:
        tf.io.decode_png(v1.placeholder(tf.string, [], "file"))
    with pytest.raises(tensorspool.UnsupportedError, match="decodes only PNG"):
        tensorspool.load(write_graph(graph, tmp_path))(file=gif)
