"""The `heapq` module."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from typing import Any

from .primitives import replaces


def _first(n: int, iterable: Any, key: Callable[..., Any] | None, reverse: bool) -> list[Any]:
    if n <= 0:
        return []
    if key is None:
        return sorted(iterable, reverse=reverse)[:n]
    # Each key is asked for as its item is read.
    scored = [(key(item), item) for item in iterable]
    return [item for _, item in sorted(scored, key=lambda pair: pair[0], reverse=reverse)[:n]]


@replaces(heapq.nlargest)
def nlargest(n: int, iterable: Any, key: Callable[..., Any] | None = None) -> list[Any]:
    return _first(n, iterable, key, reverse=True)


@replaces(heapq.nsmallest)
def nsmallest(n: int, iterable: Any, key: Callable[..., Any] | None = None) -> list[Any]:
    return _first(n, iterable, key, reverse=False)


def _require_list(heap: Any) -> None:
    if not isinstance(heap, list):
        raise TypeError("heap argument must be a list")


def _raise_in_heap(heap: list[Any], place: int, top: int) -> None:
    while place > top and heap[place] < heap[(place - 1) // 2]:
        parent = (place - 1) // 2
        heap[place], heap[parent] = heap[parent], heap[place]
        place = parent


def _sink_in_heap(heap: list[Any], top: int) -> None:
    """Goes down to a leaf and back up, as CPython does, so that ties fall the same way."""
    place = top
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[place], heap[child] = heap[child], heap[place]
        place = child
    _raise_in_heap(heap, place, top)


@replaces(heapq.heappush)
def heappush(heap: list[Any], item: Any, /) -> None:
    _require_list(heap)
    list.append(heap, item)
    _raise_in_heap(heap, len(heap) - 1, 0)


@replaces(heapq.heappop)
def heappop(heap: list[Any], /) -> Any:
    _require_list(heap)
    heap[0], heap[-1] = heap[-1], heap[0]
    least = list.pop(heap)
    _sink_in_heap(heap, 0)
    return least


@replaces(heapq.heapreplace)
def heapreplace(heap: list[Any], item: Any, /) -> Any:
    _require_list(heap)
    least, heap[0] = heap[0], item
    _sink_in_heap(heap, 0)
    return least


@replaces(heapq.heappushpop)
def heappushpop(heap: list[Any], item: Any, /) -> Any:
    _require_list(heap)
    return heapreplace(heap, item) if len(heap) > 0 and heap[0] < item else item


@replaces(heapq.heapify)
def heapify(heap: list[Any], /) -> None:
    _require_list(heap)
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink_in_heap(heap, top)


@replaces(heapq.merge)
def merge(*iterables: Any, key: Callable[..., Any] | None = None, reverse: bool = False) -> Any:
    sources = [iter(iterable) for iterable in iterables]
    # For each source, nothing or its next item with that item's key.
    heads = [_head(source, key) for source in sources]
    while True:
        best = -1
        for index, head in enumerate(heads):
            if head and (best < 0 or (heads[best][0] < head[0] if reverse else head[0] < heads[best][0])):
                best = index
        if best < 0:
            return
        yield heads[best][1]
        for index, source in enumerate(sources):
            if index == best:
                heads[index] = _head(source, key)


def _head(source: Any, key: Callable[..., Any] | None) -> tuple[Any, ...]:
    for item in source:
        return (item if key is None else key(item)), item
    return ()
