"""Restores the missing letters of a sentence, by beam search over a character model.

The search stops at the sentence's end, so its tokens and back-pointers go to growing arrays. One compilation
serves sentences of every length.
"""

import argparse
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

import tensorspool

ALPHABET = " abcdefghijklmnopqrstuvwxyz"
BEAMS = 16
CORPUS = """
the river runs past the old mill and under the stone bridge
in the morning the miller opens the gate and the water turns the wheel
children stand on the bridge and watch the boats go down the river
in the evening the boats come home and the miller closes the gate
"""


def trigram_model(corpus):
    """The log probability of a letter, by the two before it."""
    counts = np.full([len(ALPHABET)] * 3, 0.002, np.float32)
    letters = [ALPHABET.index(letter) for letter in "  " + " ".join(corpus.split())]
    np.add.at(counts, (letters[:-2], letters[1:-1], letters[2:]), 1)
    return tf.constant(np.log(counts / counts.sum(-1, keepdims=True)))


MODEL = trigram_model(CORPUS)


def search(evidence):
    """The likeliest letters, given a row of log likelihoods for each place."""
    letters = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
    parents = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
    scores = tf.one_hot(0, BEAMS, 0.0, -np.inf)
    context = tf.zeros([BEAMS, 2], tf.int32)
    for row in evidence:
        options = scores[:, None] + tf.gather_nd(MODEL, context) + row
        scores, picks = tf.math.top_k(tf.reshape(options, [-1]), BEAMS)
        parent, letter = picks // len(ALPHABET), picks % len(ALPHABET)
        context = tf.stack([tf.gather(context[:, 1], parent), letter], axis=1)
        letters, parents = letters.write(letters.size(), letter), parents.write(parents.size(), parent)

    best = tf.TensorArray(tf.int32, size=letters.size())
    beam = 0
    for place in tf.range(letters.size() - 1, -1, -1):
        best = best.write(place, letters.read(place)[beam])
        beam = parents.read(place)[beam]
    return best.stack(), scores[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = ["the m_ll_r st_nd on t_e br_d_e", "t_e b_a_s c_me d_wn the r_v_r in the _ve_ing"]
    parser.add_argument("sentences", nargs="*", default=defaults, help="a to z and spaces, with _ for a gap")
    sentences = parser.parse_args().sentences
    if not all(sentence and set(sentence) <= set(ALPHABET + "_") for sentence in sentences):
        parser.error("a sentence is made of a to z, spaces and _")

    signature = [tf.TensorSpec([None, len(ALPHABET)])]
    compiled = tensorspool.function(search, input_signature=signature, fallback=False)
    for sentence in sentences:
        evidence = [[0.0 if seen in (letter, "_") else -50.0 for letter in ALPHABET] for seen in sentence]
        letters, score = compiled(tf.constant(evidence))
        print(
            f"{sentence}\n{''.join(ALPHABET[i] for i in letters.numpy())}   (log probability {score:.1f})\n"
        )


if __name__ == "__main__":
    main()
