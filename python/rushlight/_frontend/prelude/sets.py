"""The methods of sets, for items that come from Python code. Each reads as far as CPython's does."""

from __future__ import annotations

import sys
from typing import Any

from .primitives import is_staged, replaces, treat

_SUBSET_STOPS_EARLY = sys.version_info >= (3, 12)


def _has(members: Any, item: Any) -> bool:
    if isinstance(item, set):
        raise TypeError("unhashable type: 'set'")
    return item in members


def _like(model: Any, members: set[Any]) -> Any:
    return frozenset(members) if isinstance(model, frozenset) else members


def _require_mutable(members: Any, name: str) -> None:
    if isinstance(members, frozenset):
        raise AttributeError(f"'frozenset' object has no attribute '{name}'")


def _frozen(members: Any) -> Any:
    return frozenset(members)


treat("pure", "frozenset", _frozen)


@replaces(frozenset)
def frozenset_(items: Any = (), /) -> Any:
    return _frozen(items if isinstance(items, (set, frozenset, dict)) else tuple(items))


def hashed(items: Any) -> Any:
    """Stops at the first item that no set can hold."""
    for item in items:
        if not is_staged(item) and isinstance(item, (list, dict, set)) and type(item).__hash__ is None:
            raise TypeError(f"unhashable type: '{type(item).__name__}'")
        yield item


def update(members: Any, /, *others: Any) -> None:
    _require_mutable(members, "update")
    for other in others:
        for item in other:
            set.add(members, item)


def difference_update(members: Any, /, *others: Any) -> None:
    _require_mutable(members, "difference_update")
    for other in others:
        for item in other:
            set.difference_update(members, (item,))


def symmetric_difference_update(members: Any, other: Any, /) -> None:
    _require_mutable(members, "symmetric_difference_update")
    set.symmetric_difference_update(members, _gathered(other))


def intersection_update(members: Any, /, *others: Any) -> None:
    _require_mutable(members, "intersection_update")
    common = intersection(members, *others)
    set.clear(members)
    set.update(members, common)


def _gathered(items: Any) -> set[Any]:
    members: set[Any] = set()
    update(members, items)
    return members


def union(members: Any, /, *others: Any) -> Any:
    result = set(members)
    update(result, *others)
    return _like(members, result)


def difference(members: Any, /, *others: Any) -> Any:
    result = set(members)
    difference_update(result, *others)
    return _like(members, result)


def symmetric_difference(members: Any, other: Any, /) -> Any:
    result = _gathered(other)
    result.symmetric_difference_update(members)
    return _like(members, result)


def _common(members: Any, other: Any) -> set[Any]:
    result = set()
    for item in other:
        if _has(members, item):
            result.add(item)
            if len(result) >= len(members):
                break
    return result


def intersection(members: Any, /, *others: Any) -> Any:
    result = members
    for other in others:
        result = _common(result, other)
    return _like(members, result)


def issubset(members: Any, other: Any, /) -> bool:
    return len(_common(members, other if _SUBSET_STOPS_EARLY else _gathered(other))) == len(members)


def issuperset(members: Any, other: Any, /) -> bool:
    return all(_has(members, item) for item in other)


def isdisjoint(members: Any, other: Any, /) -> bool:
    return not any(_has(members, item) for item in other)
