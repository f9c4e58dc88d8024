"""Library functions that CPython itself works out when compiling, with what they need for that."""

from __future__ import annotations

import collections
import functools
import gc
import hashlib
import importlib.metadata
import importlib.util
import inspect
import json
import os
import pickle
import sys
import types
import zlib
from collections.abc import Callable
from typing import Any

import torch

from .primitives import is_concrete, parameters_of, place_of_call, replaces, treat, unsupported

_ATOMS = (types.NoneType, bool, int, float, complex, str, bytes, type, torch.dtype, torch.device, range)


def run_now(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    return function(*args, **keywords)


treat("pure", "constant", run_now)


def _is_data(value: Any) -> bool:
    """Whether guards cover all that can be read from it. An object's attributes would have none."""
    if isinstance(value, dict):
        return all(_is_data(key) and _is_data(item) for key, item in value.items())
    if isinstance(value, (tuple, list, set, frozenset)):
        return all(_is_data(item) for item in value)
    return isinstance(value, _ATOMS)


def _on_data(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    calls_back = any(callable(option) for option in keywords.values())
    if calls_back or not is_concrete((args, keywords)) or not _is_data((args, keywords)):
        unsupported(
            f"`{function.__name__}` can run only when compiling, on constant numbers, strings and containers",
            "Call it outside the compiled code and pass its result in",
        )
    return run_now(function, *args, **keywords)


_ON_PATHS = [
    getattr(os.path, name)
    for name in ("basename", "dirname", "join", "split", "splitext", "normpath", "isabs")
]
for _function in (pickle.dumps, json.dumps, json.loads, zlib.crc32, zlib.adler32, *_ON_PATHS):
    treat("replace", types.MethodType(_on_data, _function), _function)


class _Digest:
    """A hash of `hashlib`. It keeps its input, since CPython's own object could not be journalled."""

    def __init__(self, name: str, data: bytes = b"", *, usedforsecurity: bool = True) -> None:
        self.name, self._data = name, data

    def update(self, data: bytes, /) -> None:
        self._data += data

    def digest(self) -> Any:
        return _on_data(_hashed, self.name, self._data)

    def hexdigest(self) -> Any:
        return self.digest().hex()

    def __getattr__(self, name: str) -> Any:
        unsupported(f"the attribute '{name}' of a hash exists only in Python", "Use digest or hexdigest")


def _hashed(name: str, data: bytes) -> bytes:
    return hashlib.new(name, data, usedforsecurity=False).digest()


treat("replace", _Digest, hashlib.new)
for _name in ("md5", "sha1", "sha224", "sha256", "sha384", "sha512"):
    treat("replace", types.MethodType(_Digest, _name), getattr(hashlib, _name))

# A library asks these to learn what else is installed.
treat("setting", None, importlib.util.find_spec, importlib.metadata.version)


@replaces(sys.intern)
def intern(text: str, /) -> str:
    if not isinstance(text, str):
        raise TypeError("intern() argument must be str")
    return text


@functools.lru_cache(maxsize=1024)
def _named_tuple(place: object, /, *args: Any, **keywords: Any) -> Any:
    """Each pass of the evaluator must get the same class at the same place."""
    return collections.namedtuple(*args, **keywords)


@replaces(collections.namedtuple)
def namedtuple(
    typename: str, field_names: Any, *, rename: bool = False, defaults: Any = None, module: Any = None
) -> Any:
    names = field_names if isinstance(field_names, str) else tuple(field_names)
    defaults = None if defaults is None else tuple(defaults)
    if not is_concrete((typename, names, rename, defaults, module)):
        unsupported("the fields of this named tuple are known only at run time", "Use a dict")
    key, caller = place_of_call()
    # 0 and False are equal keys, but their texts are not.
    place = key, repr(defaults)
    return run_now(
        _named_tuple, place, typename, names, rename=rename, defaults=defaults, module=module or caller
    )


def _dict_behind(proxy: Any) -> Any:
    return gc.get_referents(proxy)[0]


treat("pure", "mappingproxy", _dict_behind)


def _through_proxy(name: str, proxy: Any, /, *args: Any) -> Any:
    """The dict's own method guards what it reads."""
    return getattr(_dict_behind(proxy), name)(*args)


for _name in ("keys", "values", "items", "get", "copy"):
    treat("replace", types.MethodType(_through_proxy, _name), getattr(types.MappingProxyType, _name))


def signature(obj: Any, *, follow_wrapped: bool = True, **options: Any) -> Any:
    """A signature does not depend on the receiver of a method, or on the variables of a nested function."""
    if isinstance(obj, types.MethodType) and not is_concrete(obj):
        whole = inspect.signature(obj.__func__, follow_wrapped=follow_wrapped, **options)
        return run_now(_without_receiver, whole)
    if is_concrete(obj):
        return run_now(inspect.signature, obj, follow_wrapped=follow_wrapped, **options)
    if follow_wrapped and hasattr(obj, "__wrapped__") and not hasattr(obj, "__signature__"):
        return inspect.signature(obj.__wrapped__, **options)
    if getattr(obj, "__signature__", None) is not None:
        return obj.__signature__
    if isinstance(obj, types.FunctionType):
        return parameters_of(obj)
    if not callable(obj):
        raise TypeError("this is not a callable object")
    if isinstance(obj, functools.partial) or not isinstance(obj.__call__, types.MethodType):
        unsupported(
            "the signature of this callable is not known when compiling", "Ask for that of its function"
        )
    return inspect.signature(obj.__call__, follow_wrapped=follow_wrapped, **options)


# Where the data choose among callables, this asks about each in a branch of its own.
treat("pure", signature, inspect.signature)


def _without_receiver(whole: inspect.Signature) -> inspect.Signature:
    parameters = list(whole.parameters.values())
    takes_any = bool(parameters) and parameters[0].kind is inspect.Parameter.VAR_POSITIONAL
    return whole if takes_any else whole.replace(parameters=parameters[1:])


def signature_from(parameters: list[tuple[str, int]], defaults: dict[str, Any], unknown: Any) -> Any:
    """For the evaluator. Each parameter has the number of its kind. `unknown` stands for the annotations."""
    make: Any = inspect.Parameter
    return inspect.Signature(
        [
            make(name, kind, default=defaults.get(name, make.empty), annotation=unknown)
            for name, kind in parameters
        ],
        return_annotation=unknown,
    )


def _is_of_kind(test: Callable[[Any], bool], function: Any) -> Any:
    if is_concrete(function):
        return run_now(test, function)
    if isinstance(function, types.MethodType):
        return test(function.__func__)
    if isinstance(function, functools.partial):
        return test(function.func)
    # No `async def` compiles.
    return (
        test is inspect.isgeneratorfunction and isinstance(function, types.FunctionType) and _yields(function)
    )


def _yields(function: Any) -> bool:
    raise NotImplementedError


treat("intrinsic", "yields", _yields)
for _test in (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction):
    treat("pure", types.MethodType(_is_of_kind, _test), _test)
