"""Serialized examples and images, which served models take as their inputs."""

import struct
import zlib

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from harness import Many, fails, floats, integers, op, row

io = tf.io


def serialized(*texts, message=tf.train.Example):
    return np.array([text_format.Parse(text, message()).SerializeToString() for text in texts], object)


def feature(key, kind, values):
    return f'feature {{ key: "{key}" value {{ {kind}_list {{ value: {values} }} }} }}'


FIRST = (
    feature("age", "int64", [7]) + feature("xy", "float", [1, 2]) + feature("tags", "bytes", ["a", "", "c"])
)
SECOND = (
    feature("age", "int64", [-1]) + feature("xy", "float", [3, 4, 5, 6]) + 'feature { key: "tags" value {} }'
)
BATCH = serialized(f"features {{ {FIRST} }}", "", f"features {{ {SECOND} }}")
# An int64 list that is not packed.
UNPACKED = b"\x0a\x0f\x0a\x0d\x0a\x03age\x12\x06\x1a\x04\x08\x01\x08\x02"


def parse(**features):
    return lambda x: io.parse_example(x, features)


def parse_one(**features):
    return lambda x: io.parse_single_example(x, features)


ALL_KINDS = {
    "age": io.FixedLenFeature([], tf.int64, 99),
    "xy": io.FixedLenSequenceFeature([2], tf.float32, True, -1.0),
    "tags": io.VarLenFeature(tf.string),
    "rows": io.RaggedFeature(tf.int64, value_key="other", row_splits_dtype=tf.int64),
}
OLD = {"sparse_types": [tf.string], "dense_shapes": [[]]}
#: A feature without a list follows one with.
JOINED = BATCH[:1] + serialized(
    'features { feature { key: "age" value {} } feature { key: "tags" value {} } }'
)
EXAMPLES = [
    row(parse(**ALL_KINDS), JOINED, needs="unknown_dims"),
    row(parse_one(**ALL_KINDS), JOINED[0], needs="unknown_dims"),
    fails(lambda x: io.parse_sequence_example(x, {"age": ALL_KINDS["age"]})[0], JOINED),
    *(row(parse(**ALL_KINDS), x, needs="unknown_dims") for x in (BATCH, BATCH[:0], BATCH[:1] + BATCH[2:])),
    *(row(parse_one(**ALL_KINDS), x, needs="unknown_dims") for x in BATCH),
    row(
        parse(tags=io.RaggedFeature(tf.string), age=io.VarLenFeature(tf.int64)),
        np.append(BATCH, UNPACKED),
        needs="unknown_dims",
    ),
    row(parse(tags=io.FixedLenFeature([3], tf.string, ["x", "y", "z"])), BATCH),
    row(op("ParseExample", **OLD), BATCH, BATCH[:0], Many(b"tags"), Many(b"age"), Many(np.int64(0))),
    row(
        op("ParseSingleExample", num_sparse=1, sparse_keys=["tags"], dense_keys=["age"], **OLD),
        BATCH[0],
        Many(np.int64(0)),
    ),
    fails(parse(age=io.FixedLenFeature([], tf.int64)), BATCH, message="is required but could not be found"),
    fails(parse(age=io.VarLenFeature(tf.float32)), BATCH, message="Data types don't match"),
    fails(parse(xy=io.FixedLenFeature([2], tf.float32, [0, 0])), BATCH),
    fails(parse(xy=io.FixedLenSequenceFeature([3], tf.float32, True)), BATCH),
    *(fails(parse(**ALL_KINDS), [x], needs="unknown_dims") for x in (b"plain text", BATCH[0][:-3])),
]


def steps(key, kind, *rows):
    features = "".join(f"feature {{ {kind}_list {{ value: {values} }} }}" for values in rows)
    return f'feature_list {{ key: "{key}" value {{ {features} }} }}'


STORIES = serialized(
    f"context {{ {FIRST} }} feature_lists {{ {steps('at', 'float', [1, 2], [3, 4])} "
    f"{steps('said', 'bytes', ['a'], [], ['b', 'c'])} }}",
    f"feature_lists {{ {steps('said', 'bytes', ['d'])} }}",
    f"context {{ {SECOND} }} feature_lists {{ {steps('at', 'float', [5, 6])} }}",
    message=tf.train.SequenceExample,
)
CONTEXT = {"age": ALL_KINDS["age"], "tags": ALL_KINDS["tags"], "xy": io.RaggedFeature(tf.float32)}
POINTS = io.FixedLenSequenceFeature([2], tf.float32, allow_missing=True)
SEQUENCES = [
    *(
        row(
            lambda x, run=run, said=said: run(x, CONTEXT, {"at": POINTS, "said": said}),
            x,
            needs="unknown_dims",
        )
        for run, x in [
            (io.parse_sequence_example, STORIES),
            *((io.parse_single_sequence_example, each) for each in STORIES[:2]),
        ]
        for said in (io.VarLenFeature(tf.string), io.RaggedFeature(tf.string))
    ),
    row(
        op(
            "ParseSequenceExample",
            feature_list_dense_missing_assumed_empty=["at"],
            context_sparse_keys=[],
            context_dense_keys=["age"],
            feature_list_sparse_keys=["said"],
            feature_list_dense_keys=["at"],
            Ncontext_dense=1,
            Nfeature_list_sparse=1,
            Nfeature_list_dense=1,
            context_dense_shapes=[[]],
            feature_list_sparse_types=[tf.string],
            feature_list_dense_types=[tf.float32],
            feature_list_dense_shapes=[[2]],
        ),
        STORIES,
        STORIES[:0],
        Many(np.int64(0)),
    ),
    *(
        fails(lambda x, at=at: io.parse_sequence_example(x, None, {"at": at}), STORIES)
        for at in (
            io.FixedLenSequenceFeature([2], tf.float32),
            io.FixedLenSequenceFeature([3], tf.float32, True),
        )
    ),
]


def pixels(channels, dtype=np.uint8):
    return integers(19, 21, channels, dtype=dtype, high=np.iinfo(dtype).max)


def png(colours, depth, rows, **chunks):
    """Of the kinds that TensorFlow does not write. Each row is one byte."""
    header = struct.pack(">IIBBBBB", 8 // depth, len(rows), depth, colours, 0, 0, 0)
    data = zlib.compress(b"".join(bytes([0, byte]) for byte in rows))
    file = b"\x89PNG\r\n\x1a\n"
    for name, content in {"IHDR": header, **chunks, "IDAT": data, "IEND": b""}.items():
        body = name.encode() + content
        file += struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))
    return file


PALETTE = bytes(range(10, 250, 20))
PNGS = [
    *(io.encode_png(pixels(channels)).numpy() for channels in (1, 2, 3, 4)),
    io.encode_png(pixels(3, np.uint16)).numpy(),
    png(0, 1, [0xA5, 0x0F]),
    png(3, 2, [0x1B, 0xE4], PLTE=PALETTE),
    png(3, 2, [0x1B, 0xE4], PLTE=PALETTE, tRNS=b"\0\x80"),
]
JPEGS = [io.encode_jpeg(pixels(channels), progressive=channels == 1).numpy() for channels in (1, 3)]
DECODING = [
    *(row(op("DecodePng", channels=channels), file) for file in PNGS for channels in (0, 1, 3, 4)),
    *(row(op("DecodePng", dtype=tf.uint16), file) for file in PNGS[3:6]),
    *(row(op("DecodeJpeg", channels=channels), file) for file in JPEGS for channels in (0, 1, 3)),
    *(
        row(op("DecodeJpeg", **options), JPEGS[1])
        for options in ({"ratio": 4}, {"fancy_upscaling": False}, {"dct_method": "INTEGER_ACCURATE"})
    ),
    *(
        row(op(name, channels=3), file)
        for name in ("DecodeImage", "DecodeJpeg", "DecodePng")
        for file in (PNGS[3], JPEGS[1])
    ),
    *(
        row(op("DecodeImage", dtype=dtype), file, tolerance=0)
        for dtype in (tf.uint16, tf.float32)
        for file in (*PNGS[2:6], JPEGS[1])
    ),
    *(
        fails(op("DecodeImage"), file)
        for file in (b"", b"plain text", PNGS[2][:-40], JPEGS[1][:-40], JPEGS[1][:30])
    ),
    fails(op("DecodeImage", channels=4), JPEGS[1]),
]

BOXES = np.float32([[0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9], [0.9, 1.2, -0.3, 0.4], [0.5, 0.5, 0.5, 0.5]])
CROPPING = [
    *(
        row(op("CropAndResize", method=method, extrapolation_value=-5), images, BOXES, [1, 0, 1, 0], size)
        for method in ("bilinear", "nearest")
        for images, size in [(floats(2, 6, 7, 3), [4, 5]), (integers(2, 5, 5, 1, dtype=np.uint8), [1, 3])]
    ),
    row(op("CropAndResize"), floats(1, 2, 2, 1), BOXES[:0], np.int32([]), [2, 2]),
    fails(op("CropAndResize"), floats(1, 2, 2, 1), BOXES[:1], [1], [2, 2]),
    fails(op("CropAndResize"), floats(1, 2, 2, 1), BOXES[:1], [0], [0, 2]),
    fails(op("CropAndResize"), floats(1, 2, 2, 1), BOXES[:1] * np.nan, [0], [2, 2]),
]

ROWS = EXAMPLES + SEQUENCES + DECODING + CROPPING
