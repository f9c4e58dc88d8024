"""The `copy` module."""

from __future__ import annotations

import collections
import copy
import enum
import types
from typing import Any

import torch
from torch import nn

from .primitives import replaces, unsupported

_ATOMS = (types.NoneType, str, int, float, complex, bytes, range, slice, type, enum.Enum)
_SETTINGS = (torch.dtype, torch.device, torch.layout, torch.memory_format, torch.Size)
_FUNCTIONS = (types.FunctionType, types.BuiltinFunctionType)


def _require_plain_state(value: Any) -> None:
    cls: Any = type(value)
    custom = cls.__reduce_ex__ is not object.__reduce_ex__ or cls.__reduce__ is not object.__reduce__
    if custom or hasattr(value, "__setstate__") or isinstance(value, (nn.Module, dict, list, set, tuple)):
        unsupported(
            "this copies an object whose class has a way of its own", "Copy it outside the compiled code"
        )


@replaces(copy.copy)
def shallow_copy(value: Any) -> Any:
    if isinstance(value, (list, dict, set, collections.deque)):
        return value.copy()
    if isinstance(value, (tuple, frozenset, *_ATOMS, *_SETTINGS, *_FUNCTIONS)):
        return value
    if isinstance(value, torch.Tensor):
        return value.detach().requires_grad_(value.requires_grad)
    if hasattr(value, "__copy__"):
        return value.__copy__()
    _require_plain_state(value)
    twin = object.__new__(type(value))
    for name, item in vars(value).items():
        object.__setattr__(twin, name, item)
    return twin


@replaces(copy.deepcopy)
def deep_copy(x: Any, memo: Any = None) -> Any:
    if memo is not None:
        unsupported("deepcopy is given a memo", "Copy it outside the compiled code")
    return _deep_copy(x, [])


def _deep_copy(value: Any, done: list[tuple[Any, Any]]) -> Any:
    """`done` pairs each object with its copy, so that what was shared stays shared."""
    if isinstance(value, (*_ATOMS, *_SETTINGS, *_FUNCTIONS)):
        return value
    if type(value) is tuple:
        return tuple([_deep_copy(item, done) for item in value])
    for original, twin in done:
        if original is value:
            return twin
    if isinstance(value, torch.Tensor):
        if not value.is_leaf:
            raise RuntimeError("Only Tensors created explicitly by the user support the deepcopy protocol")
        twin = value.detach().clone().requires_grad_(value.requires_grad)
        done.append((value, twin))
    elif type(value) is list:
        done.append((value, twin := []))
        twin.extend([_deep_copy(item, done) for item in value])
    elif type(value) is dict:
        done.append((value, twin := {}))
        twin.update([(key, _deep_copy(item, done)) for key, item in value.items()])
    elif type(value) is set:
        done.append((value, twin := set(value)))
    elif isinstance(value, (tuple, list, dict, set)) or hasattr(value, "__deepcopy__"):
        unsupported("this copies an object whose class has a way of its own", "Copy its parts one by one")
    else:
        _require_plain_state(value)
        done.append((value, twin := object.__new__(type(value))))
        for name, item in vars(value).items():
            object.__setattr__(twin, name, _deep_copy(item, done))
    return twin
