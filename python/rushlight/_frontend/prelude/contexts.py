"""The parts of contextlib that look at tracebacks or keep bound methods. The rest compiles as it is."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from .generators import TRACEBACK, throw_into
from .primitives import MISSING, replaces

Function = Callable[..., Any]


@replaces(contextlib._GeneratorContextManagerBase.__init__)
def make_context(self: Any, func: Function, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
    self.gen, self.func, self.args, self.kwds = func(*args, **kwds), func, args, kwds


@replaces(contextlib._GeneratorContextManager.__enter__)
def enter_context(self: Any) -> Any:
    del self.args, self.kwds, self.func
    value = next(self.gen, MISSING)
    if value is MISSING:
        raise RuntimeError("generator didn't yield")
    return value


@replaces(contextlib._GeneratorContextManager.__exit__)
def exit_context(self: Any, typ: Any, value: Any, traceback: Any) -> bool:
    if value is None and typ is not None:
        value = typ()
    # An exception that the generator lets through is raised from here, which comes to the same.
    finished = next(self.gen, MISSING) is MISSING if value is None else throw_into(self.gen, value)
    if not finished:
        self.gen.close()
        raise RuntimeError(
            "generator didn't stop" if value is None else "generator didn't stop after throw()"
        )
    return value is not None


@replaces(contextlib.suppress.__exit__)
def exit_suppress(self: Any, exctype: Any, excinst: Any, exctb: Any) -> bool:
    return isinstance(excinst, self._exceptions)


@replaces(contextlib.ExitStack._create_exit_wrapper)  # type: ignore[attr-defined]
def bind_exit(manager: Any, leave: Function) -> Function:
    """Unlike a bound method, a closure can be kept at run time."""
    return lambda typ, value, traceback: leave(manager, typ, value, traceback)


@replaces(contextlib.ExitStack.callback)
def push_callback(self: Any, callback: Function, /, *args: Any, **keywords: Any) -> Function:
    self._push_exit_callback(
        _leaving(functools.partial(callback, **keywords) if keywords else callback, args)
    )
    return callback


def _leaving(callback: Function, args: tuple[Any, ...]) -> Function:
    def leave(typ: Any, value: Any, traceback: Any) -> None:
        callback(*args)

    return leave


@replaces(contextlib.ExitStack.__exit__)
def exit_stack(self: Any, typ: Any, value: Any, traceback: Any) -> bool:
    """CPython's own also chains the exceptions."""
    received, replaced = value is not None, False
    # A callback may push another, or take the rest away.
    while len(self._exit_callbacks) > 0:
        _, callback = self._exit_callbacks.pop()
        try:
            swallowed = (
                callback(None, None, None) if value is None else callback(type(value), value, TRACEBACK)
            )
        except BaseException as error:
            value, replaced = error, True
        else:
            if swallowed:
                value, replaced = None, False
    if replaced:
        raise value
    return received and value is None
