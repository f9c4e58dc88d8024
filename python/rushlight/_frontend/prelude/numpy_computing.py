"""NumPy's reductions, searches, products and other computations over whole arrays, on tensors."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .numpy_elementwise import matmul
from .numpy_making import sizes
from .numpy_numbers import is_plain_number, product
from .numpy_values import (
    array,
    computed,
    dtype_for,
    is_inexact,
    maps,
    maps_method,
    operands,
    read,
    refuse_form,
)
from .primitives import assume_unreached


def _reduced(
    reduce: Callable[[torch.Tensor], torch.Tensor], tensor: torch.Tensor, axis: Any, keepdims: bool
) -> Any:
    """`reduce` takes away the last dimension, into which the axes are gathered."""
    rank = tensor.dim()
    axes = list(range(rank)) if axis is None else [range(rank)[one] for one in sizes(axis)]
    kept = [one for one in range(rank) if one not in axes]
    result = reduce(tensor.permute(kept + axes).unsqueeze(-1).flatten(len(kept)))
    if keepdims:
        result = result.reshape([1 if one in axes else tensor.size(one) for one in range(rank)])
    return computed(result)


def _accumulated(function: Callable[..., Any], tensor: torch.Tensor, axis: int, dtype: Any) -> Any:
    wanted = dtype_for(dtype)
    if wanted is not None:
        return function(tensor, axis, dtype=wanted)
    unsigned = not tensor.dtype.is_signed and tensor.dtype != torch.bool
    return function(tensor.long(), axis).to(torch.uint64) if unsigned else function(tensor, axis)


@maps_method("sum")
def _sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduced(lambda x: _accumulated(torch.sum, x, -1, dtype), read(a), axis, keepdims)


@maps_method("prod")
def _prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    whole = axis is None and dtype is None and not keepdims
    if whole and isinstance(a, (tuple, list)) and all(is_plain_number(number) for number in a):
        return product(a)
    return _reduced(lambda x: _accumulated(torch.prod, x, -1, dtype), read(a), axis, keepdims)


def _running(function: Callable[..., Any], a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    tensor = read(a).flatten() if axis is None else torch.atleast_1d(read(a))
    return array(_accumulated(function, tensor, 0 if axis is None else axis, dtype))


maps_method("cumsum", wraps=True)(types.MethodType(_running, torch.cumsum))
maps_method("cumprod", wraps=True)(types.MethodType(_running, torch.cumprod))


def _inexact(a: Any, dtype: Any = None) -> torch.Tensor:
    tensor = read(a)
    return tensor.to(dtype_for(dtype, tensor.dtype if is_inexact(tensor) else torch.float64))


@maps_method("mean")
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduced(lambda x: x.mean(-1), _inexact(a, dtype), axis, keepdims)


def _spread(
    function: Callable[..., Any], a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False
) -> Any:
    return _reduced(lambda x: function(x, -1, correction=ddof), _inexact(a), axis, keepdims)


maps_method("var")(types.MethodType(_spread, torch.var))
maps_method("std")(types.MethodType(_spread, torch.std))


def _extreme(function: Callable[..., Any], a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    def reduce(x: torch.Tensor) -> Any:
        if x.size(-1) == 0:
            raise ValueError("zero-size array to reduction operation which has no identity")
        return function(x, -1)

    return _reduced(reduce, read(a), axis, keepdims)


def _place_of(function: Callable[..., Any], x: torch.Tensor, axis: int) -> Any:
    return function(x.to(torch.uint8) if x.dtype == torch.bool else x, axis)


def _test(function: Callable[..., Any], a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduced(lambda x: function(x, -1), read(a).to(torch.bool), axis, keepdims)


maps_method("max", "amax")(types.MethodType(_extreme, torch.amax))
maps_method("min", "amin")(types.MethodType(_extreme, torch.amin))
maps_method("argmax", wraps=True)(types.MethodType(_extreme, types.MethodType(_place_of, torch.argmax)))
maps_method("argmin", wraps=True)(types.MethodType(_extreme, types.MethodType(_place_of, torch.argmin)))
maps_method("any")(types.MethodType(_test, torch.any))
maps_method("all")(types.MethodType(_test, torch.all))


@maps(np.linalg.norm)
def _norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    return _reduced(lambda rows: torch.linalg.vector_norm(rows, dim=-1), _inexact(x), axis, keepdims)


@maps_method("round", "around", wraps=True)
def _round(a: Any, decimals: int = 0) -> Any:
    tensor = read(a)
    if is_inexact(tensor):
        return computed(torch.round(tensor, decimals=decimals))
    if decimals < 0 or tensor.dtype == torch.bool:
        refuse_form("rounding of integers to tens, or of bools,")
    return computed(tensor.clone())


@maps_method("clip", wraps=True)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    clipped = computed(read(a).clone())
    clipped = clipped if low is None else np.maximum(clipped, _bound(low))
    return clipped if high is None else np.minimum(clipped, _bound(high))


def _bound(value: Any) -> Any:
    return value.numpy() if isinstance(value, torch.Tensor) else value


@maps_method("nonzero")
def _nonzero(a: Any) -> Any:
    return tuple([array(column) for column in read(a).nonzero().unbind(1)])


@maps(np.where)
def _where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None and y is None:
        return _nonzero(condition)
    first, second = operands("same", x, y)
    return array(torch.where(read(condition).to(torch.bool), first, second))


@maps(np.sort)
def _sort(a: Any, axis: int | None = -1, kind: str | None = None) -> Any:
    return array((read(a).flatten() if axis is None else read(a)).sort(-1 if axis is None else axis).values)


@maps(np.ndarray.sort)
def _sort_in_place(self: Any, axis: int = -1, kind: str | None = None) -> None:
    self[...] = _sort(self, axis)


@maps_method("argsort")
def _argsort(a: Any, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    values, places = read(a).sort(dim=axis, stable=True)
    values = values.movedim(axis, 0)
    if not stable and kind not in ("stable", "mergesort") and bool((values[1:] == values[:-1]).any()):
        assume_unreached("the order in which NumPy sorts equal elements is not fixed", 'Pass kind="stable"')
    return array(places)


@maps(np.unique)
def _unique(ar: Any, return_index: bool = False, *, return_counts: bool = False) -> Any:
    values, places = read(ar).flatten().sort(stable=True)
    starts = torch.ones_like(values, dtype=torch.bool, device="cpu")
    starts[1:] = (values[1:] != values[:-1]) & ~values[:-1].isnan()
    results = [array(values[starts])]
    if return_index:
        results.append(array(places[starts]))
    if return_counts:
        results.append(array(torch.bincount(starts.cumsum(0))[1:]))
    return tuple(results) if return_index or return_counts else results[0]


@maps_method("searchsorted")
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    sequence, values = operands("same", read(a), read(v))
    return computed(torch.searchsorted(sequence.contiguous(), values.contiguous(), side=side))


@maps(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    return array(torch.diff(read(a), n, axis))


@maps(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    points, knots = read(x, torch.float64).contiguous(), read(xp, torch.float64).contiguous()
    if read(fp).is_complex():
        refuse_form("`interp` of complex numbers")
    values = read(fp, torch.float64)
    if knots.dim() != 1 or knots.shape != values.shape or len(knots) == 0:
        raise ValueError("fp and xp must be of one dimension and of the same length, and not empty")
    below = (torch.searchsorted(knots, points, right=True) - 1).clamp(min=0)
    above = (below + 1).clamp(max=len(knots) - 1)
    slope = (values[above] - values[below]) / (knots[above] - knots[below])
    result = slope * (points - knots[below]) + values[below]
    # An infinite value would give a NaN from one side only.
    result = torch.where(result.isnan(), slope * (points - knots[above]) + values[above], result)
    level = result.isnan() & (values[below] == values[above]) & ~points.isnan()
    result = torch.where(level | (points == knots[below]), values[below], result)
    result = torch.where(points < knots[0], values[0] if left is None else read(left, torch.float64), result)
    last = values[-1] if right is None else read(right, torch.float64)
    return computed(torch.where(points > knots[-1], last, result))


@maps(np.dot, np.ndarray.dot)
def _dot(a: Any, b: Any) -> Any:
    x, y = operands("same", read(a), read(b))
    if y.dim() > 2:
        refuse_form("`dot` with more than two dimensions on the right")
    return computed(x * y if x.dim() == 0 or y.dim() == 0 else matmul(x, y))


@maps(np.outer)
def _outer(a: Any, b: Any) -> Any:
    x, y = operands("same", read(a), read(b))
    return array(torch.outer(x.flatten(), y.flatten()))


@maps(np.einsum)
def _einsum(subscripts: str, /, *arrays: Any) -> Any:
    with torch.autocast("cpu", enabled=False):
        return computed(torch.einsum(subscripts, operands("same", *[read(one) for one in arrays])).clone())


@maps(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    x, y = operands("divide", a, b)
    return computed(torch.isclose(x, y, rtol, atol, equal_nan))


@maps(np.allclose)
def _allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(_isclose(a, b, rtol, atol, equal_nan).all())


maps(np.array_equal)(lambda a1, a2: torch.equal(*operands("same", read(a1), read(a2))))
