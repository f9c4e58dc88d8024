"""What `keys`, `values` and `items` of a dict give.

A view of constants may also reach CPython, as in `sum(table.values())`, so these classes work there too.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from .primitives import builtin_item, check_shape_of_record, treat

_KEYS: Any = type({}.keys())
_ITEMS: Any = type({}.items())
_SET_LIKE = (set, frozenset, _KEYS, _ITEMS)


class Walk(tuple[Any, ...]):
    """What a loop counts through for a dict, set or deque. src/frontend/walks.cpp gives it its meaning."""

    __slots__ = ()


def forwards(walk: Any) -> Iterator[Any]:
    yield from walk


def backwards(walk: Any, ends_unchecked: bool) -> Iterator[Any]:
    for index in range(len(walk) - 1, -1, -1):
        # Asking a walk for its length raises if its container has changed. A list just stops.
        if index >= len(walk):
            return
        yield walk[index]
    if not ends_unchecked:
        len(walk)


def present(record: Any, keys: tuple[str, ...], part: str, shape: Any) -> Iterator[Any]:
    """The walk of a dict that may lack some of `keys`. See src/frontend/records.h."""
    for key in keys:
        if dict.__contains__(record, key):
            if part == "keys":
                yield key
            else:
                yield builtin_item(record, key) if part == "values" else (key, builtin_item(record, key))
            check_shape_of_record(record, shape)


class View:
    #: The dict's method, and the class of what that gives in Python.
    part: str
    real: type
    _mapping: Any

    def _real(self) -> Any:
        ordered = isinstance(self._mapping, collections.OrderedDict)
        return getattr(collections.OrderedDict if ordered else dict, self.part)(self._mapping)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._real())  # type: ignore[no-any-return]

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self._real())  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return dict.__len__(self._mapping)

    def __repr__(self) -> str:
        prefix = "odict" if isinstance(self._mapping, collections.OrderedDict) else "dict"
        return f"{prefix}_{self.part}({list(self)!r})"

    @property
    def mapping(self) -> Any:
        return type(type.__dict__)(self._mapping)


treat("container", "__iter__", View.__iter__)
treat("container", "__reversed__", View.__reversed__)


def _within(part: Any, whole: Any) -> bool:
    return all(item in whole for item in part)


def _as_set(items: Any) -> set[Any]:
    result: set[Any] = set()
    result.update(items)
    return result


class _SetLike(View):
    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: Any) -> Any:
        return len(self) == len(other) and _within(self, other) if _is_set(other) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return len(self) <= len(other) and _within(self, other) if _is_set(other) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return len(self) < len(other) and _within(self, other) if _is_set(other) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return len(self) >= len(other) and _within(other, self) if _is_set(other) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return len(self) > len(other) and _within(other, self) if _is_set(other) else NotImplemented

    def __and__(self, other: Any) -> set[Any]:
        # CPython walks the smaller side, whose members the result then has.
        if type(other) is set and len(self) <= len(other):
            return other.intersection(self)
        if isinstance(other, (_KEYS, _ITEMS)) and len(other) > len(self):
            return {item for item in self if item in other}
        return {item for item in other if item in self}

    __rand__ = __and__

    def __or__(self, other: Any) -> set[Any]:
        return _as_set(self).union(other)

    def __ror__(self, other: Any) -> set[Any]:
        return _as_set(other).union(self)

    def __sub__(self, other: Any) -> set[Any]:
        return _as_set(self).difference(other)

    def __rsub__(self, other: Any) -> set[Any]:
        return _as_set(other).difference(self)

    def __xor__(self, other: Any) -> set[Any]:
        if self.part == "items" and isinstance(other, _ITEMS):
            # The pairs that both have are never hashed.
            theirs = {item for item in other if item not in self}
            return theirs.union(item for item in self if item not in other)
        result = _as_set(self)
        result.symmetric_difference_update(other)
        return result

    def __rxor__(self, other: Any) -> set[Any]:
        result = _as_set(other)
        result.symmetric_difference_update(self)
        return result

    def isdisjoint(self, other: Any, /) -> bool:
        if _is_set(other) and len(other) > len(self):
            return not any(item in other for item in self)
        return not any(item in self for item in other)


def _is_set(value: Any) -> bool:
    return isinstance(value, (*_SET_LIKE, _SetLike))


class _Keys(_SetLike):
    def __contains__(self, key: Any) -> bool:
        return dict.__contains__(self._mapping, key)


class _Items(_SetLike):
    def __contains__(self, pair: Any) -> bool:
        if not isinstance(pair, tuple) or len(pair) != 2 or not dict.__contains__(self._mapping, pair[0]):
            return False
        value = dict.get(self._mapping, pair[0])
        return value is pair[1] or bool(value == pair[1])


def _class_for(part: str, base: type, owner: type) -> type:
    real = type(getattr(owner(), part)())
    return type(real.__name__, (base,), {"part": part, "real": real, "__module__": __name__})


#: By the dict's method, and whether it is an OrderedDict.
CLASSES = {
    (part, owner is not dict): _class_for(part, base, owner)
    for part, base in (("keys", _Keys), ("values", View), ("items", _Items))
    for owner in (dict, collections.OrderedDict)
}
