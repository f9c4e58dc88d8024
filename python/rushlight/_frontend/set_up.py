"""Calls that register hooks for good on first use. src/frontend/set_up.h says why Python makes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .objects import describe

#: The calls travel among a compilation's classes, under names that no class can have.
_PREFIX = "@@"


def note(classes: dict[str, Any], function: Callable[..., None], arguments: tuple[Any, ...]) -> str:
    """Keeps the call, and gives the name by which its refusal knows it."""
    name = f"{describe(function)} (set-up {sum(key.startswith(_PREFIX) for key in classes) + 1})"
    classes[_PREFIX + name] = function, arguments
    return name


def run_named_in(error: Exception, classes: dict[str, Any], done: set[tuple[int, ...]]) -> bool:
    """Makes the call that the error names, unless it is among those `done`. Gives whether it did."""
    for key, entry in classes.items():
        if key.startswith(_PREFIX) and key.removeprefix(_PREFIX) in str(error):
            function, arguments = entry
            identity = tuple(map(id, (function, *arguments)))
            if identity not in done:
                done.add(identity)
                function(*arguments)
                return True
    return False
