"""`rushlight.script`."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import nn

from .._common.calls import example_call
from .._common.classes import on_subclass
from .._common.compilation import Compilation
from .._files.compiled import Compiled
from .._frontend import twins
from .._frontend.prelude.primitives import replaces
from .modules import decorate_module_class, view_of
from .unit import Method, Unit


class ScriptFunction(Method, Compiled):
    """A compiled function, or other callable that is no module."""

    _unit_class: type[Unit] = Unit

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(self._unit_class(function), "forward", None)
        self._unit.methods["forward"] = self
        functools.update_wrapper(self, function, updated=())

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    @replaces(__get__)
    def _bind_plain(self, instance: object, owner: type | None = None) -> Any:
        return self._unit.owner if instance is None else types.MethodType(self._unit.owner, instance)

    def __repr__(self) -> str:
        return f"<compiled {self._unit.owner!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name where it has taken its function's name, as a decorator's result does."""
        named = vars(inspect.getmodule(self._unit.owner) or types).get(getattr(self, "__qualname__", ""))
        return self.__qualname__ if named is self else (type(self), (self._unit.owner,), self._unit.options())

    def __setstate__(self, options: dict[str, Any]) -> None:
        self._unit.restore(options)

    def _compilation(self) -> Compilation:
        return self._unit.current()


def _decorate_plain_class(cls: type) -> None:
    """Its public methods are compiled when Python calls them, with the instance as an argument."""

    def compile_methods(one: type) -> None:
        for name, member in list(vars(one).items()):
            public = name == "__call__" or not name.startswith("_")
            if (
                public
                and isinstance(member, types.FunctionType)
                and not inspect.isgeneratorfunction(inspect.unwrap(member))
            ):
                setattr(one, name, ScriptFunction(member))

    compile_methods(cls)
    on_subclass(cls, compile_methods)


def _unit_of(obj: Any) -> Unit | None:
    if not isinstance(obj, Compiled):
        return None
    return obj._unit if isinstance(obj, ScriptFunction) else getattr(obj, "_rushlight_unit", None)


def another_view(obj: Any) -> Any:
    """So that what was scripted already stays as it is."""
    unit = _unit_of(obj)
    if unit is None:
        return view_of(obj) if isinstance(obj, nn.Module) else obj
    if isinstance(obj, ScriptFunction):
        again = ScriptFunction(unit.owner)
        again._unit.make_opaque(unit.opaque.chosen)
        return again
    view = view_of(unit.owner, dict.fromkeys(unit.methods))
    view._rushlight_unit.make_opaque(unit.opaque.chosen)
    return view


def script(
    obj: Any,
    example_inputs: Any = None,
    *,
    example_kwargs: Mapping[str, Any] | None = None,
    opaque: Iterable[Any] = (),
) -> Any:
    """Compiles a function or a module. As a decorator, it also takes a module class or a plain class.

    With `example_inputs` (a tuple, or one tensor) or `example_kwargs`, it compiles at once, and has no
    effect on the example, the module's state or the random generator. Otherwise it compiles at the first
    call, or from the annotations when `save`, `freeze`, `explain`, `graph` or `code` needs it.

    `opaque` lists module classes, modules, dotted paths of modules or functions that each stay one node.
    """
    example = example_call(example_inputs, example_kwargs)
    if isinstance(obj, type):
        if example is not None:
            raise TypeError("a class takes no example; pass it to rushlight.script with an instance")
        if opaque:
            raise TypeError("a class takes no opaque=; pass it to rushlight.script with an instance")
        (decorate_module_class if issubclass(obj, nn.Module) else _decorate_plain_class)(obj)
        return obj
    if not callable(obj):
        raise TypeError(f"rushlight.script takes a function, a module or a class, not a {type(obj).__name__}")
    if twins.is_scripted(obj):
        obj = twins.as_compiled(obj)
    if not isinstance(obj, Compiled):
        obj = view_of(obj) if isinstance(obj, nn.Module) else ScriptFunction(obj)
    elif (unit := _unit_of(obj)) is not None and unit.may_run_python:
        obj = another_view(obj)
    method = obj if isinstance(obj, ScriptFunction) else getattr(obj, "_rushlight_call", None)
    if isinstance(method, Method):
        method._unit.make_opaque(opaque)
    elif opaque:
        raise ValueError("a loaded or frozen module has no source in which to make anything opaque")
    if example is not None and isinstance(method, Method):
        method._unit.compile_for(method, example)
    return obj
