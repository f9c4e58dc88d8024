"""Compiled modules: a view of an existing instance, or an instance of a decorated class."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable
from typing import Any, cast

from torch import nn

from .. import _core
from .._common.compilation import Compilation
from .._files.compiled import Compiled
from .._frontend.prelude.primitives import replaces
from .._frontend.signature import Parameter
from .methods import exported_names, has_hooks
from .unit import Method, Unit


class _CompiledMethod:
    """Stands in a class for a method, and gives each instance's compiled one."""

    def __init__(self, owner: type, name: str, function: Callable[..., Any] | None = None) -> None:
        self.owner = owner
        self.name = name
        #: None for the one that comes next in the method resolution order.
        self.function = function

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        # Reached through the class or through `super()`, it is only a step of some other Python code.
        if (
            instance is None
            or next(vars(base)[self.name] for base in type(instance).__mro__ if self.name in vars(base))
            is not self
        ):
            return self.bind_plain(instance, owner)
        if self.name == "forward" and has_hooks(instance):
            return instance._rushlight_unhooked
        return instance._rushlight_unit.methods[self.name]

    @replaces(__get__)
    def bind_plain(self, instance: Any, owner: type | None = None) -> Any:
        if self.function is None:
            return getattr(super(self.owner, owner if instance is None else instance), self.name)
        return self.function if instance is None else types.MethodType(self.function, instance)


class _Lazy:
    """An attribute that is made at its first use, and then kept in the instance's `__dict__`."""

    def __init__(self, make: Callable[[Any], object]) -> None:
        self.make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else vars(instance).setdefault(self.name, self.make(instance))


def _call_of(module: Any) -> Any:
    unit = module._rushlight_unit
    return unit.methods.get("forward") or unit.sibling().add("forward", None)


def _unhooked_forward(module: Any) -> Method:
    unit: Unit = module._rushlight_unit
    return unit.sibling().add("forward", "forward")


_PER_INSTANCE = ("_rushlight_unit", "_rushlight_call", "_rushlight_unhooked")


def _examples_of(unit: Unit) -> dict[str, list[Parameter] | None]:
    return {name: method._parameters for name, method in unit.methods.items()}


def _restore_examples(unit: Unit, examples: dict[str, list[Parameter] | None]) -> None:
    for name, method in unit.methods.items():
        method._parameters = examples.get(name)


class ModuleView(Compiled):
    """A second view of a module: it shares the original's `__dict__`, and its calls are compiled."""

    __slots__ = ()
    __call__ = _core.CallThrough("_rushlight_call")

    _rushlight_unit: Unit

    def _compilation(self) -> Compilation:
        return self._rushlight_unit.current()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        unit = self._rushlight_unit
        return view_of, (unit.owner, _examples_of(unit), unit.options(), type(unit))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """The module's class may have one of its own, which knows nothing of views."""
        remake, arguments = self.__reduce_ex__(None)
        return remake(*copy.deepcopy(arguments, memo))


@functools.lru_cache(maxsize=256)
def _view_class(cls: type[nn.Module], methods: tuple[str, ...]) -> type:
    members = {"__slots__": _PER_INSTANCE, "__module__": cls.__module__, "__doc__": cls.__doc__}
    view: type = type(cls)(cls.__name__, (ModuleView, cls), members)  # type: ignore[misc]
    for name in ("forward", *methods):
        setattr(view, name, _CompiledMethod(view, name))
    return view


def view_of(
    module: nn.Module,
    examples: dict[str, list[Parameter] | None] | None = None,
    options: dict[str, Any] | None = None,
    unit_class: type[Unit] = Unit,
) -> Any:
    """Each method that `examples` names is an entry point, exported or not."""
    unit = unit_class.of_module(module, more_methods=examples or ())
    view: Any = object.__new__(_view_class(cast(Any, type(module)), tuple(unit.methods)))
    object.__setattr__(view, "__dict__", module.__dict__)
    object.__setattr__(view, "_rushlight_unit", unit)
    view._rushlight_unit.restore(options or {})
    object.__setattr__(view, "_rushlight_call", _call_of(view))
    object.__setattr__(view, "_rushlight_unhooked", _unhooked_forward(view))
    _restore_examples(view._rushlight_unit, examples or {})
    return view


class DecoratedModule(nn.Module, Compiled):
    """What `@script` adds to the bases of a module class."""

    __call__ = _core.CallThrough("_rushlight_call")

    _rushlight_unit_class: type[Unit] = Unit
    _rushlight_unit = _Lazy(lambda module: module._rushlight_unit_class.of_module(module))
    _rushlight_call = _Lazy(_call_of)
    _rushlight_unhooked = _Lazy(_unhooked_forward)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _compile_methods(cls)

    def _compilation(self) -> Compilation:
        return self._rushlight_unit.current()  # type: ignore[no-any-return]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name not in _PER_INSTANCE}

    def _replicate_for_data_parallel(self) -> Any:
        replica = super()._replicate_for_data_parallel()  # type: ignore[no-untyped-call]
        for name in _PER_INSTANCE:
            vars(replica).pop(name, None)
        return replica


DecoratedModule.forward = _CompiledMethod(DecoratedModule, "forward")  # type: ignore[assignment]


def _compile_methods(cls: type) -> None:
    for name in ("forward", *exported_names(cls)):
        if isinstance(vars(cls).get(name), types.FunctionType):
            setattr(cls, name, _CompiledMethod(cls, name, vars(cls)[name]))
        elif name != "forward" and name not in vars(cls):
            setattr(cls, name, _CompiledMethod(cls, name))


def decorate_module_class(cls: type[nn.Module]) -> None:
    """Changes the class itself, since `super(Name, self)` in its methods would not survive a subclass."""
    if issubclass(cls, DecoratedModule):
        return
    if cls.__module__.partition(".")[0] == "torch":
        raise TypeError(
            f"{cls.__name__} is torch's own class; pass rushlight.script an instance, or a subclass"
        )
    if cls.__call__ is not nn.Module.__call__:
        raise TypeError(f"{cls.__name__} defines its own __call__; pass rushlight.script an instance of it")
    cls.__bases__ = (DecoratedModule, *cls.__bases__)
    _compile_methods(cls)
