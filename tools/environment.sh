# shellcheck shell=bash disable=SC2034
# Sourced: says where tools/dependencies.sh installs, as cmake/Toolchain.cmake does, and puts the toolchain on PATH.
dependencies=${TENSORSPOOL_DEPENDENCIES:-$HOME/.local/share/tensorspool-build}

is_debian_12() { grep -qsx VERSION_CODENAME=bookworm /etc/os-release; }

if is_debian_12; then
  llvm=/usr/lib/llvm-22/bin
else
  llvm=$dependencies/toolchain/bin
  PATH=$llvm:$dependencies/toolchain/libexec/llvm:$PATH
fi
