"""The names that classes have in a program, and a hook on their subclasses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .. import _core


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
