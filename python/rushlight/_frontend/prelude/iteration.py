"""The built-ins that give an iterator, and `itertools.chain`.

Each is a function and a generator. The function does what CPython does when the iterator is made: it
checks the arguments and calls `iter`. The generator takes an item exactly when CPython's `__next__` does.

A generator that is given to `lasting` begins again from its top when it is advanced after an exception or
after its end, so what it has to remember is in its parameters.
"""

from __future__ import annotations

import collections
import itertools
import operator
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from .primitives import (
    MISSING,
    has_method,
    is_concrete,
    is_generator,
    is_indexable,
    is_staged,
    passing_as,
    replaces,
    sequence,
    stepped,
    treat,
    unsupported,
)

Function = Callable[..., Any]

#: Up to this many turns, a `zip` is unrolled for the sake of its arguments of known length.
_FEW = 32
#: A place past any list's end, since one that has run out stays out though it grows.
_OUT = 1 << 61
#: They have iterators of their own, which watch for changes.
_WATCHED = (dict, set, frozenset, collections.deque)
_VIEWS: Any = (type({}.keys()), type({}.values()), type({}.items()))
_MODULE_LISTS = (torch.nn.ModuleList, torch.nn.Sequential)
_MAP_TAKES_STRICT = sys.version_info >= (3, 14)

_LIST_ITERATOR, _TUPLE_ITERATOR, _TEXT_ITERATOR, _RANGE_ITERATOR = (
    type(iter(items)) for items in ([0], (0,), "a", range(1))
)
_LIST_REVERSED = type(reversed([0]))
_CALL_ITERATOR = type(iter(int, 0))
_INDEX_ITERATOR = type(iter(type("Indexed", (), {"__getitem__": None})()))


def _itself(iterator: Any, /) -> Any:
    return iterator


def treat_as_iterators(*classes: Any) -> None:
    """Lets the generators that pass as these classes answer to `__iter__` and `__next__`."""
    for cls in classes:
        treat("replace", _itself, cls.__iter__)
        treat("intrinsic", "next", cls.__next__)


treat_as_iterators(enumerate, zip, reversed, map, filter, itertools.chain, _CALL_ITERATOR, _INDEX_ITERATOR)
treat_as_iterators(_LIST_ITERATOR, _TUPLE_ITERATOR, _TEXT_ITERATOR, _RANGE_ITERATOR, _LIST_REVERSED)


def surely(condition: Any) -> bool:
    """Whether it is known to hold when compiling."""
    return not is_staged(condition) and condition


def is_unset(variable: Any, is_none: bool) -> bool:
    """For a variable that is None until it is set, beside a flag that says that it was set to None.

    Where no item can be None the flag is constant, and a branch on this takes None out of the type.
    """
    return not is_none and variable is None


def lasting(cls: Any, generator: Iterator[Any]) -> Any:
    return passing_as(cls, generator, True)


def has_items_by_index(items: Any) -> bool:
    """Whether walking it is reading `sequence(items)` at 0, 1, 2..., which runs none of the user's code."""
    return is_indexable(items) and not surely(isinstance(items, _WATCHED))


def is_fixed(items: Any) -> bool:
    """Whether it has items by index, and will always have the same ones."""
    return is_indexable(items) and surely(isinstance(items, (tuple, str, range, torch.Tensor)))


def iterate(items: Any) -> Iterator[Any]:
    yield from items


class _Opened:
    """Lets `for` advance an iterator without calling its `__iter__`, which may rewind it or be absent."""

    def __init__(self, iterator: Any) -> None:
        self.iterator = iterator

    def __iter__(self) -> _Opened:
        return self

    def __next__(self) -> Any:
        return next(self.iterator)


def opened(items: Any) -> Any:
    """`iter(items)`, for any number of `for` loops to take items from."""
    of_several_classes = is_staged(items) and not is_indexable(items) and not is_concrete(type(items))
    if of_several_classes and not surely(has_method(items, "__next__")):
        # Each class would make another generator, and those cannot be merged.
        return iterate(items)
    iterator = iter(items)
    return _Opened(iterator) if has_method(iterator, "__next__") else iterator


def opened_for_steps(items: Any) -> Any:
    """As `opened`, where each loop takes one item and breaks."""
    return stepped(opened(items))


def items_around_star(items: Any, before: int) -> Any:
    """For `a, *b = items`, where CPython calls `iter` on the iterator again once it has come to the star."""
    iterator = iter(items)
    if not has_method(iterator, "__next__"):
        return iterator
    taken = []
    for _ in range(before):
        for item in _Opened(iterator):
            taken.append(item)
            break
        else:
            return taken
    taken.extend(iterator)
    return taken


@replaces(iter, types.GeneratorType.__iter__)
def iter_(items: Any, sentinel: Any = MISSING, /) -> Any:
    if sentinel is not MISSING:
        if not callable(items):
            raise TypeError("iter(v, w): v must be callable")
        return lasting(_CALL_ITERATOR, _until(lasting(_CALL_ITERATOR, _calls(items)), sentinel, False))
    if has_items_by_index(items):
        return passing_as(_class_of_iterator(items), iterate(sequence(items)))
    if has_method(items, "__iter__"):
        iterator = type(items).__iter__(items) if isinstance(items, type) else items.__iter__()  # type: ignore[attr-defined]
        if not has_method(iterator, "__next__") and not isinstance(iterator, Iterator):
            raise TypeError(f"iter() returned non-iterator of type '{type(iterator).__name__}'")
        return iterator
    if isinstance(items, Iterator):
        return items
    if isinstance(items, _WATCHED):
        return items.__iter__()
    if has_method(items, "__getitem__"):
        return iterate_by_index(items)
    if not isinstance(items, Iterable):
        raise TypeError(f"'{type(items).__name__}' object is not iterable")
    return passing_as(_INDEX_ITERATOR, iterate(items))


def _class_of_iterator(items: Any) -> type:
    if surely(isinstance(items, (tuple, torch.Tensor))):
        return _TUPLE_ITERATOR
    if surely(isinstance(items, range)):
        return _RANGE_ITERATOR
    return _TEXT_ITERATOR if surely(isinstance(items, str)) else _LIST_ITERATOR


def _calls(function: Function) -> Iterator[Any]:
    while True:
        yield function()


def _until(results: Any, sentinel: Any, ended: bool) -> Iterator[Any]:
    if not ended:
        for result in results:
            if sentinel is result or sentinel == result:
                break
            yield result
        ended = True


def iterate_by_index(items: Any) -> Any:
    return lasting(_INDEX_ITERATOR, _by_index(items, 0))


def _by_index(items: Any, index: int) -> Iterator[Any]:
    while index >= 0:
        try:
            item = items[index]
        except (IndexError, StopIteration):
            index = -1
            return
        index += 1
        yield item


def _indices(part: slice, length: int) -> tuple[int, int, int]:
    step = 1 if part.step is None else as_index(part.step)
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def place(bound: Any, default: int) -> int:
        if bound is None:
            return default
        number: int = as_index(bound)
        return max(low, min(number + length if number < 0 else number, high))

    return place(part.start, low if step > 0 else high), place(part.stop, high if step > 0 else low), step


def range_item(numbers: range, index: Any) -> Any:
    if isinstance(index, slice):
        start, stop, step = _indices(index, len(numbers))
        first, stride = numbers.start, numbers.step
        return range(first + start * stride, first + stop * stride, step * stride)
    length = len(numbers)
    if index < 0:
        index += length
    if not 0 <= index < length:
        raise IndexError("range object index out of range")
    return numbers.start + index * numbers.step


def equal_ranges(a: range, b: range) -> bool:
    length = len(a)
    return length == len(b) and (length == 0 or a.start == b.start) and (length < 2 or a.step == b.step)


def range_text(numbers: range) -> str:
    step = "" if numbers.step == 1 else f", {numbers.step}"
    return f"range({numbers.start}, {numbers.stop}{step})"


def as_index(number: Any) -> Any:
    return number if surely(type(number) is int) else operator.index(number)


@replaces(enumerate)
def enumerate_(iterable: Any, start: int = 0) -> Any:
    start = as_index(start)
    if has_items_by_index(iterable):
        return passing_as(enumerate, _numbered_by_index(sequence(iterable), start))
    return lasting(enumerate, _numbered(opened(iterable), start))


def _numbered_by_index(items: Any, start: int) -> Iterator[tuple[int, Any]]:
    if isinstance(items, (range, list)):
        for item in items:
            yield start, item
            start += 1
    else:
        # One counter serves for both, which keeps a loop over a tensor's rows a plain counted one.
        for index in range(len(items)):
            yield (index + start if start else index), items[index]


def _numbered(source: Any, number: int) -> Iterator[tuple[int, Any]]:
    for item in source:
        yield number, item
        number += 1


@replaces(zip)
def zip_(*iterables: Any, strict: bool = False) -> Any:
    return rows_of(iterables, "zip" if strict else "")


def rows_of(iterables: tuple[Any, ...], strict_for: str = "") -> Any:
    """`strict_for` names the function that objects to unequal lengths, if one does."""
    columns = columns_of(iterables)
    if columns is None:
        rows = _zip_by_pulling(tuple([opened_for_steps(one) for one in iterables]), strict_for)
        return lasting(zip, _unrolled_for(iterables, rows))
    rows = _zip_fixed(columns) if are_fixed(columns) else _zip_lists(columns, _pace_for(columns))
    if surely(not strict_for):
        return passing_as(zip, rows)
    return lasting(zip, _strictly(rows, columns, strict_for, 0, tuple([0 for _ in columns])))


def _unrolled_for(iterables: tuple[Any, ...], rows: Any) -> Any:
    """Where built-in containers tell how many rows to expect, a run-time exit need not make them a loop."""
    lengths = [len(one) for one in iterables if _has_a_plain_length(one)]
    lengths += [len(one._modules) for one in iterables if surely(isinstance(one, _MODULE_LISTS))]
    known = [length for length in lengths if not is_staged(length)]
    if len(known) == 0 or (min(known) > _FEW and len(known) < len(iterables)):
        return rows
    return _in_runs(stepped(lasting(zip, rows)), min(known) + 1)


def _has_a_plain_length(items: Any) -> bool:
    return is_indexable(items) or surely(type(items) in _WATCHED or isinstance(items, _VIEWS))


def _in_runs(rows: Any, length: int) -> Iterator[Any]:
    while True:
        for _ in range(length):
            for row in rows:  # noqa: B007
                break
            else:
                return
            yield row


def columns_of(iterables: tuple[Any, ...]) -> Any:
    """The iterables as sequences, or None where one of them has to be asked for each item."""
    if not is_staged(iterables):
        for iterable in iterables:
            if not has_items_by_index(iterable):
                return None
        return tuple([sequence(iterable) for iterable in iterables])
    return [_column_among_many(iterable) for iterable in iterables]


def _column_among_many(items: Any) -> Any:
    if isinstance(items, _VIEWS):
        return tuple(items)
    if has_method(items, "__iter__") or has_method(items, "__getitem__"):
        unsupported(
            "objects of a class with its own iteration are walked side by side, "
            "and their number is known only at run time",
            "Make a list of each first",
        )
    return sequence(items)


def are_fixed(columns: Any) -> bool:
    return not is_staged(columns) and all(is_fixed(column) for column in columns)


def _zip_fixed(columns: Any) -> Iterator[tuple[Any, ...]]:
    lengths = [len(column) for column in columns]
    known = [length for length in lengths if not is_staged(length)]
    shortest = min(lengths, default=0)
    for index in range(min(known) if len(known) > 0 and min(known) <= _FEW else shortest):
        if index >= shortest:
            break
        yield tuple([column[index] for column in columns])


def _pace_for(columns: Any) -> Any:
    """Something to loop over that ends no sooner than the shortest column, and can be unrolled if any can."""
    if is_staged(columns):
        return columns[0] if len(columns) > 0 else ()
    known = [column for column in columns if not is_staged(len(column))]
    if len(known) > 0:
        shortest = min(known, key=len)
        if len(shortest) <= _FEW or len(known) == len(columns):
            return _turns_for(shortest)
    return [column for column in columns if is_staged(len(column))][0]


def _turns_for(items: Any) -> Iterator[None]:
    """Yields once for each item. Growth is a turn of the outer loop, which can become a run-time one."""
    start = 0
    while True:
        stop = len(items)
        for _ in range(start, stop):
            yield None
        if len(items) <= stop:
            return
        start = stop


def _zip_lists(columns: Any, pace: Any) -> Iterator[tuple[Any, ...]]:
    index = 0
    for _ in pace:
        if _any_ends_by(columns, index):
            break
        yield tuple([column[index] for column in columns])
        index += 1  # noqa: SIM113


def _any_ends_by(columns: Any, index: int) -> bool:
    for column in columns:  # noqa: SIM110
        if index >= len(column):
            return True
    return False


def _strictly(rows: Any, columns: Any, strict_for: str, taken: int, beyond: tuple[int, ...]) -> Iterator[Any]:
    """Each step that objects has taken items too: `beyond` counts them for each column."""
    if are_fixed(columns):
        # Without a counter, a loop over a tensor's rows stays a plain counted one.
        yield from rows
        taken = min([len(column) for column in columns], default=0)
    else:
        for row in rows:
            taken += 1
            yield row
    numbers = range(len(columns))
    live = tuple([len(columns[k]) > taken + beyond[k] for k in numbers])
    for odd in range(1, len(columns)):
        if strict_for and live[odd] != live[0]:
            beyond = tuple([beyond[k] if k > odd else beyond[k] + 1 if live[k] else _OUT for k in numbers])
            raise _uneven(strict_for, odd, "shorter" if live[0] else "longer")
    beyond = tuple([_OUT for _ in columns])


def _uneven(name: str, number: int, how: str) -> ValueError:
    earlier = "argument 1" if number == 1 else f"arguments 1-{number}"
    return ValueError(f"{name}() argument {number + 1} is {how} than {earlier}")


def _zip_by_pulling(sources: tuple[Any, ...], strict_for: str) -> Iterator[tuple[Any, ...]]:
    while True:
        row: tuple[Any, ...] = ()
        for source in sources:
            for item in source:
                row += (item,)
                break
            else:
                if strict_for and len(row) > 0:
                    raise _uneven(strict_for, len(row), "shorter")
                if strict_for:
                    for number in range(1, len(sources)):
                        for _ in sources[number]:
                            raise _uneven(strict_for, number, "longer")
                return
        yield row


@replaces(reversed)
def reversed_(items: Any, /) -> Any:
    if has_method(items, "__reversed__") or surely(
        isinstance(items, (torch.Tensor, dict, collections.deque))
    ):
        return items.__reversed__()
    if isinstance(items, range):
        last = items.start + (len(items) - 1) * items.step
        return iter(range(last, items.start - items.step, -items.step))
    if has_method(items, "__getitem__") and not isinstance(items, (tuple, list)):
        return passing_as(reversed, _backwards_by_asking(items, len(items)))
    if isinstance(items, torch.Tensor):
        unsupported(
            "reversed() is given a tensor where it may be given a list, and makes no iterator of a tensor",
            "Write `flip(0)` for the tensor",
        )
    if not isinstance(items, (tuple, list, str, bytes, dict, collections.deque)):
        raise TypeError(f"'{type(items).__name__}' object is not reversible")
    cls = _LIST_REVERSED if surely(isinstance(items, list)) else reversed
    return passing_as(cls, _backwards(sequence(items), len(items)))


def _backwards(items: Any, length: int) -> Iterator[Any]:
    for index in range(length - 1, -1, -1):
        if not is_fixed(items) and index >= len(items):
            return
        yield items[index]


def _backwards_by_asking(items: Any, length: int) -> Iterator[Any]:
    for index in range(length - 1, -1, -1):
        try:
            item = items[index]
        except IndexError:
            return
        yield item


@replaces(map)
def map_(function: Function, first: Any, /, *others: Any, strict: Any = MISSING) -> Any:
    if strict is not MISSING and not _MAP_TAKES_STRICT:
        raise TypeError("map() takes no keyword arguments")
    if surely(len(others) == 0):
        return lasting(map, _mapped(function, opened(first)))
    rows = rows_of((first, *others), "map" if strict is not MISSING and strict else "")
    return lasting(map, star_mapped(function, rows))


def _mapped(function: Function, source: Any) -> Iterator[Any]:
    for item in source:
        yield function(item)


def star_mapped(function: Function, rows: Any) -> Iterator[Any]:
    for row in rows:
        yield function(*row)


@replaces(filter)
def filter_(function: Function | None, items: Any, /) -> Any:
    return lasting(filter, filtered(function, opened(items), True))


def filtered(function: Function | None, source: Any, wanted: bool) -> Iterator[Any]:
    for item in source:
        passes = bool(item if function is None else function(item))
        if passes if wanted else not passes:
            yield item


@replaces(itertools.chain)
def chain(*iterables: Any) -> Any:
    if is_staged(iterables) or len(iterables) < 2:
        return chain_from(iterables)
    for iterable in iterables:
        if not has_items_by_index(iterable) and not is_generator(iterable):
            return chain_from(iterables)
    # Nothing can see these being opened, so it is done now. A run-time loop can then advance them in turn.
    return _joined(tuple([one if is_generator(one) else iterate(one) for one in iterables]))


def _joined(sources: tuple[Any, ...]) -> Any:
    half = len(sources) // 2
    if half == 0:
        return sources[0]
    return lasting(itertools.chain, _both(_joined(sources[:half]), _joined(sources[half:]), 0))


def _both(first: Any, second: Any, ended: int) -> Iterator[Any]:
    if ended == 0:
        yield from first
        ended = 1
    if ended == 1:
        yield from second
        ended = 2


def chain_from(iterables: Any, /) -> Any:
    return lasting(itertools.chain, _chained(opened(iterables), False, None))


def _chained(iterables: Any, started: bool, active: Any) -> Iterator[Any]:
    """It outlives an exception from the `active` iterator, and no other."""
    if active is not None:
        yield from active
        active = None
    elif started:
        return
    started = True
    for iterable in iterables:
        if has_items_by_index(iterable):
            yield from iterable
        else:
            active = opened(iterable)
            yield from active
            active = None
