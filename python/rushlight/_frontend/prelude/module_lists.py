"""`Sequential` and `ModuleList` under a slice or an index that is known only at run time."""

from __future__ import annotations

import collections
import operator
from typing import Any

from torch import nn

from .primitives import is_concrete, replaces, unsupported


def _at(container: Any, index: Any) -> Any:
    modules, place = tuple(container._modules.values()), operator.index(index)
    if not -len(modules) <= place < len(modules):
        raise IndexError(f"index {place} is out of range")
    return modules[place]


def _holding(container: Any, base: type, modules: dict[str, nn.Module]) -> Any:
    """`add_module` would look up each name as an attribute."""
    if type(container).__init__ is not base.__init__:  # type: ignore[misc]
        unsupported(
            f"a {type(container).__name__}, which has a constructor of its own, is sliced at run time",
            "Slice a list of its modules",
        )
    part = type(container)()
    object.__setattr__(part, "_modules", modules)
    return part


@replaces(nn.Sequential.__getitem__)
def sequential_item(self: Any, idx: Any) -> Any:
    if not isinstance(idx, slice):
        return _at(self, idx)
    items = tuple(self._modules.items())[idx]
    if is_concrete(idx):
        return type(self)(collections.OrderedDict(items))
    return _holding(self, nn.Sequential, dict(items))


@replaces(nn.ModuleList.__getitem__)
def module_list_item(self: Any, idx: Any) -> Any:
    if not isinstance(idx, slice):
        return self._modules[self._get_abs_string_index(idx)] if is_concrete(idx) else _at(self, idx)
    modules = list(self._modules.values())[idx]
    if is_concrete(idx):
        return type(self)(modules)
    return _holding(self, nn.ModuleList, {str(place): module for place, module in enumerate(modules)})
