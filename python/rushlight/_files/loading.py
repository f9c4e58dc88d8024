"""`load` and `freeze`, which both give a `LoadedModule`."""

from __future__ import annotations

import os
from collections.abc import Iterable, MutableMapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .. import _core
from .._common.text import printable
from .compiled import Destination, file_method, model_of
from .loaded import LoadedModule, rebuild


def fill_extra_files(
    model: _core.Model, ours: MutableMapping[str, Any] | None, torchs: MutableMapping[str, Any] | None
) -> None:
    """As `load` says of its `extra_files` and its `_extra_files`."""
    if ours is not None:
        ours.update({name: one for name, one in model.extra_files().items() if not ours or name in ours})
    if torchs:
        stored = model.extra_files()
        torchs.update({name: stored.get(name, b"") for name in torchs})


def load(
    f: Destination,
    map_location: str | torch.device | None = None,
    extra_files: MutableMapping[str, Any] | None = None,
    *,
    mmap: bool = False,
    _extra_files: MutableMapping[str, Any] | None = None,
) -> LoadedModule:
    """Reads what `save` wrote, and runs nothing from it. A damaged or foreign file is an ArchiveError.

    `map_location` is the device for every tensor. `extra_files` is filled with the bytes of the files that
    it names, or of all of them if it is empty. `_extra_files` is filled as `torch.jit.load` does: only the
    files that it names, with no bytes for one that is not there.

    With `mmap` the weights are mapped copy-on-write instead of read, so that processes share their memory.
    The file may then be removed, or replaced by `save` to its path, but not overwritten in place.
    """
    device = None if map_location is None else str(torch.device(map_location))
    if isinstance(f, str | os.PathLike):
        model = _core.Model.load(f, device, bool(mmap))
    elif mmap:
        raise ValueError(f"mmap=True takes a path, not {type(f).__name__}")
    else:
        model = _core.Model.read(bytes(file_method(f, "read")()), device)
    fill_extra_files(model, extra_files, _extra_files)
    try:
        module = rebuild(model)
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        problem = printable(str(error))
        raise _core.ArchiveError(
            f"the file is damaged: no module can have its names and state: {problem}"
        ) from error
    if isinstance(f, str | os.PathLike):
        vars(module)["_rushlight_stem"] = Path(f).stem
    return module


def freeze(
    compiled: object, preserved_attrs: Iterable[str] | None = (), optimize_numerics: bool = True
) -> LoadedModule:
    """A snapshot of a compiled module in eval mode, in which weights and settings are constants.

    Batch norms are folded into the layers before them, and weights are packed at first use. What the code
    changes stays state, and so do the attributes and submodules that `preserved_attrs` names, as "fc.bias".
    `optimize_numerics` is `torch.jit.freeze`'s, and changes nothing.
    """
    if isinstance(preserved_attrs, str):
        raise TypeError(f"preserved_attrs is a list of names; write [{preserved_attrs!r}]")
    return rebuild(model_of(compiled, "freeze").freeze(list(preserved_attrs or ())))


def optimize_for_inference(compiled: object, other_methods: Iterable[str] | None = None) -> LoadedModule:
    """`freeze`, under TorchScript's name. Every method is kept, whether or not `other_methods` names it."""
    if isinstance(compiled, nn.Module):
        compiled.eval()
    return freeze(compiled)
