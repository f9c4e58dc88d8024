"""Making and converting modules and their parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from .primitives import as_parameter, is_lasting, is_staged, may_be_new_parameter, replaces, unsupported


@replaces(nn.Parameter)
def parameter(data: Any = None, requires_grad: bool = True) -> Any:
    if data is None:
        data = torch.empty(0)
    if not isinstance(data, torch.Tensor):
        raise AttributeError(f"'{type(data).__name__}' object has no attribute 'detach'")
    if torch.overrides.has_torch_function_unary(data):
        unsupported("this makes a Parameter of a subclass of Tensor", "Make it outside the compiled code")
    return as_parameter(data.detach().requires_grad_(requires_grad))


@replaces(nn.Module.__setattr__)
def set_module_attribute(self: Any, name: str, value: Any) -> None:
    """torch's own asks whether a tensor is a Parameter, which most run-time tensors do not record."""
    attributes = self.__dict__
    if may_be_new_parameter(value) and isinstance(value, nn.Parameter):
        _add_parameter(self, name, as_parameter(value))
    elif "_parameters" not in attributes:
        object.__setattr__(self, name, value)
    elif name in self._parameters:
        if value is not None and value is not self._parameters[name]:
            unsupported(f"this rebinds the parameter '{name}'", "Change it in place, under torch.no_grad()")
        self._parameters[name] = value
    elif name in self._modules or isinstance(value, nn.Module):
        if value is not None and not isinstance(value, nn.Module):
            raise TypeError(f"cannot assign '{type(value).__name__}' as child module '{name}'")
        if is_lasting(self) and value is not None and not is_staged(value) and not is_lasting(value):
            _require_bare(value, name)
        if name in attributes:
            del attributes[name]
        self._modules[name] = value
    elif name in self._buffers:
        if value is not None and not isinstance(value, torch.Tensor):
            raise TypeError(
                f"cannot assign '{type(value).__name__}' as buffer '{name}' (torch.Tensor or None expected)"
            )
        self._buffers[name] = value
    else:
        super(nn.Module, self).__setattr__(name, value)


def _require_bare(module: Any, name: str) -> None:
    """Each later call would have to find its parts by name at run time."""
    if module._modules or module._parameters:
        unsupported(f"this makes a new submodule '{name}' for the model to keep", "Make it in __init__")


def _add_parameter(module: Any, name: str, value: Any) -> None:
    if "_parameters" not in module.__dict__:
        raise AttributeError("cannot assign parameters before Module.__init__() call")
    if is_lasting(module):
        unsupported(f"this rebinds the parameter '{name}'", "Change it in place, under torch.no_grad()")
    for table in (module.__dict__, module._buffers, module._modules):
        table.pop(name, None)
    module.register_parameter(name, value)


@replaces(nn.Module._apply)
def apply_to_tensors(self: Any, fn: Callable[[Any], Any], recurse: bool = True) -> Any:
    """Behind `to`, `float` and their kin. On a module of the model they must change nothing."""
    if recurse:
        for child in self.children():
            child._apply(fn)
    for weight in self._parameters.values():
        if weight is not None:
            with torch.no_grad():
                converted = fn(weight)
            if converted is not weight:
                _require_new(self)
                if weight.grad is not None:
                    unsupported("this converts a parameter that has a gradient", "Convert it before")
                weight.data = converted
    for name, buffer in list(self._buffers.items()):
        if buffer is not None and (converted := fn(buffer)) is not buffer:
            _require_new(self)
            self._buffers[name] = converted
    return self


def _require_new(module: Any) -> None:
    if is_lasting(module):
        unsupported("this changes the dtype or device of a module", "Convert it outside the compiled code")


def clear_gradients(parameters: Iterable[Any], set_to_none: bool) -> None:
    """It does not read a gradient that it drops, since a standalone library has none from earlier calls."""
    for weight in parameters:
        if set_to_none:
            weight.grad = None
        elif weight.grad is not None:
            gradient = weight.grad
            (gradient.requires_grad_(False) if gradient.is_leaf else gradient.detach_()).zero_()


@replaces(nn.Module.zero_grad)
def clear_module_gradients(self: Any, set_to_none: bool = True) -> None:
    clear_gradients(self.parameters(), set_to_none)


@replaces(torch._C._nn._parse_to)
def parse_to(*args: Any, **keywords: Any) -> tuple[Any, Any, bool, Any]:
    memory_format = keywords.pop("memory_format", None)
    first = args[0] if args else keywords.get("tensor")
    if isinstance(first, torch.Tensor):
        return first.device, first.dtype, _after_the_target(*args[1:], **keywords), memory_format
    if isinstance(first, torch.dtype):
        return None, first, _after_the_target(*args[1:], **keywords), memory_format
    device, dtype, non_blocking = _from_the_device(*args, **keywords)
    return None if device is None else torch.device(device), dtype, non_blocking, memory_format


def _after_the_target(non_blocking: bool = False, copy: Any = None, *, tensor: Any = None) -> bool:
    if copy is not None:
        raise RuntimeError(".to() does not accept copy argument")
    return non_blocking


def _from_the_device(
    device: Any = None, dtype: Any = None, non_blocking: bool = False, copy: Any = None
) -> tuple[Any, Any, bool]:
    return device, dtype, _after_the_target(non_blocking, copy)
