#!/usr/bin/env bash
# Installs conda-forge's llama.cpp in a folder.
set -euo pipefail
folder=$(realpath -m "${1:?name a folder}")

conda=$(command -v micromamba mamba conda | head -n 1) || true
if [[ -z $conda ]]; then
  echo "Installing llama.cpp needs micromamba, mamba or conda, and none is on the PATH. Install one, or make" \
    "$folder a link to a folder that has llama.cpp's bin, include and lib." >&2
  exit 1
fi
"$conda" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge 'llama.cpp=9222=cpu*'
