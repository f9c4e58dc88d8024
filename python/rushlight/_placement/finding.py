"""`device_of` and `dtype_of`. Compiled code evaluates these too, so their answers are run-time values."""

from __future__ import annotations

import collections
import dataclasses
import types
from typing import Any, TypeVar, overload

import torch
from torch import Tensor, nn

from .._core import PlacementError

T = TypeVar("T")
Named = list[tuple[str, Tensor]]

_NO_DEFAULT: Any = object()
_MODULE_TABLES = frozenset(vars(nn.Module()))
_MOST_NAMES = 8


def plain_attributes(module: nn.Module) -> list[tuple[str, Any]]:
    return [
        (name, value)
        for name, value in module.__dict__.items()
        if name not in _MODULE_TABLES and (name == "_rushlight_slots" or not name.startswith("_rushlight"))
    ]


def parts_of(value: Any) -> list[tuple[Any, Any]]:
    """The keys and items of a container or record. Any other object is not the module's to look into."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, (list, tuple, collections.deque)):
        return list(enumerate(value))
    if isinstance(value, (Tensor, nn.Module, type)):
        return []
    if isinstance(value, types.SimpleNamespace) or hasattr(value, "_rushlight_record"):
        return list(vars(value).items())
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    return []


def tensors_in(value: Any, name: str, enclosing: tuple[Any, ...] = ()) -> Named:
    if isinstance(value, Tensor):
        return [(name, value)]
    found = []
    if not any(value is outer for outer in enclosing):
        for _, part in parts_of(value):
            found += tensors_in(part, name, (*enclosing, value))
    return found


def registered_tensors(root: nn.Module) -> Named:
    """Parameters, buffers and frozen weights: what `to` moves."""
    found = []
    for path, module in root.named_modules():
        tables: list[Any] = [module._parameters.items(), module._buffers.items()]
        if hasattr(type(module), "_unnamed_slots"):
            tables.append(module._unnamed_slots(frozen=True))
        for table in tables:
            found += [(_join(path, name), tensor) for name, tensor in table if tensor is not None]
    return found


def plain_tensors(root: nn.Module) -> Named:
    found = []
    for path, module in root.named_modules():
        attributes = [(name, value) for name, value in plain_attributes(module) if name != "_rushlight_slots"]
        if hasattr(type(module), "_unnamed_slots"):
            attributes += module._unnamed_slots(frozen=False)
        for name, value in attributes:
            found += tensors_in(value, _join(path, name))
    return found


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def describe_groups(groups: dict[Any, list[str]]) -> str:
    """A line for each group of dotted names. A submodule that is all in one group is named as a whole."""
    owners: dict[str, int] = {}
    for names in groups.values():
        for prefix in {prefix for name in names for prefix in _prefixes(name)}:
            owners[prefix] = owners.get(prefix, 0) + 1
    lines = ""
    for key, names in groups.items():
        shortened: list[str] = []
        for name in names:
            whole = [prefix for prefix in _prefixes(name) if owners[prefix] == 1]
            shortest = whole[0] if whole else name
            if shortest not in shortened:
                shortened.append(shortest)
        more = f" and {len(shortened) - _MOST_NAMES} more" if len(shortened) > _MOST_NAMES else ""
        lines += f"\n  {key}: {', '.join(shortened[:_MOST_NAMES])}{more}"
    return lines


def _prefixes(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def group_by_device(tensors: Named) -> dict[torch.device, list[str]]:
    """Leaves out the CPU tensors with no dimensions, which may sit beside any device."""
    groups: dict[torch.device, list[str]] = {}
    for name, tensor in tensors:
        if tensor.ndim > 0 or not tensor.is_cpu:
            groups.setdefault(tensor.device, []).append(name)
    return groups


def common_device(tensors: Named, subject: str) -> torch.device:
    """There is at least one tensor."""
    first = tensors[0][1].device
    # The usual answer is reached with no container, so that in machine code it costs nothing.
    agree = True
    for _, tensor in tensors:
        agree &= tensor.device == first
    if agree:
        return first
    groups = group_by_device(tensors)
    if len(groups) > 1:
        raise PlacementError(f"{subject} is on more than one device:{describe_groups(groups)}")
    return next(iter(groups))


def group_by_dtype(tensors: Named) -> dict[torch.dtype, list[str]]:
    groups: dict[torch.dtype, list[str]] = {}
    for name, tensor in tensors:
        if tensor.dtype.is_floating_point:
            groups.setdefault(tensor.dtype, []).append(name)
    return groups


def common_dtype(tensors: Named, subject: str) -> torch.dtype | None:
    """None if no tensor is floating."""
    if not tensors:
        return None
    first = tensors[0][1].dtype
    agree = tensors[0][1].is_floating_point()
    for _, tensor in tensors:
        agree &= (tensor.dtype == first) | (not tensor.is_floating_point())
    if agree:
        return first
    groups = group_by_dtype(tensors)
    if len(groups) > 1:
        raise PlacementError(f"{subject} has more than one floating dtype:{describe_groups(groups)}")
    return next(iter(groups), None)


def _name_of(module: nn.Module, verb: str) -> str:
    if not isinstance(module, nn.Module):
        raise TypeError(f"rushlight.{verb} takes a module, not {type(module).__name__}")
    return module._get_name()  # type: ignore[no-any-return]


@overload
def device_of(module: nn.Module) -> torch.device: ...
@overload
def device_of(module: nn.Module, *, default: T) -> torch.device | T: ...
def device_of(module: nn.Module, *, default: Any = _NO_DEFAULT) -> Any:
    """The device of a module's parameters and buffers or, if it has none, of its plain tensor attributes.

    Raises a PlacementError if they are on several, or if there are none and no `default` is given.
    """
    name = _name_of(module, "device_of")
    tensors = registered_tensors(module) or plain_tensors(module)
    if tensors:
        return common_device(tensors, name)
    if default is _NO_DEFAULT:
        raise PlacementError(f"{name} has no tensors, so it is on no device; pass device_of a default=")
    return default


@overload
def dtype_of(module: nn.Module) -> torch.dtype: ...
@overload
def dtype_of(module: nn.Module, *, default: T) -> torch.dtype | T: ...
def dtype_of(module: nn.Module, *, default: Any = _NO_DEFAULT) -> Any:
    """The dtype of a module's floating parameters and buffers or, if it has none, floating plain attributes.

    Raises a PlacementError if they have several, or if there are none and no `default` is given.
    """
    name = _name_of(module, "dtype_of")
    # A cast leaves the frozen tensors that are so marked, such as the scales of quantized weights.
    dtype = common_dtype(
        [one for one in registered_tensors(module) if not one[0].endswith("_keeps_dtype")], name
    )
    if dtype is None:
        dtype = common_dtype(plain_tensors(module), name)
    if dtype is not None:
        return dtype
    if default is _NO_DEFAULT:
        raise PlacementError(f"{name} has no floating tensors, so it has no dtype; pass dtype_of a default=")
    return default
