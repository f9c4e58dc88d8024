"""The parts of list, deque and the subclasses of containers that call back into Python."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

from .dicts import check_factory
from .primitives import MISSING, builtin_item, is_staged, new_container, replaces, treat

_SHOWS_A_DICT = "{" in repr(collections.OrderedDict(key=None))


def contains_by_search(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item is wanted or item == wanted:
            return True
    return False


def compares_in_python(value: Any, /) -> bool:
    """Whether it may be, or hold at any depth, an object whose class defines a comparison."""
    raise NotImplementedError


treat("container", "__compares_in_python__", compares_in_python)


# These six stand in where the items may define `__eq__` or `__lt__`, which the run time would not call.
def contains_compared(container: Any, wanted: Any) -> bool:
    if isinstance(container, str):
        return container.find(wanted) >= 0
    return contains_by_search(container, wanted)


def equal_compared(left: Any, right: Any) -> bool:
    if isinstance(left, dict) != isinstance(right, dict) or len(left) != len(right):
        return False
    if isinstance(left, dict):
        ordered = isinstance(left, collections.OrderedDict) and isinstance(right, collections.OrderedDict)
        if ordered and list(left) != list(right):
            return False
        return all(key in right and contains_by_search((left[key],), right[key]) for key in left)
    if isinstance(left, tuple) != isinstance(right, tuple):
        return False
    return all(contains_by_search((left[index],), right[index]) for index in range(len(left)))


def order_compared(holds: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    for index in range(min(len(left), len(right))):
        ours, theirs = builtin_item(left, index), builtin_item(right, index)
        if not (ours is theirs or ours == theirs):
            return holds(ours, theirs)
    return holds(len(left), len(right))


def count_compared(items: Any, wanted: Any, /) -> int:
    return sum(1 for item in items if item is wanted or item == wanted)


def index_compared(items: Any, wanted: Any, start: int = 0, stop: int | None = None, /) -> int:
    for index in list(range(len(items)))[start:stop]:
        if items[index] is wanted or items[index] == wanted:
            return index
    raise ValueError("the item is not in the sequence")


def remove_compared(items: Any, wanted: Any, /) -> None:
    del items[index_compared(items, wanted)]


def sort_list(items: Any, /, *, key: Callable[..., Any] | None = None, reverse: bool = False) -> None:
    if isinstance(items, collections.deque):
        raise AttributeError("'collections.deque' object has no attribute 'sort'")
    before = list.copy(items)
    if key is None:
        list.__setitem__(items, slice(None), sorted(before, reverse=reverse))
        return
    # CPython takes the items out while it sorts them.
    list.clear(items)
    try:
        ordered = sorted(before, key=key, reverse=reverse)
    except BaseException:
        list.__setitem__(items, slice(None), before)
        raise
    touched = list.__len__(items) > 0
    list.__setitem__(items, slice(None), ordered)
    if touched:
        raise ValueError("list modified during sort")


@replaces(collections.deque)
def deque(iterable: Any = (), maxlen: int | None = None) -> Any:
    queue = new_container(collections.deque, None if is_staged(maxlen) else maxlen)
    if is_staged(maxlen):
        collections.deque.__init__(queue, (), maxlen)
    queue.extend(iterable)
    return queue


# What `super().__init__` does in a subclass.
def initialize_list(items: Any, source: Any = (), /) -> None:
    list.clear(items)
    list.extend(items, source)


def initialize_set(members: Any, source: Any = (), /) -> None:
    set.clear(members)
    set.update(members, source)


def deque_arguments(_: Any, /, iterable: Any = (), maxlen: int | None = None) -> tuple[Any, ...]:
    return maxlen, iterable


def defaultdict_arguments(
    _: Any, factory: Any = None, source: Any = MISSING, /, **more: Any
) -> tuple[Any, ...]:
    return check_factory(factory), source, more


# What `copy` of each built-in class does for an instance of a subclass.
def copy_dict(mapping: Any, /) -> Any:
    return dict(mapping)


def copy_OrderedDict(mapping: Any, /) -> Any:  # noqa: N802
    twin = type(mapping)()
    for key in tuple(dict.keys(mapping)):
        twin[key] = mapping[key]
    return twin


def copy_defaultdict(mapping: Any, /) -> Any:
    return type(mapping)(mapping.default_factory, mapping)


def copy_deque(queue: Any, /) -> Any:
    return type(queue)(queue) if queue.maxlen is None else type(queue)(queue, queue.maxlen)


def container_text(container: Any, /) -> str:
    """`super().__repr__()`."""
    name = type(container).__name__
    if isinstance(container, list):
        return repr(list.copy(container))
    if isinstance(container, collections.deque):
        bound = "" if container.maxlen is None else f", maxlen={container.maxlen}"
        return f"{name}({list(container)!r}{bound})"
    if isinstance(container, set):
        return f"{name}({set(container)!r})" if len(container) > 0 else f"{name}()"
    plain = dict(tuple(dict.items(container)))
    if isinstance(container, collections.defaultdict):
        return f"{name}({container.default_factory!r}, {plain!r})"
    if isinstance(container, collections.OrderedDict):
        shown = plain if _SHOWS_A_DICT else list(plain.items())
        return f"{name}({shown!r})" if plain else f"{name}()"
    return repr(plain)
