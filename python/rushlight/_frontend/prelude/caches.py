"""`functools.lru_cache` at run time. src/frontend/caches.h says when a call needs it."""

from __future__ import annotations

import collections
import ctypes
import functools
import gc
from typing import Any

import torch

from .primitives import MISSING, is_concrete, treat

_PLAIN = (type(None), bool, int, float, complex, str, torch.dtype, torch.device, torch.Tensor)
_KEYWORDS = ("<keywords>",)


class Cache:
    """The entries of one cached function, as state that a compiled call can read and change."""

    def __init__(self, wrapper: Any) -> None:
        self.wrapper = wrapper
        self.function = wrapper.__wrapped__
        self.limit, self.typed = wrapper.cache_parameters().values()
        self.entries: collections.OrderedDict[Any, Any] = collections.OrderedDict()
        #: A constant result is compiled for one value of this.
        self.clears = 0
        self._misses = 0
        #: What Python's cache calls for a key that it lacks.
        self._on_miss = self.function
        self._taken: dict[Any, Any] = {}
        self._numbers: dict[object, int] = {}

    @staticmethod
    def of(wrapper: Any) -> Cache:
        cache = getattr(wrapper.cache_clear, "__self__", None)
        if not isinstance(cache, Cache) or cache.wrapper is not wrapper:
            cache = Cache(wrapper)
            # Nothing else would show that an empty cache has been cleared.
            wrapper.cache_clear = cache.clear
        return cache

    def clear(self) -> None:
        functools._lru_cache_wrapper.cache_clear(self.wrapper)
        self.entries.clear()
        self._taken.clear()
        self.clears += 1
        self._misses = 0

    def follow_python(self) -> None:
        """Takes over what calls from Python have stored. It is asked before each compiled call."""
        if self._on_miss is self.function:
            self._on_miss = self._serve_python
            _replace_reference(self.wrapper, self.function, self._on_miss)
        misses = self.wrapper.cache_info().misses
        if misses == self._misses:
            return
        self._misses = misses
        for key, result in self._python_entries():
            # What compiled code stored came first, so Python's own cache would have kept that.
            if key not in self.entries or (key in self._taken and self._taken[key] is self.entries[key]):
                self.entries[key] = self._taken[key] = result
        while self.limit is not None and len(self.entries) > self.limit:
            self.entries.popitem(last=False)
        self._taken = {key: result for key, result in self._taken.items() if key in self.entries}

    def _serve_python(self, /, *args: Any, **keywords: Any) -> Any:
        """Hands over what compiled code has stored."""
        key = _key_of(self, args, keywords, lambda _: True)
        if key in self.entries and self._taken.get(key, MISSING) is not self.entries[key]:
            return self.entries[key]
        return self.function(*args, **keywords)

    def _python_entries(self) -> list[tuple[Any, Any]]:
        """Only the collector is shown them: a bounded cache's keys and results in turn, then its fields."""
        held = gc.get_referents(self.wrapper)
        place = max(index for index, part in enumerate(held) if part is self._on_miss)
        table, keywords = held[place - 1], held[place + 1]
        if self.limit is not None:
            links = held[1 : place - 1]
            step = len(links) // max(len(table), 1)
            table = dict(zip(links[:: step or 1], links[1 :: step or 1], strict=True))
        self._numbers.setdefault(keywords, -1)
        return [(key_part(self, key), result) for key, result in table.items()]


def _replace_reference(holder: object, old: object, new: object) -> None:
    """Python offers no way to add an entry to its cache, or to change the function that the cache calls."""
    count = type(holder).__basicsize__ // ctypes.sizeof(ctypes.c_void_p)
    fields = (ctypes.c_void_p * count).from_address(id(holder))
    place = list(fields).index(id(old))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(new))
    fields[place] = id(new)
    ctypes.pythonapi.Py_DecRef(ctypes.py_object(old))


def key_part(cache: Cache, value: Any) -> Any:
    """An object becomes a number, which equal objects share, so that the run time need not compare them."""
    if isinstance(value, tuple):
        return tuple(key_part(cache, part) for part in value)
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, type):
        return ("<class>", value.__name__)
    number = cache._numbers.setdefault(value, len(cache._numbers))
    return _KEYWORDS if number < 0 else ("<object>", number)


treat("pure", "functools.lru_cache", key_part)


def call_through_cache(cache: Cache, /, *args: Any, **keywords: Any) -> Any:
    key = _key_of(cache, args, keywords, is_concrete)
    entries = cache.entries
    if key in entries:
        if cache.limit is not None:
            entries.move_to_end(key)
        return entries[key]
    result = cache.function(*args, **keywords)
    entries[key] = result
    if cache.limit is not None and len(entries) > cache.limit:
        entries.popitem(last=False)
    return result


def _key_of(cache: Cache, args: tuple[Any, ...], keywords: dict[str, Any], is_known: Any) -> Any:
    """As CPython makes it."""
    if not cache.typed and not keywords and len(args) == 1 and (type(args[0]) is int or type(args[0]) is str):
        return args[0]
    parts = (*args, _KEYWORDS, *[part for pair in keywords.items() for part in pair]) if keywords else args
    if cache.typed:
        parts += tuple([("<class>", type(value).__name__) for value in (*args, *keywords.values())])
    return tuple([key_part(cache, part) if is_known(part) else part for part in parts])
