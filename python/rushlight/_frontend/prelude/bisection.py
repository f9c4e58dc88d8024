"""The `bisect` module."""

from __future__ import annotations

import bisect
from typing import Any

import torch

from .primitives import replaces


def _search(items: Any, wanted: Any, low: int, high: int | None, key: Any, after_equals: bool) -> int:
    if low < 0:
        raise ValueError("lo must be non-negative")
    # CPython's own takes -1 for the end too.
    end = len(items) if high is None or high == -1 else high
    if (isinstance(items, torch.Tensor) or type(items) is dict) and low < end:
        raise TypeError(f"{type(items).__name__} is not a sequence")
    while low < end:
        middle = (low + end) // 2
        item = items[middle] if key is None else key(items[middle])
        if (not wanted < item) if after_equals else item < wanted:
            low = middle + 1
        else:
            end = middle
    return low


@replaces(bisect.bisect_left)
def bisect_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _search(a, x, lo, hi, key, False)


@replaces(bisect.bisect_right)
def bisect_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _search(a, x, lo, hi, key, True)


@replaces(bisect.insort_left)
def insort_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, False), x)


@replaces(bisect.insort_right)
def insort_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, True), x)
