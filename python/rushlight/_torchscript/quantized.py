"""Calls of operators on quantized tensors and packed weights, which `rushlight._torch_ao` restates."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import torch

from .._torch_ao import table
from . import coercion, members, overloads, respelling, stand_ins, type_tests
from . import type_system as ts
from .definitions import Function
from .enumerations import MEMBERS
from .errors import UnconvertibleError
from .packed import PACKERS
from .program import Context
from .writer import VARIES, Value

Keywords = Mapping[str, Value]

_NUMBER_OF = MEMBERS["ScalarType"].index


def call(cx: Context, name: str, arguments: Sequence[Value], keywords: Keywords) -> Value | None:
    """None for a call that is like any other. That may give an operator copies in torch's own form."""
    if name in PACKERS and cx.program.restores and not keywords:
        packed = respelling.packed_type(PACKERS[name])
        assert packed is not None
        return stand_ins.make(cx, packed, [cx.w.constant(name), *arguments])
    if cx.program.restores or any(value.type == ts.UNKNOWN for value in arguments):
        return None
    if name == "aten::unpack" or (name.startswith("quantized::") and "pack" in name):
        raise UnconvertibleError(f"{stand_ins.WEIGHTS_ARE_UNPACKED}, and the code calls {name}")
    if name.startswith("ao::") and cx.is_restated:
        return _call_helper(cx, name.removeprefix("ao::"), *arguments)
    for place, value in enumerate(arguments):
        if ts.TENSOR in value.type.members and any(map(stand_ins.is_quantized, value.type.members)):
            return _call_for_each_form(cx, name, arguments, keywords, place)
    has_record = any(value.type.holds("Record") for value in (*arguments, *keywords.values()))
    quantizes = name == "aten::quantize_per_tensor" and len(arguments) == 4
    if not has_record and not (quantizes and arguments[3].constant in (VARIES, _NUMBER_OF(torch.quint8))):
        return None
    operator = name.replace("prim::", "aten::")
    for function in table.RESTATED.get(operator, ()):
        if (result := _call_restated(cx, function.__name__, arguments, keywords)) is not None:
            return result
    if not arguments or not stand_ins.is_quantized(arguments[0].type):
        return None
    if name.endswith(("_", "_out")) and not name.endswith("__") and name not in table.REVIEW_CODES:
        return _refuse_write(cx, name, arguments[0])
    return _call_on_codes(cx, name, operator, arguments, keywords)


def _refuse_write(cx: Context, name: str, tensor: Value) -> Value:
    """torch's functions have such a call in the branch for `inplace`, which few models take."""
    reason = f"{name} writes to a quantized tensor, which converted code cannot do"
    if len(cx.variables.maps) == 1:
        raise UnconvertibleError(reason)
    start = cx.w.position()
    cx.w.node("core::refuse", attributes={"reason": reason})
    cx.w.enclose(start)
    return tensor


def _apply(cx: Context, name: str, function: Function, found: coercion.Match) -> Value:
    """Each is written once, and called. Those with a list of cells are written out for the cells at hand."""
    if any(one.name in ("cells", "params") for one in function.parameters):
        return overloads.expand(cx, name, function, found)
    return members.call_function(cx, function, [], found.arguments)


def _call_for_each_form(
    cx: Context, name: str, arguments: Sequence[Value], keywords: Keywords, place: int
) -> Value:
    """The argument at that place is quantized on only some of the paths that lead here."""
    value, quantized = arguments[place], respelling.quantized_type()

    def with_type(narrowed: ts.Type) -> Value:
        given = [*arguments[:place], value.as_type(narrowed), *arguments[place + 1 :]]
        return call(cx, name, given, keywords) or overloads.call(cx, name, given, keywords)

    others = ts.union(member for member in value.type.members if member != quantized)
    is_quantized = type_tests.has_kind(cx, value, quantized)
    return cx.w.choose(is_quantized, lambda: with_type(quantized), lambda: with_type(others))


def _call_helper(cx: Context, name: str, *arguments: Value) -> Value:
    function = respelling.definitions().functions.get(name)
    found = coercion.match(function.parameters, arguments, {}, converting=True) if function else None
    if function is None or found is None:
        raise UnconvertibleError(f"{name} cannot take ({', '.join(str(one.type) for one in arguments)})")
    return _apply(cx, name, function, found)


def _call_restated(cx: Context, name: str, arguments: Sequence[Value], keywords: Keywords) -> Value | None:
    function = respelling.definitions().functions[name]
    quantized = [one.name for one in function.parameters if stand_ins.is_quantized(one.type)]
    parameters = [
        dataclasses.replace(one, type=ts.union([one.type, ts.TENSOR])) if one.name in quantized else one
        for one in function.parameters
    ]
    # A trace spells out options that it leaves as they are.
    named = [one.name for one in parameters]
    given = {key: value for key, value in keywords.items() if key in named or value.constant is not None}
    found = coercion.match(parameters, arguments, given, converting=True)
    if found is None:
        return None
    for key in quantized:
        if found.arguments[key].type == ts.TENSOR:
            found.arguments[key] = _call_helper(cx, "from_tensor", found.arguments[key])
    return _apply(cx, name, function, found)


def _call_on_codes(
    cx: Context, name: str, operator: str, arguments: Sequence[Value], keywords: Keywords
) -> Value | None:
    first, *others = arguments

    def on(codes: Value) -> Value:
        return overloads.call(cx, name, [codes, *others], keywords)

    def cast(codes: Value, dtype: torch.dtype) -> Value:
        return overloads.call(cx, "aten::to", [codes, cx.w.constant(_NUMBER_OF(dtype))], {})

    codes = stand_ins.field(cx, first, "codes")
    if operator in table.ASK_CODES:
        return on(codes)
    if operator in table.MOVE_CODES:
        return _call_helper(cx, "with_codes", first, on(codes))
    if operator in table.REVIEW_CODES:
        on(codes)
        return first
    if operator in table.PICK_CODES:
        return _call_helper(cx, "with_codes", first, cast(on(cast(codes, torch.float32)), torch.uint8))
    return _call_helper(cx, "with_each", first, on(codes)) if operator in table.SPLIT_CODES else None
