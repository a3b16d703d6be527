import tensorflow as tf
from edge_values import COMPLEXES, each_op, with_gradients
from harness import fails, floats, op, row

LENGTHS = (1, 2, 3, 8, 12, 17, 34, 45, 143, 400, 512, 1009)


def spectrum(*shape, dtype=tf.complex64):
    return floats(*shape, dtype=dtype)


ROWS = [
    *(row(each_op("FFT", "IFFT"), spectrum(2, length)) for length in LENGTHS),
    *(row(op("RFFT"), floats(2, length), [length]) for length in LENGTHS),
    *(row(op("IRFFT"), spectrum(2, length // 2 + 1), [length]) for length in LENGTHS),
    *(row(each_op("FFT", "IFFT"), spectrum(length, dtype=tf.complex128)) for length in (56, 19)),
    # Enough lines to be transformed side by side, with some left over.
    *(row(each_op("FFT", "IFFT"), spectrum(11, length)) for length in LENGTHS),
    *(row(op("RFFT"), floats(11, length), [length]) for length in LENGTHS),
    *(
        row(op("IRFFT", Treal=tf.float64), spectrum(7, length // 2 + 1, dtype=tf.complex128), [length])
        for length in LENGTHS
    ),
    row(op("RFFT", Tcomplex=tf.complex128), floats(38, dtype=tf.float64), [38]),
    row(op("IRFFT", Treal=tf.float64), spectrum(20, dtype=tf.complex128), [38]),
    *(
        row(each_op("FFT2D", "IFFT2D", "FFT3D", "IFFT3D"), spectrum(2, 3, 4, 5, dtype=dtype))
        for dtype in COMPLEXES
    ),
    row(op("FFT"), spectrum(300, 64)),
    *(row(op("FFT"), spectrum(*shape)) for shape in ((0, 4), (4, 0))),
    row(op("RFFT"), floats(0, 8), [8]),
    row(op("RFFT"), floats(3, 10), [6]),
    row(op("IRFFT"), spectrum(3, 10), [6]),
    *(row(op("RFFT2D"), floats(2, 5, 6), lengths) for lengths in ([5, 6], [4, 5])),
    *(row(op("IRFFT2D"), spectrum(2, 5, 4), lengths) for lengths in ([5, 6], [4, 5])),
    row(op("RFFT3D"), floats(3, 4, 6), [3, 4, 6]),
    row(op("IRFFT3D"), spectrum(3, 4, 4), [2, 4, 6]),
    row(with_gradients(lambda x: tf.abs(tf.signal.rfft(x, [16]))), floats(2, 12), needs="unknown_dims"),
    row(
        lambda x: tf.signal.inverse_stft(tf.signal.stft(x, 16, 8), 16, 8), floats(2, 64), needs="unknown_dims"
    ),
    row(tf.signal.dct, floats(2, 10), needs="unknown_dims"),
    fails(op("RFFT"), floats(2), [4], message="at least 4"),
    fails(op("IRFFT"), spectrum(2), [8]),
    fails(op("FFT2D"), spectrum(4)),
]
