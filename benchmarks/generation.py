#!/usr/bin/env python3
"""Times `generate` of three models in Transformers 4, and prints a Markdown table.

It needs `pip install 'transformers==4.*'`, and downloads the models from huggingface.co. `generate` runs
eagerly by itself, so every column wraps it in a graph function. tensorspool must give TensorFlow's tokens.
"""

import argparse
import functools
import os
import timeit
from collections.abc import Callable

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="", TF_USE_LEGACY_KERAS="1")

import numpy as np
import tensorflow as tf
import transformers
from report import table

import tensorspool

Case = tuple[Callable[..., tf.Tensor], dict[str, tf.Tensor]]


def from_text(kind: type, name: str, text: str, **options: int) -> Case:
    inputs = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="np")
    generate = functools.partial(kind.from_pretrained(name).generate, max_new_tokens=24, **options)
    return generate, {key: tf.constant(value, tf.int32) for key, value in inputs.items()}


def distilgpt2() -> Case:
    """distilgpt2, greedy"""
    text = "The river runs past the mill, and"
    return from_text(transformers.TFGPT2LMHeadModel, "distilbert/distilgpt2", text, pad_token_id=50256)


def t5() -> Case:
    """t5-small, four beams"""
    text = "translate English to German: The loom stands by the window, and the weaver works until dark."
    return from_text(transformers.TFT5ForConditionalGeneration, "google-t5/t5-small", text, num_beams=4)


def whisper() -> Case:
    """whisper-tiny, greedy, on noise"""
    model = transformers.TFWhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    features = 0.3 * tf.random.stateless_normal([1, 80, 3000], [1, 2])
    return functools.partial(model.generate, max_new_tokens=24), {"inputs": features}


def measure(function: Callable[..., tf.Tensor], inputs: dict[str, tf.Tensor]) -> tuple[float, np.ndarray]:
    tokens = function(**inputs).numpy()
    return min(timeit.repeat(lambda: function(**inputs).numpy(), number=1, repeat=2)), tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", default="", metavar="WORD", help="only models whose name holds this")
    word, rows = parser.parse_args().k, []
    for case in (each for each in (distilgpt2, t5, whisper) if word in each.__name__):
        generate, inputs = case()
        plain, expected = measure(tf.function(generate), inputs)
        xla, _ = measure(tf.function(generate, jit_compile=True), inputs)
        with tensorspool.enable():
            ours, tokens = measure(tf.function(generate), inputs)
        np.testing.assert_array_equal(tokens, expected)
        rows.append(
            [str(case.__doc__), *(f"{each:.2f}" for each in (plain, xla, ours, min(plain, xla) / ours))]
        )
    heading = [
        "Seconds for up to 24 tokens",
        "tf.function",
        "XLA",
        "With `enable()`",
        "Speed-up over the best",
    ]
    print(table(heading, rows))


if __name__ == "__main__":
    main()
