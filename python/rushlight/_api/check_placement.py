"""`check_placement`. It runs the compiled program on torch's fake tensors, which have no elements."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from .. import _core
from .._common.calls import example_call
from .._common.compilation import Compilation, state_in
from .._common.records import contents_of
from .._files.loaded import LoadedModule
from .._frontend.result import Result
from .._placement.simulation import simulating
from .script import script
from .unit import Method


def check_placement(
    m: Any,
    example_inputs: Any = (),
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    method: str = "forward",
) -> None:
    """Raises a PlacementError at the first operation that would mix devices, and runs no kernel.

    `m` is a module or a function, compiled or not, and `method` may name another of a module's entry points.
    Both arms of a branch on a tensor's elements are examined. It warns of what it could not examine.
    """
    call = example_call(example_inputs, example_kwargs or {})
    assert call is not None
    if isinstance(m, _core.Entry):
        raise TypeError("pass rushlight.check_placement the loaded module, and the method's name as method=")
    if isinstance(m, type) or not callable(m):
        raise TypeError(f"rushlight.check_placement takes a module or a function, not {m!r}")
    compiled: Compilation | Result
    if isinstance(m, LoadedModule):
        name, compiled = method, m._compilation()
    else:
        entry = m if method == "forward" else getattr(m, method)
        entry = entry if isinstance(entry, Method) else script(entry)
        entry = entry if isinstance(entry, Method) else entry._rushlight_call
        name, compiled = entry._name, entry._unit.compile_aside(entry, call)
    state, arguments = state_in(compiled.sources), (*call.args, *call.kwargs.values())
    arguments = tuple((it.fields, it.private) if (it := contents_of(one)) else one for one in arguments)
    with simulating() as guessing:
        gaps = _core.check_placement(
            compiled.program,
            name,
            arguments,
            list(call.kwargs),
            state,
            compiled.classes,
            count_guesses=lambda: guessing.count,
            loaded=isinstance(m, LoadedModule),
        )
    for gap in gaps:
        warnings.warn(f"check_placement did not examine everything: {gap}", stacklevel=2)
