"""The operators whose sizes decide the form of their result: its rank, or how many pieces it has.

An ONNX graph has one form, so it takes the example's. That is only a guess until something depends on it, and
the model then checks it. So `x.split(2)[0]` and `return x.squeeze() * 2` hold for any size.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import sympy
import torch

from .._core import Node
from .operations import Operation, map_leaves, parts_of
from .size_guards import Meaning, SizeGuards

_ARITHMETIC = frozenset(
    f"py::{name}"
    for name in [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "and",
        "or",
        "xor",
        "neg",
        "pos",
        "invert",
    ]
) | {f"py::{name}" for name in ["eq", "ne", "lt", "le", "gt", "ge"]}
_CASTS = frozenset(["to", "float", "double", "half", "long", "int", "bool", "detach", "clone", "contiguous"])
_REDUCTIONS = frozenset(["sum", "mean", "prod", "min", "max", "any", "all"])

_library = torch.library.Library("rushlight_onnx", "FRAGMENT")
_library.define("squeeze(Tensor tensor, int[] dims) -> Tensor")


@functools.partial(torch.library.register_fake, "rushlight_onnx::squeeze", lib=_library)
def _squeezed_example(tensor: torch.Tensor, dims: list[int]) -> torch.Tensor:
    return tensor.new_empty([n for dim, n in enumerate(tensor.shape) if dim not in dims or _hint(n) != 1])


def _hint(size: Any) -> int | None:
    """None for a size that depends on data."""
    return size.node.hint if isinstance(size, torch.SymInt) else size  # type: ignore[return-value]


@dataclasses.dataclass(eq=False)
class _Guess:
    #: Pairs of a size and whether it is the number beside it.
    claims: list[tuple[Any, int, bool]]
    place: str
    #: For a squeeze.
    dims: Sequence[int] = ()
    is_checked: bool = False


class _Open(NamedTuple):
    """A value whose form rests on a guess."""

    value: Any
    guess: _Guess
    #: For a tensor, the same without the squeeze.
    whole: Any


class Guesses:
    def __init__(self, guards: SizeGuards) -> None:
        self._guards = guards
        #: By the identity of the value.
        self._open: dict[int, _Open] = {}

    def run(self, node: Node, operation: Operation, used: Iterable[Any]) -> Any:
        """`used` are the parts of its arguments that the operation looks at."""
        kind, args = node.kind(), operation.args
        guessed = [self._open[id(part)] for part in used if id(part) in self._open]
        guessed = [entry for entry in guessed if not entry.guess.is_checked]
        if guessed and kind == "py::getitem" and type(args[0]) is tuple and _is_index_from_start(args[1]):
            return operation.run()
        if guessed and not node._writes() and self._ignores_rank(kind, operation, guessed[0].guess):
            whole = Operation(operation.target, *self._unsqueezed((args, operation.kwargs))).run()
            if kind.removeprefix("aten::") in _REDUCTIONS:
                return whole
            return self._remember(operation.run(), guessed[0].guess, whole)
        for _, guess, _ in guessed:
            self._check(guess)
        restated = getattr(self, f"_{kind.removeprefix('aten::')}", None) if kind in _RESTATED else None
        result = restated(*args, **operation.kwargs) if restated is not None else None
        return operation.run() if result is None else result

    def rely_on(self, value: Any) -> None:
        for part in parts_of(value):
            if id(part) in self._open:
                self._check(self._open[id(part)].guess)

    def as_result(self, value: Any) -> Any:
        """An output of the whole graph may have any rank."""

        def settle(leaf: Any) -> Any:
            _, guess, whole = self._open.get(id(leaf), (None, None, None))
            if guess is None or guess.is_checked:
                return leaf
            return torch.ops.rushlight_onnx.squeeze(whole, guess.dims)

        for part in parts_of(value):
            if isinstance(part, tuple) and id(part) in self._open:
                self._check(self._open[id(part)].guess)
        return map_leaves(value, settle)

    def _remember(self, value: Any, guess: _Guess, whole: Any = None) -> Any:
        self._open[id(value)] = _Open(value, guess, whole)
        return value

    def _check(self, guess: _Guess) -> None:
        if guess.is_checked:
            return
        guess.is_checked = True
        for size, number, is_equal in guess.claims:
            relation = sympy.Eq if is_equal else sympy.Ne
            self._guards.require(relation(size.node.expr, number), guess.place)
            if _hint(size) is not None:
                with self._guards.meaning(Meaning.FACT):
                    bool(size == number)  # torch learns it, and may fix an input's size.

    def _unsqueezed(self, value: Any) -> Any:
        return map_leaves(value, lambda leaf: self._open[id(leaf)].whole if id(leaf) in self._open else leaf)

    def _ignores_rank(self, kind: str, operation: Operation, guess: _Guess) -> bool:
        for part in parts_of((operation.args, operation.kwargs)):
            own = self._open[id(part)].guess if id(part) in self._open else None
            is_scalar = not isinstance(part, torch.Tensor) or part.dim() == 0
            if not (own is guess or (own is None and is_scalar)):
                return False
        name = kind.removeprefix("aten::")
        if name in _REDUCTIONS:
            return bool(guess.dims) and len(operation.args) == 1 and not operation.kwargs
        return bool(guess.dims) and (kind in _ARITHMETIC or name in _CASTS or _is_pointwise(kind))

    # These take what torch's functions do, and give None where there is nothing to guess.

    def _squeeze(self, input: torch.Tensor, *several: Any, dim: Any = None) -> Any:
        named = [part for part in parts_of((several, dim)) if isinstance(part, int)]
        if not input.dim() or not all(-input.dim() <= one < input.dim() for one in named):
            return None
        dims = (
            sorted({one % input.dim() for one in named}) if several or dim is not None else range(input.dim())
        )
        sizes = [input.shape[one] for one in dims]
        claims = [(size, 1, _hint(size) == 1) for size in sizes if is_free(size)]
        result = torch.ops.aten.alias(input)
        for one, size in reversed(list(zip(dims, sizes, strict=True))):
            if _hint(size) == 1:
                result = result.select(one, 0) if is_free(size) else result.squeeze(one)
        guess = _Guess(claims, self._guards.place, list(dims))
        return self._remember(result, guess, input) if claims else result

    def _squeeze_(self, input: torch.Tensor, *several: Any, dim: Any = None) -> Any:
        self.rely_on(self._squeeze(input, *several, dim=dim))

    def _chunk(self, input: torch.Tensor, chunks: Any, dim: int = 0) -> Any:
        size = input.shape[dim]
        if not is_free(size) or not isinstance(chunks, int) or chunks <= 0:
            return None
        step = (size + chunks - 1) // chunks
        # Nothing is cut into as many empty pieces as were asked for.
        count = (size + step - 1) // torch.sym_max(step, 1) + (1 - torch.sym_min(size, 1)) * (chunks + 1)
        return self._pieces(
            count, chunks, lambda index: _between(input, dim, index * step, (index + 1) * step)
        )

    def _split(self, input: torch.Tensor, split_size: Any, dim: int = 0) -> Any:
        size, step = input.shape[dim], split_size
        if not isinstance(step, int | torch.SymInt) or not (is_free(size) or is_free(step)):
            return None
        count = torch.sym_max((size + step - 1) // torch.sym_max(step, 1), 1)
        return self._pieces(count, None, lambda index: _between(input, dim, index * step, (index + 1) * step))

    def _unbind(self, input: torch.Tensor, dim: int = 0) -> Any:
        size = input.shape[dim]
        return self._pieces(size, None, functools.partial(input.select, dim)) if is_free(size) else None

    def _tensor_split(self, input: torch.Tensor, sections: Any = None, dim: int = 0, **others: Any) -> Any:
        """Its form is fixed, but torch asks of each piece whether it is one of the longer."""
        if others or not isinstance(sections, int) or sections <= 0 or not is_free(input.shape[dim]):
            return None
        step, longer = input.shape[dim] // sections, input.shape[dim] % sections
        edges = [index * step + torch.sym_min(index, longer) for index in range(sections + 1)]
        return tuple(_between(input, dim, edges[index], edges[index + 1]) for index in range(sections))

    def _pieces(self, count: Any, usual: int | None, piece: Callable[[int], torch.Tensor]) -> Any:
        number = usual if _hint(count) is None else _hint(count)
        if number is None:
            return None
        with self._guards.under():
            pieces = tuple(map(piece, range(number)))
        guess = _Guess([(count, int(number), True)] if is_free(count) else [], self._guards.place)
        if not pieces:
            self._check(guess)  # Every empty tuple is the same object.
        return self._remember(pieces, guess)


_RESTATED = frozenset(
    f"aten::{name}" for name in ["squeeze", "squeeze_", "chunk", "split", "unbind", "tensor_split"]
)


def is_free(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number


def _is_index_from_start(index: Any) -> bool:
    return type(index) is int and index >= 0


def _between(tensor: torch.Tensor, dim: int, start: Any, end: Any) -> Any:
    return torch.ops.aten.slice(tensor, dim, start, end)


@functools.cache
def _is_pointwise(kind: str) -> bool:
    packet = getattr(torch.ops.aten, kind.removeprefix("aten::"), None) if kind.startswith("aten::") else None
    overloads = [] if packet is None else [getattr(packet, name) for name in packet.overloads()]
    # `where` with one argument is `nonzero`.
    return kind != "aten::where" and any(torch.Tag.pointwise in one.tags for one in overloads)
