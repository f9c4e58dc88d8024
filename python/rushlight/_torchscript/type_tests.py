"""`isinstance`. The run time knows a value's kind, so a container is judged by its first item."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence

from . import sequences, stand_ins
from . import type_system as ts
from .definitions import dotted
from .errors import UnconvertibleError
from .program import Context
from .type_system import Type
from .writer import COMPUTES, LOOKS, PURE, Value

Test = Callable[[], Value]

#: The classes that TorchScript takes without their item types.
_BARE = {"list": "List", "List": "List", "dict": "Dict", "Dict": "Dict", "tuple": "Tuple", "Tuple": "Tuple"}


def _any(cx: Context, tests: Sequence[Test]) -> Value:
    if len(tests) <= 1:
        return tests[0]() if tests else cx.w.constant(False)
    return cx.w.choose(tests[0](), lambda: cx.w.constant(True), lambda: _any(cx, tests[1:]))


def _all(cx: Context, tests: Sequence[Test]) -> Value:
    if len(tests) <= 1:
        return tests[0]() if tests else cx.w.constant(True)
    return cx.w.choose(tests[0](), lambda: _all(cx, tests[1:]), lambda: cx.w.constant(False))


def is_instance(cx: Context, value: Value, classes: Sequence[ast.expr]) -> Value:
    is_quantized = stand_ins.is_quantized(value.type)
    value = cx.w.undefined(ts.TENSOR) if is_quantized else stand_ins.in_torchs_form(cx, value)

    def test(node: ast.expr) -> Value:
        if dotted(node) not in _BARE:
            return has_type(cx, value, cx.type_of(node))
        wanted = Type(_BARE[dotted(node)])
        if value.type.name in ("Union", "Any"):
            return has_kind(cx, value, wanted)
        return cx.w.constant(value.type.name == wanted.name)

    return _any(cx, [functools.partial(test, node) for node in classes])


def has_kind(cx: Context, value: Value, wanted: Type) -> Value:
    return cx.w.emit("py::is_kind", [value], ts.BOOL, PURE, type=wanted.kinds)


def has_type(cx: Context, value: Value, wanted: Type) -> Value:
    if value.type == ts.UNKNOWN:
        return value
    if ts.fits(value.type, wanted):
        return cx.w.constant(True)
    return _any(cx, [functools.partial(_has_member_type, cx, value, one) for one in wanted.members])


def _has_member_type(cx: Context, value: Value, wanted: Type) -> Value:
    w = cx.w
    rivals = [one for one in value.type.members if one == ts.ANY or one.kinds == wanted.kinds]
    if not any(ts.fits(one, wanted) or ts.fits(wanted, one) for one in rivals):
        return w.constant(False)
    if all(ts.fits(one, wanted) for one in rivals) or not (wanted.items or wanted.of):
        return has_kind(cx, value, wanted)
    if wanted.name == "Object":
        known = cx.program.definitions.classes.values()
        classes = [one for one in known if one.form == "object" and ts.fits(one.type, wanted)]
        return w.emit("py::is_class", [value], ts.BOOL, PURE, classes=tuple(map(cx.program.declare, classes)))
    if wanted.name not in ("List", "Dict", "Tuple"):
        raise UnconvertibleError(f"isinstance cannot tell a {wanted} among {value.type}")
    return _all(cx, [lambda: has_kind(cx, value, wanted), lambda: _has_items(cx, value, wanted)])


def _has_items(cx: Context, container: Value, wanted: Type) -> Value:
    w = cx.w
    length = w.emit("py::len", [container], ts.INT, LOOKS)

    def has_length(count: int) -> Value:
        return w.emit("py::eq", [length, w.constant(count)], ts.BOOL, PURE)

    def items_fit() -> Value:
        if wanted.name == "Tuple":
            items = sequences.unpack(cx, container.as_type(ts.list_of(ts.ANY)), len(wanted.items))
        else:
            walked = w.emit("py::iterate", [container], ts.ANY, COMPUTES)
            items = [w.emit("py::getitem", [walked, w.constant(0)], ts.ANY, LOOKS)]
            if wanted.name == "Dict":
                items.append(w.emit("py::getitem", [container, items[0]], ts.ANY, LOOKS))
        return _all(
            cx, [functools.partial(has_type, cx, *pair) for pair in zip(items, wanted.items, strict=True)]
        )

    if wanted.name == "Tuple":
        return _all(cx, [lambda: has_length(len(wanted.items)), items_fit])
    return _any(cx, [lambda: has_length(0), items_fit])
