"""Times the runtime's large kernels beside the libraries that are made for them, and prints a Markdown table.

NumPy and SciPy bring OpenBLAS, pocketfft and x86-simd-sort or Highway, and TensorFlow brings oneDNN. Each
call has only the one op, and each time is the quickest of many.
"""

import os
import time
import timeit
from collections.abc import Callable
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

import numpy as np
import scipy.fft
import scipy.linalg
import tensorflow as tf

import tensorspool

#: A title, the op, its operands, a library, and the same work in it. None is the op as TensorFlow runs it.
Row = tuple[str, Callable[..., Any], list[np.ndarray], str, Callable[..., Any] | None]


def numbers(dtype: Any, *shape: int) -> np.ndarray:
    real, imaginary = np.random.default_rng(0).uniform(-1, 1, (2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def convolve(images: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.nn.conv2d(images, weights, 1, "SAME")


def filter_gradient(images: tf.Tensor, slopes: tf.Tensor) -> tf.Tensor:
    return tf.compat.v1.nn.conv2d_backprop_filter(images, [3, 3, 64, 64], slopes, [1] * 4, "SAME")


def rows() -> list[Row]:
    square, images = numbers(np.float64, 512, 512), numbers(np.float32, 4, 32, 32, 64)
    definite = square @ square.T + np.eye(512)
    products: list[Row] = [
        (
            f"{name} product of 512",
            tf.matmul,
            [numbers(name, 512, 512), numbers(name, 512, 512)],
            "OpenBLAS",
            np.matmul,
        )
        for name in ("float32", "float64", "complex64")
    ]
    return [
        *products,
        (
            "bfloat16 product of 512",
            tf.matmul,
            [square.astype(tf.bfloat16.as_numpy_dtype)] * 2,
            "oneDNN",
            None,
        ),
        (
            "3 x 3 convolution, 64 channels",
            convolve,
            [images, numbers(np.float32, 3, 3, 64, 64)],
            "oneDNN",
            None,
        ),
        ("Its filter's gradient", filter_gradient, [images, images], "oneDNN", None),
        ("Cholesky of 512", tf.linalg.cholesky, [definite], "OpenBLAS", scipy.linalg.lapack.dpotrf),
        ("LU of 512", tf.linalg.lu, [square], "OpenBLAS", scipy.linalg.lapack.dgetrf),
        ("QR of 512", tf.linalg.qr, [square], "OpenBLAS", np.linalg.qr),
        (
            "128 FFTs of 1,024",
            tf.signal.fft,
            [numbers(np.complex64, 128, 1024)],
            "pocketfft",
            lambda x: scipy.fft.fft(x, workers=-1),
        ),
        ("Sort of 65,536", tf.sort, [numbers(np.float32, 65536)], "NumPy's sort", np.sort),
        ("Its `argsort`", tf.argsort, [numbers(np.float32, 65536)], "NumPy's sort", np.argsort),
    ]


def milliseconds(function: Callable[..., Any], operands: list[Any]) -> float:
    time.sleep(0.3)  # The threads of whatever ran before stop spinning.
    return 1e3 * min(timeit.repeat(lambda: function(*operands), number=1, repeat=30))


def main() -> None:
    print("| Milliseconds | Ours | Library | Its time | Our speed-up |\n|---|--:|---|--:|--:|")
    for title, op, operands, library, rival in rows():
        tensors = [tf.constant(each) for each in operands]
        ours = milliseconds(tensorspool.function(op, fallback=False), tensors)
        theirs = milliseconds(rival, operands) if rival else milliseconds(op, tensors)
        print(f"| {title} | {ours:.2f} | {library} | {theirs:.2f} | {theirs / ours:.2f} |")


if __name__ == "__main__":
    main()
