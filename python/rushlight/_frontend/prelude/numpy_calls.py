"""A call into NumPy. On constants it runs when compiling, and otherwise it is restated on tensors."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._common.arrays import is_value, owner_of
from ..._common.classes import package_of
from ..objects import describe
from .numpy_values import MAPPED, fold, refuse_form
from .primitives import MISSING, is_staged, replaces, treat, unsupported

#: They use files or the process's settings, or write to their arguments without asking whether they may.
_IMPURE = {"at", "dump", "fromfile", "fromregex", "genfromtxt", "info", "load", "loadtxt", "memmap"}
_IMPURE |= {"printoptions", "resize", "save", "savetxt", "savez", "savez_compressed", "test", "tofile"}
_PURE_MODULES = ("numpy._core", "numpy.lib", "numpy.linalg", "numpy.fft", "numpy.dtypes", "numpy.polynomial")
_INDEX_MAKERS = (np.r_, np.c_, np.s_, np.index_exp, np.mgrid, np.ogrid)
_PLAIN = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice, type, np.ufunc)
#: A filled array with more elements than this is made at run time, to keep the file small.
_LARGEST_FILLED = 1 << 16
_FILLERS = (np.zeros, np.ones, np.empty, np.full)


def treatment_of(callee: Any) -> tuple[Any, ...] | None:
    """The fields of a `callables.Treatment`. None for what is not NumPy's."""
    owner = getattr(callee, "__objclass__", None) if inspect.ismethoddescriptor(callee) else None
    if isinstance(callee, np.ufunc):
        return "replace", types.MethodType(call, callee)
    if not (owner or inspect.isroutine(callee) or isinstance(callee, (type, type(np.sum)))):
        return None
    if package_of(owner or callee) != "numpy" or isinstance(getattr(callee, "__self__", None), np.ndarray):
        return None
    # `functools.wraps` gives anyone's function the module of NumPy's.
    if inspect.isfunction(callee) and not callee.__globals__.get("__name__", "").startswith("numpy"):
        return None
    module, name = (owner or callee).__module__, callee.__name__
    if module.startswith("numpy.random"):
        return "refuse", "NumPy's random numbers cannot be drawn in compiled code", "Use torch's"
    if isinstance(callee, type) and issubclass(callee, BaseException):
        return None
    asks_the_process = name.startswith(("get", "set_", "seterr", "setbuf", "setflags", "show_"))
    if (
        (name in _IMPURE and callee is not np.resize)
        or asks_the_process
        or not (module == "numpy" or module.startswith(_PURE_MODULES))
    ):
        return (
            "refuse",
            f"{describe(callee)} reads or changes what only the running Python process has",
            "Call it outside the compiled code and pass its result in",
        )
    return "replace", types.MethodType(call, callee)


def call(function: Any, /, *arguments: Any, **options: Any) -> Any:
    result = fold(_run_now, (function, arguments, tuple(options.items())), MISSING)
    if result is not MISSING:
        return result
    mapping = _mapping_for(function, -1 if is_staged(arguments) else len(arguments), tuple(options))
    if isinstance(mapping, str):
        refuse_form(mapping)
    return mapping(*arguments, **options)


def _mapping_for(function: Any, count: int, names: tuple[str, ...]) -> Any:
    """Or else the words for what has none."""
    mapping, name = MAPPED.get(function), f"`{function.__name__}`"
    if mapping is None:
        return name
    try:
        if count >= 0:
            inspect.signature(mapping).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return f"{name}, with these arguments,"
    return mapping


treat("pure", "numpy", _mapping_for)


def _run_now(function: Any, arguments: tuple[Any, ...], options: tuple[tuple[str, Any], ...]) -> Any:
    """MISSING where the call would write to an array, or takes or gives what no guard can follow."""
    if not _is_plain((arguments, options)):
        return MISSING
    originals: dict[int, Any] = {}

    def protected(value: Any) -> Any:
        if type(value) is not np.ndarray:
            return value
        view = value.view()
        view.flags.writeable = False
        originals[id(view)] = view, value
        return view

    def restored(value: Any) -> Any:
        if id(value) in originals:
            _, original = originals[id(value)]
            return original
        if type(value) is np.ndarray and any(_is_view_to_write(value, one) for _, one in originals.values()):
            value.flags.writeable = True
        return value

    try:
        with np.errstate(all="ignore"):
            result = function(*_each(protected, arguments), **dict(_each(protected, options)))
    except ValueError as error:
        if any(words in str(error) for words in ("read-only", "writeable", "writable")):
            return MISSING
        raise
    if not _is_plain(result) or (function in _FILLERS and result.size > _LARGEST_FILLED):
        return MISSING
    return _each(restored, result)


def _is_view_to_write(view: Any, original: Any) -> bool:
    broadcast = any(size > 1 and stride == 0 for size, stride in zip(view.shape, view.strides, strict=True))
    return original.flags.writeable and owner_of(view) is owner_of(original) and not broadcast


def _each(change: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, (tuple, list)):
        return change(value)
    return getattr(value, "_make", type(value))([_each(change, item) for item in value])


def _is_plain(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(_is_plain(item) for item in value)
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    return isinstance(value, _PLAIN) or is_value(value) or any(value is one for one in _INDEX_MAKERS)


#: The data attributes of run-time arrays.
ATTRIBUTES: dict[str, Callable[[Any], Any]] = {}


def attribute(value: Any, name: str) -> Any:
    result = fold(_run_now, (getattr, (value, name), ()), MISSING)
    if result is not MISSING:
        return result
    return ATTRIBUTES[name](value) if name in ATTRIBUTES else refuse_form(f"attribute '{name}'")


@replaces(np.errstate)
class ErrorState:
    """Compiled code never warns of a floating-point error."""

    def __init__(self, **actions: Any) -> None:
        for action in actions.values():
            if action not in (None, "ignore", "warn"):
                unsupported("compiled code cannot act on NumPy's floating-point errors", "Test the result")

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass
