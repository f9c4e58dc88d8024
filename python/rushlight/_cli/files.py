"""Opens the files that a command names."""

from __future__ import annotations

import os

from .. import _core
from .._common.progress import progress
from .._files import load
from .._files.loaded import LoadedModule
from .terminal import CommandError


def load_model(path: str, device: str | None, *, mmap: bool) -> LoadedModule:
    with progress(f"loading {path}"):
        return load(path, device, mmap=mmap)


def require_method(model: LoadedModule, name: str) -> None:
    names = model._compilation().program.method_names
    if reason := model._rushlight_code.omitted_methods.get(name):
        raise CommandError(_core.omitted_method_message(name, reason))
    if name not in names:
        raise CommandError(f"the file has no method '{name}'; pass --method with one of: {', '.join(names)}")


def require_another_file(source: str, target: str) -> None:
    if os.path.exists(target) and os.path.samefile(source, target):
        raise CommandError(f"{target} is the file that is being read; write to another")
