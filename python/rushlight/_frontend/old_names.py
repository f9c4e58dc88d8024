"""The functions of `torch.jit` that model code calls. They run in Python, and compile like any other code."""

from __future__ import annotations

import builtins
import contextlib
import types
import typing
from collections.abc import Callable
from typing import Any, Final, Generic, ParamSpec, TypeVar

__all__ = ["Final"]

T = TypeVar("T")
U = TypeVar("U")
P = ParamSpec("P")


def is_scripting() -> bool:
    """False, in compiled code too, so that it takes the path that eager takes."""
    return False


def is_tracing() -> bool:
    """False, under `rushlight.trace` too."""
    return False


def annotate(the_type: Any, the_value: T) -> T:
    """Gives the value. The compiler needs no hint."""
    return the_value


def script_if_tracing(fn: T) -> T:
    """Gives the function, since `rushlight.trace` reads its source anyway."""
    return fn


def optimized_execution(should_optimize: bool) -> contextlib.AbstractContextManager[None]:
    """Changes nothing. `RUSHLIGHT_NATIVE` says whether machine code is built."""
    return contextlib.nullcontext()


def unwrap_optional(value: T | None) -> T:
    if value is None:
        raise AssertionError("the optional value is None")
    return value


class Future(Generic[T]):
    """What `fork` gives. Its value is always there."""

    def __init__(self, result: T) -> None:
        self._result = result

    def wait(self) -> T:
        return self._result

    value = wait

    def done(self) -> bool:
        return True

    def then(self, callback: Callable[[Future[T]], U]) -> Future[U]:
        return Future(callback(self))


def fork(func: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Calls the function at once, as `torch.jit.fork` does in eager, and gives its result as a future."""
    return Future(func(*args, **kwargs))


def wait(future: Future[T]) -> T:
    return future.wait()


def isinstance(obj: Any, target_type: Any) -> bool:
    """The built-in, which also looks into containers: `List[Tensor]`, `Dict[str, int]`, `Optional[int]`."""
    cls, parts = parts_of_type(target_type)
    if cls is None:
        return any(isinstance(obj, part) for part in parts)
    if not builtins.isinstance(obj, cls):
        return False
    if not parts:
        return True
    if issubclass(cls, dict):
        return all(isinstance(key, parts[0]) and isinstance(item, parts[1]) for key, item in obj.items())
    if cls is tuple and parts[-1] is not ...:
        return len(obj) == len(parts) and all(isinstance(obj[i], part) for i, part in enumerate(parts))
    return all(isinstance(item, parts[0]) for item in obj)


def parts_of_type(target: Any) -> tuple[Any, tuple[Any, ...]]:
    """A class and the types of its items, or None and the types to choose from."""
    origin, parts = typing.get_origin(target), typing.get_args(target)
    if builtins.isinstance(target, tuple):
        return None, target
    if origin in (typing.Union, types.UnionType):
        return None, parts
    if origin in (list, tuple, dict, set):
        return origin, parts
    return object if target is Any else types.NoneType if target is None else origin or target, ()
