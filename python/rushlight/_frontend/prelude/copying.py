"""The `copy` module."""

from __future__ import annotations

import collections
import copy
import enum
import types
from typing import Any

import torch
from torch import nn

from .primitives import as_parameter, builtin, may_be_new_parameter, replaces, unsupported

_ATOMS = (types.NoneType, str, int, float, complex, bytes, range, slice, type, enum.Enum)
_SETTINGS = (torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size)
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType)
_DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
_CONTAINERS = (list, set, collections.deque, *_DICTS)


def _require_plain_state(value: Any) -> None:
    cls: Any = type(value)
    custom = cls.__reduce_ex__ is not object.__reduce_ex__ or cls.__reduce__ is not object.__reduce__
    custom = custom or cls.__getstate__ is not object.__getstate__ or hasattr(value, "__setstate__")
    if custom or isinstance(value, (nn.Module, tuple, *_CONTAINERS)) or getattr(cls, "__slots__", ()):  # type: ignore[arg-type]
        unsupported(
            "this copies an object whose class has a way of its own", "Copy it outside the compiled code"
        )


def _has_class(value: Any, classes: tuple[type, ...]) -> bool:
    return any(type(value) is one for one in classes)


def _classed_like(tensor: Any, twin: Any) -> Any:
    return as_parameter(twin) if may_be_new_parameter(tensor) and isinstance(tensor, nn.Parameter) else twin


@replaces(copy.copy)
def shallow_copy(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        # Unlike `detach`, it gives a version counter of its own.
        return _classed_like(value, value.data.requires_grad_(value.requires_grad))
    if isinstance(value, (*_ATOMS, *_SETTINGS, *_FUNCTIONS)):
        return value
    if isinstance(value, _CONTAINERS) and _has_class(value, _CONTAINERS):
        return value.copy()
    if hasattr(value, "__copy__"):
        return value.__copy__()
    if isinstance(value, (tuple, frozenset)):
        return value
    _require_plain_state(value)
    twin = object.__new__(type(value))
    for name, item in vars(value).items():
        object.__setattr__(twin, name, item)
    return twin


@replaces(copy.deepcopy)
def deep_copy(x: Any, memo: Any = None) -> Any:
    if memo is not None:
        unsupported("deepcopy is given a memo", "Copy it outside the compiled code")
    if isinstance(x, torch.Tensor):
        return _classed_like(x, builtin("copy.deepcopy", x, type(x) is nn.Parameter))
    return _deep_copy(x, [], builtin("list"))


def _deep_copy(value: Any, done: list[tuple[Any, Any]], tensors: Any) -> Any:
    """What was shared stays shared. `done` pairs each object with its copy, and in `tensors` the run time
    does the same for tensors and their storages."""
    if isinstance(value, (*_ATOMS, *_SETTINGS, *_FUNCTIONS)):
        return value
    if isinstance(value, torch.Tensor):
        return _classed_like(value, builtin("copy.deepcopy_in", value, type(value) is nn.Parameter, tensors))
    if type(value) is tuple:
        return tuple([_deep_copy(item, done, tensors) for item in value])
    for original, twin in done:
        if original is value:
            return twin
    if type(value) is list or type(value) is collections.deque:
        twin = [] if type(value) is list else collections.deque(maxlen=value.maxlen)  # type: ignore[union-attr]
        done.append((value, twin))
        for item in value:
            twin.append(_deep_copy(item, done, tensors))
    elif isinstance(value, dict) and _has_class(value, _DICTS):
        twin = value.copy() if type(value) is not dict else {}
        twin.clear()
        done.append((value, twin))
        for key, item in value.items():
            twin[_deep_copy(key, done, tensors)] = _deep_copy(item, done, tensors)
    elif type(value) is set or type(value) is frozenset:
        members = [_deep_copy(item, done, tensors) for item in value]
        done.append((value, twin := set(members) if type(value) is set else frozenset(members)))
    elif hasattr(value, "__deepcopy__"):
        unsupported("this copies an object whose class has a way of its own", "Copy its parts one by one")
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        twin = type(value)(*[_deep_copy(item, done, tensors) for item in value])
    else:
        _require_plain_state(value)
        done.append((value, twin := object.__new__(type(value))))
        for name, item in vars(value).items():
            object.__setattr__(twin, name, _deep_copy(item, done, tensors))
    return twin
