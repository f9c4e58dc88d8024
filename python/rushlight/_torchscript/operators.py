"""Calls of operators. All but formatting, raising and comparing objects go on to `overloads`."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Mapping, Sequence

from . import members, overloads, quantized, stand_ins, text
from . import type_system as ts
from .errors import UnconvertibleError
from .program import Context
from .type_system import Type
from .writer import ALLOCATES, LOOKS, PURE, RAISES, Value

#: These make far more than they are given, in one step, so a `__setstate__` may not use them.
_AMPLIFIERS = ("center", "expandtabs", "join", "ljust", "rangelist", "replace", "rjust", "zfill")
_COMPARED = ("Enum", "Object", "Tuple")
#: A failed `assert` has no class, and only its message tells.
_ASSERTION = "AssertionError: "
#: Python's own exceptions, less those that take more than a message.
_RAISED = {
    name: value
    for name, value in vars(builtins).items()
    if isinstance(value, type)
    and issubclass(value, Exception)
    and not issubclass(value, UnicodeError | ExceptionGroup)
}


def call(
    cx: Context, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value] | None = None
) -> Value:
    keywords = keywords or {}
    if name in text.OPERATORS and not keywords:
        arguments = [stand_ins.in_torchs_form(cx, value) for value in arguments]
        if any(value.type == ts.UNKNOWN for value in arguments):
            return cx.w.undefined(ts.UNKNOWN)
        return overloads.charged(cx, text.OPERATORS[name](cx, arguments))
    if name == "prim::RaiseException":
        start = cx.w.position()
        raise_exception(cx, arguments)
        cx.w.enclose(start)
        return cx.w.constant(None)
    if (
        name in ("aten::eq", "aten::ne", "aten::lt")
        and len(arguments) == 2
        and arguments[0].type.name in _COMPARED
    ):
        return _compare(cx, name.partition("::")[2], *arguments)
    if cx.program.restores and not cx.is_restated and name.partition("::")[2] in _AMPLIFIERS:
        raise UnconvertibleError(f"`__setstate__` uses {name}")
    restated = quantized.call(cx, name, arguments, keywords) if cx.program.is_quantized else None
    return restated or overloads.call(cx, name, arguments, keywords)


def _compare(cx: Context, how: str, first: Value, second: Value) -> Value:
    """Values of the user's own types, which restated code cannot name."""
    if first.type.name == "Object":
        return members.call_method(cx, first, f"__{how}__", [second], {})
    return cx.w.emit(f"py::{how}", [first, second], ts.BOOL, LOOKS)


def raise_exception(cx: Context, arguments: Sequence[Value]) -> None:
    """Ends the region. An exception of the user's own class becomes a RuntimeError that names it."""
    w = cx.w
    if not arguments:
        raise UnconvertibleError("an exception has no message")
    message = text.show(cx, arguments[0])
    name = arguments[1].constant if len(arguments) > 1 else None
    if isinstance(name, str):
        short = name.removeprefix("builtins.")
        if short not in _RAISED:
            message = w.emit("py::add", [w.constant(f"{name}: "), message], ts.STR, RAISES)
        _raise(cx, _RAISED.get(short, RuntimeError), message)
    elif isinstance(message.constant, str):
        _raise(cx, AssertionError if message.constant.startswith(_ASSERTION) else RuntimeError, message)
    else:
        is_assertion = w.emit(
            "py::method", [message, w.constant(_ASSERTION)], ts.BOOL, PURE, name="startswith"
        )
        arms = [functools.partial(_raise, cx, kind, message) for kind in (AssertionError, RuntimeError)]
        w.join(w.open("core::if", [is_assertion]), arms)


def _raise(cx: Context, kind: type[Exception], message: Value) -> None:
    w = cx.w
    attributes = {"class": cx.program.declare_exception(kind), "fields": ("args",)}
    given = w.emit("py::tuple", [message], ts.tuple_of([ts.STR]), PURE)
    w.node("core::raise", w.node("py::object", [given], [Type("Object")], ALLOCATES, attributes).outputs)
