"""What the evaluator gives, and whether the paths that it refused may be assumed not to be taken."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from . import _core
from ._signature import Call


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

    def state(self) -> dict[int, object]:
        return state_in(self.sources)

    def state_classes(self) -> dict[int, type]:
        return {number: type(value) for number, value in self.state().items()}

    def entry(self, method: str) -> _core.Entry:
        return _core.Entry(self.program, method, self.sources, self.classes, self.guards)

    def check_example(self, method: str, call: Call) -> None:
        """Raises a CompileError if the call takes a path that was refused."""
        if self.refused:
            self._rehearse(method, call)
            if method in self.stuck:
                raise _core.CompileError(self.refused[0][0])

    def check_whole(self, *, has_examples: bool) -> None:
        """With no example, nothing shows that a refused path in the user's own code is not taken."""
        for message, excused in self.refused:
            if self.stuck or not (has_examples or excused):
                raise _core.CompileError(message)

    def _rehearse(self, method: str, call: Call) -> None:
        """Runs the call on copies, so that it has no effect."""
        given = (*self.classes.values(), *filter(callable, (*call.args, *call.kwargs.values())))
        state, args, kwargs = copy_with_tensors((self.state(), call.args, dict(call.kwargs)), kept=given)
        copied = dataclasses.replace(self, sources=[(state, number) for number in range(len(self.sources))])
        with (
            forked_generators(),
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
        ):
            try:
                copied.entry(method)(*args, **kwargs)
            except _core.CompileError:
                raise
            except Exception:
                return  # The real call will raise it too.


def state_in(sources: Sequence[tuple[Any, Any]]) -> dict[int, object]:
    """The value of each slot that has one."""
    values = {}
    for number, (owner, key) in enumerate(sources):
        with contextlib.suppress(KeyError, ValueError):
            values[number] = owner.cell_contents if key is None else owner[key]
    return values


def copy_with_tensors(value: Any, *, kept: Iterable[object]) -> Any:
    """A deep copy that shares only the objects in `kept`."""
    with _CopyingTensors():
        return copy.deepcopy(value, {id(one): one for one in kept})


def forked_generators() -> contextlib.AbstractContextManager[None]:
    devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    return torch.random.fork_rng(devices, device_type="cuda")


class _CopyingTensors(torch.overrides.TorchFunctionMode):
    """Lets `deepcopy` take tensors that are not leaves of the autograd graph."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__:
            return args[0].detach().clone().requires_grad_(args[0].requires_grad)
        return func(*args, **(kwargs or {}))
