"""Where the parts that C and C++ hosts build against are installed."""

from pathlib import Path

from . import _core

#: For CMAKE_PREFIX_PATH, so that `find_package(rushlight)` finds this installation.
cmake_prefix_path: str = str(Path(_core.__file__).parent / "lib" / "cmake")
