"""The methods of a generator, and what Python does with one, or with an object, that is dropped."""

from __future__ import annotations

import types
from typing import Any

from .primitives import MISSING, has_started, replaces, send_to, throw_at_yield, treat

treat("intrinsic", "next", types.GeneratorType.__next__)


class Traceback:
    """What `__exit__` is given. It is not None, and that is all that compiled code can ask of it."""

    __class__: Any = types.TracebackType


TRACEBACK = Traceback()


@replaces(types.GeneratorType.send)
def send(generator: Any, value: Any, /) -> Any:
    if value is not None and not has_started(generator):
        raise TypeError("can't send non-None value to a just-started generator")
    return send_to(generator, value)


@replaces(types.GeneratorType.throw)
def throw(generator: Any, exception: Any, value: Any = None, traceback: Any = None, /) -> Any:
    if isinstance(exception, type):
        exception = (
            exception() if value is None else value if isinstance(value, exception) else exception(value)
        )
    item = throw_at_yield(generator, exception, MISSING)
    if item is MISSING:
        raise StopIteration
    return item


def throw_into(generator: Any, exception: BaseException) -> bool:
    """Gives whether the generator then ran to its end. As in contextlib, a StopIteration may pass through."""
    return throw_at_yield(generator, exception, MISSING, True) is MISSING


@replaces(types.GeneratorType.close)
def close(generator: Any, /) -> None:
    try:
        item = throw_at_yield(generator, GeneratorExit(), MISSING)
    except GeneratorExit:
        return
    if item is not MISSING:
        raise RuntimeError("generator ignored GeneratorExit")


def close_delegate(iterator: Any) -> None:
    """What closing a generator does to the iterator of its `yield from`."""
    if hasattr(iterator, "close"):
        iterator.close()


# Python reports an error in a finaliser, and goes on.
def finalize_generator(generator: Any) -> None:
    try:  # noqa: SIM105
        throw_at_yield(generator, GeneratorExit(), None)
    except BaseException:
        pass


def finalize_instance(instance: Any) -> None:
    try:  # noqa: SIM105
        type(instance).__del__(instance)
    except BaseException:
        pass


def value_of_stop(stop: StopIteration) -> Any:
    return stop.args[0] if len(stop.args) > 0 else None
