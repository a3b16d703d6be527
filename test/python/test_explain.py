"""`f.explain(...)`."""

import inspect

import tensorflow as tf
from comparing import compiled


def keeps_old_version(values):
    array = tf.TensorArray(tf.float32, size=0, dynamic_size=True, element_shape=[2])  # <b>made</b>
    total = tf.zeros([2])
    for value in values:
        old = array.write(array.size(), value)
        array = old.write(0, total)
        total += old.read(0)
    return array.stack(), total


def place(text):
    lines, first = inspect.getsourcelines(keeps_old_version)
    return f"test_explain.py:{first + next(n for n, line in enumerate(lines) if text in line)}:"


def test_arrays_have_their_line_shape_and_storage():
    text = str(compiled(keeps_old_version).explain(tf.TensorSpec([None, 2])))
    for part in (
        "keeps_old_version",
        place("tf.TensorArray"),
        "float32 [2]",
        "dense",
        "left to TensorFlow: none",
    ):
        assert part in text


def test_a_copy_names_the_update_and_the_later_use():
    def both_versions(values, index):
        old = tf.TensorArray(tf.float32, size=0, dynamic_size=True).unstack(values)
        new = old.write(index, 1.0)
        return new.stack(), old.read(tf.cast(new.read(0), tf.int32))

    text = str(compiled(both_versions).explain(tf.ones(4), tf.constant(1)))
    assert "copied at" in text
    assert text.index("new = old.write") < text.index("old.read(")


def test_html_escapes_the_users_text():
    page = compiled(keeps_old_version).explain(tf.ones([3, 2]))._repr_html_()
    assert "&lt;b&gt;made&lt;/b&gt;" in page
    assert "<b>made" not in page


def test_it_runs_nothing_and_lists_what_would_be_refused():
    count = tf.Variable(0)
    text = str(
        compiled(lambda word: (count.assign_add(1), tf.io.encode_base64(word))).explain(tf.constant("a"))
    )
    assert "EncodeBase64 at test_explain.py" in text
    assert "fallback=False" in text
    assert count.numpy() == 0


def test_stages_on_request():
    stages = list(compiled(keeps_old_version).explain(tf.ones([3, 2])).stages.values())
    assert "tf.TensorListReserve" in stages[0]
    assert "define " in stages[-1]
