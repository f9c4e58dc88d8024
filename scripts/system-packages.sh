#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that building and testing need, or prints the line that does.
# Its arguments are more packages, in whose names LLVM stands for its version.
set -euo pipefail
more=("$@")

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu. Building needs CMake, Ninja, Python's headers, nlohmann-json, xxHash," \
    "and Clang and LLVM 19 or newer with their development files; going on as if they were installed." >&2
  exit 0
fi

installed() { [[ $(dpkg-query -W -f='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }
offered() { installed "$1" || [[ $(LC_ALL=C apt-cache policy "$1" 2>/dev/null) =~ Candidate:\ [0-9] ]]; }

# first_offered PATTERN VERSION...: the first version for which apt has the package, or else 19.
first_offered() {
  for version in "${@:2}"; do
    if offered "${1/VERSION/$version}"; then echo "$version" && return; fi
  done
  echo 19
}

# The tests link standalone libraries for Arm.
cross=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
[[ $(uname -m) == aarch64 ]] && cross=()

find_missing() {
  local llvm tidy
  llvm=$(first_offered llvm-VERSION-dev 19 20 21 22)
  # From version 21, clang-tidy passes over system headers, which makes it several times faster.
  tidy=$(first_offered clang-tidy-VERSION 22 21 20 19)
  missing=()
  for package in build-essential ccache cmake ninja-build python3-dev python3-venv \
    nlohmann-json3-dev libxxhash-dev zlib1g-dev libzstd-dev graphviz gfortran \
    "clang-$llvm" "libclang-rt-$llvm-dev" "lld-$llvm" "llvm-$llvm-dev" "clang-format-$llvm" "clang-tidy-$tidy" \
    qemu-user valgrind puredata-core puredata-dev lammps liblammps-dev "${cross[@]}" "${more[@]/LLVM/$llvm}"; do
    installed "$package" || missing+=("$package")
  done
}

find_missing
((${#missing[@]})) || exit 0

if ((EUID == 0)); then
  as_root=()
elif sudo -n true 2>/dev/null; then
  as_root=(sudo -n)
else
  printf 'Some system packages are missing. Run this, then try again:\n\n  %s\n\n' \
    "sudo apt-get update && sudo apt-get install -y ${missing[*]}" >&2
  exit 1
fi

"${as_root[@]}" apt-get update -q
find_missing
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -q --no-install-recommends "${missing[@]}"
