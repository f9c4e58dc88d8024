"""What the evaluator asks about live objects and classes. src/frontend looks these up by name."""

from __future__ import annotations

import collections
import dataclasses
import enum
import fractions
import functools
import inspect
import logging
import pathlib
import re
import types
import typing
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from .._common.classes import class_name, package_of
from .._common.tensor_subclasses import is_subclass
from .attributes import has_marks, marked_kinds
from .markers import is_unused

__all__ = ["class_name", "has_marks", "is_unused", "marked_kinds"]

SCALARS = (str, int, float, complex, frozenset)
IMMUTABLE: tuple[type, ...] = (*SCALARS, bytes, range, slice, tuple, types.MappingProxyType)
IMMUTABLE += (torch.dtype, torch.device, torch.finfo, torch.iinfo, re.Pattern, re.Match, types.CodeType)
IMMUTABLE += (fractions.Fraction, pathlib.PurePath, inspect.Signature, inspect.Parameter, BaseException)
IMMUTABLE += (types.GenericAlias, types.UnionType, types.BuiltinFunctionType, types.MethodType)
IMMUTABLE += (functools.partial,)
#: `Py_TPFLAGS_IMMUTABLETYPE`, which the classes that are written in C have.
_IMMUTABLE_TYPE = 1 << 8
#: A Python module with more public names than this is too large to compile a branch for each.
_MOST_CHOICES = 32


def describe(value: object) -> str:
    if isinstance(value, types.ModuleType):
        return f"module '{value.__name__}'"
    name = inspect.getattr_static(value, "__qualname__", None) and getattr(value, "__qualname__", None)
    name = name or (
        getattr(value, "__qualname__", None) if isinstance(value, type) or inspect.isroutine(value) else None
    )
    if isinstance(name, str):
        module = getattr(value, "__module__", None)
        return f"`{module}.{name}`" if module not in (None, "builtins", "__main__") else f"`{name}`"
    return f"a {type(value).__name__}"


def fields_of(cls: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return (
        tuple(getattr(cls, "_fields", None) or getattr(cls, "__match_args__", ()))
        if issubclass(cls, tuple)
        else ()
    )


def has_own_equality(cls: type) -> bool:
    """Whether its `==` is other than by identity or, for a dataclass, by all of its fields."""
    method = inspect.getattr_static(cls, "__eq__")
    written = isinstance(method, types.FunctionType) and not issubclass(cls, torch.Tensor)
    if not dataclasses.is_dataclass(cls):
        return written
    fields = dataclasses.fields(cls)
    generated = written and method.__code__.co_filename == "<string>" and "__eq__" in vars(cls)
    return not (generated and fields and all(field.compare for field in fields))


def is_immutable(value: object) -> bool:
    return isinstance(value, IMMUTABLE)


def reads_attributes(function: object) -> bool:
    """Whether it looks up attributes of its arguments, of the functions that run when compiling."""
    readers = (dir, str.format, str.format_map, inspect.getattr_static, inspect.getmembers)
    return any(function is reader for reader in readers)


def is_logger(value: object) -> bool:
    return issubclass(type(value), logging.Logger)


def is_plain_tensor(tensor: torch.Tensor) -> bool:
    return type(tensor) in (torch.Tensor, nn.Parameter)


def is_record(value: object) -> bool:
    """Whether an object from the caller is data to copy in, and not one fixed object to stand for."""
    cls = type(value)
    if cls is torch.Generator or is_subclass(cls):
        return True
    if (
        callable(value)
        or isinstance(value, (enum.Enum, types.ModuleType, logging.Logger))
        or not hasattr(value, "__dict__")
    ):
        return False
    return all(
        base is object or base is types.SimpleNamespace or not base.__flags__ & _IMMUTABLE_TYPE
        for base in cls.__mro__
    )


@functools.cache
def interned(value: bytes) -> bytes:
    """At run time bytes are a fixed object, so equal ones must be the same one."""
    return value


def alternatives_to(value: object) -> list[object]:
    if type(value) is bytes:
        return [interned(value)]
    return list(type(value)) if isinstance(value, enum.Enum) else [value]


def parts_of(value: Any) -> list[object]:
    parts = [*dict.keys(value), *dict.values(value)] if isinstance(value, dict) else []
    if isinstance(value, (tuple, list, set, frozenset, collections.deque)):
        parts += value
    return [*parts, *getattr(value, "__dict__", {}).values()]


def plain_scalar(value: Any) -> object:
    """The Python number or string that a NumPy scalar or an instance of a subclass is. None for all else."""
    if (
        package_of(type(value)) == "numpy"
        and getattr(value, "shape", None) == ()
        and not hasattr(value, "__len__")
    ):
        return value.item()
    plain: dict[type, Callable[..., object]] = {int: int.__int__, float: float.__float__, str: str.__str__}
    for base, convert in plain.items():
        if isinstance(value, base):
            return convert(value)
    return None


def dtype_for(cls: type) -> torch.dtype | str | None:
    """What stands for a class among an operator's arguments. `Tensor.type` takes a typed tensor's name."""
    if isinstance(cls, type(torch.FloatTensor)):
        return f"{cls.__module__}.{cls.__name__}"
    return {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}.get(cls)


def flatten_classes(classes: Any) -> tuple[type, ...]:
    if isinstance(classes, tuple) or typing.get_origin(classes) in (typing.Union, types.UnionType):
        parts = classes if isinstance(classes, tuple) else typing.get_args(classes)
        return tuple(cls for part in parts for cls in flatten_classes(part))
    isinstance(None, classes)  # Raises Python's error for what is no class.
    return (typing.get_origin(classes) or classes,)


def tells_tensors_apart(cls: type) -> bool:
    return isinstance(cls, type(torch.FloatTensor)) or (
        cls is not torch.Tensor and issubclass(cls, torch.Tensor)
    )


def attribute_names(value: object, words: set[bytes]) -> tuple[tuple[str, ...], set[str]]:
    """What a name that is known only at run time is taken to be, and the attributes that are left out.

    That is any of the object's own attributes and submodules, unless it has very many; and whatever else it
    has that one of `words` names.
    """
    own = {} if isinstance(value, type) else getattr(value, "__dict__", {})
    names = [name for name in own if not name.startswith("_")]
    if isinstance(value, types.ModuleType) and len(names) > _MOST_CHOICES:
        names = []
    tables = [own.get(table, {}) for table in ("_modules", "_parameters", "_buffers")]
    names += [name for table in tables if issubclass(type(table), dict) for name in table]
    # A new module's table may exist only at run time, where `dir` cannot read it.
    listed = dir(value) if all(issubclass(type(table), dict) for table in tables) else object.__dir__(value)
    seen = (name for name in listed if name.encode() in words)
    chosen = tuple(dict.fromkeys((*names, *seen)))
    return chosen, set(listed).difference(chosen)


def class_restated_by(cls: type) -> type | None:
    """The class that `cls` stands for in the prelude."""
    real = vars(cls).get("__class__") if cls.__module__.startswith("rushlight._frontend.prelude") else None
    return real if isinstance(real, type) else None


def restatement_lacks(cls: type, name: str) -> bool:
    real = class_restated_by(cls)
    return real is not None and hasattr(real, name)
