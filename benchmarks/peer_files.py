"""The files that peers' own tools make of a model, which are kept for later runs."""

import sys
from collections.abc import Callable
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "build" / "peers"


def kept(name: str, make: Callable[[Path], object]) -> Path:
    """A file or folder in FOLDER, which is made if it is missing. It is there whole or not at all."""
    path = FOLDER / name
    if not path.exists():
        print(f"Making {path}", file=sys.stderr, flush=True)
        FOLDER.mkdir(parents=True, exist_ok=True)
        make(partial := path.with_name(f"partial-{name}"))
        partial.rename(path)
    return path
