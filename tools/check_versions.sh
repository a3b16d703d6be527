#!/usr/bin/env bash
# Runs the tests that reach into TensorFlow's private modules, under other versions than that of .venv.
# TENSORFLOW_VERSIONS chooses them, and the arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

for version in ${TENSORFLOW_VERSIONS:-2.19 2.22}; do
  environment=build/versions/$version
  [[ -x $environment/bin/python ]] || .venv/bin/python -m venv --without-pip "$environment"
  .venv/bin/python -m pip --python "$environment/bin/python" install --quiet --no-compile \
    "tensorflow-cpu==$version.*" pytest
  echo "TensorFlow $version"
  "$environment/bin/python" -m pytest -q "$@" \
    test/python/test_{dataset_loops,enable,fallback,function,profile,tapes,tools,variables}.py
done
