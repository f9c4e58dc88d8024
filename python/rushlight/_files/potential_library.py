"""Links an interatomic potential as a shared library with the interface of rushlight/potential.h."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from .._common.installation import INCLUDE_FOLDER
from .building import build

#: The examples are only what the code is tuned for.
INPUTS = ["int64[atoms=512]", "int64[2,edges=24000]", "float64[edges,3]", "bool[atoms]"]


def c_compiler() -> list[str]:
    command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    if shutil.which(command[0]) is None:
        raise FileNotFoundError(
            f"linking a shared library needs a C compiler, and {command[0]!r} is not found"
        )
    return command


def write_library(compiled: object, path: Path, description: str, target: str | None) -> None:
    """Renames it into place, since a running simulation may have the old one mapped."""
    with tempfile.TemporaryDirectory(dir=path.absolute().parent) as name:
        folder = Path(name)
        build(compiled, folder, INPUTS, name="learnt", target=target)
        (folder / "description.inc").write_text(",".join(map(str, description.encode() + b"\0")) + "\n")
        sources = [Path(__file__).with_suffix(".c"), folder / "liblearnt.a"]
        options = ["-O2", "-shared", "-fPIC", "-Wl,--exclude-libs,ALL", f"-I{folder}", f"-I{INCLUDE_FOLDER}"]
        command = [*c_compiler(), *options, *map(str, sources), "-lm", "-o", str(folder / "learnt.so")]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            raise RuntimeError(f"{command[0]} could not link {path}:\n{result.stderr}")
        (folder / "learnt.so").replace(path)
