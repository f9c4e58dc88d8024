"""What the Python spelling of a loaded program calls. _frontend/loaded_source.py writes that spelling."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._common.classes import KIND_CLASSES
from ..._common.stand_ins import ATTRIBUTES_FIELD, Record
from .primitives import builtin, is_staged, unsupported


class _Unbound:
    """What a variable or attribute holds before it is assigned."""


UNBOUND = _Unbound()

_CLASSES = {"Unbound": (_Unbound,), **KIND_CLASSES}


@dataclasses.dataclass(frozen=True)
class Primitive:
    """An operator or built-in of the run time, by the fields of its `callables.Treatment`."""

    treatment: tuple[str, str, str]


class Parameter(NamedTuple):
    name: str
    kinds: str
    classes: tuple[type, ...]
    excluded: tuple[type, ...]
    has_default: bool
    default: Any


@functools.cache
def classes_of(spelled: str) -> tuple[tuple[type, ...], tuple[type, ...]]:
    """For a type of the IR: the classes that its values have, and those that they do not have even so."""
    kinds = spelled.split("|")
    if "Any" in kinds:
        return (object,), (() if "Unbound" in kinds else (_Unbound,))
    if "object" in kinds or "function" in kinds:
        # A loaded module gives an object as a dict, and an enum as its value.
        return (object,), tuple(
            one for kind, some in _CLASSES.items() if kind not in (*kinds, "dict") for one in some
        )
    excluded = (bool,) if "int" in kinds and "bool" not in kinds else ()
    return tuple(one for kind in kinds for one in _CLASSES.get(kind, ())), excluded


def has_kind(value: Any, classes: tuple[type, ...], excluded: tuple[type, ...]) -> bool:
    return isinstance(value, classes) and not isinstance(value, excluded)


def has_class(value: Any, classes: tuple[type, ...], names: tuple[str, ...]) -> bool:
    return isinstance(value, classes) or (isinstance(value, Record) and value.original_class_ in names)


def enter(
    function: Callable[..., Any], parameters: tuple[Parameter, ...], /, *args: Any, **kwargs: Any
) -> Any:
    """Binds a call's arguments, and checks them against what the program was compiled for."""
    values = []
    used = 0
    for index, parameter in enumerate(parameters):
        if index < len(args) or parameter.name in kwargs:
            value = args[index] if index < len(args) else kwargs[parameter.name]
            used += 1
        elif parameter.has_default:
            value = parameter.default
        else:
            raise TypeError(f"missing required argument '{parameter.name}'")
        if "object" not in parameter.kinds and not has_kind(value, parameter.classes, parameter.excluded):
            raise TypeError(
                f"argument '{parameter.name}' is not {parameter.kinds}, which it was compiled for"
            )
        values.append(value)
    if used != len(args) + len(kwargs):
        raise TypeError("a loaded module is given an argument that it does not take")
    return function(*values)


def refuse(problem: str, *args: Any, **kwargs: Any) -> None:
    unsupported(problem, "Call it outside the compiled code")


def load(module: Any, table: str, key: Any, may_lack: bool) -> Any:
    holder = getattr(module, table)
    return holder.get(key, UNBOUND) if may_lack else holder[key]


def store(module: Any, table: str, key: Any, value: Any) -> None:
    getattr(module, table)[key] = value


def mergeable(value: Any) -> Any:
    """The evaluator can join two paths on an exception only once that is a run-time value."""
    if not is_staged(value) and isinstance(value, BaseException):
        return builtin("tuple", (value,))[0]
    return value


def iterate(value: Any) -> Any:
    return tuple(value) if isinstance(value, (dict, set, frozenset)) else value


class _AttributesOf:
    """Those of a container, past any `__getattr__` of its class."""

    def __init__(self, container: Any) -> None:
        object.__setattr__(self, "container_", container)

    def __getattr__(self, name: str) -> Any:
        return object.__getattribute__(self.container_, name)

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self.container_, name, value)


def get_attribute(owner: Any, name: str) -> Any:
    if name == ATTRIBUTES_FIELD:
        return _AttributesOf(owner)
    if isinstance(owner, Record):
        return owner[name]
    # An enum is its value already.
    return owner if name == "value" and isinstance(owner, (int, float, str)) else getattr(owner, name)


def set_attribute(owner: Any, value: Any, name: str) -> None:
    if name == ATTRIBUTES_FIELD:
        # A loaded file returns these classes with their items alone.
        if type(owner) not in (list, set, Record):
            for field, item in vars(value).items():
                object.__setattr__(owner, field, item)
    elif isinstance(owner, Record):
        owner[name] = value
    else:
        setattr(owner, name, value)


def new_object(made: Any, fields: tuple[str, ...], *values: Any) -> Any:
    given = dict(zip(fields, values, strict=True))
    result = made(*given.pop("args", ())) if issubclass(made, BaseException) else made()
    for name, value in given.items():
        setattr(result, name, value)
    return result
