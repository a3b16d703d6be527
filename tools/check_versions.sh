#!/usr/bin/env bash
# Runs a slice of the tests, which reach into TensorFlow's private modules, under other versions than those of .venv.
# TENSORFLOW_VERSIONS and PYTHON_VERSIONS choose them, and --all takes every one. --brief runs fewer tests.
# Other arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
export PIP_DISABLE_PIP_VERSION_CHECK=1
tests=(test/python/test_{dataset_loops,enable,enable_graphs,fallback,function,profile,tapes,tools,variables}.py)
case ${1:-} in
--all) TENSORFLOW_VERSIONS="2.19 2.20 2.21 2.22" PYTHON_VERSIONS="3.10 3.11 3.12 3.13" && shift ;;
--brief) tests=(test/python/test_{enable,function,tools}.py) && shift ;;
esac

# The checkout's module serves one Python, so the others get the wheel.
[[ -z ${PYTHON_VERSIONS:-} ]] || [[ -n $(find dist -name '*.whl' -newermt "$(git log -1 --format=%ci)" 2>/dev/null) ]] ||
  tools/build_wheel.sh

for python in ${PYTHON_VERSIONS:-own}; do
  for tensorflow in ${TENSORFLOW_VERSIONS:-2.19 2.22}; do
    [[ $python-$tensorflow != 3.13-2.19 ]] || continue # TensorFlow has no such wheel.
    environment=build/versions/$python-$tensorflow
    interpreter=python$python options=()
    [[ $python != own ]] || interpreter=.venv/bin/python
    install() { .venv/bin/python -m pip --python "$environment/bin/python" install --quiet --no-compile "$@"; }
    [[ -x $environment/bin/python ]] || "$interpreter" -m venv --without-pip "$environment"
    install "tensorflow==$tensorflow.*" "numpy<2.5" pytest # TensorFlow cannot be imported with a later NumPy.
    if [[ $python != own ]]; then
      install --force-reinstall --no-deps dist/*.whl nanobind-backend
      options=(-o pythonpath=)
    fi
    echo "$("$environment/bin/python" --version), TensorFlow $tensorflow"
    env -u PYTHONPATH "$environment/bin/python" -m pytest -q "${options[@]}" "$@" "${tests[@]}"
  done
done
