#!/usr/bin/env bash
# Installs what a build needs, so that CMake has only to find it. With `aarch64`, also what that runtime needs.
# Debian 12 has the toolchain as packages. Any other Linux gets it from conda-forge, without root.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/environment.sh

fail() { echo "$*" >&2 && exit 1; }

install_debian_packages() {
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
}

install_conda_packages() {
  local prefix=$dependencies/toolchain list=cmake/conda-packages.txt mlir
  cmp -s $list "$prefix/conda-packages.txt" && return
  command -v micromamba >/dev/null ||
    fail "On this system the toolchain comes from conda-forge. Install micromamba, and run this again."
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge --file $list
  # By address, which leaves out MLIR's shared library: we link its archives, and not every mirror has both.
  mlir=$(micromamba search --json --override-channels --channel conda-forge "mlir=$(sed -n 's/^llvmdev=//p' $list)" |
    "$prefix/bin/python" -c 'import json, sys; print(json.load(sys.stdin)["result"]["pkgs"][0]["url"])')
  micromamba install --yes --quiet --prefix "$prefix" "$mlir"
  cp $list "$prefix"
}

# pip would run each package's setup.py, so unearth fetches them.
fetch_sources() {
  local library package folder checksum
  cmp -s cmake/sources.txt "$dependencies/sources/sources.txt" && return
  python3 -m venv "$scratch/venv"
  "$scratch/venv/bin/pip" install --quiet --disable-pip-version-check unearth==0.19.0
  while read -r library package folder checksum; do
    "$scratch/venv/bin/python" -m unearth --no-binary ${PIP_INDEX_URL:+--index-url "$PIP_INDEX_URL"} \
      --download "$scratch/$library" "$package" >/dev/null
    echo "$checksum" "$scratch/$library"/*.tar.gz | sha256sum --check --quiet
    tar -xf "$scratch/$library"/*.tar.gz -C "$scratch/$library" --strip-components=1 --no-same-owner
    mkdir -p "$scratch/sources"
    mv "$scratch/$library/$folder" "$scratch/sources/$library"
  done < <(grep -v '^#' cmake/sources.txt)
  cp cmake/sources.txt "$scratch/sources"
  rm -rf "$dependencies/sources"
  mv "$scratch/sources" "$dependencies"
}

# Debian's packages for arm64, unpacked: installing them would add an architecture to the whole system.
fetch_aarch64_libraries() {
  local apt archive
  [[ ! -d $dependencies/aarch64 ]] || return 0
  mkdir -p "$scratch/lists/partial"
  apt=(apt-get -qq -o "Dir::Cache=$scratch" -o "Dir::State::Lists=$scratch/lists" -o Dir::State::status=/dev/null
    -o APT::Architecture=arm64 -o APT::Architectures=arm64)
  "${apt[@]}" update
  (cd "$scratch" && "${apt[@]}" download libjpeg62-turbo-dev libpng-dev zlib1g-dev)
  for archive in "$scratch"/*.deb; do dpkg-deb --extract "$archive" "$scratch/aarch64"; done
  mv "$scratch/aarch64" "$dependencies"
}

mkdir -p "$dependencies"
scratch=$(mktemp -d --tmpdir="$dependencies")
trap 'rm -rf "$scratch"' EXIT

if is_debian_12; then
  mapfile -t packages <cmake/debian-packages.txt
  install_debian_packages "${packages[@]}"
else
  install_conda_packages
fi
fetch_sources
if [[ ${1:-} == aarch64 ]]; then
  is_debian_12 || fail "The runtime for aarch64, and so the wheel, is built on Debian 12."
  install_debian_packages g++-aarch64-linux-gnu
  fetch_aarch64_libraries
fi
