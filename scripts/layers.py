"""Fails if a folder of src/ includes one that it does not use, or if folders stand in a circle.

src/CMakeLists.txt says what each folder uses. Subfolders may include each other, but not in a circle.
"""

from __future__ import annotations

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
#: Other people's headers, and the word that a folder's line needs for them.
OUTSIDE = {"ATen": "TORCH", "c10": "TORCH", "torch": "TORCH", "llvm": "LLVM", "pybind11": "PYTHON"}


def read_folders(source: Path) -> dict[str, set[str]]:
    """What each may include: itself, the folders that it uses and theirs, and the words on its own line."""
    allowed: dict[str, set[str]] = {}
    text = (source / "CMakeLists.txt").read_text(encoding="utf-8")
    for name, words, uses in re.findall(r"^ *rushlight_folder\((\w+)([^)]*?)(?:USES ([^)]*))?\)", text, re.M):
        below = [allowed[used] - set(OUTSIDE.values()) for used in uses.split()]
        allowed[name] = {name, *words.split()}.union(*below)
    return allowed


def includes_of(path: Path) -> list[Path]:
    return [Path(name) for name in re.findall(r'^#include ["<](.+/.+)[">]', path.read_text("utf-8"), re.M)]


def find_problems(source: Path) -> Iterator[str]:
    allowed = read_folders(source)
    uses: dict[Path, set[Path]] = {}
    for path in sorted(path for path in source.rglob("*") if path.suffix in (".h", ".cpp", ".def")):
        name = path.relative_to(source)
        if name.parts[0] not in allowed:
            yield f"{name} is in no folder of CMakeLists.txt"
            continue
        for included in includes_of(path):
            is_ours = (source / included).is_file()
            needed = included.parts[0] if is_ours else OUTSIDE.get(included.parts[0])
            if needed is not None and needed not in allowed[name.parts[0]]:
                yield f"{name} includes {included}, but {name.parts[0]} does not use {needed}"
            if is_ours and included.parent != name.parent:
                uses.setdefault(name.parent, set()).add(included.parent)
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        _, circle = error.args
        yield "these folders include each other in a circle: " + " -> ".join(map(str, reversed(circle)))


def main() -> int:
    problems = list(find_problems(Path(sys.argv[1]) if len(sys.argv) > 1 else SOURCE))
    print("\n".join(problems) or "layers: every folder includes only those that it uses")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
