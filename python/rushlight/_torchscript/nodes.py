"""What restated operators are built from: calls that each write one node of the IR.

    py("getitem", a, b)            a `py::` node. Keywords are its attributes.
    builtin("math.sqrt", x)        a function of the run time's library
    method("append", items, x)     a method of a list, dict or string
    aten("size", x)                an operator, as Python spells it
    standing_for(tensor, number)   `tensor`, known to hold `number`
    present(x)                     `x`, known not to be None
    uses_qnnpack()                 whether that is torch's quantized engine while converting
    restoring()                    whether this is part of a `__setstate__`
    spend(steps)                   if so, takes from its budget

A result has the type that its place calls for: that of the operator, or the one in an `annotate`.
"""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _core
from .._torch_ao.table import uses_qnnpack
from . import slots
from . import type_system as ts
from .program import Context
from .type_system import Type
from .writer import COMPUTES, LOOKS, PURE, RAISES, VARIES, Value

Keywords = Mapping[str, Value]

_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
#: These are worked out at once on constants, so that restated code can decide things.
_FOLDED: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*_COMPARISONS, "add", "sub", "neg")},
    "not": operator.not_,
}
_PURE = ("is", "not", "is_kind", "slice", "tuple")
_WITHOUT_RESULT = ("setitem", "delitem")
_IMMUTABLE = ts.union([ts.NUMBER, ts.STR, ts.NONE, ts.DEVICE])
_LONGEST_FOLDED = 1000


def _folded(name: str, inputs: Sequence[Value]) -> object:
    constants = [value.constant for value in inputs]
    if name == "is" and None in constants:
        other = inputs[1] if constants[0] is None else inputs[0]
        if other.constant is not VARIES or not ts.fits(ts.NONE, other.type):
            return other.constant is None
        return True if other.type == ts.NONE else VARIES
    if name == "len" and inputs[0].items is not None:
        return len(inputs[0].items)
    if name not in _FOLDED or not all(isinstance(one, int | float | complex | str) for one in constants):
        return VARIES
    try:
        result = _FOLDED[name](*constants)
    except TypeError:
        return VARIES
    if isinstance(result, str):
        return result if len(result) <= _LONGEST_FOLDED else VARIES
    return VARIES if isinstance(result, int) and not -(2**63) <= result < 2**63 else result


def _promoted(types: Sequence[Type]) -> Type:
    """The type of arithmetic on these."""
    order = (ts.BOOL, ts.INT, ts.FLOAT, ts.COMPLEX)
    if not all(one in order for one in types):
        return ts.NUMBER if all(ts.fits(one, ts.NUMBER) for one in types) else ts.ANY
    return max([ts.INT, *types], key=order.index)


def _py(cx: Context, arguments: Sequence[Value], keywords: Keywords, hint: Type | None) -> Value:
    name, inputs = arguments[0].constant, arguments[1:]
    if (known := _folded(name, inputs)) is not VARIES:
        return cx.w.constant(known)
    attributes = {key: value.constant for key, value in keywords.items()}
    if name in _WITHOUT_RESULT:
        cx.w.node(f"py::{name}", inputs)
        return cx.w.constant(None)
    types = [value.type for value in inputs]
    result = hint or (Type("Slice") if name == "slice" else _promoted(types))
    if name in _PURE or (name in _COMPARISONS and all(one in (ts.INT, ts.FLOAT) for one in types)):
        effects = PURE
    elif all(ts.fits(one, _IMMUTABLE) for one in types):
        effects = RAISES
    else:
        effects = "" if "inplace" in attributes else LOOKS if ts.fits(result, _IMMUTABLE) else COMPUTES
    return cx.w.node(f"py::{name}", inputs, [result], effects, attributes).outputs[0]


def summarize(
    kind: str, name: str, inputs: Sequence[Value], keywords: Sequence[str]
) -> dict[str, Any] | None:
    """What the run time knows of a call. None if nothing of that name takes such arguments."""
    kinds = ["Any" if value.type == ts.NEVER else value.type.kinds for value in inputs]
    summary = _core.summarize(kind, name, kinds, list(keywords), method=False)
    return summary if summary is not None and summary["result"] else None


def effects_of(summary: Mapping[str, Any] | None, result: Type) -> str:
    if summary is None or summary["writes"]:
        return ""
    return LOOKS if ts.fits(result, _IMMUTABLE) or result.name == "ScalarType" else COMPUTES


def _caller(kind: str) -> Callable[[Context, Sequence[Value], Keywords, Type | None], Value]:
    def make(cx: Context, arguments: Sequence[Value], keywords: Keywords, hint: Type | None) -> Value:
        name = arguments[0].constant
        given = {key: value for key, value in keywords.items() if value.constant is not None}
        inputs = [*arguments[1:], *given.values()]
        operation = kind or f"aten::{name}"
        attributes: dict[str, object] = {"name": name} if kind else {}
        if given:
            attributes["keywords"] = tuple(given)
        result = hint or (ts.ANY if kind else ts.TENSOR)
        effects = effects_of(summarize(operation, name, inputs, list(given)), result)
        return cx.w.node(operation, inputs, [result], effects, attributes).outputs[0]

    return make


def _spend(cx: Context, arguments: Sequence[Value], *_: object) -> Value:
    if cx.program.restores:
        steps = cx.w.emit("py::builtin", [arguments[0], cx.w.constant(0)], ts.INT, PURE, name="max")
        slots.spend(cx, steps)
    return cx.w.constant(None)


MAKERS: dict[str, Callable[[Context, Sequence[Value], Keywords, Type | None], Value]] = {
    "py": _py,
    "builtin": _caller("py::builtin"),
    "method": _caller("py::method"),
    "aten": _caller(""),
    "standing_for": lambda cx, arguments, *_: dataclasses.replace(arguments[0], origin=arguments[1].stored()),
    "present": lambda cx, arguments, *_: arguments[0].as_type(ts.without_none(arguments[0].type)),
    "uses_qnnpack": lambda cx, *_: cx.w.constant(uses_qnnpack()),
    "spend": _spend,
    "restoring": lambda cx, *_: cx.w.constant(cx.program.restores),
}
