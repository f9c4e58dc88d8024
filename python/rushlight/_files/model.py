"""Gathers a compilation and the present values of its Python objects into a `_core.Model`."""

from __future__ import annotations

import collections
import types
from typing import Any

import torch
from torch import nn

from .. import _core
from .._common.compilation import Compilation, state_in
from .._common.tensor_subclasses import is_subclass

Role = _core.Role

_MODULE_INTERNALS = frozenset(vars(nn.Module())) - {"training"}
_SCALARS = (types.NoneType, bool, float, complex, str, torch.dtype, torch.device)
_COLLECTIONS = (tuple, list, set, frozenset, collections.deque, torch.Size)
_DEEPEST_DATA = 8


def _is_data(value: Any, depth: int = 0) -> bool:
    """Whether an attribute that the code never reads is simple enough to keep for hosts to read."""
    kind = type(value)
    if kind is int:
        return bool(-(2**63) <= value < 2**63)
    if kind in (torch.Tensor, nn.Parameter):
        return value.layout is torch.strided and not (value.is_meta or value.is_quantized or value.is_nested)
    if kind in (dict, collections.OrderedDict):
        value = [*value, *value.values()]
    elif kind not in _COLLECTIONS:
        return kind in _SCALARS
    return depth < _DEEPEST_DATA and all(_is_data(item, depth + 1) for item in value)


def _kept(tensors: dict[str, Any]) -> list[str]:
    """An instance of a subclass needs its class. The tensors that the code reads from it are slots."""
    return [name for name, tensor in tensors.items() if not is_subclass(type(tensor))]


class _Gatherer:
    def __init__(self, compilation: Compilation) -> None:
        self.folded = compilation.folded
        self.holder_of = compilation.holder_of
        self.state = state_in(compilation.sources)
        self.size = len(compilation.sources)
        self.indices = {(id(holder), key): slot for slot, (holder, key) in enumerate(compilation.sources)}

    def tree(self, root: nn.Module) -> list[_core.SavedModule]:
        found = list(root.modules())
        numbers = {id(module): number for number, module in enumerate(found)}
        holders = [self.holder_of(module) for module in found]
        return [
            _core.SavedModule(
                holder._get_name(),
                self.attributes(holder),
                [(name, numbers[id(child)]) for name, child in module._modules.items() if child is not None],
            )
            for module, holder in zip(found, holders, strict=True)
        ]

    def attributes(self, module: nn.Module) -> list[_core.SavedAttribute]:
        own = vars(module)
        found = [
            self.attribute(module._parameters, name, Role.PARAMETER) for name in _kept(module._parameters)
        ]
        for name in _kept(module._buffers):
            role = Role.TRANSIENT_BUFFER if name in module._non_persistent_buffers_set else Role.BUFFER
            found.append(self.attribute(module._buffers, name, role))
        for name, value in own.items():
            is_private = name in _MODULE_INTERNALS or name.startswith("_rushlight")
            if (id(own), name) in self.indices or (not is_private and _is_data(value)):
                found.append(self.attribute(own, name, Role.PLAIN))
        return found

    def attribute(self, holder: dict[str, Any], name: str, role: _core.Role) -> _core.SavedAttribute:
        place = (id(holder), name)
        if place in self.indices:
            return _core.SavedAttribute(name, role, self.indices[place])
        if place in self.folded and (role == Role.PLAIN or holder[name] is None):
            role = Role.FOLDED
        self.state[self.size] = holder[name]
        self.size += 1
        return _core.SavedAttribute(name, role, self.size - 1)


def gather(compilation: Compilation, name: str) -> _core.Model:
    """Tensors are shared, not copied. `name` is what a function is called once it is loaded."""
    gatherer = _Gatherer(compilation)
    root = compilation.root
    modules = gatherer.tree(root) if root is not None else [_core.SavedModule(name, [], [])]
    model = _core.Model(
        compilation.program, gatherer.state, compilation.classes, modules, compilation.assumptions
    )
    model.example = compilation.example
    return model
