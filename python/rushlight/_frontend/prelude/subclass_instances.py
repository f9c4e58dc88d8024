"""Finding the instances of subclasses of Tensor among an operator's arguments."""

from __future__ import annotations

import inspect
import types
from typing import Any

import torch

from ..._common.tensor_subclasses import BODY
from .primitives import _intrinsic, is_staged, treat

_C: Any = torch._C

#: Known while compiling: false for a value that may also be something else.
is_subclass_instance = _intrinsic("is_subclass_instance")
_body_of_existing = _intrinsic("body_of_existing")
disable_torch_function = _intrinsic("disable_torch_function")
is_torch_function_enabled = _intrinsic("is_torch_function_enabled")


def body_of(instance: Any) -> Any:
    body = _body_of_existing(instance)
    return object.__getattribute__(instance, BODY) if body is None else body


def _takes_the_instance(cls: type, method: str) -> bool:
    return isinstance(inspect.getattr_static(cls, method), types.FunctionType)


treat("pure", "type", _takes_the_instance)


def call_on_class(instance: Any, method: str, /, *args: Any) -> Any:
    """It is a class method, or in older code a plain one."""
    function = getattr(type(instance), method)
    return function(instance, *args) if _takes_the_instance(type(instance), method) else function(*args)


def instances_among(values: Any) -> tuple[Any, ...]:
    """Also those in the sequences among them."""
    found: tuple[Any, ...] = ()
    for value in values:
        is_sequence = not is_staged(value) and isinstance(value, (tuple, list))
        found += tuple([one for one in (value if is_sequence else (value,)) if is_subclass_instance(one)])
    return found


def deciders_among(values: Any, method: str) -> tuple[Any, ...]:
    """One instance of each class that has this method, in torch's order: a subclass comes before its base."""
    found: tuple[Any, ...] = ()
    for one in instances_among(values):
        own = getattr(type(one), method)
        is_disabled = own is _C._disabled_torch_function_impl or own is _C._disabled_torch_dispatch_impl
        if is_disabled or any(type(other) is type(one) for other in found):
            continue
        bases = [place for place, other in enumerate(found) if issubclass(type(one), type(other))]
        place = bases[0] if bases else len(found)
        found = (*found[:place], one, *found[place:])
    return found
