"""`str`, `format`, `%` and `print`, which spell values in TorchScript's way and not in Python's."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from . import members, overloads, sequences, type_tests
from . import type_system as ts
from .errors import UnconvertibleError
from .program import Context
from .writer import ALLOCATES, LOOKS, PURE, RAISES, VARIES, Value

_CONVERSION = re.compile(r"%([%diefEFcs])")
_LONGEST_RESTORED = 100
_LONGEST_FOLDED = 1000


def _joined(cx: Context, parts: Sequence[Value | str]) -> Value:
    w = cx.w
    values = [w.constant(part) if isinstance(part, str) else part for part in parts if part != ""]
    is_known = all(value.constant is not VARIES for value in values)
    if is_known and sum(len(value.constant) for value in values) <= _LONGEST_FOLDED:
        return w.constant("".join(value.constant for value in values))
    if len(values) == 1:
        return values[0]
    pieces = w.emit("py::tuple", values, ts.tuple_of([]), PURE)
    return w.emit("py::method", [w.constant(""), pieces], ts.STR, RAISES, name="join")


def _between(separator: str, values: Sequence[Value]) -> list[Value | str]:
    return [part for value in values for part in (separator, value)][1:]


def show(cx: Context, value: Value) -> Value:
    w, declared = cx.w, value.type
    if declared == ts.STR:
        return value
    if cx.program.restores and (declared.size > 2 or declared == ts.ANY):
        # Shared parts can make the text of a small value enormous.
        return w.constant(f"<{str(declared)[:_LONGEST_RESTORED]}>")
    if declared.name == "Tuple":
        items = [show(cx, item) for item in sequences.unpack(cx, value, len(declared.items))]
        return _joined(cx, ["(", *_between(", ", items), ",)" if len(items) == 1 else ")"])
    if declared.name == "Enum" and declared.of is not None:
        return _joined(cx, [f"Enum<{declared.of.short_name}.", members.get_attribute(cx, value, "name"), ">"])
    if declared.name in ("Object", "Module"):
        return w.constant(f"<{declared} object>")
    if declared.name in ("Union", "Any"):
        first, *others = declared.members if declared.name == "Union" else (ts.FLOAT, ts.NEVER)
        return w.choose(
            type_tests.has_type(cx, value, first),
            lambda: show(cx, w.cast(value, first)),
            lambda: show(cx, value.as_type(ts.union(others))),
        )
    if declared.name in ("float", "List", "Dict"):
        return overloads.call(cx, "restated::show", [value], {})
    return w.emit("py::builtin", [value], ts.STR, LOOKS, name="str")


def _template(cx: Context, arguments: Sequence[Value]) -> Value:
    if not arguments or arguments[0].type != ts.STR:
        raise UnconvertibleError("a format is no string")
    return arguments[0]


def _format(cx: Context, arguments: Sequence[Value]) -> Value:
    template = _template(cx, arguments)
    shown = [show(cx, value) for value in arguments[1:]]
    if template.constant is VARIES or template.constant.count("{}") > len(shown):
        pieces = cx.w.emit("py::list", shown, ts.list_of(ts.STR), ALLOCATES)
        return overloads.call(cx, "restated::fill", [template, pieces], {})
    first, *rest = template.constant.split("{}")
    return _joined(cx, [first, *(part for pair in zip(shown, rest, strict=False) for part in pair)])


def _percent_format(cx: Context, arguments: Sequence[Value]) -> Value:
    template, values = _template(cx, arguments), list(arguments[1:])
    if len(values) == 1 and values[0].type.name == "Tuple":
        values = sequences.unpack(cx, values[0], len(values[0].type.items))
    if template.constant is VARIES:
        raise UnconvertibleError("a format for % is known only at run time")
    wanted = [letter for letter in _CONVERSION.findall(template.constant) if letter != "%"]
    if len(wanted) != len(values) or "%" in _CONVERSION.sub("", template.constant):
        raise UnconvertibleError("a format for % does not fit its arguments")
    converted = [
        show(cx, value) if letter == "s" else value for letter, value in zip(wanted, values, strict=True)
    ]
    given = cx.w.emit("py::tuple", converted, ts.tuple_of([]), PURE)
    return cx.w.emit("py::mod", [template, given], ts.STR, LOOKS)


def _print(cx: Context, arguments: Sequence[Value]) -> Value:
    if cx.program.restores:
        return cx.w.constant(None)
    return cx.w.emit("py::builtin", [show(cx, value) for value in arguments], ts.NONE, name="print")


def _str(cx: Context, arguments: Sequence[Value]) -> Value:
    if len(arguments) != 1:
        raise UnconvertibleError("str takes one value")
    return show(cx, arguments[0])


OPERATORS: dict[str, Callable[[Context, Sequence[Value]], Value]] = {
    "aten::format": _format,
    "aten::percentFormat": _percent_format,
    "aten::str": _str,
    "prim::Print": _print,
}
