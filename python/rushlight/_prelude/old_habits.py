"""What older PyTorch code still uses: typed tensor constructors, `Variable`, and NumPy on plain numbers."""

from __future__ import annotations

import contextlib
import functools
import math
import types
from collections.abc import Callable
from typing import Any

import torch

from .primitives import replaces, treat, unsupported


def _construct(dtype: torch.dtype | None, device: str, *arguments: Any) -> Any:
    return torch.empty(0, dtype=dtype, device=device).new(*arguments)


treat("replace", functools.partial(_construct, None, "cpu"), torch.Tensor)
for _class in torch._tensor_classes:
    _legacy: Any = _class
    if not _legacy.is_sparse:
        treat(
            "replace",
            functools.partial(_construct, _legacy.dtype, "cuda" if _legacy.is_cuda else "cpu"),
            _class,
        )


@replaces(torch.autograd.Variable)
def variable(data: torch.Tensor, requires_grad: bool = False) -> torch.Tensor:
    return data.detach().requires_grad_(requires_grad)


def _needs_numpy() -> Any:
    return unsupported(
        "NumPy is given an array or a tensor, and that cannot run without Python",
        "Write it with tensor operations, or call it outside the compiled code and pass its result in",
    )


def _on_a_number(function: Callable[[float], float], *arguments: Any, **options: Any) -> Any:
    """Outside the function's domain this raises, where NumPy warns and gives NaN."""
    if options or len(arguments) != 1 or not isinstance(arguments[0], (int, float)):
        return _needs_numpy()
    return float(function(arguments[0]))


def _rounded(function: Callable[[float], float], number: Any) -> Any:
    return number if _KEEPS_INTEGERS and isinstance(number, int) else _on_a_number(function, number)


def _product(numbers: Any, *arguments: Any, **options: Any) -> Any:
    if arguments or options or not isinstance(numbers, (tuple, list)):
        return _needs_numpy()
    for number in numbers:
        if not isinstance(number, (int, float)):
            _needs_numpy()
    return math.prod(numbers) if len(numbers) > 0 else 1.0


with contextlib.suppress(ImportError):
    import numpy

    _KEEPS_INTEGERS = isinstance(numpy.floor(1), numpy.integer)
    for _name in ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tanh"):
        treat("replace", types.MethodType(_on_a_number, getattr(math, _name)), getattr(numpy, _name))
    for _name in ("ceil", "floor"):
        treat("replace", types.MethodType(_rounded, getattr(math, _name)), getattr(numpy, _name))
    treat("replace", _product, numpy.prod)
