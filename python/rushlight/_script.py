"""`rushlight.script`: compiled functions and modules, which compile again when they must."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import io
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from . import _core
from ._compiled import Compilation, Compiled
from ._signature import Call, EntryPoint, Parameter, parameters_of


@dataclasses.dataclass
class _Result:
    """What `_core.compile` gives."""

    program: _core.Program
    guards: _core.Guards
    sources: list[tuple[Any, Any]]
    classes: dict[str, Any]
    folded: set[tuple[int, Any]]
    assumptions: list[str]
    #: The message of each path that could not be compiled, and whether it lies in a library.
    refused: list[tuple[str, bool]]
    returns: bool

    def state(self) -> dict[int, object]:
        """The value of each slot that has one."""
        values = {}
        for number, (owner, key) in enumerate(self.sources):
            with contextlib.suppress(KeyError, ValueError):
                values[number] = owner.cell_contents if key is None else owner[key]
        return values

    def state_classes(self) -> dict[int, type]:
        return {number: type(value) for number, value in self.state().items()}


class _Method(_core.Dispatcher):
    """One entry point, with its compilations so far."""

    def __init__(self, callee: Any, attribute: str | None = None) -> None:
        super().__init__(self._on_miss)
        self._callee = callee
        self._attribute = attribute
        self._parameters: list[Parameter] | None = None
        self._latest: _Result | None = None
        self._state_classes: dict[int, type] = {}

    @property
    def _root(self) -> nn.Module | None:
        owner = getattr(self._callee, "__self__", self._callee)
        return owner if isinstance(owner, nn.Module) else None

    def _on_miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _core.Entry:
        return _entry_for(self._compile(Call(args, kwargs)))

    def _prepare(self, call: Call | None) -> _Result:
        result = self._compile(call)
        self.entries.insert(0, _entry_for(result))
        return result

    def _current(self) -> Compilation:
        """The compilation for things as they are now."""
        result = self._latest
        if result is None or not result.guards.hold() or result.state_classes() != self._state_classes:
            result = self._prepare(None)
        return Compilation(
            result.program, result.sources, result.classes, self._root, result.folded, result.assumptions
        )

    def _compile(self, call: Call | None) -> _Result:
        callee, parameters = self._callee, self._parameters
        if call is not None or parameters is None:
            is_module = isinstance(callee, nn.Module)
            hooked = is_module and self._attribute is None and _has_hooks(callee)
            function = getattr(callee, self._attribute or "forward") if is_module else callee
            parameters = parameters_of(function, call, parameters or (), only_given=hooked)
        result = _Result(
            **_core.compile(self._root, [EntryPoint("forward", callee, self._attribute, parameters)])
        )
        _check_refusals(result, call, first=self._parameters is None)
        self._parameters, self._latest, self._state_classes = parameters, result, result.state_classes()
        return result


def _entry_for(result: _Result) -> _core.Entry:
    return _core.Entry(result.program, "forward", result.sources, result.classes, result.guards)


def _has_hooks(module: nn.Module) -> bool:
    everywhere = torch.nn.modules.module
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or everywhere._global_forward_hooks
        or everywhere._global_forward_pre_hooks
    )


def _check_refusals(result: _Result, call: Call | None, *, first: bool) -> None:
    """Raises a CompileError unless the paths that were refused can be assumed not to be taken."""
    if result.refused and call is not None:
        _rehearse(result, call)
    # With no example, nothing shows that a path of the user's own is not taken.
    certain = [
        message
        for message, library in result.refused
        if not result.returns or (call is None and first and not library)
    ]
    if certain:
        raise _core.CompileError(certain[0])


def _rehearse(result: _Result, call: Call) -> None:
    """Runs the call on copies, to see whether it takes a refused path."""
    memo = {id(kept): kept for kept in result.classes.values()}
    with _CopyingTensors():
        state, args, kwargs = copy.deepcopy((result.state(), call.args, dict(call.kwargs)), memo)
    entry = _core.Entry(
        result.program,
        "forward",
        [(state, number) for number in range(len(result.sources))],
        result.classes,
        result.guards,
    )
    with (
        torch.random.fork_rng(devices=[]),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            entry(*args, **kwargs)
        except _core.CompileError:
            raise
        except Exception:
            return  # The real call will raise it too.


class _CopyingTensors(torch.overrides.TorchFunctionMode):
    """Lets `deepcopy` take tensors that are not leaves of the autograd graph."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__deepcopy__:
            return args[0].detach().clone().requires_grad_(args[0].requires_grad)
        return func(*args, **(kwargs or {}))


class ScriptFunction(_Method, Compiled):
    """A compiled function, or other callable that is no module."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        functools.update_wrapper(self, function, updated=())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled {self._callee!r}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> ScriptFunction:
        return self

    def _compilation(self) -> Compilation:
        return self._current()

    def _stands_for(self) -> Any:
        return self._callee


class ScriptModule(Compiled):
    """A second view of a module: it shares the original's `__dict__`, and its calls are compiled."""

    __slots__ = ()

    _rushlight_call: _Method
    _rushlight_forward: _Method

    def _compilation(self) -> Compilation:
        return self._rushlight_call._current()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _view_of, (self._rushlight_call._callee, self._rushlight_call._parameters)


@functools.cache
def _view_class(cls: type[nn.Module]) -> type:
    members = {
        "__slots__": ("_rushlight_call", "_rushlight_forward"),
        "__module__": cls.__module__,
        "__call__": _core.CallThrough("_rushlight_call"),
        "forward": property(lambda self: self._rushlight_forward),
    }
    return type(cls)(cls.__name__, (ScriptModule, cls), members)  # type: ignore[no-any-return,misc]


def _view_of(module: nn.Module, parameters: list[Parameter] | None = None) -> Any:
    view: Any = object.__new__(_view_class(type(module)))
    object.__setattr__(view, "__dict__", module.__dict__)
    object.__setattr__(view, "_rushlight_call", _Method(module))
    object.__setattr__(view, "_rushlight_forward", _Method(module, "forward"))
    view._rushlight_call._parameters = parameters
    return view


def script(obj: Any, example_inputs: Any = None, *, example_kwargs: Mapping[str, Any] | None = None) -> Any:
    """Compiles a function or a module.

    With `example_inputs` (a tuple, or one tensor) or `example_kwargs`, it compiles at once, and has no
    effect on the example, the module's state or the random generator. Otherwise it compiles at the first
    call, or from the annotations when `save`, `freeze`, `explain`, `graph` or `code` needs it.
    """
    if isinstance(obj, type) or not callable(obj):
        raise TypeError(f"rushlight.script takes a function or an instance of nn.Module, not {obj!r}")
    if isinstance(example_inputs, torch.Tensor):
        example_inputs = (example_inputs,)
    if example_inputs is not None and not isinstance(example_inputs, tuple):
        raise TypeError(
            f"example_inputs must be a tuple of arguments or one tensor, not {type(example_inputs).__name__}"
        )
    compiled = (
        obj
        if isinstance(obj, Compiled)
        else _view_of(obj)
        if isinstance(obj, nn.Module)
        else ScriptFunction(obj)
    )
    method = compiled._rushlight_call if isinstance(compiled, ScriptModule) else compiled
    if isinstance(method, _Method) and (example_inputs is not None or example_kwargs is not None):
        method._prepare(Call(example_inputs or (), example_kwargs or {}))
    return compiled
