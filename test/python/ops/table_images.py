"""Changes of colour and of geometry."""

import numpy as np
import tensorflow as tf
from harness import fails, floats, integers, op, row

#: With grays, ties between channels, and values outside [0, 1].
PIXELS = np.concatenate(
    [floats(2, 4, 5, 3, low=-0.2, high=1.2), integers(2, 4, 5, 3, high=3) / np.float32(2)]
)
PIXELS = PIXELS.astype(np.float32)

COLOURS = [
    *(row(op("AdjustHue"), PIXELS, delta) for delta in (0.0, 0.3, -0.45, 1.0)),
    *(row(op("AdjustSaturation"), PIXELS, scale) for scale in (0.0, 0.6, 3.0)),
    *(row(op("AdjustContrastv2"), x, 1.7) for x in (PIXELS, PIXELS[0, :, :, :2], PIXELS[:0])),
    *(row(op(name), abs(PIXELS).astype(dtype)) for name in ("RGBToHSV", "HSVToRGB") for dtype in "fd"),
    *(fails(op(name), floats(2, 2, 4), 0.5) for name in ("AdjustHue", "AdjustSaturation")),
    *(fails(op(name), floats(2, 3), 0.5) for name in ("AdjustHue", "AdjustContrastv2")),
    fails(op("AdjustContrastv2"), PIXELS, [0.5, 1.0]),
]

#: A rotation, a far zoom, a shift by half a pixel, and a view with its horizon inside the image.
TRANSFORMS = np.float32(
    [
        [0.8, -0.6, 2, 0.6, 0.8, -1, 0, 0],
        [7.3, 0, -25, 0, -5.1, 14, 0, 0],
        [1, 0, -0.5, 0, 1, 0.5, 0, 0],
        [1, 0.2, 0, 0, 1, 0, -0.25, 0],
    ]
)


def warp(interpolation="BILINEAR", fill_mode="CONSTANT", version=3):
    return op(f"ImageProjectiveTransformV{version}", interpolation=interpolation, fill_mode=fill_mode)


WARPS = [
    *(
        row(warp(interpolation, fill_mode), images, TRANSFORMS, [6, 7], 9.0)
        for interpolation in ("NEAREST", "BILINEAR")
        for fill_mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
        for images in (PIXELS, integers(4, 1, 3, 1, dtype=np.uint8))
    ),
    row(warp(version=2), floats(2, 3, 3, 2, dtype=tf.float64), TRANSFORMS[:1], [3, 2]),
    fails(warp(), PIXELS, TRANSFORMS[:2], [2, 2], 0.0),
    fails(warp(), PIXELS, TRANSFORMS, [0, 2], 0.0),
]

ROWS = COLOURS + WARPS
