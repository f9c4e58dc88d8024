"""A few of NumPy's functions, on run-time numbers. Where `math` raises they give a NaN or an infinity."""

from __future__ import annotations

import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .numpy_values import class_of_number
from .primitives import treat, unsupported

_LARGEST_EXPONENT = math.log(1.7976931348623157e308)
#: Every float from here on is a whole number.
_WHOLE = 2.0**52


def _as_numpy_number(number: Any, cls: type, /) -> Any:
    """See src/frontend/numpy_numbers.h."""
    return number


def _as_python_number(number: Any, /) -> Any:
    return number


treat("container", "__as_numpy_number__", _as_numpy_number)
treat("container", "__as_python_number__", _as_python_number)


def _as_numpy_float(number: Any) -> Any:
    return _as_numpy_number(number, np.float64)


def is_plain_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and class_of_number(value) in (None, np.float64, np.int64)


def _unless_a_bool(number: Any) -> Any:
    if isinstance(number, bool):
        unsupported("NumPy computes with a bool in half precision", "Convert it with int() or float()")
    return _as_python_number(number)


def _on_a_number(function: Callable[[float], float], number: Any) -> Any:
    return _as_numpy_float(function(float(_unless_a_bool(number))))


def _sqrt(x: float) -> float:
    return math.nan if x < 0 else math.sqrt(x)


def _exp(x: float) -> float:
    return math.inf if x > _LARGEST_EXPONENT else math.exp(x)


def _logarithm(function: Callable[[float], float], x: float) -> float:
    return math.nan if x < 0 else -math.inf if x == 0 else function(x)


def _periodic(function: Callable[[float], float], x: float) -> float:
    return math.nan if abs(x) == math.inf else function(x)


def _whole(function: Callable[[float], int], x: float) -> float:
    if x == 0 or not abs(x) < _WHOLE:
        return x
    whole = float(function(x))
    return -0.0 if whole == 0 and x < 0 else whole


def _rounded(function: Callable[[float], int], given: Any) -> Any:
    number = _unless_a_bool(given)
    if KEEPS_INTEGERS and isinstance(number, int):
        return _as_numpy_number(number, np.int64)
    return _as_numpy_float(_whole(function, float(number)))


def product(numbers: Any) -> Any:
    """Of a sequence of plain numbers."""
    total = math.prod([_as_python_number(number) for number in numbers]) if len(numbers) > 0 else 1.0
    return _as_numpy_float(total) if isinstance(total, float) else _as_numpy_number(total, np.int64)


KEEPS_INTEGERS = isinstance(np.floor(1), np.integer)
_FUNCTIONS: dict[str, Callable[[float], float]] = {"sqrt": _sqrt, "exp": _exp, "tanh": math.tanh}
for _name in ("log", "log2", "log10"):
    _FUNCTIONS[_name] = types.MethodType(_logarithm, getattr(math, _name))
for _name in ("sin", "cos"):
    _FUNCTIONS[_name] = types.MethodType(_periodic, getattr(math, _name))
#: By NumPy's names. Their results stay plain numbers, which fuse.
ON_A_NUMBER = {name: types.MethodType(_on_a_number, function) for name, function in _FUNCTIONS.items()}
ON_A_NUMBER |= {name: types.MethodType(_rounded, getattr(math, name)) for name in ("ceil", "floor")}
