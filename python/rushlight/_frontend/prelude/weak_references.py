"""The `weakref` module. src/frontend/weak_references.h says when a reference to a new object gives it."""

from __future__ import annotations

import types
import weakref
from collections.abc import Iterator
from typing import Any

from .constants import run_now
from .primitives import (
    has_method,
    is_lasting,
    read_override,
    replaces,
    strengthen,
    unsupported,
    weaken,
    write_override,
)


class Reference:
    __class__: Any = weakref.ref

    def __init__(self, target: Any) -> None:
        self._target = target

    def __call__(self) -> Any:
        return strengthen(self._target)

    def __eq__(self, other: Any) -> Any:
        return self() == other() if isinstance(other, (Reference, weakref.ref)) else NotImplemented

    def __hash__(self) -> int:
        return hash(self())


@replaces(weakref.ref)
def reference(value: Any, callback: Any = None, /) -> Any:
    if callback is not None:
        unsupported("only Python can call back when an object dies", "Leave the callback out")
    if isinstance(value, types.MethodType):
        unsupported("a bound method dies as soon as nothing holds it", "Refer to its object")
    if is_lasting(value):
        return run_now(weakref.ref, value)
    if not hasattr(type(value), "__weakref__") and not callable(value) and not hasattr(value, "data_ptr"):
        raise TypeError(f"cannot create weak reference to '{type(value).__name__}' object")
    return Reference(weaken(value))


@replaces(weakref.proxy)
class _Proxy:
    """It forwards attributes only."""

    def __init__(self, value: Any, callback: Any = None, /) -> None:
        object.__setattr__(self, "_Proxy__reference", reference(value, callback))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__reference(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__reference(), name, value)


def _refuse_operator(*_: Any, **__: Any) -> None:
    unsupported("this applies an operator to a weak proxy", "Use weakref.ref, and call it for the object")


for _name in [
    "eq",
    "ne",
    "bool",
    "len",
    "iter",
    "contains",
    "getitem",
    "setitem",
    "call",
    "str",
    "repr",
    "format",
    "enter",
    "exit",
]:
    setattr(_Proxy, f"__{_name}__", _refuse_operator)


# A WeakSet that was there before the call has the members that compiled code adds in its override.
@replaces(weakref.WeakSet.__iter__)
def members(self: Any) -> Iterator[Any]:
    for one in (*self.data, *read_override(self)):
        member = one()
        if member is not None:
            yield member


@replaces(weakref.WeakSet.__len__)
def count_members(self: Any) -> int:
    return len(list(members(self)))


@replaces(weakref.WeakSet.__contains__)
def has_member(self: Any, item: Any) -> bool:
    return any(member is item or _has_equal_hash(member, item) for member in members(self))


def _has_equal_hash(member: Any, item: Any) -> bool:
    """Only objects that hash by their value can stand for each other."""
    by_value = has_method(item, "__hash__") and has_method(item, "__eq__")
    return bool(by_value and member == item and hash(member) == hash(item))


@replaces(weakref.WeakSet.add)
def add_member(self: Any, item: Any) -> None:
    if not has_member(self, item):
        write_override(self, (*read_override(self), reference(item)))


@replaces(weakref.WeakSet.discard)
def discard_member(self: Any, item: Any) -> None:
    write_override(self, tuple([one for one in read_override(self) if one() is not item]))
    if has_member(self, item):
        unsupported(
            "this takes from a WeakSet what compiled code has not added", "Do it outside the compiled code"
        )


@replaces(weakref.WeakSet.remove)
def remove_member(self: Any, item: Any) -> None:
    if not has_member(self, item):
        raise KeyError(item)
    discard_member(self, item)
