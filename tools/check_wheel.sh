#!/usr/bin/env bash
# Builds an audited wheel of the last commit into dist/. Then installs it, and the commit by its git URL, each into
# a fresh environment outside the checkout, and there runs both tools and the README's first example.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export TENSORSPOOL_CACHE_DIR=$scratch/cache PIP_DISABLE_PIP_VERSION_CHECK=1
export CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)}
# With the folder that ./dev builds in, ccache has most of it already.
export SKBUILD_BUILD_DIR=build

git clone --quiet "$root" source
awk '/^```/ && inside { exit } inside; /^```python/ { inside = 1 }' source/README.md >example.py
[[ -s example.py ]] || { echo "README.md has no Python example" >&2 && exit 1; }

cat >running_sum.pbtxt <<'GRAPH'
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "axis" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
       attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 0 } } } }
node { name: "sums" op: "Cumsum" input: "x" input: "axis" attr { key: "T" value { type: DT_FLOAT } } }
GRAPH

# Installs from the file or URL $1, and uses it without TensorFlow and then with it.
try_install() {
  python3 -m venv fresh
  fresh/bin/pip install --quiet "$1"
  fresh/bin/python -c 'import numpy; numpy.save("x.npy", numpy.float32([1, 2, 3]))'
  fresh/bin/tensorspool run running_sum.pbtxt x.npy --feed x:0 --fetch sums:0 -o out.npz
  fresh/bin/python -c 'import numpy; assert numpy.load("out.npz")["sums:0"].tolist() == [1, 3, 6]'
  echo 'func.func @main() { return }' | fresh/bin/tensorspool-opt -tf-tensor-list-ops-decomposition | grep -q @main
  fresh/bin/pip install --quiet --no-compile 'tensorspool[tensorflow]'
  fresh/bin/python example.py
  rm -r fresh cache out.npz
  echo "Works when installed from $1"
}

python3 -m venv builder
builder/bin/pip install --quiet auditwheel patchelf
builder/bin/pip wheel --quiet --no-deps --wheel-dir built ./source
PATH=$scratch/builder/bin:$PATH auditwheel repair --wheel-dir audited built/*.whl
wheel=$root/dist/$(basename audited/*.whl)
install -D --mode=644 audited/*.whl "$wheel"

try_install "$wheel"
try_install "git+file://$root"
