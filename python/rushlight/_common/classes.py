"""Python's classes: their names and kinds in a program, and a hook on their subclasses."""

from __future__ import annotations

import collections
import types
from collections.abc import Callable
from typing import Any

import torch

from .. import _core

#: Python's classes for each kind of the IR that has any. A bool is an int too, so it comes first.
KIND_CLASSES: dict[str, tuple[type, ...]] = {
    "None": (types.NoneType,),
    "ellipsis": (types.EllipsisType,),
    "list": (list, collections.deque),
    "set": (set, frozenset),
    **{one.__name__: (one,) for one in (bool, int, float, complex, str, tuple, dict, slice)},
    **{
        one.__name__: (one,)
        for one in (torch.Tensor, torch.dtype, torch.device, torch.layout, torch.memory_format)
    },
}


def package_of(callee: object) -> str:
    return (getattr(callee, "__module__", None) or "").partition(".")[0]


def class_name(cls: type) -> str:
    if cls.__module__ == "builtins":
        return cls.__name__
    if cls is torch._C._LinAlgError:  # type: ignore[attr-defined]
        return "torch.linalg.LinAlgError"
    if cls is _core.PlacementError:
        return "rushlight.PlacementError"
    qualified = package_of(cls) in ("torch", "collections", "numpy")
    return f"{cls.__module__}.{cls.__name__}" if qualified else cls.__name__


def on_subclass(cls: Any, action: Callable[[Any], None]) -> None:
    """Has `action` run on each class that is derived from `cls` from now on."""
    own = vars(cls).get("__init_subclass__")

    def init_subclass(subclass: Any, /, **options: Any) -> None:
        (own.__get__(None, subclass) if own else super(cls, subclass).__init_subclass__)(**options)
        action(subclass)

    cls.__init_subclass__ = classmethod(init_subclass)
