"""The path that a traced example takes through a program. src/passes/trace_path.h lays it out flat."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import torch

from .. import _core
from .._common.calls import Call
from .._common.compilation import Compilation, state_in
from .._common.copies import copy_with_tensors, without_effects
from .._graphs.context import inlined_copy
from .._graphs.operations import parts_of


class _Followed(NamedTuple):
    whole: _core.Program
    #: Each part of the state that the path was found with, and its version.
    state: list[tuple[Any, Any]]
    flat: _core.Program


class Path:
    """Keeps the example, since it may take another path once the module's mode or state has changed."""

    def __init__(self, example: Call, whole: Compilation) -> None:
        self.example = Call(*_copy((example.args, dict(example.kwargs)), whole, example))
        self._grad_enabled = torch.is_grad_enabled()
        self._latest: _Followed | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_latest": None}

    def follow(self, whole: Compilation) -> Compilation:
        """The flat compilation, for the state as it is now."""
        state = [(part, _version_of(part)) for part in parts_of(list(state_in(whole.sources).values()))][1:]
        if (
            self._latest is None
            or self._latest.whole is not whole.program
            or not _same(self._latest.state, state)
        ):
            log: list[int] = []
            inlined = inlined_copy(whole.program)
            self._run(_core.log_path(inlined, "forward"), whole, self.example, log)
            program = _core.follow_path(inlined, "forward", log)
            _core.copy_overrides(whole.program, program)
            self._latest = _Followed(whole.program, state, program)
        return dataclasses.replace(whole, program=self._latest.flat, running=whole.program)

    def check(self, whole: Compilation, flat: Compilation, call: Call, tolerance: float) -> None:
        want = self._run(whole.program, whole, call)
        try:
            got = self._run(flat.program, flat, call)
            for a, b in zip(_numbers_in(got), _numbers_in(want), strict=True):
                torch.testing.assert_close(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
        except (AssertionError, RuntimeError, ValueError) as error:
            raise _core.CompileError(
                f"the trace does not hold for an input that it was checked on: {error}\n"
                "Use rushlight.script, which keeps every path, or pass check_trace=False."
            ) from None

    def _run(self, program: _core.Program, whole: Compilation, call: Call, *more_state: Any) -> Any:
        """On copies, so that it has no effect."""
        state, args, kwargs = _copy((state_in(whole.sources), call.args, dict(call.kwargs)), whole, call)
        state.update(enumerate(more_state, len(whole.sources)))
        sources = [(state, slot) for slot in range(len(whole.sources) + len(more_state))]
        with without_effects(), torch.set_grad_enabled(self._grad_enabled):
            return _core.Entry(program, "forward", sources, whole.classes)(*args, **kwargs)


def _copy(value: Any, whole: Compilation, call: Call) -> Any:
    functions = filter(callable, (*call.args, *call.kwargs.values()))
    return copy_with_tensors(value, kept=(*whole.classes.values(), *functions))


def _version_of(value: Any) -> int | None:
    return value._version if isinstance(value, torch.Tensor) and not value.is_inference() else None


def _same(old: list[tuple[Any, Any]], new: list[tuple[Any, Any]]) -> bool:
    return len(old) == len(new) and all(a is b and m == n for (a, m), (b, n) in zip(old, new, strict=True))


def _numbers_in(value: Any) -> list[Any]:
    return [part for part in parts_of(value) if isinstance(part, (torch.Tensor, int, float, complex))]
