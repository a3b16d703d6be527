"""Writes the first inputs of the fuzz targets to a folder for each, under FOLDER."""

import io
import pathlib
import sys
import tarfile
import tempfile
import zipfile

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

v1 = tf.compat.v1


def gradient_of_a_scan(x):
    weight = v1.Variable(2.0, use_resource=False)
    states = tf.scan(lambda a, b: tf.cond(a > b, lambda: a * weight, lambda: b), x)
    return tf.gradients(states, x), v1.assign_add(weight, states[0]) + 1


def nested_loops(x):
    def inner(value):
        return tf.while_loop(lambda v: v < 3, lambda v: [v + 1], [value])

    return tf.while_loop(lambda v: v < 9, lambda v: [inner(v)[0] * 2], [x[0]])


def calls_and_constants(x):
    doubled = tf.function(lambda v: tf.switch_case(tf.size(v), [lambda: v + v, lambda: v]))(x)
    return doubled, tf.concat([["a", "b"], tf.constant("c", shape=[2])], 0), -tf.constant([1j, 2])


def write_graphs(folder):
    for version, switch in enumerate([v1.disable_control_flow_v2, v1.enable_control_flow_v2]):
        switch()
        for build in (gradient_of_a_scan, nested_loops, calls_and_constants):
            with tf.Graph().as_default() as graph:
                build(v1.placeholder(tf.float32, [3]))
            for text in (False, True):
                tf.io.write_graph(graph, str(folder), f"{build.__name__}_{version}_{text}", as_text=text)


def write_models(folder, saved):
    """Graph files that go with the checkpoint and assets in `saved`."""
    folder.mkdir(parents=True, exist_ok=True)
    (words := saved.with_name("words.txt")).write_text("a\nb\n")
    module = tf.Module()
    module.weights = tf.Variable([1.0, 2.0])
    lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
    module.table = tf.lookup.StaticHashTable(lines, 0)
    serve = tf.function(lambda x: {"y": tf.gather(module.weights, module.table.lookup(x))})
    tf.saved_model.save(module, str(saved), serve.get_concrete_function(tf.TensorSpec([None], tf.string)))
    model = saved_model_pb2.SavedModel.FromString((saved / "saved_model.pb").read_bytes())
    model.meta_graphs[0].meta_info_def.ClearField("stripped_op_list")
    (folder / "binary").write_bytes(model.SerializeToString())
    (folder / "meta").write_bytes(model.meta_graphs[0].SerializeToString())
    (folder / "text").write_text(" ".join(str(model).split()))


def write_checkpoint(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        tf.raw_ops.SaveV2(
            prefix=f"{temporary}/c",
            tensor_names=["flags", "matrix", "matrix", "words"],
            shape_and_slices=["", "4 3 0,1:-", "4 3 1,3:-", ""],
            tensors=[[True, False], tf.ones([1, 3]), tf.ones([3, 3]), ["a", "", "bc"]],
        )
        shard, index = (path.read_bytes() for path in sorted(pathlib.Path(temporary).iterdir()))
    (folder / "slices").write_bytes(len(shard).to_bytes(2, "little") + shard + index)


def write_kernel_inputs(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for kind, (field, values) in enumerate(
        {"bytes_list": [b"x", b""], "float_list": [1, 2], "int64_list": [3, -4]}.items()
    ):
        example = tf.train.SequenceExample()
        for key in "abc":
            getattr(example.context.feature[key], field).value.extend(values)
            for value in values:
                getattr(example.feature_lists.feature_list[key].feature.add(), field).value.append(value)
        for subject, content in enumerate(
            [example.SerializeToString(), b"a,1\r\nb,2\n", "größe 12".encode()]
        ):
            (folder / f"{field}_{subject}").write_bytes(bytes([3 * kind + subject]) + content)


def write_archives(folder):
    folder.mkdir(parents=True, exist_ok=True)
    names = ["m/1/saved_model.pb", "m/1/variables/größe" + "s" * 100, "m/x.meta"]
    for kind in tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        with tarfile.open(fileobj=(content := io.BytesIO()), mode="w", format=kind) as archive:
            for name in names:
                member = tarfile.TarInfo(name[:90] if kind == tarfile.USTAR_FORMAT else name)
                member.size = 2
                archive.addfile(member, io.BytesIO(b"ab"))
            size = archive.offset
        (folder / f"tar_{kind}").write_bytes(content.getvalue()[: size + 512 * kind])
    for method in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
        with zipfile.ZipFile(folder / f"zip_{method}", "w", method) as archive:
            for name in names:
                with archive.open(name, "w", force_zip64=bool(method)) as member:
                    member.write(b"ab" * method)


def write_inputs(folder):
    folder.mkdir(parents=True, exist_ok=True)
    requests = [
        '{"instances": [{"x": [1.5e3, NaN], "y": {"b64": "/w=="}}], "signature_name": "s"}',
        '{"inputs": {"x": [[1, -2], [300, 18446744073709551615]]}}',
        '{"instances": [true, false, null, {}]}',
        '["a", "\\u00e9\\ud800"]',
    ]
    for index, request in enumerate(requests):
        (folder / f"{index}.json").write_text(request)
    arrays = np.ones([2, 1], ">f8"), np.array([b"a"]), np.array("é"), np.zeros(1, "i1,f4"), np.int8(-1)
    for index, array in enumerate(arrays):
        np.save(folder / str(index), array)
    np.savez(folder / "stored", x=arrays[0], y=arrays[1])
    np.savez_compressed(folder / "deflated", x=arrays[0])


if __name__ == "__main__":
    write_archives(pathlib.Path(sys.argv[1], "archive"))
    write_inputs(pathlib.Path(sys.argv[1], "inputs"))
    write_models(pathlib.Path(sys.argv[1], "model"), pathlib.Path(sys.argv[1], "saved"))
    write_checkpoint(pathlib.Path(sys.argv[1], "checkpoint"))
    write_graphs(pathlib.Path(sys.argv[1], "graph"))
    write_kernel_inputs(pathlib.Path(sys.argv[1], "kernels"))
