#!/usr/bin/env bash
# Builds with sanitizers, apart from the usual build, and runs tests. `./dev sanitize` calls this.
set -euo pipefail
cd "$(dirname "$0")/.."
sanitizers=${1:-address,undefined}
folder=$PWD/build/${sanitizers//,/-}
package=$folder/package/tensorspool

cmake -S . -B "$folder" -G Ninja -DTENSORSPOOL_TESTS=ON -DPython_EXECUTABLE="$PWD/.venv/bin/python" \
  -DTENSORSPOOL_SANITIZE="$sanitizers" -DTENSORSPOOL_PACKAGE_DIR="$package"
build() { ninja -C "$folder" -j "${JOBS:-$(nproc)}" "$@"; }

# LLVM's prebuilt libraries do not mark their memory as its headers do.
export ASAN_OPTIONS=allow_user_poisoning=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
build runtime_tests
"$folder/test/runtime_tests" --gtest_brief=1
# ThreadSanitizer needs all of a process to be instrumented, which Python and TensorFlow are not.
[[ $sanitizers != thread ]] || exit 0

build tensorspool-opt tensorspool_python
.venv/bin/lit -sv --param package="$package" test/lit

cp python/tensorspool/*.py "$package"
export ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0:alloc_dealloc_mismatch=0:new_delete_type_mismatch=0
tests=(test/python/test_{errors,generated_code,rewrites,tapes,array_arguments,xla}.py)
# AddressSanitizer ends the process where `new` would throw.
tests+=(-k "not would_not_fit_in_memory")
LD_PRELOAD="$(clang++-22 -print-file-name="libclang_rt.asan-$(uname -m).so") libstdc++.so.6" \
  PYTHONPATH=$folder/package .venv/bin/python -m pytest -q --capture=sys -o pythonpath="$folder/package" "${tests[@]}"
