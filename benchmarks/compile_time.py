#!/usr/bin/env python3
"""Prints how tracing and compiling grow with the number of ops, in seconds of CPU time."""

import argparse
import os
import time
from collections.abc import Callable

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="", TENSORSPOOL_CACHE_DIR="")

import tensorflow as tf

import tensorspool

OPS_PER_LAYER = 7


def unrolled(ops: int) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    def layers(x: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        for layer in range(ops // OPS_PER_LAYER):
            x += tf.tanh(x @ weights + float(layer)) * 0.5
        return x

    return layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", type=int, nargs="*", default=[1250, 5000, 20000])
    options = parser.parse_args()
    print("| Ops | Tensors | Tracing | Compiling |\n|--:|---|--:|--:|")
    for rows, columns in (4, 4), (None, 40):
        specs = [tf.TensorSpec([rows, columns]), tf.TensorSpec([columns, columns])]
        for ops in options.ops:
            function = tensorspool.function(unrolled(ops), autograph=False, input_signature=specs)
            start = time.process_time()
            function.get_concrete_function()
            traced = time.process_time()
            function(tf.ones([4, columns]), tf.ones([columns, columns]))
            print(
                f"| {ops} | `{[rows, columns]}` | {traced - start:.1f} | {time.process_time() - traced:.1f} |"
            )


if __name__ == "__main__":
    main()
