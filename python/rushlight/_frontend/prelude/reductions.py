"""The built-ins that walk an iterable and give one result. Each uses an item before it takes the next."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from .containers import compares_in_python
from .iteration import as_index, has_items_by_index, is_unset
from .primitives import MISSING, builtin, is_concrete, is_staged, replaces, select, treat

Function = Callable[..., Any]

#: As kLargestConstant in src/frontend/budget.h.
_LONGEST_RANGE = 1 << 22
_VERSION = sys.version_info[:2]
_EMPTY = "iterable argument is empty" if _VERSION >= (3, 12) else "arg is an empty sequence"


@replaces(any)
def any_(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@replaces(all)
def all_(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


@replaces(functools.reduce)
def reduce(function: Function, iterable: Any, /, *given: Any, initial: Any = MISSING) -> Any:
    if initial is not MISSING:
        if _VERSION < (3, 14):
            raise TypeError("reduce() takes no keyword arguments")
        given += (initial,)
    if len(given) > 1:
        raise TypeError(f"reduce expected at most 3 arguments, got {len(given) + 2}")
    total = given[0] if len(given) == 1 else None
    is_none = len(given) == 1 and total is None
    for item in iterable:
        total = item if is_unset(total, is_none) else function(total, item)
        is_none = total is None
    if is_unset(total, is_none):
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


@replaces(sum)
def sum_(items: Any, /, start: Any = 0) -> Any:
    if is_concrete((items, start)) and _are_plain_numbers(items, start):
        return _sum_now(items, start)
    if isinstance(start, str):
        iter(items)
        raise TypeError("sum() can't sum strings [use ''.join(seq) instead]")
    if _VERSION >= (3, 12):
        return compensated_sum(items, start, _VERSION >= (3, 14))
    for item in items:
        start = start + item
    return start


def _are_plain_numbers(items: Any, start: Any) -> bool:
    numbers = (bool, int, float)
    if type(items) is range:
        return type(start) in numbers and not items[_LONGEST_RANGE:]
    return type(items) in (tuple, list) and all(type(x) in numbers for x in (*items, start))


def _sum_now(items: Any, start: Any) -> Any:
    return sum(items, start)


treat("pure", "sum", _are_plain_numbers, _sum_now)


def compensated_sum(items: Any, total: Any, of_every_number: bool) -> Any:
    """`sum` since Python 3.12, which keeps the rounding errors of a float total and adds them at the end.

    It does so for as long as the total has only risen from int to float to complex. Until 3.14 the errors
    are only those of adding floats to a float.
    """
    rising = type(total) is int or type(total) is float or type(total) is complex
    error = imaginary_error = 0.0
    for item in items:
        number = type(item) is float or isinstance(item, int)
        if number and type(total) is float and rising:
            if of_every_number or type(item) is float:
                error += _lost_in_adding(total, float(item))
            total += float(item)
        elif of_every_number and (number or type(item) is complex) and type(total) is complex and rising:
            error += _lost_in_adding(total.real, float(item.real))
            imaginary_error += _lost_in_adding(total.imag, float(item.imag))
            total = total + item
        else:
            was_int = type(total) is int
            was_real = was_int or type(total) is float
            total = _corrected(total, error, imaginary_error) + item
            error = imaginary_error = 0.0
            stays = type(item) is int or type(item) is bool or type(total) is float
            rising = ((stays and was_int) or (type(total) is complex and was_real)) and rising
    return _corrected(total, error, imaginary_error)


def _lost_in_adding(a: float, b: float) -> float:
    return (a - (a + b)) + b if abs(a) >= abs(b) else (b - (a + b)) + a


def _corrected(total: Any, error: float, imaginary_error: float) -> Any:
    if error == 0 and imaginary_error == 0:
        return total
    if type(total) is complex:
        return complex(_with_error(total.real, error), _with_error(total.imag, imaginary_error))
    return _with_error(total, error) if type(total) is float else total


def _with_error(total: float, error: float) -> float:
    """The error of a total that has overflowed is NaN, and is left out."""
    return total + error if 0 < abs(error) < math.inf else total


@replaces(math.prod)
def product_of(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def _as_float(number: Any) -> float:
    if isinstance(number, str):
        raise TypeError("must be real number, not str")
    return float(number)


def _call_math(name: str, *lists: list[float]) -> Any:
    return _math_now(name, *lists) if is_concrete(lists) else builtin("math." + name, *lists)


def _math_now(name: str, *lists: list[float]) -> Any:
    return getattr(math, name)(*lists)


treat("pure", "math", _math_now)


@replaces(math.fsum)
def fsum(items: Any, /) -> Any:
    return _call_math("fsum", [_as_float(item) for item in items])


@replaces(math.dist)
def dist(p: Any, q: Any, /) -> Any:
    p, q = tuple(p), tuple(q)
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    return _call_math("dist", [_as_float(x) for x in p], [_as_float(x) for x in q])


@replaces(getattr(math, "sumprod", None))
def sumprod(p: Any, q: Any, /) -> Any:
    return sum(a * b for a, b in zip(p, q, strict=True))


def _extreme(name: str, arguments: Any, key: Function | None, default: Any) -> Any:
    if len(arguments) == 0:
        raise TypeError(f"{name} expected at least 1 argument, got 0")
    if default is not MISSING and len(arguments) > 1:
        raise TypeError(f"Cannot specify a default for {name}() with multiple positional arguments")
    if is_staged(arguments):
        items = tuple(arguments[0]) if len(arguments) == 1 else arguments
    else:
        items = arguments[0] if len(arguments) == 1 else arguments
    if key is None and has_items_by_index(items) and not compares_in_python(items):
        items = tuple(items)
        if len(items) > 0:
            return select(name, items)
    else:
        best: Any = None
        best_score: Any = None
        is_none = False
        for item in items:
            score = item if key is None else key(item)
            if is_unset(best, is_none):
                best, best_score = item, score
            elif key is None and not compares_in_python((best, item)):
                best = best_score = select(name, (best, item))
            elif score < best_score if name == "min" else score > best_score:
                best, best_score = item, score
            is_none = best is None
        if not is_unset(best, is_none):
            return best
    if default is MISSING:
        raise ValueError(f"{name}() {_EMPTY}")
    return default


@replaces(min)
def min_(*arguments: Any, key: Function | None = None, default: Any = MISSING) -> Any:
    return _extreme("min", arguments, key, default)


@replaces(max)
def max_(*arguments: Any, key: Function | None = None, default: Any = MISSING) -> Any:
    return _extreme("max", arguments, key, default)


@replaces(sorted)
def sorted_(iterable: Any, /, *, key: Function | None = None, reverse: Any = False) -> list[Any]:
    items = tuple(iterable)
    reverse = bool(reverse if _VERSION >= (3, 12) else as_index(reverse))
    scores = items if key is None else tuple([key(item) for item in items])
    if _start_with_distinct_names(scores):
        # As the items of a dict do. Nothing else is compared, so the order is known when compiling.
        scores = tuple([score[0] for score in scores])
        return [items[scores.index(name)] for name in select("sorted", scores)[:: -1 if reverse else 1]]
    # Reversing before and after keeps equal items in their first order.
    if reverse:
        items, scores = items[::-1], scores[::-1]
    if compares_in_python(scores):
        order = _order_of(scores)
    elif key is None and is_staged(items):
        items = select("sorted", items)
        return items[::-1] if reverse else items  # type: ignore[no-any-return]
    else:
        # Pairs get past equal scores that have no order, such as None. Python does not.
        if len(scores) > 1:
            bool(scores[1] < scores[0])
        order = [index for _, index in select("sorted", [(one, index) for index, one in enumerate(scores)])]
    return [items[index] for index in (order[::-1] if reverse else order)]


def _start_with_distinct_names(scores: Any) -> bool:
    if is_staged(scores) or is_concrete(scores):
        return False
    for score in scores:
        if is_staged(score) or type(score) is not tuple or len(score) == 0:
            return False
        if is_staged(score[0]) or type(score[0]) is not str:
            return False
    return len({score[0] for score in scores}) == len(scores)


def _order_of(scores: Any) -> list[int]:
    """Takes the leading run and inserts the rest by bisection, as CPython does under 64 items."""
    if len(scores) < 2:
        return list(range(len(scores)))
    falls = bool(scores[1] < scores[0])
    run = 2
    while run < len(scores) and bool(scores[run] < scores[run - 1]) == falls:
        run += 1
    order = list(range(run - 1, -1, -1) if falls else range(run))
    for index in range(run, len(scores)):
        low, high = 0, index
        while low < high:
            middle = (low + high) // 2
            if scores[index] < scores[order[middle]]:
                high = middle
            else:
                low = middle + 1
        order.insert(low, index)
    return order
