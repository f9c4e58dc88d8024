"""Finds a module's methods as they were written, behind whatever compiling has put in their place."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from .._frontend.markers import is_exported


def has_hooks(module: nn.Module) -> bool:
    everywhere = torch.nn.modules.module
    own = (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )
    return bool(own or everywhere._global_forward_hooks or everywhere._global_forward_pre_hooks)


def exported_names(cls: type) -> Iterator[str]:
    names = dict.fromkeys(
        name for base in cls.__mro__ for name, value in vars(base).items() if is_exported(value)
    )
    # TorchScript had the methods for pickling exported, so that it could save a module.
    return (name for name in names if name not in ("forward", "__getstate__", "__setstate__"))


def python_method(owner: Any, name: str) -> Callable[..., Any]:
    """The method as it was written, whether or not its class is compiled."""
    found = inspect.getattr_static(owner, name)
    while hasattr(found, "bind_plain"):
        if found.function is not None:
            return found.function.__get__(owner)  # type: ignore[no-any-return]
        order = type(owner).__mro__
        found = next(vars(base)[name] for base in order[order.index(found.owner) + 1 :] if name in vars(base))
    return found if name in vars(owner) else found.__get__(owner, type(owner))  # type: ignore[no-any-return]
