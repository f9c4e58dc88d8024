"""A program together with the Python objects that hold its state, however it was made."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from torch import nn

from .. import _core


class Overrides(Protocol):
    """Remembers `rushlight.override` for the compilations to come."""

    def override(self, name: str, function: Callable[..., Any] | None) -> None: ...


@dataclasses.dataclass
class Compilation:
    """A program, and the Python objects that it stands for."""

    program: _core.Program
    #: Where each slot lives: `(dict, key)` or `(cell, None)`.
    sources: Sequence[tuple[Any, Any]]
    #: The Python object behind each name in the program's class table.
    classes: dict[str, Any]
    #: None for a function.
    root: nn.Module | None
    #: `(id(dict), key)` of each value that was fixed into the code.
    folded: set[tuple[int, Any]]
    #: What the code relies on about Python objects, a sentence each.
    assumptions: list[str]
    #: The dtypes and shapes of the example's arguments, as _graphs/examples.py writes them.
    example: str = ""
    #: None for a loaded file.
    opaque: Overrides | None = None
    #: For a trace: the whole program, which is what a call from Python runs.
    running: _core.Program | None = None
    #: For a module of the tree, the one that holds the state which the program reads.
    holder_of: Callable[[nn.Module], nn.Module] = lambda module: module
    #: What a loaded file came with, and keeps when it is saved again.
    extra_files: dict[str, bytes] = dataclasses.field(default_factory=dict)
    omitted_methods: dict[str, str] = dataclasses.field(default_factory=dict)

    def slot(self, number: int, missing: Any) -> Any:
        """Its present value."""
        holder, key = self.sources[number]
        try:
            return _core.readable(holder.cell_contents if key is None else holder[key])
        except (KeyError, ValueError):
            return missing

    def whole(self) -> Compilation:
        """With every path, where this is a trace that still has them."""
        return dataclasses.replace(self, program=self.running or self.program, running=None)


def state_in(sources: Sequence[tuple[Any, Any]]) -> dict[int, object]:
    """The value of each slot that has one."""
    values = {}
    for number, (owner, key) in enumerate(sources):
        with contextlib.suppress(KeyError, ValueError):
            values[number] = _core.readable(owner.cell_contents if key is None else owner[key])
    return values
