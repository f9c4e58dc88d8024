"""functools, operator, the environment and the built-in functions of numbers."""

from __future__ import annotations

import collections
import functools
import math
import operator
import os
import types
import typing
from collections.abc import Callable
from typing import Any

from ..source import define
from .primitives import has_method, is_concrete, is_staged, keeps_attributes, replaces, treat, unsupported

Function = Callable[..., Any]

_function: Any
for _function in (abs, round, divmod, pow, int, float, complex):
    treat("pure", _function.__name__, _function, detail=f"__{_function.__name__}__")
for _function in (ord, chr, ascii, bin, hex, oct, hash, issubclass, dir):
    treat("pure", _function.__name__, _function)
for _function in (math.floor, math.ceil, math.trunc):
    treat("pure", f"math.{_function.__name__}", _function, detail=f"__{_function.__name__}__")
treat("pure", "operator.index", operator.index, detail="__index__")

_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "matmul": "@",
}
_SYMBOLS |= {"lshift": "<<", "rshift": ">>", "and_": "&", "or_": "|", "xor": "^"}
_BODIES = {name: f"(a, b): return a {symbol} b" for name, symbol in _SYMBOLS.items()}
_BODIES |= {f"i{name.rstrip('_')}": f"(a, b): a {symbol}= b; return a" for name, symbol in _SYMBOLS.items()}
_SYMBOLS = {
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "is_": "is",
    "is_not": "is not",
}
_BODIES |= {name: f"(a, b): return a {symbol} b" for name, symbol in _SYMBOLS.items()}
_BODIES |= {
    "neg": "(a): return -a",
    "pos": "(a): return +a",
    "invert": "(a): return ~a",
    "not_": "(a): return not a",
}
_BODIES |= {
    "getitem": "(a, b): return a[b]",
    "setitem": "(a, b, c): a[b] = c",
    "contains": "(a, b): return b in a",
}
_BODIES |= {"abs": "(a): return abs(a)", "truth": "(a): return bool(a)", "inv": "(a): return ~a"}
_BODIES |= {
    "delitem": "(a, b): del a[b]",
    "call": "(a, /, *args, **keywords): return a(*args, **keywords)",
    "is_none": "(a): return a is None",
    "is_not_none": "(a): return a is not None",
}
for _name, _body in _BODIES.items():
    treat("replace", define(f"def operation{_body}\n", "operation", {}), getattr(operator, _name, None))


def _require_sequence(value: Any) -> None:
    if not isinstance(value, (str, bytes, tuple, list, collections.deque)) and not has_method(
        value, "__getitem__"
    ):
        raise TypeError(f"'{type(value).__name__}' object can't be concatenated")


@replaces(operator.concat)
def concat(a: Any, b: Any, /) -> Any:
    _require_sequence(a)
    return a + b


@replaces(operator.iconcat)
def iconcat(a: Any, b: Any, /) -> Any:
    _require_sequence(a)
    a += b
    return a


@replaces(operator.countOf)
def count_of(items: Any, wanted: Any, /) -> int:
    return sum(1 for item in items if item is wanted or item == wanted)


@replaces(operator.indexOf)
def index_of(items: Any, wanted: Any, /) -> int:
    for index, item in enumerate(items):
        if item is wanted or item == wanted:
            return index
    raise ValueError("sequence.index(x): x not in sequence")


def undecorated(fn: Any = None, *_: Any, **__: Any) -> Any:
    """A decorator, with or without options, that leaves the function as it is."""
    return undecorated if fn is None else fn


@replaces(typing.cast)
def cast(typ: Any, val: Any) -> Any:
    return val


@replaces(type(os.environ).__getitem__)
def environment_variable(environment: Any, name: str) -> Any:
    """It steers evaluation behind a guard, as a global does."""
    value = environment._data.get(_recoded(environment.encodekey, name))
    if value is None:
        raise KeyError(name)
    return _recoded(environment.decodevalue, value)


def _recoded(function: Function, text: Any) -> Any:
    return function(text)


treat("pure", "os.environ", _recoded)


@replaces(os.getenv)
def getenv(key: str, default: Any = None) -> Any:
    return os.environ.get(key, default)


#: Since Python 3.14, it keeps a place among the arguments of a partial.
_PLACEHOLDER = getattr(functools, "Placeholder", None)


def _places_kept(args: tuple[Any, ...]) -> int:
    return 0 if _PLACEHOLDER is None else sum(arg is _PLACEHOLDER for arg in args)


def _filled(given: tuple[Any, ...], more: tuple[Any, ...]) -> tuple[Any, ...]:
    """`more` takes the places that `given` keeps, and the rest of it follows."""
    if _places_kept(given) > 0:
        for index in range(len(given)):
            if given[index] is _PLACEHOLDER and len(more) > 0:
                given, more = (*given[:index], more[0], *given[index + 1 :]), more[1:]
    return (*given, *more)


def call_partial(partial: Any, /, *args: Any, **keywords: Any) -> Any:
    kept = _places_kept(partial.args)
    if kept > 0 and kept > len(args):
        raise TypeError("missing positional arguments in 'partial' call")
    return partial.func(*_filled(partial.args, args), **{**partial.keywords, **keywords})


@replaces(functools.partial)
class Partial:
    __class__: Any = functools.partial

    def __init__(self, func: Any, /, *args: Any, **keywords: Any) -> None:
        if not callable(func):
            raise TypeError("the first argument must be callable")
        if _places_kept(args[-1:]) > 0:
            raise TypeError("trailing Placeholders are not allowed")
        if not is_staged(func) and (type(func) is Partial or type(func) is functools.partial):
            func, args, keywords = func.func, _filled(func.args, args), {**func.keywords, **keywords}  # type: ignore[has-type]
        self.func, self.args, self.keywords = func, args, keywords

    __call__ = call_partial


@replaces(functools.partialmethod.__get__)
def get_partial_method(self: Any, obj: Any, cls: Any = None) -> Any:
    if not isinstance(self.func, types.FunctionType):
        unsupported("this partialmethod is not made from a plain function", "Write it as a method")
    if obj is not None:
        return Partial(self.func, obj, *self.args, **self.keywords)
    return lambda obj, /, *args, **keywords: get_partial_method(self, obj)(*args, **keywords)


class _Compared:
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, compare: Function, obj: Any) -> None:
        self.compare, self.obj = compare, obj

    def _against(self, other: Any) -> Any:
        if not isinstance(other, _Compared):
            raise TypeError("other argument must be K instance")
        return self.compare(self.obj, other.obj)

    def __lt__(self, other: Any) -> Any:
        return self._against(other) < 0

    def __le__(self, other: Any) -> Any:
        return self._against(other) <= 0

    def __eq__(self, other: Any) -> Any:
        return self._against(other) == 0

    def __ne__(self, other: Any) -> Any:
        return self._against(other) != 0

    def __ge__(self, other: Any) -> Any:
        return self._against(other) >= 0

    def __gt__(self, other: Any) -> Any:
        return self._against(other) > 0


@replaces(functools.cmp_to_key)
def cmp_to_key(mycmp: Function) -> Function:
    return lambda obj: _Compared(mycmp, obj)


@replaces(functools.update_wrapper)
def update_wrapper(
    wrapper: Function,
    wrapped: Function,
    assigned: tuple[str, ...] = functools.WRAPPER_ASSIGNMENTS,
    updated: tuple[str, ...] = functools.WRAPPER_UPDATES,
) -> Function:
    if not keeps_attributes(wrapper):
        return wrapper
    # A function that compiled code makes shows its name only.
    whole = isinstance(wrapped, types.FunctionType) and is_concrete(wrapped)
    for name in assigned:
        wanted = name == "__name__" or (whole and name in ("__module__", "__qualname__", "__doc__"))
        if (wanted or name not in functools.WRAPPER_ASSIGNMENTS) and hasattr(wrapped, name):
            setattr(wrapper, name, getattr(wrapped, name))
    if whole and "__dict__" in updated:
        for name, value in vars(wrapped).items():
            setattr(wrapper, name, value)
    wrapper.__wrapped__ = wrapped  # type: ignore[attr-defined]
    return wrapper


@replaces(functools.cached_property.__get__)
def get_cached_property(self: Any, instance: Any, owner: Any = None) -> Any:
    if instance is None:
        return self
    value = self.func(instance)
    object.__setattr__(instance, self.attrname, value)
    return value


@replaces(operator.itemgetter)
def itemgetter(*keys: Any) -> Function:
    if len(keys) == 0:
        raise TypeError("itemgetter expected 1 argument, got 0")
    return lambda value: value[keys[0]] if len(keys) == 1 else tuple([value[key] for key in keys])


@replaces(operator.attrgetter)
def attrgetter(*paths: str) -> Function:
    if len(paths) == 0:
        raise TypeError("attrgetter expected 1 argument, got 0")
    if not all(isinstance(path, str) for path in paths):
        raise TypeError("attribute name must be a string")

    def follow(value: Any, path: str) -> Any:
        return functools.reduce(getattr, path.split("."), value)

    return lambda value: (
        follow(value, paths[0]) if len(paths) == 1 else tuple([follow(value, path) for path in paths])
    )


def call_getter(recipe: tuple[Function, tuple[Any, ...]], value: Any) -> Any:
    make, arguments = recipe
    return make(*arguments)(value)


@replaces(operator.methodcaller)
def methodcaller(name: str, /, *args: Any, **keywords: Any) -> Function:
    if not isinstance(name, str):
        raise TypeError("method name must be a string")
    return lambda value: getattr(value, name)(*args, **keywords)


def dispatch_on_class(dispatch: Function, registry: dict[type, Function], cls: type) -> Any:
    """The `dispatch` of a `singledispatch` function. Reading the registry makes a change to it count."""
    registry.copy()
    return _dispatch_now(dispatch, cls)


def _dispatch_now(dispatch: Function, cls: type) -> Any:
    return dispatch(cls)


treat("pure", "functools.singledispatch", _dispatch_now)
