"""`itertools.product`, `combinations`, `combinations_with_replacement` and `permutations`.

Each counts through rows of digits in dictionary order, and reads its items off them. A digit stays below
the size of its place, and starts from what `follow` gives for the digit before it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from .iteration import as_index, treat_as_iterators
from .primitives import is_staged, is_stepped, passing_as, replaces

Digits = tuple[int, ...]
Follow = Callable[[int], int]

treat_as_iterators(
    itertools.product, itertools.combinations, itertools.combinations_with_replacement, itertools.permutations
)


def _from_zero(before: int) -> int:
    return 0


def _from_the_same(before: int) -> int:
    return before


def _from_the_next(before: int) -> int:
    return before + 1


def _rows(
    sizes: Digits, follow: Follow, read: Callable[[Digits], tuple[Any, ...]], nest: Callable[[], Any]
) -> Iterator[tuple[Any, ...]]:
    """Nested loops unroll and fuse, but they need a known depth, and cannot be left and taken up again."""
    if not is_staged(sizes) and not is_stepped():
        yield from nest()
        return
    digits = [0 for _ in sizes]
    for place in range(len(sizes)):
        digits[place] = follow(digits[place - 1]) if place > 0 else 0
        if digits[place] >= sizes[place]:
            return
    while True:
        yield read(tuple(digits))
        if not _advance(digits, sizes, follow):
            return


def _advance(digits: list[int], sizes: Digits, follow: Follow) -> bool:
    for place in range(len(sizes) - 1, -1, -1):
        if digits[place] + 1 < sizes[place]:
            digits[place] += 1
            for later in range(place + 1, len(sizes)):
                digits[later] = follow(digits[later - 1])
            return True
    return False


@replaces(itertools.product)
def product(*iterables: Any, repeat: int = 1) -> Any:
    repeat = as_index(repeat)
    if repeat < 0:
        raise ValueError("repeat argument cannot be negative")
    pools = tuple([tuple(iterable) for iterable in iterables]) * repeat if repeat > 0 else ()

    def read(digits: Digits) -> tuple[Any, ...]:
        return tuple([pools[place][digits[place]] for place in range(len(pools))])

    sizes = tuple([len(pool) for pool in pools])
    return passing_as(itertools.product, _rows(sizes, _from_zero, read, lambda: _nested_pools(pools)))


def _nested_pools(pools: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    if len(pools) == 0:
        yield ()
        return
    for item in pools[0]:
        for rest in _nested_pools(pools[1:]):
            yield (item, *rest)


def _nested_digits(sizes: Digits, follow: Follow, first: int) -> Iterator[Digits]:
    if len(sizes) == 0:
        yield ()
        return
    for digit in range(first, sizes[0]):
        for rest in _nested_digits(sizes[1:], follow, follow(digit)):
            yield (digit, *rest)


def _choices(
    cls: type, pool: tuple[Any, ...], r: int, size_of: Follow, follow: Follow, distinct: bool
) -> Any:
    if r < 0:
        raise ValueError("r must be non-negative")
    sizes = tuple([size_of(place) for place in range(r)])

    def read(digits: Digits) -> tuple[Any, ...]:
        return tuple([pool[index] for index in (_skipping_taken(digits) if distinct else digits)])

    def nest() -> Iterator[tuple[Any, ...]]:
        return (read(digits) for digits in _nested_digits(sizes, follow, 0))

    return passing_as(cls, _rows(sizes, follow, read, nest))


def _skipping_taken(digits: Digits) -> list[int]:
    """Indices into the pool, for digits that each count among the items that earlier digits have left."""
    indices = list(digits)
    for place in range(len(digits) - 2, -1, -1):
        for later in range(place + 1, len(digits)):
            indices[later] += indices[later] >= digits[place]
    return indices


@replaces(itertools.combinations)
def combinations(iterable: Any, r: int) -> Any:
    r = as_index(r)
    pool = tuple(iterable)
    return _choices(
        itertools.combinations, pool, r, lambda place: len(pool) - r + place + 1, _from_the_next, False
    )


@replaces(itertools.combinations_with_replacement)
def combinations_with_replacement(iterable: Any, r: int) -> Any:
    r = as_index(r)
    pool = tuple(iterable)
    return _choices(
        itertools.combinations_with_replacement, pool, r, lambda _: len(pool), _from_the_same, False
    )


@replaces(itertools.permutations)
def permutations(iterable: Any, r: Any = None) -> Any:
    pool = tuple(iterable)
    r = len(pool) if r is None else r
    if not isinstance(r, int):
        raise TypeError("Expected int as r")
    return _choices(itertools.permutations, pool, r, lambda place: len(pool) - place, _from_zero, True)
