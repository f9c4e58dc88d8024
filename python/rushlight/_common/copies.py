"""What it takes to run code and leave no trace: copies of its objects, and a block that has no effects."""

from __future__ import annotations

import contextlib
import copy
import io
import types
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from .thread_state import forked_generators


@contextlib.contextmanager
def without_effects() -> Iterator[None]:
    """Keeps the random generators and the grad mode as they are, and drops what is printed."""
    with (
        forked_generators(),
        torch.set_grad_enabled(torch.is_grad_enabled()),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def copy_with_tensors(value: Any, *, kept: Iterable[object], functions: Iterable[object] = ()) -> Any:
    """A deep copy that shares only the objects in `kept`. Each of `functions` gets variables of its own."""
    memo = {id(one): one for one in kept}
    with _CopyingTensors():
        for function in functions:
            if isinstance(function, types.FunctionType) and function.__closure__ and id(function) not in memo:
                memo[id(function)] = _with_own_variables(function, memo)
        return copy.deepcopy(value, memo)


def copy_with_modules(owner: Any) -> Any:
    """A deep copy. A function gets variables of its own, and copies of the modules that it names."""
    memo: dict[int, object] = {}
    with _CopyingTensors():
        if not isinstance(owner, types.FunctionType):
            return copy.deepcopy(owner, memo)
        named = {name: owner.__globals__.get(name) for name in owner.__code__.co_names}
        modules = {name: one for name, one in named.items() if isinstance(one, torch.nn.Module)}
        return _with_own_variables(owner, memo, {**owner.__globals__, **copy.deepcopy(modules, memo)})


def _with_own_variables(
    function: types.FunctionType, memo: dict[int, object], scope: dict[str, Any] | None = None
) -> types.FunctionType:
    cells = tuple(
        types.CellType(copy.deepcopy(cell.cell_contents, memo)) for cell in function.__closure__ or ()
    )
    twin = types.FunctionType(
        function.__code__, scope or function.__globals__, None, function.__defaults__, cells
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    vars(twin).update(vars(function))
    return twin


class _CopyingTensors(torch.overrides.TorchFunctionMode):
    """Lets `deepcopy` take tensors that are not leaves of the autograd graph."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__:
            return args[0].detach().clone().requires_grad_(args[0].requires_grad)
        return func(*args, **(kwargs or {}))
