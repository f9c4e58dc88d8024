"""What changes no result: locks, thread-locals, and hooks that are removed again before the call ends."""

from __future__ import annotations

import _multiprocessing  # type: ignore[import-not-found]
import gc
import threading
from collections.abc import Callable
from typing import Any

from torch import nn
from torch.utils.hooks import RemovableHandle

from .primitives import borrow_table, is_met_again, replaces, treat, unsupported

_LOCKS: Any = (type(threading.Lock()), type(threading.RLock()), _multiprocessing.SemLock)


@replaces(*(lock.acquire for lock in _LOCKS), *(lock.__enter__ for lock in _LOCKS))
def acquire(self: Any, blocking: bool = True, timeout: float = -1) -> bool:
    if not blocking or timeout not in (-1, None):
        unsupported("whether this lock is free is known only to Python's threads", "Wait for it, with `with`")
    if isinstance(self, _multiprocessing.SemLock) and self.maxvalue != 1:
        unsupported("a semaphore counts, which only Python can do", "Take it around the compiled call")
    is_met_again(self)
    return True


@replaces(*(lock.release for lock in _LOCKS), *(lock.__exit__ for lock in _LOCKS))
def release(self: Any, *_: object) -> None:
    if not is_met_again(self):
        unsupported("this releases a lock that compiled code has not taken", "Release it where it is taken")


treat("pure", "threading.Lock", threading.Lock, threading.RLock)
# A key for what each thread keeps. As with a thread-local, another thread compiles for itself.
treat("setting", None, threading.get_ident)
# The evaluator has no garbage that a collection would finalise: see src/frontend/lifetimes.h.
treat("constant", 0, gc.collect)


@replaces(threading.local)
class Local:
    """Only the call that makes it can reach it, and that has one thread."""

    __class__: Any = threading.local


class _Handle:
    """It is the key of its own hook, since the next number is Python's to give."""

    __class__: Any = RemovableHandle

    def __init__(self, tables: tuple[Any, ...]) -> None:
        self._tables = tables

    def remove(self) -> None:
        for table in self._tables:
            table.pop(self, None)

    def __enter__(self) -> _Handle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _register(module: Any, name: str, hook: Any, prepend: bool, flags: dict[str, bool]) -> _Handle:
    tables = tuple([borrow_table(module, name + suffix) for suffix in ("", *flags)])
    handle = _Handle(tables)
    tables[0][handle] = hook
    for table, wanted in zip(tables[1:], flags.values(), strict=True):
        if wanted:
            table[handle] = True
    if prepend:
        tables[0].move_to_end(handle, last=False)
    return handle


@replaces(nn.Module.register_forward_hook)
def register_forward_hook(
    self: Any,
    hook: Callable[..., Any],
    *,
    prepend: bool = False,
    with_kwargs: bool = False,
    always_call: bool = False,
) -> _Handle:
    flags = {"_with_kwargs": with_kwargs, "_always_called": always_call}
    return _register(self, "_forward_hooks", hook, prepend, flags)


@replaces(nn.Module.register_forward_pre_hook)
def register_forward_pre_hook(
    self: Any, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
) -> _Handle:
    return _register(self, "_forward_pre_hooks", hook, prepend, {"_with_kwargs": with_kwargs})
