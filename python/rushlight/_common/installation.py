"""Where the package's parts are installed."""

import os
from pathlib import Path

import torch

from .. import _core

#: These end in a separator, for `str.startswith`.
PACKAGE_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
TORCH_FOLDER = os.path.join(os.path.dirname(torch.__file__), "")

#: For CMAKE_PREFIX_PATH, so that `find_package(rushlight)` finds this installation.
cmake_prefix_path: str = str(Path(_core.__file__).parent / "lib" / "cmake")
INCLUDE_FOLDER = Path(_core.__file__).parent / "include"
