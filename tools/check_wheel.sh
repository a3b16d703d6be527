#!/usr/bin/env bash
# Installs the wheel in dist/ into fresh environments outside the checkout, beside the oldest and the newest
# TensorFlow, and there runs both tools and the README's example. It needs python3.10 and python3.13.
# With --brief, it checks only the Python and TensorFlow of .venv.
# Another argument is installed in place of the wheel, such as git+file://$PWD.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
pairs=("python3.10 2.19" "python3.13 2.22")
[[ ${1:-} != --brief ]] || { pairs=("$root/.venv/bin/python 2.21") && shift; }
package=${1:-$(ls "$root"/dist/*.whl)}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export TENSORSPOOL_CACHE_DIR=$scratch/cache PIP_DISABLE_PIP_VERSION_CHECK=1

awk '/^```/ { inside = 0 } inside; /^```python/ { inside = 1 }' "$root/README.md" >example.py
awk '/^```/ { inside = 0 } inside; /^```output/ { inside = 1 }' "$root/README.md" >expected
[[ -s example.py && -s expected ]] || { echo "README.md has no Python example" >&2 && exit 1; }

cat >running_sum.pbtxt <<'GRAPH'
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "axis" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
       attr { key: "value" value { tensor { dtype: DT_INT32 int_val: 0 } } } }
node { name: "sums" op: "Cumsum" input: "x" input: "axis" attr { key: "T" value { type: DT_FLOAT } } }
GRAPH

check() {
  "$1" -m venv fresh
  # TensorFlow 2.22 cannot be imported with the newest NumPy.
  fresh/bin/pip install --quiet --no-compile "tensorflow==$2.*" "numpy<2.5"
  fresh/bin/pip freeze >before
  fresh/bin/pip install --quiet "$package"
  fresh/bin/pip install --quiet 'tensorspool[tensorflow]'
  if fresh/bin/pip freeze | grep -vxFf - before; then
    echo "Installing tensorspool changed those packages" >&2 && exit 1
  fi
  fresh/bin/python -c 'import numpy; numpy.save("x.npy", numpy.float32([1, 2, 3]))'
  fresh/bin/tensorspool run running_sum.pbtxt x.npy --feed x:0 --fetch sums:0 -o out.npz
  fresh/bin/python -c 'import numpy; assert numpy.load("out.npz")["sums:0"].tolist() == [1, 3, 6]'
  echo 'func.func @main() { return }' | fresh/bin/tensorspool-opt -tf-tensor-list-ops-decomposition | grep -q @main
  fresh/bin/python -W error:tensorspool example.py | diff - expected
  rm -r fresh cache out.npz
  echo "Works on $1 beside TensorFlow $2"
}

for pair in "${pairs[@]}"; do check "${pair% *}" "${pair##* }"; done
