#!/usr/bin/env bash
# Builds the last commit into the one wheel in dist/, which serves every supported Python.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)}

# With the folders that ./dev uses, ccache has most of it already.
git clone --quiet "$root" "$scratch/source"
cd "$scratch/source"
python3 -m venv .venv
export PATH=$PWD/.venv/bin:$PATH
pip install --quiet auditwheel patchelf scikit-build-core "$(grep -om1 'nanobind==[^"]*' pyproject.toml)"
pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$scratch/built" -C build-dir=build \
  -C cmake.define.TENSORSPOOL_AARCH64=ON .
auditwheel repair --plat "manylinux_2_35_$(uname -m)" --only-plat --wheel-dir "$scratch/audited" "$scratch"/built/*.whl
rm -f "$root"/dist/*.whl
install -D --mode=644 --verbose --target-directory="$root/dist" "$scratch"/audited/*.whl
