"""The operators of NumPy's numbers, on plain ones. src/frontend/numpy_numbers.h says when they apply."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy
import torch

from .primitives import assume_unreached, unsupported

_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_DIVISIONS = (operator.truediv, operator.floordiv, operator.mod)
#: The classes of real numbers, each with its dtype.
CLASSES: dict[type, torch.dtype] = {
    numpy.dtype(code).type: getattr(torch, numpy.dtype(code).name) for code in "?bhilqBHILQefd"
}


def classes_for(function: Callable[..., Any], classes: tuple[type, ...]) -> tuple[torch.dtype, type]:
    """The dtype in which NumPy computes, and the class of the result. This runs when compiling."""
    ones = [cls(1) for cls in classes]
    with numpy.errstate(all="ignore"):
        result = function(*ones)
    return CLASSES[type(operator.add(*ones) if function in _COMPARISONS else result)], type(result)


def dtype_for(classes: list[type | None]) -> torch.dtype | None:
    """That of a tensor made of such numbers, unless the default dtype has a say. This runs when compiling."""
    if numpy.float64 in classes:
        return torch.float64
    if float in classes or None in classes:
        return None
    return torch.tensor([cls(1) for cls in classes if cls], device="cpu").dtype


def usual_class(cls: type) -> type:
    return numpy.dtype(cls).type


def holds_float(data: Any) -> bool:
    if isinstance(data, (tuple, list)):
        for item in data:
            if holds_float(item):
                return True
    return isinstance(data, float)


def operate(dtype: torch.dtype, function: Callable[..., Any], *numbers: Any) -> Any:
    if dtype.is_floating_point:
        result = _ON_FLOATS.get(function, function)(*[_round_to(dtype, number) for number in numbers])
        return result if function in _COMPARISONS else _round_to(dtype, result)
    if function in _COMPARISONS:
        return function(*numbers)
    if dtype is torch.bool:
        return not numbers[0] if function is operator.invert else bool(function(*numbers))
    if dtype is torch.int64:
        return _on_integers(function, *numbers)
    if dtype is torch.uint64:
        unsupported("this computes with NumPy's unsigned 64 bits", "Convert the number with int()")
    span = 256**dtype.itemsize
    least = -span // 2 if dtype.is_signed else 0
    for number in numbers:
        if not least <= number < least + span:
            raise OverflowError(f"Python integer {number} out of bounds")
    return (_on_integers(function, *numbers) - least) % span + least


def operate_unless_they_differ(function: Callable[..., Any], *numbers: Any) -> Any:
    """For numbers that may be NumPy's or Python's."""
    a, b = numbers[0], numbers[-1]
    if function in _DIVISIONS:
        differ = b == 0
    elif function is operator.pow:
        differ = (b < 0 and (a == 0 or isinstance(a + b, int))) or (a < 0 and b % 1 != 0)
    else:
        on_flags = function in (operator.add, operator.sub, operator.neg, operator.invert)
        differ = on_flags and isinstance(a, bool) and isinstance(b, bool)
    if differ:
        assume_unreached(
            "NumPy and Python differ on this result, and the number may come from either",
            "Convert what NumPy gives with int(), float() or bool()",
        )
    return function(*numbers)


def _round_to(dtype: torch.dtype, number: float) -> float:
    if dtype is torch.float64:
        return float(number)
    return float(torch.tensor(number, dtype=dtype, device="cpu"))


def _on_integers(function: Callable[..., Any], *numbers: Any) -> Any:
    last = numbers[-1]
    if function in _DIVISIONS and last == 0:
        return 0
    if function is operator.pow and last < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    return int(function(*numbers))


def _divide(a: float, b: float) -> float:
    if b != 0:
        return a / b
    return math.nan if a == 0 else a * math.copysign(math.inf, b)


def _floor_divide(a: float, b: float) -> float:
    return a // b if b != 0 else _divide(a, b)


def _remainder(a: float, b: float) -> float:
    return a % b if b != 0 else math.nan


def _power(a: float, b: float) -> float:
    if b < 0 and a == 0:
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf
    return math.nan if b % 1 > 0 and -math.inf < a < 0 else math.pow(a, b)


_ON_FLOATS: dict[Callable[..., Any], Callable[..., Any]] = {
    operator.truediv: _divide,
    operator.floordiv: _floor_divide,
    operator.mod: _remainder,
    operator.pow: _power,
}
