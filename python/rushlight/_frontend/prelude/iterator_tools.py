"""The parts of itertools that take one item at a time, written as iteration.py explains."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .iteration import (
    are_fixed,
    as_index,
    columns_of,
    filtered,
    is_fixed,
    is_unset,
    lasting,
    opened,
    opened_for_steps,
    rows_of,
    star_mapped,
    treat_as_iterators,
)
from .primitives import MISSING, has_method, passing_as, replaces, sequence, stepped

Function = Callable[..., Any]

_BATCHED: Any = getattr(itertools, "batched", None)
_BATCHED_TAKES_STRICT = sys.version_info >= (3, 13)
_GROUP = type(next(itertools.groupby([0]))[1])
_tee: Any = itertools.tee(())[0]
#: Later releases of Python copy it instead.
_TEE_GIVES_A_TEE_BACK = itertools.tee(_tee)[0] is _tee

treat_as_iterators(itertools.count, itertools.repeat, itertools.cycle, itertools.islice, itertools.accumulate)
treat_as_iterators(itertools.pairwise, itertools.zip_longest, itertools.starmap, itertools.compress)
treat_as_iterators(itertools.filterfalse, itertools.takewhile, itertools.dropwhile, itertools.groupby, _GROUP)
if _BATCHED is not None:
    treat_as_iterators(_BATCHED)


@replaces(itertools.count)
def count(start: Any = 0, step: Any = 1) -> Any:
    for number in (start, step):
        if not isinstance(number, (int, float, complex, torch.Tensor)) and not _converts_to_a_number(number):
            raise TypeError("a number is required")
    if isinstance(start, bool) and isinstance(step, int) and step == 1:
        start = int(start)
    return passing_as(itertools.count, _counted(start, step))


def _converts_to_a_number(value: Any) -> bool:
    return hasattr(value, "__index__") or hasattr(value, "__int__") or hasattr(value, "__float__")


def _counted(number: Any, step: Any) -> Iterator[Any]:
    while True:
        # The next one is made first, so it does not see a change in place to this one.
        present, number = number, number + step
        yield present


@replaces(itertools.repeat)
def repeat(object: Any, times: Any = MISSING) -> Any:
    return passing_as(
        itertools.repeat, _for_ever(object) if times is MISSING else _repeated(object, as_index(times))
    )


def _for_ever(item: Any) -> Iterator[Any]:
    while True:
        yield item


def _repeated(item: Any, times: int) -> Iterator[Any]:
    for _ in range(times):
        yield item


@replaces(itertools.cycle)
def cycle(iterable: Any, /) -> Any:
    if is_fixed(iterable):
        return passing_as(itertools.cycle, _round_and_round(sequence(iterable)))
    return lasting(itertools.cycle, _saved_and_repeated(opened_for_steps(iterable), [], True))


def _round_and_round(items: Any) -> Iterator[Any]:
    index = 0
    while len(items) > 0:
        yield items[index % len(items)]
        index += 1


def _saved_and_repeated(source: Any, saved: list[Any], reading: bool) -> Iterator[Any]:
    index = 0
    while True:
        if reading:
            for item in source:
                saved.append(item)
                index = len(saved) - 1
                break
            else:
                reading = False
        if len(saved) == 0:
            return
        yield saved[index % len(saved)]
        index += 1


@replaces(itertools.islice)
def islice(iterable: Any, first: Any, second: Any = MISSING, step: Any = None, /) -> Any:
    start, stop = (None, first) if second is MISSING else (first, second)
    wanted = "for islice() must be None or an integer: 0 <= x <= sys.maxsize."
    if stop is not None:
        stop = _bound(stop, -sys.maxsize - 1, "Stop argument " + wanted)
        if stop < 0:
            raise ValueError(("Stop argument " if stop == -1 else "Indices ") + wanted)
    start = 0 if start is None else _bound(start, 0, "Indices " + wanted)
    step = 1 if step is None else _bound(step, 1, "Step for islice() must be a positive integer or None.")
    # It skips to the start even where that lies beyond the stop.
    limit = stop if stop is None or not start else max(start, stop)
    return passing_as(itertools.islice, _sliced(opened(iterable), start, limit, step))


def _bound(given: Any, least: int, problem: str) -> Any:
    if not isinstance(given, (int, torch.Tensor)) and not hasattr(given, "__index__"):
        raise ValueError(problem)
    number = as_index(given)
    if number < least:
        raise ValueError(problem)
    return number


def _sliced(source: Any, start: int, limit: int | None, step: int) -> Iterator[Any]:
    taken = 0
    if limit is not None and limit == 0:
        return
    for item in source:
        if (start == 0 or taken >= start) and (step == 1 or (taken - start) % step == 0):
            yield item
        taken += 1  # noqa: SIM113
        if limit is not None and taken >= limit:
            return


@replaces(itertools.accumulate)
def accumulate(iterable: Any, func: Function | None = None, *, initial: Any = None) -> Any:
    return lasting(
        itertools.accumulate, _accumulated(opened(iterable), func, initial, initial is not None, False)
    )


def _accumulated(source: Any, function: Any, total: Any, is_due: bool, is_none: bool) -> Iterator[Any]:
    if is_due:
        is_due = False
        yield total
    for item in source:
        if is_unset(total, is_none):
            total = item
        else:
            total = total + item if function is None else function(total, item)
        is_none = total is None
        yield total


@replaces(itertools.pairwise)
def pairwise(iterable: Any, /) -> Any:
    if is_fixed(iterable):
        return passing_as(itertools.pairwise, _neighbours_by_index(sequence(iterable)))
    return passing_as(itertools.pairwise, _neighbours(opened(iterable)))


def _neighbours_by_index(items: Any) -> Iterator[tuple[Any, Any]]:
    if len(items) > 1:
        after = items[0]
        for index in range(1, len(items)):
            before, after = after, items[index]
            yield before, after


def _neighbours(source: Any) -> Iterator[tuple[Any, Any]]:
    after, is_none = None, False
    for item in source:
        before, was_none = after, is_none
        after, is_none = item, item is None
        if not is_unset(before, was_none):
            yield before, after


class _Tee:
    """The copies share the source and the list of all that it has given."""

    __class__: Any = type(_tee)

    def __init__(self, source: Any, seen: list[Any], index: int) -> None:
        self.source, self.seen, self.index = source, seen, index

    def __copy__(self) -> _Tee:
        return _Tee(self.source, self.seen, self.index)

    def __iter__(self) -> _Tee:
        return self

    def __next__(self) -> Any:
        if self.index == len(self.seen):
            self.seen.append(next(self.source))
        self.index += 1
        return self.seen[self.index - 1]


@replaces(itertools.tee)
def tee(iterable: Any, n: int = 2, /) -> tuple[Any, ...]:
    n = as_index(n)
    if n < 0:
        raise ValueError("n must be >= 0")
    if n == 0:
        return ()
    first = stepped(iter(iterable))
    if _TEE_GIVES_A_TEE_BACK:
        first = first if has_method(first, "__copy__") else _Tee(stepped(iter(first)), [], 0)
    else:
        first = first.__copy__() if isinstance(first, _Tee) else _Tee(first, [], 0)
    return (first, *[first.__copy__() for _ in range(n - 1)])


@replaces(itertools.zip_longest)
def zip_longest(*iterables: Any, fillvalue: Any = None) -> Any:
    columns = columns_of(iterables)
    if columns is None:
        rows = _longest_by_pulling(tuple([opened_for_steps(one) for one in iterables]), fillvalue)
    elif are_fixed(columns):
        rows = _longest_fixed(columns, fillvalue)
    else:
        rows = _longest_lists(columns, range(len(columns)), fillvalue)
    return passing_as(itertools.zip_longest, rows)


def _longest_fixed(columns: Any, filler: Any) -> Iterator[tuple[Any, ...]]:
    for index in range(max([len(column) for column in columns], default=0)):
        yield tuple([column[index] if index < len(column) else filler for column in columns])


def _longest_lists(columns: Any, numbers: range, filler: Any) -> Iterator[tuple[Any, ...]]:
    """A list may grow meanwhile, but once it has run out it stays out.

    `numbers` is a parameter because a range cannot be merged with a variable that is not yet bound.
    """
    live = tuple([True for _ in numbers])
    start, stop = 0, max([len(column) for column in columns], default=0)
    while True:
        for index in range(start, stop):
            live = tuple([live[k] and index < len(columns[k]) for k in numbers])
            if not any(live):
                return
            yield tuple([columns[k][index] if live[k] else filler for k in numbers])
        start, stop = stop, max([len(columns[k]) if live[k] else 0 for k in numbers], default=0)
        if stop <= start:
            return


def _longest_by_pulling(sources: tuple[Any, ...], filler: Any) -> Iterator[tuple[Any, ...]]:
    live = [True for _ in sources]
    while True:
        row: tuple[Any, ...] = ()
        for number in range(len(sources)):
            item = filler
            if live[number]:
                for item in sources[number]:  # noqa: B007
                    break
                else:
                    live[number] = False
                    if not any(live):
                        return
            row += (item,)
        yield row


@replaces(itertools.starmap)
def starmap(function: Function, rows: Any, /) -> Any:
    return lasting(itertools.starmap, star_mapped(function, opened(rows)))


@replaces(itertools.compress)
def compress(data: Any, selectors: Any) -> Any:
    return lasting(itertools.compress, _chosen(rows_of((data, selectors))))


def _chosen(pairs: Any) -> Iterator[Any]:
    for item, chosen in pairs:
        if chosen:
            yield item


@replaces(itertools.filterfalse)
def filterfalse(function: Function | None, items: Any, /) -> Any:
    return lasting(itertools.filterfalse, filtered(function, opened(items), False))


@replaces(itertools.takewhile)
def takewhile(function: Function, items: Any, /) -> Any:
    return lasting(itertools.takewhile, _taken(function, opened(items), True))


def _taken(function: Function, source: Any, taking: bool) -> Iterator[Any]:
    if taking:
        for item in source:
            if not function(item):
                taking = False
                return
            yield item


@replaces(itertools.dropwhile)
def dropwhile(function: Function, items: Any, /) -> Any:
    return lasting(itertools.dropwhile, _after_dropping(function, opened(items), True))


def _after_dropping(function: Function, source: Any, dropping: bool) -> Iterator[Any]:
    for item in source:
        dropping = dropping and bool(function(item))
        if not dropping:
            yield item


@replaces(itertools.groupby)
def groupby(iterable: Any, key: Function | None = None) -> Any:
    """The groups and their members take from one source. The item in hand belongs to whichever asks next."""
    source = opened_for_steps(iterable)
    in_hand = grouping = False
    turn = 0
    item: Any
    label: Any
    wanted: Any

    def take() -> bool:
        nonlocal in_hand, item, label
        for taken in source:
            label = taken if key is None else key(taken)
            item, in_hand = taken, True
            return True
        return False

    def members(own_label: Any, own_turn: int) -> Iterator[Any]:
        nonlocal in_hand
        while turn == own_turn and (in_hand or take()) and _are_equal(own_label, label):
            in_hand = False
            yield item

    def groups() -> Iterator[tuple[Any, Any]]:
        nonlocal grouping, turn, wanted
        while True:
            turn += 1
            while not in_hand or (grouping and _are_equal(wanted, label)):
                if not take():
                    return
            wanted, grouping = label, True
            yield wanted, lasting(_GROUP, members(wanted, turn))

    return lasting(itertools.groupby, groups())


def _are_equal(a: Any, b: Any) -> bool:
    return a is b or bool(a == b)


@replaces(_BATCHED)
def batched(iterable: Any, n: int, *, strict: Any = MISSING) -> Any:
    if strict is not MISSING and not _BATCHED_TAKES_STRICT:
        raise TypeError("batched() takes at most 2 arguments (3 given)")
    n = as_index(n)
    if n < 1:
        raise ValueError("n must be at least one")
    strict = strict is not MISSING and bool(strict)
    if is_fixed(iterable):
        return passing_as(_BATCHED, _batches_by_index(tuple(iterable), n, strict))
    return passing_as(_BATCHED, _batches(opened_for_steps(iterable), n, strict))


def _checked(batch: tuple[Any, ...], n: int, strict: bool) -> tuple[Any, ...]:
    if strict and len(batch) < n:
        raise ValueError("batched(): incomplete batch")
    return batch


def _batches_by_index(items: tuple[Any, ...], n: int, strict: bool) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(items), n):
        yield _checked(items[start : start + n], n, strict)


def _batches(source: Any, n: int, strict: bool) -> Iterator[tuple[Any, ...]]:
    while True:
        batch = tuple(_sliced(source, 0, n, 1))
        if len(batch) == 0:
            return
        yield _checked(batch, n, strict)
