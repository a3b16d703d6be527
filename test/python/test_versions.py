import pathlib
import warnings

import pytest
import tensorflow as tf

import tensorspool
from tensorspool import _versions


def test_an_older_tensorflow_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(tf, "__version__", "2.9.3")
    with pytest.raises(tensorspool.UnsupportedError, match=r"2\.19 to 2\.22, and this is 2\.9\.3"):
        tensorspool.function(tf.exp)
    count = tf.function(lambda: tf.while_loop(lambda n: n < 3, lambda n: [n + 1], [0])[0])
    with (
        pytest.warns(match="no effect.* 2.19 to 2.22"),
        tensorspool.enable(wait=True),
        tensorspool.profile() as profile,
    ):
        assert count() == 3
    assert profile.calls == 0


def test_a_newer_one_gets_a_try_and_one_warning(monkeypatch):
    monkeypatch.setattr(tf, "__version__", "3.0.0-dev20270101")
    with pytest.warns(match="tested with TensorFlow 2.19 to 2.22"):
        assert tensorspool.function(lambda: tf.constant(1) + 1)() == 2
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        tensorspool.function(tf.exp)


def test_the_package_asks_for_the_oldest():
    project = (pathlib.Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert 'tensorflow = ["tensorflow>={}.{}"]'.format(*_versions.OLDEST) in project
