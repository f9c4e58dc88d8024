"""The special methods and attributes of arrays, and the ways between arrays and tensors."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from ..._common.arrays import DTYPES
from .numpy_calls import ATTRIBUTES, call
from .numpy_elementwise import COMPARISONS
from .numpy_values import (
    array,
    fields,
    is_array,
    is_scalar,
    maps,
    new,
    numpy_dtype,
    read,
    refuse_form,
    routine,
)
from .primitives import is_concrete, replaces, treat

#: The evaluator finds these on an array of either form.
SPECIAL_METHODS: dict[str, Callable[..., Any]] = {}


def _special(name: str, function: Callable[..., Any], mapping: Callable[..., Any] | None) -> None:
    """`function` is what runs on constants, and `mapping` on run-time values."""

    def method(self: Any, /, *arguments: Any) -> Any:
        return call(function, self, *arguments)

    SPECIAL_METHODS[name] = method
    if mapping is not None:
        maps(function)(mapping)


def _maps_special(function: Callable[..., Any], name: str = "") -> Callable[[Any], Any]:
    def register(mapping: Any) -> Any:
        _special(name or f"__{function.__name__}__", function, mapping)
        return mapping

    return register


def _is_operand(value: Any) -> Any:
    kinds = (int, float, complex, tuple, list, range, np.generic)
    return is_array(value) or isinstance(value, kinds)


def _add_operator(name: str, ufunc: np.ufunc, *, arithmetic: bool, reflected: bool = True) -> None:
    function = getattr(operator, f"__{name}__")

    def with_tensor(self: Any, tensor: torch.Tensor, swapped: bool) -> Any:
        if is_scalar(self):
            number = read(self).item()
            return function(tensor, number) if swapped else function(number, tensor)
        if not arithmetic:
            return refuse_form("comparison or bitwise operator between an array and a tensor")
        if swapped:
            return ufunc(tensor, self)
        # NumPy leaves it to the tensor, which takes an array in this one case.
        return np.multiply(tensor.reciprocal(), self) if name == "truediv" else NotImplemented

    def apply(self: Any, other: Any, swapped: bool) -> Any:
        if isinstance(other, torch.Tensor):
            return with_tensor(self, other, swapped)
        if name == "mul" and isinstance(other, (tuple, list)) and is_scalar(self):
            return other * operator.index(self)
        if not _is_operand(other):
            return refuse_form("comparison of an array with this") if ufunc in _EQUALITIES else NotImplemented
        return ufunc(other, self) if swapped else ufunc(self, other)

    def in_place(self: Any, other: Any) -> Any:
        if is_scalar(self) or not _is_operand(other):
            return apply(self, other, False)
        result, target = read(ufunc(self, other)), read(self)
        if not _casts_within_its_kind(result.dtype, target.dtype):
            raise TypeError(f"Cannot cast ufunc output from {result.dtype} to {target.dtype}")
        if result.shape != target.shape:
            raise ValueError("non-broadcastable output operand doesn't match the broadcast shape")
        self[...] = array(result)
        return self

    SPECIAL_METHODS[f"__{name}__"] = lambda self, other: apply(self, other, False)
    if reflected:
        SPECIAL_METHODS[f"__r{name}__"] = lambda self, other: apply(self, other, True)
        SPECIAL_METHODS[f"__i{name}__"] = in_place


def _casts_within_its_kind(source: torch.dtype, target: torch.dtype) -> bool:
    return torch.can_cast(source, target) and (target.is_signed or not source.is_signed)


_EQUALITIES = (np.equal, np.not_equal)
_ARITHMETIC = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "true_divide", "pow": "power"}
_ARITHMETIC |= {"floordiv": "floor_divide", "mod": "remainder", "matmul": "matmul"}
for _name, _long in _ARITHMETIC.items():
    _add_operator(_name, getattr(np, _long), arithmetic=True)
for _name in ("and", "or", "xor"):
    _add_operator(_name, getattr(np, f"bitwise_{_name}"), arithmetic=False)
_add_operator("lshift", np.left_shift, arithmetic=False)
_add_operator("rshift", np.right_shift, arithmetic=False)
for _name, _long in COMPARISONS.items():
    _add_operator(_name, getattr(np, _long), arithmetic=False, reflected=False)
for _name, _long in (("neg", "negative"), ("pos", "positive"), ("abs", "absolute"), ("invert", "invert")):
    _special(f"__{_name}__", getattr(np, _long), None)
SPECIAL_METHODS["__divmod__"] = lambda self, other: (self // other, self % other)


def taken_in_place(target: Any, operand: Any, adds: bool) -> Any:
    """What a tensor or a list is updated with, for an array on the right. None if it gets a new value."""
    if isinstance(target, list) and adds and not is_scalar(operand):
        return list(operand)
    return read(operand).item() if is_scalar(operand) else None


def _only_element(self: Any) -> Any:
    tensor = read(self)
    if tensor.dim() > 0:
        raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
    return tensor.item()


def _convert(convert: Callable[[Any], Any]) -> None:
    name = f"__{convert.__name__}__"
    _special(name, getattr(np.ndarray, name), lambda self: convert(_only_element(self)))


for _class in (int, float, complex):
    _convert(_class)


@_maps_special(np.ndarray.__index__, "__index__")
def _index(self: Any) -> int:
    number = _only_element(self)
    if isinstance(number, bool) or not isinstance(number, int):
        raise TypeError("only integer scalar arrays can be converted to a scalar index")
    return number


@_maps_special(np.ndarray.__bool__, "__bool__")
def _bool(self: Any) -> bool:
    tensor = read(self)
    if tensor.numel() != 1:
        raise ValueError("The truth value of an array with more or less than one element is ambiguous.")
    return bool(tensor)


@_maps_special(np.ndarray.__len__, "__len__")
def _len(self: Any) -> int:
    return len(read(self))


def _round(self: Any, digits: int | None = None) -> Any:
    if not is_scalar(self):
        raise TypeError("type numpy.ndarray doesn't define __round__ method")
    return round(read(self).item()) if digits is None else self.round(digits)


SPECIAL_METHODS["__round__"] = _round
SPECIAL_METHODS["__floor__"] = lambda self: math.floor(_only_element(self))
SPECIAL_METHODS["__ceil__"] = lambda self: math.ceil(_only_element(self))


def _text(self: Any, specification: str = "") -> str:
    tensor = read(self)
    # The shortest digits of a narrower float are not those of its double.
    if tensor.dim() > 0 or (not specification and tensor.dtype in (torch.float16, torch.float32)):
        refuse_form("text for an array")
    return format(tensor.item(), specification)


_special("__str__", np.ndarray.__str__, _text)
_special("__format__", np.ndarray.__format__, _text)
_special("__repr__", np.ndarray.__repr__, None)


def _iterate(self: Any) -> Iterator[Any]:
    for index in range(len(self)):
        yield self[index]


SPECIAL_METHODS["__iter__"] = _iterate
SPECIAL_METHODS["__contains__"] = lambda self, item: bool((self == item).any())


def _parts(index: Any) -> tuple[Any, ...]:
    """NumPy takes for an integer whatever has `__index__`, as a tensor of one element does."""
    return tuple(
        [
            int(part) if isinstance(part, torch.Tensor) and part.numel() == 1 else part
            for part in (index if isinstance(index, tuple) else (index,))
        ]
    )


def _gives_a_copy(self: Any, index: Any) -> bool:
    """Where that is known when compiling, for a constant that may then stay one."""
    return (
        is_concrete(self) and self.ndim == 1 and not isinstance(index, (tuple, slice, type(None), type(...)))
    )


@_maps_special(np.ndarray.__getitem__, "__getitem__")
def _get_item(self: Any, index: Any) -> Any:
    tensor, places, _ = fields(self, False) if _gives_a_copy(self, index) else fields(self, True)
    tensor, places, scalar = routine("numpy.getitem", tensor, places, _parts(index))
    return new(tensor, places, scalar)


def _set_item(self: Any, index: Any, value: Any) -> None:
    if is_scalar(self):
        raise TypeError("a NumPy scalar does not support item assignment")
    tensor, places, _ = fields(self, True)
    routine("numpy.setitem", tensor, places, _parts(index), value)


SPECIAL_METHODS["__setitem__"] = _set_item


def _dtypes_within(classes: Any) -> tuple[bool, tuple[torch.dtype, ...]]:
    """Whether an array is an instance, and the dtypes whose scalars are."""
    within = tuple(ours for theirs, ours in DTYPES.items() if isinstance(theirs.type(0), classes))
    return isinstance(np.zeros(1), classes), within


treat("pure", "isinstance", _dtypes_within)


def is_instance(value: Any, classes: Any) -> Any:
    arrays, dtypes = _dtypes_within(classes)
    if len(dtypes) == 0:
        return arrays and not is_scalar(value)
    return read(value).dtype in dtypes if is_scalar(value) else arrays


def class_of(value: Any) -> Any:
    return value.dtype.type if is_scalar(value) else np.ndarray


ATTRIBUTES.update(
    shape=lambda self: tuple(read(self).shape),
    ndim=lambda self: read(self).dim(),
    size=lambda self: read(self).numel(),
    itemsize=lambda self: read(self).element_size(),
    dtype=lambda self: numpy_dtype(read(self).dtype),
    T=lambda self: self.transpose(),
)


@replaces(torch.from_numpy)
def from_numpy(data: Any, /) -> torch.Tensor:
    if not is_array(data) or is_scalar(data):
        raise TypeError("expected np.ndarray")
    return torch.as_tensor(data, device="cpu")


@replaces(torch.Tensor.numpy)
def to_numpy(self: torch.Tensor, *, force: bool = False) -> Any:
    return array(read(self.detach().cpu().resolve_conj().resolve_neg() if force else self))
