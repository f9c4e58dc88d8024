#!/usr/bin/env bash
# Builds rushlight against the torch that PYTHON has, and runs that Python on the arguments. Outside .venv it
# installs and downloads nothing: a GPU host needs g++, CMake, Ninja, and pybind11, NumPy and pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
for module in torch pybind11 numpy pytest; do
  "$python" -c "import importlib.util, sys; sys.exit(importlib.util.find_spec('$module') is None)" ||
    { echo "$python has no $module; set PYTHON, or run make setup" >&2 && exit 1; }
done

# Where `make setup` has installed it, that only needs to be brought up to date.
if [[ $python == "$PWD"/.venv/* && -e .venv/.rushlight ]]; then
  make --no-print-directory --silent setup
  exec "$python" "$@"
fi

# The time goes to compiling, and a GPU's kernels need no LLVM: hence -O1, and none.
build=$PWD/build/gpu
cmake -S . -B "$build" -G Ninja -DPython_EXECUTABLE="$python" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" \
  -DLLVM_CONFIG=OFF
cmake --build "$build" --parallel "$(nproc)"

rm -rf "$build/site"
mkdir "$build/site"
cp -r python/rushlight "$build/site"
ln -s "$build"/lib/_core*.so "$build/site/rushlight"
PATH=$build/bin:$PATH PYTHONPATH=$build/site${PYTHONPATH:+:$PYTHONPATH} exec "$python" "$@"
