"""Runs an example on copies, so that what would go wrong with it goes wrong when compiling."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _core
from .._common.calls import Call
from .._common.compilation import state_in
from .._common.copies import copy_with_modules, copy_with_tensors, without_effects
from .result import Result

#: Enough to reach what a program does in its loops, and few enough that a long simulation is not run twice.
_TURNS = 1000
_running_eagerly = contextvars.ContextVar("running_eagerly", default=False)


@dataclasses.dataclass(frozen=True)
class Rehearsal:
    result: Result
    method: str
    call: Call
    #: The module or function, and how to get from it, or from a copy, what eager would call.
    owner: Any
    eager_callee: Callable[[Any], Callable[..., Any]]

    def check(self) -> None:
        """Raises a CompileError if the call takes a refused path, or raises an error that eager does not."""
        error = self._error_of_compiled()
        if isinstance(error, _core.CompileError):
            raise error
        if error is not None and self._eager_returns():
            raise _core.CompileError(
                "the compiled code raises an error on the example, and eager PyTorch does not. That is a gap "
                "in rushlight: write the line below another way, and please report it.\n"
                + "".join(traceback.format_exception_only(error)).rstrip()
            )
        if self.result.refused and self.method in self.result.stuck:
            raise _core.CompileError(self.result.refused[0][0])

    def warms_a_library(self, refusal: Exception) -> bool:
        """A library may start a thread or make a lock on first use, and never again. So where the example is
        refused inside one, it runs in eager, on copies. Gives whether that has changed what was compiled."""
        in_library = any(excused and message in str(refusal) for message, excused in self.result.refused)
        return in_library and self._eager_returns() and not self.result.guards.hold()

    def _copies(self) -> tuple[dict[int, object], tuple[Any, ...], dict[str, Any]]:
        given = (self.result.state(), self.call.args, dict(self.call.kwargs))
        functions = [one for one in (*self.call.args, *self.call.kwargs.values()) if callable(one)]
        kept = list(self.result.classes.values())
        try:
            return copy_with_tensors(given, kept=kept, functions=functions)  # type: ignore[no-any-return]
        except Exception:
            return copy_with_tensors(given, kept=kept + functions)  # type: ignore[no-any-return]

    def _error_of_compiled(self) -> Exception | None:
        try:
            run = self._prepare()
        except Exception:
            if self.result.refused:
                raise
            return None  # There is no room for copies, or an argument cannot have one.
        try:
            # Only a refused path is worth running the whole of a long call for.
            if not _core.trial_run(run, _TURNS) and self.result.refused:
                self._prepare()()
        except Exception as error:
            return error
        return None

    def _prepare(self) -> Callable[[], None]:
        state, args, kwargs = self._copies()
        sources = [(state, number) for number in range(len(self.result.sources))]
        entry = dataclasses.replace(self.result, sources=sources).entry(self.method)

        def run() -> None:
            output = sys.stdout
            # The code may have been compiled for that very stream.
            with (
                without_effects(),
                contextlib.redirect_stdout(sys.stdout if self.result.guards.hold() else output),
            ):
                entry(*args, **kwargs)

        return run

    def _eager_returns(self) -> bool:
        # Eager calls compiled code in its turn where a class or a function is decorated.
        if _running_eagerly.get():
            return False
        token = _running_eagerly.set(True)
        try:
            state, args, kwargs = self._copies()
            with _replaced(self.result.sources, state), without_effects():
                self.eager_callee(copy_with_tensors(self.owner, kept=state.values()))(*args, **kwargs)
        except Exception:
            return False
        finally:
            _running_eagerly.reset(token)
        return True


def eager_on_copies(owner: Any, eager_callee: Callable[[Any], Any], call: Call) -> Callable[[], None]:
    """Two calls, since the second may take other paths, through what the first has cached."""
    twin = copy_with_modules(owner)
    calls = [copy_with_tensors(call, kept=()) for _ in range(2)]

    def run() -> None:
        with without_effects():
            for one in calls:
                eager_callee(twin)(*one.args, **one.kwargs)

    return run


@contextlib.contextmanager
def _replaced(sources: Sequence[tuple[Any, Any]], values: dict[int, object]) -> Iterator[None]:
    """Puts other values in the slots, for the state that a copy of the owner would share with it."""

    def fill(state: dict[int, object]) -> None:
        for number, (holder, key) in enumerate(sources):
            if key is None and number in state:
                holder.cell_contents = state[number]
            elif number in state:
                holder[key] = state[number]
            elif key is not None:
                holder.pop(key, None)

    present = state_in(sources)
    fill(values)
    try:
        yield
    finally:
        fill(present)
