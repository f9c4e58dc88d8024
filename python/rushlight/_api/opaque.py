"""`rushlight.opaque` and `rushlight.override`: which calls stay one node, and what runs in their place."""

from __future__ import annotations

import copy
import dataclasses
import difflib
import inspect
import numbers
import types
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from torch import nn
from torch.nn.utils import parametrize

from .. import _core
from .._files.compiled import Compiled, compilation_of
from .._frontend.prelude.overrides import call_compiled
from .methods import python_method

T = TypeVar("T")

_marked: weakref.WeakSet[Any] = weakref.WeakSet()
_NO_SETTINGS = frozenset({*vars(nn.Module()), *dir(nn.Module)})


def opaque(obj: T) -> T:
    """Makes each call of a module class or a function one node of the graph, `opaque::Name`.

    A subclass is opaque too, under its own name.
    """
    _marked.add(_class_or_function(obj, "rushlight.opaque takes a module class or a Python function"))
    return obj


def override(compiled: object, name: str, function: Callable[..., Any] | None) -> None:
    """Runs `function(*inputs, **attributes)` in place of each node `opaque::<name>`, as plain Python.

    It changes `compiled` in place, and is not saved. None brings the nodes' own bodies back.
    """
    if function is not None and not callable(function):
        raise TypeError(f"an override is a callable or None, not a {type(function).__name__}")
    compilation = compilation_of(compiled, "override")
    name = name.removeprefix("opaque::")
    _core.require_opaque_name(compilation.program, name)
    _core.set_override(compilation.program, name, function, compilation.classes)
    if compilation.opaque is not None:
        compilation.opaque.override(name, function)


class Opaque:
    """What one compiled object was told with `opaque=` and `override`. It outlasts each compilation."""

    def __init__(self, chosen: Iterable[Any] = ()) -> None:
        self.chosen = list(chosen)
        self._overrides: dict[str, Callable[..., Any] | None] = {}
        self._programs: weakref.WeakKeyDictionary[_core.Program, dict[str, Any]] = weakref.WeakKeyDictionary()
        #: Those of larger models that have this one's nodes in them.
        self._outer_programs: weakref.WeakKeyDictionary[_core.Program, dict[str, Any]] = (
            weakref.WeakKeyDictionary()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Opaque, (self.chosen,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Opaque:
        twin = Opaque(copy.deepcopy(self.chosen, memo))
        twin._overrides = dict(self._overrides)
        return twin

    def choose(self, more: Iterable[Any], root: nn.Module | None) -> bool:
        """Says whether there were any."""
        if isinstance(more, (str, nn.Module)) or not isinstance(more, Iterable):
            raise TypeError("opaque= takes a list of module classes, modules, dotted paths or functions")
        problem = "opaque= takes module classes, modules, dotted paths and Python functions"
        added = [
            one if isinstance(one, (str, nn.Module)) else _class_or_function(one, problem) for one in more
        ]
        if added:
            Selection(root, [*self.chosen, *added])  # It raises for what does not fit.
            self.chosen += added
        return bool(added)

    def override(self, name: str, function: Callable[..., Any] | None) -> None:
        self._overrides[name] = function
        for program, classes in self._programs.items():
            _core.set_override(program, name, function, classes)
        for program, classes in self._outer_programs.items():
            _override_nested_nodes(program, classes)

    def adopt(self, program: _core.Program, classes: dict[str, Any]) -> None:
        """Gives a new compilation the overrides, its own and those of its parts, now and from now on."""
        self._programs[program] = classes
        for name, function in self._overrides.items():
            _core.set_override(program, name, function, classes)
        for node in classes.values():
            for part in node.parts if isinstance(node, _NestedNode) else ():
                part._outer_programs[program] = classes
        _override_nested_nodes(program, classes)

    def as_part(self, method: Any, plain: Callable[..., Any]) -> Callable[..., Any]:
        """What a larger model evaluates for a compiled `method`, which was written as `plain`."""
        if not self.chosen and not _marked:
            return plain
        return types.MethodType(types.MethodType(call_compiled, method), plain)


@dataclasses.dataclass(frozen=True)
class _NestedNode:
    """An opaque node inside a part that was compiled by itself.

    It is listed beside a program's classes, under the key that overrides that one node.
    """

    name: str
    #: The outermost first.
    parts: tuple[Opaque, ...]


def _override_nested_nodes(program: _core.Program, classes: dict[str, Any]) -> None:
    for key, node in classes.items():
        if isinstance(node, _NestedNode):
            functions = (part._overrides.get(node.name) for part in node.parts)
            _core.set_override(program, key, next((f for f in functions if f is not None), None), classes)


def _unit_entered_by(function: Any, first: Any) -> Any:
    """That of the compiled function or module, where a call with this first argument is its entry point."""
    if function is call_compiled:
        return first._unit
    # Either may stand for a run-time value, which has no `__class__` for `isinstance` to read.
    if not issubclass(type(first), Compiled) or type(function) is not types.FunctionType:
        return None
    unit = first._rushlight_unit if hasattr(type(first), "_rushlight_unit") else None
    return unit if unit is not None and function.__name__ in ("_call_impl", *unit.methods) else None


@dataclasses.dataclass(frozen=True)
class Boundary:
    """A function whose call is an opaque node."""

    name: str
    function: Callable[..., Any]
    #: The module that it is a method of, which gives the node its state and settings.
    owner: nn.Module | None
    is_forward: bool

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[tuple[str, Any, bool]] | None:
        """Each argument in the signature's order, with its name and whether it is a default."""
        for follow_wrapped in (True, False):
            signature = inspect.signature(self.function, follow_wrapped=follow_wrapped)
            try:
                given = signature.bind(*args, **kwargs).arguments
            except TypeError:
                continue  # A decorator may take other arguments than what it wraps.
            found: list[tuple[str, Any, bool]] = []
            for name, parameter in signature.parameters.items():
                if parameter.kind is parameter.VAR_POSITIONAL:
                    found += [(f"{name}_{i}", item, False) for i, item in enumerate(given.get(name, ()))]
                elif parameter.kind is parameter.VAR_KEYWORD:
                    found += [(keyword, item, False) for keyword, item in given.get(name, {}).items()]
                else:
                    found.append((name, given.get(name, parameter.default), name not in given))
            return found[self.owner is not None :]
        return None


class Selection:
    """What is opaque during one compilation. src/frontend/opaque.cpp asks it."""

    def __init__(self, root: nn.Module | None, chosen: Iterable[Any]) -> None:
        self._chosen: dict[int, Any] = {id(one): one for one in _marked}
        self._named: dict[str, Any] = {}
        self._own = chosen
        self._parts: set[int] = set()
        self._add(root, chosen)
        modules = list(root.modules()) if root is not None else []
        for module in modules:
            if module is not root:
                self._add_part(module)
        for module in filter(self.covers, modules):
            self._name_of(_class_of(module))
            _forward_of(module)

    def _add(self, root: nn.Module | None, chosen: Iterable[Any]) -> None:
        for one in chosen:
            if isinstance(one, (str, nn.Module)):
                module = _find_module(root, one)
                # A compiled view of it shares this dict.
                self._chosen[id(vars(module))] = module
            else:
                self._chosen[id(one)] = one
                self._name_of(one)

    def _add_part(self, part: Any) -> None:
        """A part that was scripted by itself stays as it was scripted."""
        if id(part) in self._parts:
            return
        self._parts.add(id(part))
        if isinstance(part, _core.Dispatcher):
            unit = part._unit  # type: ignore[attr-defined]
        elif "_rushlight_unit" in getattr(type(part), "__slots__", ()):
            unit = part._rushlight_unit
        else:
            unit = vars(part).get("_rushlight_unit")
        if unit is not None:
            self._add(unit.root, unit.opaque.chosen)

    def _name_of(self, definition: Any) -> str:
        name: str = definition.__name__
        first = self._named.setdefault(name, definition)
        if getattr(first, "__code__", first) is not getattr(definition, "__code__", definition):
            raise ValueError(
                f"{_describe(first)} and {_describe(definition)} would both be opaque::{name}; rename one"
            )
        return name

    def covers(self, module: nn.Module) -> bool:
        return any(id(one) in self._chosen for one in (vars(module), *type(module).__mro__))

    def boundary_of(self, function: Any, receiver: nn.Module | None, first: Any) -> Boundary | None:
        """`first` is the call's first argument, and so is `receiver` if that is a module."""
        if function is call_compiled or isinstance(receiver, Compiled):
            self._add_part(first)
        if receiver is not None and self.covers(receiver) and function is _forward_of(receiver):
            return Boundary(self._name_of(_class_of(receiver)), function, receiver, is_forward=True)
        if id(function) not in self._chosen:
            return None
        if receiver is not None and function.__name__ == "forward":
            return Boundary(self._name_of(_class_of(receiver)), function, receiver, is_forward=True)
        return Boundary(self._name_of(function), function, receiver, is_forward=False)

    def nested_node(self, name: str, calls: list[tuple[Any, Any]]) -> _NestedNode | None:
        """`calls` has the function and the first argument of each call that the node is in, from inside."""
        units = (_unit_entered_by(*call) for call in reversed(calls))
        parts = dict.fromkeys(unit.opaque for unit in units if unit and unit.opaque.chosen is not self._own)
        return _NestedNode(name, tuple(parts)) if parts else None

    @staticmethod
    def setting_names(module: nn.Module) -> list[str]:
        """Its public bools, numbers and strings, and the Nones that may become such."""
        found: dict[str, Any] = {}
        for holder in (*reversed(type(module).__mro__), module):
            found.update(vars(holder))
        return [
            name
            for name, value in found.items()
            if not name.startswith("_") and name not in _NO_SETTINGS and _is_setting(value)
        ]


def _is_setting(value: object) -> bool:
    if isinstance(value, numbers.Integral):
        return -(2**63) <= int(value) < 2**63
    return value is None or isinstance(value, (float, complex, str)) or _is_numpy_number(value)


def _is_numpy_number(value: object) -> bool:
    return isinstance(value, numbers.Number) and type(value).__module__ == "numpy"


def _class_or_function(obj: Any, problem: str) -> Any:
    if isinstance(obj, type) and issubclass(obj, nn.Module):
        return obj
    function = obj._stands_for() if hasattr(type(obj), "_stands_for") else getattr(obj, "__func__", obj)
    if getattr(getattr(function, "__func__", None), "__func__", None) is call_compiled:
        function = function.__self__
    if not isinstance(function, types.FunctionType):
        hint = "; pass a module in opaque=[...]" if isinstance(obj, nn.Module) else ""
        raise TypeError(f"{problem}, not {_describe(obj)}{hint}")
    return function


def _describe(obj: Any) -> str:
    if isinstance(obj, type) or inspect.isroutine(obj):
        return f"{obj.__module__}.{obj.__qualname__}"
    return f"a {type(obj).__name__}"


def _class_of(module: nn.Module) -> type:
    """The class that it was written as, and not one that `script` or `parametrize` derived from that."""
    bases = (base for base in type(module).__mro__ if issubclass(base, nn.Module))
    written = (base for base in bases if "_rushlight_unit" not in vars(base).get("__slots__", ()))
    return next(base for base in written if base.__module__ != parametrize.__name__)


def _forward_of(module: nn.Module) -> Any:
    forward = python_method(module, "forward")
    if not isinstance(forward, types.MethodType) or not isinstance(forward.__func__, types.FunctionType):
        raise _core.CompileError(
            f"a {type(module).__name__} cannot be opaque, because its forward is {_describe(forward)} "
            "and not a method. Wrap it in a module of your own, and make that opaque."
        )
    return forward.__func__


def _find_module(root: nn.Module | None, wanted: str | nn.Module) -> nn.Module:
    modules: dict[str, nn.Module] = (
        dict(root.named_modules(remove_duplicate=False)) if root is not None else {}
    )
    if isinstance(wanted, nn.Module):
        if root is not None and not any(vars(module) is vars(wanted) for module in modules.values()):
            raise ValueError(f"the {type(wanted).__name__} in opaque= is not a submodule of this model")
        return wanted
    if wanted in modules:
        return modules[wanted]
    if root is None:
        raise ValueError(
            f"opaque= names '{wanted}', but a function has no submodules; pass the module itself"
        )
    close = difflib.get_close_matches(wanted, modules, n=5)
    close += [path for path in modules if path.endswith(f".{wanted}") and path not in close][:5]
    hints = [repr(path) for path in close]
    classes = {type(module).__name__ for module in modules.values()}
    hints += [f"the class {name} (not in quotes)" for name in difflib.get_close_matches(wanted, classes)]
    if hints:
        raise ValueError(
            f"opaque= names '{wanted}', which is no submodule. Close matches: {', '.join(hints)}"
        )
    children = ", ".join(repr(name) for name, _ in root.named_children()) or "none"
    raise ValueError(f"opaque= names '{wanted}', which is no submodule. The model's children: {children}")
