"""What the restatement of NumPy is built from. src/frontend/numpy_arrays.h describes a run-time array."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch

from ..._common.arrays import DTYPES
from .primitives import _intrinsic, assume_unreached, treat, unsupported

T = TypeVar("T")

# src/frontend/numpy_arrays.cpp implements these.
class_of_number = _intrinsic("numpy.class_of_number")
fields = _intrinsic("numpy.fields")
fold = _intrinsic("numpy.fold")
is_array = _intrinsic("numpy.is_array")
is_unsure = _intrinsic("numpy.is_unsure")
new = _intrinsic("numpy.new")
routine = _intrinsic("numpy.routine")

#: What NumPy's callables do with run-time values.
MAPPED: dict[object, Callable[..., Any]] = {}
_DTYPE_PAIRS = tuple(DTYPES.items())


def maps(*callees: object) -> Callable[[T], T]:
    def register(mapping: Any) -> Any:
        MAPPED.update((callee, mapping) for callee in callees if callee is not None)
        return mapping

    return register


def maps_method(*names: str, wraps: bool = False) -> Callable[[T], T]:
    """For a method of arrays and scalars, and for the function of that name, which calls it.

    With `wraps`, a tensor's own method does not take NumPy's arguments, and the result is a tensor again.
    """

    def register(mapping: Any) -> Any:
        for name in names:
            maps(getattr(np.ndarray, name, None), getattr(np.generic, name, None))(mapping)
            maps(getattr(np, name, None))(types.MethodType(_wrapping if wraps else _through_method, mapping))
        return mapping

    return register


def _through_method(mapping: Callable[..., Any], data: Any, /, *arguments: Any, **options: Any) -> Any:
    if isinstance(data, torch.Tensor):
        unsupported("NumPy hands this call to the tensor's own method", "Call that, or pass `tensor.numpy()`")
    return mapping(data, *arguments, **options)


def _wrapping(mapping: Callable[..., Any], data: Any, /, *arguments: Any, **options: Any) -> Any:
    result = mapping(data, *arguments, **options)
    return read(result) if isinstance(data, torch.Tensor) else result


def refuse_form(what: str) -> Any:
    return unsupported(
        f"NumPy's {what} cannot be compiled for values that are known only at run time",
        "Write it with tensor operations, or call it outside the compiled code and pass its result in",
    )


def array(tensor: torch.Tensor) -> Any:
    return new(tensor, None, False)


def computed(tensor: torch.Tensor) -> Any:
    """An array, or a scalar if it has no dimensions."""
    return new(tensor, None, True)


def made_anew(constant: Any) -> Any:
    """A copy for each call, of a constant that the program may change."""
    tensor, places, _ = fields(constant, False)
    return new(tensor.cpu().clone(), places, False)


def is_scalar(value: Any) -> Any:
    """Of an array."""
    tensor, places, scalar = fields(value, False)
    return scalar and places is None and tensor.dim() == 0


def read(data: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
    """The elements, which must not be written to or kept."""
    return routine("numpy.asarray", data, dtype)  # type: ignore[no-any-return]


def operands(rule: str, *values: Any) -> Any:
    """Tensors of the dtype in which NumPy computes. They must not be written to or kept."""
    tensors = routine("numpy.operands", rule, *values)
    for value in values:
        if is_unsure(value) and tensors[0].dtype.itemsize < 8 and not isinstance(value, bool):
            assume_unreached(
                "the dtype of this result depends on whether a number is NumPy's or Python's",
                "Convert what NumPy gives with int() or float()",
            )
    return tensors


def as_array(data: Any) -> Any:
    """It shares the memory of an array or a tensor."""
    if not is_array(data):
        return array(read(data))
    return array(read(data).clone()) if is_scalar(data) else data


def viewed(data: Any, view: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """The array that `view` makes of the elements, in the same memory."""
    if not is_array(data):
        return array(view(read(data)))
    tensor, places, scalar = fields(data, True)
    if places is not None:
        return new(tensor, view(places), False)
    if scalar and tensor.dim() == 0:
        return computed(view(tensor.clone()))
    return array(view(tensor))


def _torch_dtype(dtype: Any) -> Any:
    return None if dtype is None else DTYPES.get(np.dtype(dtype), False)


def _unknown_dtype(dtype: Any) -> Any:
    return None if dtype is None else refuse_form("choice of a dtype")


treat("pure", _unknown_dtype, _torch_dtype)


def dtype_for(dtype: Any, default: torch.dtype | None = None) -> Any:
    """torch's for what NumPy takes as a dtype."""
    found = _torch_dtype(dtype)
    if found is False:
        unsupported("torch has no such dtype as this array would have", "Use it with constants only")
    return default if found is None else found


def numpy_dtype(dtype: torch.dtype) -> Any:
    for theirs, ours in _DTYPE_PAIRS:
        if dtype == ours:
            return theirs
    return refuse_form("dtype of this array")


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()
