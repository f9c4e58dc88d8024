"""`torch.cond` and its kin. Eager hands them to Dynamo; here they are plain branches and loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, _higher_order_ops

from .autograd import tensor
from .primitives import replaces
from .trees import filled, leaves_of, map_leaves

Function = Callable[..., Any]


def _named(name: str) -> Any:
    """None where this version of torch lacks it."""
    return getattr(_higher_order_ops, name, None)


@replaces(torch.cond)
def cond(pred: Any, true_fn: Function, false_fn: Function, operands: Any = ()) -> Any:
    if isinstance(pred, Tensor) and pred.numel() != 1:
        raise RuntimeError("Expected pred to be bool or single-element tensor.")
    return true_fn(*operands) if pred else false_fn(*operands)


@replaces(_named("switch"))
def switch(index: Any, branches: Any, operands: Any = ()) -> Any:
    if isinstance(index, Tensor) and index.numel() != 1:
        raise RuntimeError("Expected index to be int or single-element tensor.")
    chosen = int(index)
    for number, branch in enumerate(branches[:-1]):
        if chosen <= number:
            return branch(*operands)
    return branches[-1](*operands)


@replaces(torch.while_loop)
def while_loop(cond_fn: Function, body_fn: Function, carried_inputs: Any) -> Any:
    carried = map_leaves(lambda x, _: x.clone() if isinstance(x, Tensor) else x, tuple(carried_inputs))
    while cond_fn(*carried):
        carried = filled(carried, leaves_of(body_fn(*carried)))
    return carried


def _steps_in(xs: Any, dim: int) -> int:
    sizes = [tensor(x).size(dim) for x in leaves_of(xs)]
    if any(size != sizes[0] for size in sizes):
        raise RuntimeError("All xs leaves must have the same scan dimension size")
    return sizes[0]


def _scan_rows(combine: Function, init: Any, xs: Any, count: int) -> tuple[Any, Any]:
    """Along the first dimension. With no rows, one of zeros shows what the results would be like."""
    carry, first = combine(init, map_leaves(lambda x, _: x[0] if count else x.new_zeros(x.shape[1:]), xs))
    columns = [[leaf] for leaf in leaves_of(first)]
    for step in range(1, count):
        carry, outputs = combine(carry, map_leaves(lambda x, _: x[step], xs))  # noqa: B023
        for column, leaf in zip(columns, leaves_of(outputs), strict=True):
            column.append(leaf)
    stacked = [
        None if leaf is None else torch.stack(column) if count else torch.stack(column)[:0]
        for column, leaf in zip(columns, leaves_of(first), strict=True)
    ]
    return carry if count else init, filled(first, stacked)


@replaces(_named("map"))
def map_(f: Function, xs: Any, *args: Any) -> Any:
    count = _steps_in(xs, 0)
    if count == 0:
        raise RuntimeError("Leading dimensions of mapped xs cannot be 0.")
    return _scan_rows(lambda _, row: (None, f(row, *args)), None, xs, count)[1]


def _to_front(xs: Any, dim: int, reverse: bool) -> Any:
    return map_leaves(lambda x, _: x.movedim(dim, 0).flip(0) if reverse else x.movedim(dim, 0), xs)


def _from_front(ys: Any, dim: int, reverse: bool) -> Any:
    def restored(y: Any, _: None) -> Any:
        if y is None:
            return None
        y = y.flip(0) if reverse else y
        return y.movedim(0, dim) if dim < y.dim() else y

    return map_leaves(restored, ys)


def _positive(dim: int, xs: Any) -> int:
    return dim + tensor(leaves_of(xs)[0]).dim() if dim < 0 else dim


@replaces(_named("scan"))
def scan(
    combine_fn: Function, init: Any, xs: Any, *, dim: int = 0, reverse: bool = False, length: Any = None
) -> tuple[Any, Any]:
    if not any(isinstance(x, Tensor) for x in leaves_of(xs)):
        if length is None:
            return init, []
        return scan(
            lambda carry, _: combine_fn(carry, None), init, torch.zeros(length), dim=dim, reverse=reverse
        )
    dim = _positive(dim, xs)
    count = _steps_in(xs, dim)
    if length is not None and length != count:
        raise RuntimeError(f"scan() length={length} does not match xs size along dim={dim}: {count}")
    carry, outputs = _scan_rows(combine_fn, init, _to_front(xs, dim, reverse), count)
    return carry, _from_front(outputs, dim, reverse)


@replaces(_named("associative_scan"))
def associative_scan(
    combine_fn: Function, xs: Any, dim: int, reverse: bool = False, combine_mode: str = "pointwise"
) -> Any:
    """Each turn doubles the number of rows that every result takes in."""
    if combine_mode not in ("pointwise", "generic"):
        raise ValueError(f"Combine_mode must either 'pointwise' or 'generic', but got {combine_mode}")
    combine = torch.vmap(combine_fn) if combine_mode == "generic" else combine_fn
    dim = _positive(dim, xs)
    count, rows = _steps_in(xs, dim), _to_front(xs, dim, reverse)

    def widened(known: Any, reach: int) -> Any:
        later = combine(map_leaves(lambda x, _: x[:-reach], known), map_leaves(lambda x, _: x[reach:], known))
        pairs = zip(leaves_of(known), leaves_of(later), strict=True)
        return filled(known, [torch.cat((x[:reach], y)) for x, y in pairs])

    reach = 1
    while reach < count:
        rows, reach = widened(rows, reach), reach * 2
    return _from_front(rows, dim, reverse)
