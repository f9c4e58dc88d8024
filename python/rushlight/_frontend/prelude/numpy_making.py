"""NumPy's functions that make, convert, reshape and join arrays, on tensors."""

from __future__ import annotations

import math
import operator
import types
from typing import Any

import numpy as np
import torch

from ..._common.arrays import DTYPES
from .numpy_values import (
    array,
    as_array,
    computed,
    dtype_for,
    fields,
    is_array,
    is_inexact,
    is_scalar,
    maps,
    maps_method,
    new,
    operands,
    read,
    refuse_form,
    routine,
    viewed,
)


def _same_kind(like: Any, tensor: torch.Tensor) -> Any:
    """A scalar's methods give scalars."""
    return new(tensor, None, is_scalar(like) if is_array(like) else True)


@maps(np.array)
def _array(object: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0) -> Any:
    made = array(read(object, dtype_for(dtype)).clone()) if copy else _asarray(object, dtype)
    return made if ndmin == 0 else viewed(made, lambda x: x[(None,) * max(ndmin - x.dim(), 0)])


@maps(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None) -> Any:
    wanted = dtype_for(dtype)
    return as_array(a) if wanted is None or wanted == read(a).dtype else array(read(a, wanted))


@maps(np.ascontiguousarray)
def _contiguous(a: Any, dtype: Any = None) -> Any:
    given = _asarray(a, dtype)
    tensor, places, _ = fields(given, True)
    return array(torch.atleast_1d(tensor.contiguous() if places is None else read(given)))


@maps(np.atleast_1d)
def _atleast_1d(a: Any, /) -> Any:
    return viewed(a, torch.atleast_1d)


def _scalar(dtype: torch.dtype, value: Any, /) -> Any:
    return computed(read(value, dtype).clone())


for _theirs, _ours in DTYPES.items():
    maps(_theirs.type)(types.MethodType(_scalar, _ours))


@maps_method("astype")
def _astype(self: Any, dtype: Any, *, copy: bool = True) -> Any:
    wanted = dtype_for(dtype, torch.float64)
    if not copy and wanted == read(self).dtype:
        return self
    return _same_kind(self, read(self).to(wanted, copy=True))


@maps(np.ndarray.copy, np.generic.copy, np.ndarray.__copy__)
def _copy(self: Any) -> Any:
    return _same_kind(self, read(self).clone(memory_format=torch.contiguous_format))


maps(np.copy)(lambda a: array(read(a).clone()))
maps(np.ndarray.tolist, np.generic.tolist)(lambda self: read(self).tolist())
maps(np.ndarray.flatten, np.generic.flatten)(lambda self: array(read(self).flatten().clone()))
maps(np.ndim)(lambda a: read(a).dim())
maps(np.shape)(lambda a: a.shape if isinstance(a, torch.Tensor) else tuple(read(a).shape))
maps(np.isscalar)(lambda element: isinstance(element, (int, float, complex, str, np.generic)))


@maps(np.ndarray.item, np.generic.item)
def _item(self: Any) -> Any:
    tensor = read(self)
    if tensor.numel() != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    return tensor.item()


@maps(np.ndarray.fill)
def _fill(self: Any, value: Any) -> None:
    self[...] = value


def sizes(shape: Any) -> list[int]:
    if isinstance(shape, (tuple, list, np.ndarray)):
        return [operator.index(size) for size in shape]
    return [operator.index(shape)]


@maps(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    wanted = sizes(shape)
    for size in wanted:
        if size < 0:
            raise ValueError("negative dimensions are not allowed")
    value = read(fill_value)
    value = value.to(dtype_for(dtype, value.dtype))
    return array(value.expand(wanted).clone(memory_format=torch.contiguous_format))


@maps(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return array(torch.empty_like(read(a), dtype=dtype_for(dtype), device="cpu").copy_(read(fill_value)))


maps(np.zeros, np.empty)(lambda shape, dtype=None: _full(shape, 0.0, dtype))
maps(np.ones)(lambda shape, dtype=None: _full(shape, 1.0, dtype))
maps(np.zeros_like, np.empty_like)(lambda a, dtype=None: _full_like(a, 0, dtype))
maps(np.ones_like)(lambda a, dtype=None: _full_like(a, 1, dtype))


@maps(np.eye)
def _eye(rows: int, columns: int | None = None, /, *, dtype: Any = None) -> Any:
    return array(
        torch.eye(
            rows, rows if columns is None else columns, dtype=dtype_for(dtype, torch.float64), device="cpu"
        )
    )


@maps(np.arange)
def _arange(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    first, last, stride = read(start), read(stop), read(step)
    inexact = is_inexact(first) or is_inexact(last) or is_inexact(stride)
    wanted = dtype_for(dtype, torch.float64 if inexact else torch.int64)
    count = max(math.ceil((stop - start) / step), 0)
    # NumPy takes the step from its first two elements.
    first = first.to(wanted)
    return array(routine("numpy.ramp", first, read(start + step).to(wanted) - first, count))


@maps(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None) -> Any:
    count = operator.index(num)
    if count < 0:
        raise ValueError(f"Number of samples, {count}, must be non-negative.")
    first, last = operands("divide", start, stop)
    if first.dim() > 0 or last.dim() > 0:
        refuse_form("`linspace` between arrays")
    gaps = max(count - 1 if endpoint else count, 1)
    points = routine("numpy.ramp", first, (last - first) / gaps, count)
    if endpoint and count > 1:
        points[-1] = last
    wanted = dtype_for(dtype, points.dtype)
    return array((points if wanted.is_floating_point or wanted.is_complex else points.floor()).to(wanted))


@maps_method("reshape")
def _reshape(self: Any, shape: Any, *more: Any) -> Any:
    wanted = sizes((shape, *more) if len(more) > 0 else shape)
    count = read(self).numel()
    given = math.prod([size for size in wanted if size >= 0])
    if (given == 0 or count % given != 0) if -1 in wanted else given != count:
        raise ValueError(f"cannot reshape array of size {count} into shape {tuple(wanted)}")
    return viewed(self, lambda x: x.reshape(wanted))


@maps_method("ravel")
def _ravel(self: Any) -> Any:
    return viewed(_contiguous(self), torch.flatten)


@maps_method("transpose")
def _transpose(self: Any, axes: Any = None, *more: Any) -> Any:
    if axes is None:
        return viewed(self, lambda x: x.permute(list(range(x.dim() - 1, -1, -1))))
    order = sizes((axes, *more) if len(more) > 0 else axes)
    return viewed(self, lambda x: x.permute(order))


@maps_method("swapaxes")
def _swapaxes(self: Any, axis1: int, axis2: int) -> Any:
    return viewed(self, lambda x: x.transpose(axis1, axis2))


@maps_method("squeeze")
def _squeeze(self: Any, axis: Any = None) -> Any:
    if axis is None:
        return viewed(self, torch.squeeze)
    for one in sizes(axis):
        if read(self).size(one) != 1:
            raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return viewed(self, lambda x: x.squeeze(sizes(axis)))


@maps(np.expand_dims)
def _expand_dims(a: Any, axis: int) -> Any:
    return viewed(a, lambda x: x.unsqueeze(axis))


@maps(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    if isinstance(m, torch.Tensor):
        raise ValueError("step must be greater than zero")
    given = as_array(m)
    rank = read(given).dim()
    axes = list(range(rank)) if axis is None else [range(rank)[one] for one in sizes(axis)]
    return given[tuple([slice(None, None, -1 if one in axes else 1) for one in range(rank)])]


def _to_join(arrays: Any) -> Any:
    if len(arrays) == 0:
        raise ValueError("need at least one array to concatenate")
    return list(operands("same", *[read(one) for one in arrays]))


def _joined(tensors: list[torch.Tensor], axis: int) -> Any:
    for tensor in tensors:
        if tensor.dim() == 0 or tensor.dim() != tensors[0].dim():
            raise ValueError("all the input arrays must have the same number of dimensions, and at least one")
    return array(torch.cat(tensors, axis))


@maps(np.concatenate)
def _concatenate(arrays: Any, /, axis: int | None = 0) -> Any:
    tensors = _to_join(arrays)
    return _joined([one.flatten() for one in tensors], 0) if axis is None else _joined(tensors, axis)


maps(np.append)(lambda arr, values, axis=None: _concatenate((arr, values), axis))
maps(np.stack)(lambda arrays, axis=0: array(torch.stack(_to_join(arrays), axis)))
maps(np.hstack)(lambda tup: array(torch.hstack(_to_join(tup))))
maps(np.vstack)(lambda tup: array(torch.vstack(_to_join(tup))))
maps(np.tile)(lambda a, /, reps: array(torch.tile(read(a), sizes(reps))))
maps(np.tril)(lambda m, k=0: array(read(m).tril(k)))
maps(np.triu)(lambda m, k=0: array(read(m).triu(k)))


@maps_method("repeat")
def _repeat(self: Any, repeats: Any, axis: int | None = None) -> Any:
    return array(torch.repeat_interleave(read(self), read(repeats, torch.int64), axis))


@maps(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    return array(torch.roll(read(a), sizes(shift), [] if axis is None else sizes(axis)))


@maps(np.meshgrid)
def _meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    shape = [read(x).numel() for x in xi]
    grids = []
    for place in range(len(xi)):
        along = [-1 if other == place else 1 for other in range(len(xi))]
        grid = read(xi[place]).reshape(along).expand(shape)
        grid = grid.transpose(0, 1) if indexing == "xy" and len(xi) > 1 else grid
        grids.append(array(grid.clone(memory_format=torch.contiguous_format)))
    return tuple(grids)
