"""Python's operations on the values of `torch.export`, whose sizes are symbols and whose data is unknown."""

from __future__ import annotations

import dataclasses
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv, statically_known_true, sym_eq

from .operations import map_leaves, parts_of

NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclasses.dataclass(frozen=True)
class _Hole:
    position: int


class Template:
    """A value with its tensors and run-time numbers taken out."""

    def __init__(self, value: Any, also: type | None = None) -> None:
        self._also = also
        self.leaves: list[Any] = []
        self.form = map_leaves(value, self._take)

    def _take(self, leaf: Any) -> Any:
        if not isinstance(leaf, (torch.Tensor, *NUMBERS)) and type(leaf) is not self._also:
            return leaf
        self.leaves.append(leaf)
        return _Hole(len(self.leaves) - 1)

    def fill(self, leaves: Sequence[Any]) -> Any:
        return map_leaves(self.form, lambda leaf: leaves[leaf.position] if isinstance(leaf, _Hole) else leaf)


def shape_environment(value: Any) -> ShapeEnv | None:
    """That of the symbols in a value that has some, and no tensor."""
    parts = list(parts_of(value))
    if any(isinstance(part, torch.Tensor) for part in parts):
        return None
    return next((part.node.shape_env for part in parts if isinstance(part, NUMBERS)), None)


def decide(condition: Any) -> bool | None:
    if isinstance(condition, torch.Tensor):
        return None
    if statically_known_true(condition):
        return True
    return False if statically_known_true(torch.sym_not(condition)) else None


def as_tensor_if_bool(value: Any) -> Any:
    return torch.full((), value, dtype=torch.bool) if isinstance(value, (bool, torch.SymBool)) else value


def _truth(value: Any) -> Any:
    """A tensor with no dimensions stands for a bool that depends on data."""
    if isinstance(value, torch.Tensor):
        return value.reshape(()).to(torch.bool)
    return (
        value != 0
        if isinstance(value, (torch.SymInt, torch.SymFloat))
        else value
        if isinstance(value, torch.SymBool)
        else bool(value)
    )


def negation(value: Any) -> Any:
    return value.logical_not() if isinstance(value, torch.Tensor) else torch.sym_not(value)


def _equal(a: Any, b: Any) -> Any:
    is_sizes = isinstance(a, tuple) and isinstance(b, tuple) and shape_environment((a, b)) is not None
    return sym_eq(tuple(a), tuple(b)) if is_sizes else a == b


def _unequal(a: Any, b: Any) -> Any:
    return negation(_equal(a, b)) if isinstance(a, tuple) else a != b


def _length(value: Any) -> Any:
    return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() > 0 else len(value)


def _to_number(symbolic: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda value, *more: symbolic(value.item() if isinstance(value, torch.Tensor) else value, *more)


def _extreme(plain: Callable[..., Any], symbolic: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def pick(*args: Any, **kwargs: Any) -> Any:
        is_pair = len(args) == 2 and any(isinstance(one, (torch.SymInt, torch.SymFloat)) for one in args)
        return symbolic(*args) if is_pair else plain(*args, **kwargs)

    return pick


#: Python's own would ask for the example's value.
TWINS: dict[Any, Callable[..., Any]] = {
    operator.truth: _truth,
    operator.not_: negation,
    operator.eq: _equal,
    operator.ne: _unequal,
    math.sqrt: torch.sym_sqrt,
    len: _length,
    int: _to_number(torch.sym_int),
    float: _to_number(torch.sym_float),
    min: _extreme(min, torch.sym_min),
    max: _extreme(max, torch.sym_max),
}
