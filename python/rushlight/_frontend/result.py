"""What the evaluator gives, and whether the paths that it refused may be assumed not to be taken."""

from __future__ import annotations

import dataclasses
from typing import Any

from .. import _core
from .._common.compilation import state_in


@dataclasses.dataclass
class Result:
    """What `_core.compile` gives."""

    program: _core.Program
    guards: _core.Guards
    sources: list[tuple[Any, Any]]
    classes: dict[str, Any]
    folded: set[tuple[int, Any]]
    assumptions: list[str]
    #: The message of each path that could not be compiled, and whether it needs no example.
    refused: list[tuple[str, bool]]
    #: The methods that have no path that returns.
    stuck: list[str]
    #: Whether a path ends in an error that a gap of ours could have caused.
    doubtful: bool
    #: What compiling took: passes over the program, and statements and expressions in all of them.
    passes: int
    steps: int

    def state(self) -> dict[int, object]:
        return state_in(self.sources)

    def holds(self) -> bool:
        """Whether it is still right for the Python objects, and for what their state holds now."""
        return self.guards.hold() and self.entry(self.program.method_names[0]).fits_state

    def entry(self, method: str) -> _core.Entry:
        return _core.Entry(self.program, method, self.sources, self.classes, self.guards)

    def check_whole(self, *, has_examples: bool) -> None:
        """With no example, nothing shows that a refused path in the user's own code is not taken."""
        for message, excused in self.refused:
            if self.stuck or not (has_examples or excused):
                raise _core.CompileError(message)
