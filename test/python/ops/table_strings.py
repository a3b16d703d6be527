"""Strings, and the columns of features that are made of them."""

import numpy as np
import tensorflow as tf
from harness import Many, fails, op, row


def texts(values):
    return np.array(values, object)


def longs(values):
    return np.array(values, np.int64)


LINES = texts(
    [b"", b" ", b"a b  c", b"\t warp,,weft \n", b",x,", "Größe İ ΟΔΟΣ ǆ 😀".encode(), b"A\0B", b"x" * 40]
)
BROKEN = texts(
    [b"a\xffb", b"\xe2\x82", b"\xc0\x80z", b"\xed\xa0\x80", b"\x01\x1f \xf4\x90\x80\x80", "\uffff".encode()]
)
GRID = texts([[[b"a", b"b"], [b"", b"d"], [b"e", b"f"]], [[b"g", b""], [b"i", b"j"], [b"k", b"l"]]])
NONE = texts([])
UNITS = ("BYTE", "UTF8_CHAR")

SPLITTING = [
    *(
        row(op("StringSplit", skip_empty=skip), LINES, at)
        for skip in (True, False)
        for at in (b" ", b", ", b"")
    ),
    *(
        row(op("StringSplitV2", maxsplit=most), LINES, at)
        for most in (-1, 0, 1, 3)
        for at in (b"", b",", b",,")
    ),
    row(op("StringSplitV2"), NONE, b""),
    fails(op("StringSplitV2"), GRID, b""),
    fails(op("StringSplit"), LINES, [b" ", b","]),
    row(tf.strings.strip, LINES),
    *(row(op("StringLength", unit=unit), x) for unit in UNITS for x in (LINES, BROKEN, GRID)),
    *(
        row(op("Substr", unit=unit), texts(["héllo".encode(), "😀😀😀".encode()]), start, length)
        for unit in UNITS
        for start, length in [
            (0, 2),
            (3, 9),
            (-2, 1),
            (-3, 7),
            (1, 0),
            (1, -1),
            ([0, 1], [2, 1]),
            ([[0], [1]], [[1], [2]]),
        ]
    ),
    *(fails(op("Substr", unit=unit), texts([b"ab"]), start, 1) for unit in UNITS for start in (3, -3)),
    fails(op("Substr"), LINES, [0], 1),
    fails(op("Substr", unit="UTF8_CHAR"), texts([b"abc"]), -2, -1),
]


def ngrams(widths, pad_width, preserve=False):
    return op(
        "StringNGrams",
        separator="|",
        ngram_widths=widths,
        left_pad="<",
        right_pad=">",
        pad_width=pad_width,
        preserve_short_sequences=preserve,
    )


JOINING = [
    *(row(op("Add"), x, y) for x, y in [(GRID, b"!"), (GRID[:, :1], GRID[0]), (b"", b""), (NONE, b"a")]),
    fails(op("Add"), GRID, LINES),
    row(op("StringJoin", separator="-"), Many(GRID, b"x", GRID)),
    row(op("StringJoin"), Many(b"a", b"b")),
    fails(op("StringJoin"), Many(GRID, LINES)),
    *(
        row(op("ReduceJoin", separator="."), GRID, axes)
        for axes in (0, -1, [0, 2], [2, 0], [1, 0, 2], np.int32([]))
    ),
    row(op("ReduceJoin", keep_dims=True), GRID, [1]),
    row(op("ReduceJoin"), NONE, [0]),
    *(fails(op("ReduceJoin"), GRID, axes) for axes in ([3], [1, -2])),
    row(op("UnsortedSegmentJoin", separator="+"), GRID, [[2, 2, 0], [0, 2, 2]], 4),
    fails(op("UnsortedSegmentJoin"), GRID, [0, 2], 2),
    *(
        row(ngrams(*options), GRID.ravel()[:7], splits)
        for options in [([1, 2], 0), ([3], -1), ([4, 2], 1), ([5], 1, True), ([3], 0, True)]
        for splits in (longs([0, 0, 1, 3, 7]), [0, 7])
    ),
    row(ngrams([2], -1), NONE, longs([0, 0, 0])),
    fails(ngrams([2], 0), LINES, longs([0, 9])),
]

REALS = np.array([0, -0.0, 1 / 3, -2.5e-7, 12345.678, np.inf, -np.inf, np.nan])
CONVERSION = [
    *(row(op("AsString"), REALS.astype(dtype)) for dtype in (np.float16, np.float32, np.float64)),
    *(
        row(op("AsString", **options), REALS)
        for options in [{"shortest": True}, {"scientific": True, "precision": 2}, {"width": 70, "fill": "0"}]
    ),
    *(
        row(op("AsString"), x)
        for x in ([True, False], np.int8(-7), longs([-(2**63)]), np.uint64(2**64 - 1), LINES)
    ),
    *(row(op("AsString", width=4, fill=fill), [7, -12345]) for fill in ("", "0", "-", "+")),
    *(
        row(op("StringToNumber", out_type=dtype), texts([b"12", b" -7 ", b"+3", b"007", b"\t5\n"]))
        for dtype in (tf.float32, tf.float64, tf.int32, tf.int64)
    ),
    row(op("StringToNumber", out_type=tf.uint64), b"18446744073709551615"),
    *(
        row(op("StringToNumber", out_type=dtype), x, tolerance=0)
        for dtype in (tf.float32, tf.float64)
        for x in (
            texts([b"1e400", b"-1e-400", b"-0", b".5", b"5.", b"0x1p4"]),
            texts([b"inf", b"-Infinity", b"NaN", b"0.1"]),
        )
    ),
    *(
        fails(op("StringToNumber"), x, message="could not correctly")
        for x in (b"", b"1.5f", b"1 2", b"1,5", b"+-1")
    ),
    *(fails(op("StringToNumber", out_type=tf.int32), x) for x in (b"1.0", b"2147483648", b"-", b"0x10")),
    *(
        row(op(name, num_buckets=count), LINES)
        for name in ("StringToHashBucket", "StringToHashBucketFast")
        for count in (7, 2**63 - 1)
    ),
    *(
        row(op("DecodeRaw", out_type=tf.int16, little_endian=order), [b"abcd", b"\0\1\2\xff"])
        for order in (True, False)
    ),
    row(op("DecodeRaw", out_type=tf.float32), NONE),
    *(fails(op("DecodeRaw", out_type=tf.int16), x) for x in ([b"abc"], [b"ab", b"abcd"])),
    row(op("DecodeBase64"), [b"", b"YQ", b"YQ==", b"YWI=", b"YWJj", b"-_8", b"YWJjZA"]),
    *(fails(op("DecodeBase64"), x) for x in (b"Y", b"YQ=", b"a+b/")),
]

PATTERNS = [
    *(
        row(lambda x, each=each, everywhere=everywhere: tf.strings.regex_replace(x, *each, everywhere), LINES)
        for each in [(r"[[:punct:]\s]", ""), (r"(\pL)(\pL)", r"\2\1"), ("", "-"), ("^.", r"<\0>")]
        for everywhere in (True, False)
    ),
    row(op("RegexReplace"), BROKEN, b".", b"?"),
    row(op("RegexFullMatch"), LINES, rb"(?i)[a-x ]*"),
    row(op("StaticRegexFullMatch", pattern=r".*\p{Greek}.*"), LINES),
    fails(op("RegexReplace"), LINES, b"(", b"", message="Invalid pattern"),
    fails(op("RegexFullMatch"), LINES, [b"a"]),
]

POLICIES = [{}, {"errors": "ignore"}, {"replacement_char": 63, "replace_control_characters": True}]
ENCODINGS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
POINTS = [65, 0xE9, 0x1F600, -1, 0xD800, 0xFFFF, 0x110000, 0]
UNICODE = [
    *(
        row(op(name, encoding=encoding), x)
        for name in ("StringLower", "StringUpper")
        for encoding in ("", "utf-8")
        for x in (LINES, BROKEN)
    ),
    row(op("UnicodeScript"), [*POINTS, 0x3B1, 0x4E2D, 0xE01, 32]),
    *(
        row(op("UnicodeDecodeWithOffsets", input_encoding="UTF-8", **policy), x)
        for policy in POLICIES
        for x in (LINES, BROKEN)
    ),
    row(op("UnicodeDecode", input_encoding="utf8", Tsplits=tf.int32), GRID),
    fails(op("UnicodeDecode", input_encoding="UTF-8", errors="strict"), BROKEN),
    *(
        row(op("UnicodeEncode", output_encoding=to, errors=errors), POINTS, [0, 3, 3, 8])
        for to in ENCODINGS
        for errors in ("replace", "ignore")
    ),
    fails(op("UnicodeEncode", output_encoding="UTF-8", errors="strict"), POINTS, [0, 8]),
    *(
        row(op("UnicodeTranscode", input_encoding="UTF-8", output_encoding=to), x)
        for to in ENCODINGS
        for x in (LINES, BROKEN)
    ),
    fails(lambda x: tf.strings.unicode_transcode(x, "UTF-8", "UTF-8", "strict", 0, True), texts([b"a\tb"])),
    row(lambda x: tf.strings.unicode_split(x, "UTF-8"), LINES, needs="unknown_dims"),
]

PLACES, SHAPE = longs([[0, 0], [0, 1], [2, 0], [2, 2]]), longs([3, 3])
WORDS, NUMBERS = texts([b"a", b"b", b"c", b"d"]), longs([3, 0, 1, 1])
CROSSED = (
    Many(PLACES, PLACES),
    Many(WORDS, -NUMBERS),
    Many(SHAPE, SHAPE),
    Many(GRID[0], longs([[5], [6], [7]])),
)


def sparse_cross(hashed, buckets=0):
    dtype = tf.int64 if hashed else tf.string
    return op(
        "SparseCross",
        hashed_output=hashed,
        num_buckets=buckets,
        hash_key=0xDECAFCAFFE,
        out_type=dtype,
        internal_type=dtype,
    )


COLUMNS = [
    *(row(sparse_cross(True, buckets), *CROSSED) for buckets in (0, 11)),
    row(sparse_cross(False), Many(PLACES), Many(WORDS), Many(SHAPE), Many(GRID[0])),
    row(op("SparseCrossV2"), *CROSSED, b"/"),
    fails(sparse_cross(True), *CROSSED[:3], Many(longs([[5]]))),
    *(
        row(
            op("SparseConcat", concat_dim=axis),
            Many(PLACES, PLACES[1:]),
            Many(WORDS, WORDS[:3]),
            Many(SHAPE, SHAPE),
        )
        for axis in (0, -1)
    ),
    fails(op("SparseConcat", concat_dim=0), Many(PLACES, PLACES), Many(WORDS, WORDS), Many(SHAPE, SHAPE + 1)),
    *(
        row(op(name, binary_output=binary), *inputs, np.int64(3), weights)
        for name, inputs in [
            ("SparseBincount", (PLACES, NUMBERS, SHAPE)),
            ("RaggedBincount", (longs([0, 2, 2, 4]), NUMBERS)),
        ]
        for binary, weights in [
            (True, np.float32([])),
            (False, np.int32([])),
            (False, np.float32([1, 2, 3, 4])),
        ]
    ),
    fails(op("RaggedBincount"), longs([0, 4]), -NUMBERS, np.int64(3), np.float32([])),
]

ROWS = SPLITTING + JOINING + CONVERSION + PATTERNS + UNICODE + COLUMNS
