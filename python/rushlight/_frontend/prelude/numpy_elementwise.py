"""NumPy's universal functions, on tensors."""

from __future__ import annotations

import math
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .numpy_numbers import KEEPS_INTEGERS, ON_A_NUMBER, is_plain_number
from .numpy_values import computed, is_inexact, maps, operands
from .primitives import MISSING

#: NumPy's name for each of Python's.
COMPARISONS = {"eq": "equal", "ne": "not_equal", "lt": "less", "gt": "greater"}
COMPARISONS |= {"le": "less_equal", "ge": "greater_equal"}


def _apply(spec: tuple[str, Callable[..., Any], Any], x: Any, y: Any = MISSING, /) -> Any:
    rule, function, on_a_number = spec
    if y is MISSING:
        if on_a_number is not None and is_plain_number(x):
            return on_a_number(x)
        result = function(*operands(rule, x))
    else:
        result = function(*operands(rule, x, y))
    # A tensor wraps the result in its own class.
    return result if isinstance(x, torch.Tensor) or isinstance(y, torch.Tensor) else computed(result)


def _unary(spec: Any, x: Any, /) -> Any:
    return _apply(spec, x)


def _binary(spec: Any, x: Any, y: Any, /) -> Any:
    return _apply(spec, x, y)


def _counting(x: torch.Tensor) -> torch.Tensor:
    return x.to(torch.int8) if x.dtype == torch.bool else x


def _subtract(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if x.dtype == torch.bool:
        raise TypeError("numpy boolean subtract, the `-` operator, is not supported")
    return x - y


def _negative(x: torch.Tensor) -> torch.Tensor:
    if x.dtype == torch.bool:
        raise TypeError("The numpy boolean negative, the `-` operator, is not supported")
    return -x


def _dividing(function: Callable[..., torch.Tensor], x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if is_inexact(x):
        return function(x, y)
    zero = y == 0
    return function(_counting(x), _counting(y).masked_fill(zero, 1)).masked_fill(zero, 0)


def _power(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if not is_inexact(x) and bool((y < 0).any()):
        raise ValueError("Integers to negative integer powers are not allowed.")
    return torch.pow(_counting(x), _counting(y))


def _bitwise(function: Callable[..., torch.Tensor], *tensors: torch.Tensor) -> torch.Tensor:
    if is_inexact(tensors[0]):
        raise TypeError("ufunc not supported for the input types")
    return function(*tensors)


def _whole(function: Callable[..., torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    return function(x) if is_inexact(x) else x.clone()


def matmul(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", enabled=False):
        return torch.matmul(x, y)


def _partial(function: Callable[..., Any], first: object) -> Callable[..., Any]:
    return types.MethodType(function, first)


#: By the rule for the dtype that they compute in. See `operands` in src/aten/arrays.cpp.
_FUNCTIONS: dict[str, dict[str, Any]] = {
    "same": {
        "add": torch.add,
        "subtract": _subtract,
        "multiply": torch.mul,
        "floor_divide": _partial(_dividing, torch.floor_divide),
        "remainder": _partial(_dividing, torch.remainder),
        "fmod": _partial(_dividing, torch.fmod),
        "power": _power,
        "matmul": matmul,
        "negative": _negative,
        "positive": torch.clone,
        "absolute": lambda x: x.clone() if x.dtype == torch.bool else x.abs(),
        "square": lambda x: _counting(x) * _counting(x),
        "sign": lambda x: torch.where(x.isnan(), x, x.sgn()),
        "conjugate": lambda x: _counting(x).conj_physical().clone(),
        "invert": _partial(_bitwise, torch.bitwise_not),
    },
    "divide": {"true_divide": torch.div},
    "compare": {name: getattr(operator, short) for short, name in COMPARISONS.items()},
    "float": {
        "fabs": torch.abs,
        "rint": torch.round,
        "deg2rad": lambda x: x * (math.pi / 180),
        "rad2deg": lambda x: x * (180 / math.pi),
    },
}
_AS_IN_TORCH = {
    "same": "maximum minimum fmax fmin isnan isinf isfinite",
    "compare": "logical_and logical_or logical_xor logical_not",
    "float": "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan "
    "arcsinh arccosh arctanh arctan2 hypot logaddexp copysign",
}
for _rule, _names in _AS_IN_TORCH.items():
    _FUNCTIONS[_rule] |= {name: getattr(torch, name) for name in _names.split()}
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    _FUNCTIONS["same"][_name] = _partial(_bitwise, getattr(torch, _name))
for _name in ("left_shift", "right_shift"):
    _FUNCTIONS["same"][_name] = _partial(_bitwise, getattr(torch, f"bitwise_{_name}"))
for _name in ("ceil", "floor", "trunc"):
    _FUNCTIONS["same" if KEEPS_INTEGERS else "float"][_name] = _partial(_whole, getattr(torch, _name))

for _rule, _table in _FUNCTIONS.items():
    for _name, _function in _table.items():
        _ufunc = getattr(np, _name)
        maps(_ufunc)(
            _partial(_unary if _ufunc.nin == 1 else _binary, (_rule, _function, ON_A_NUMBER.get(_name)))
        )
