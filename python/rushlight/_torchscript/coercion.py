"""Matches arguments to parameters, and converts a value to the type that is wanted of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import torch

from . import sequences, stand_ins
from . import type_system as ts
from .definitions import Parameter
from .enumerations import MEMBERS
from .errors import UnconvertibleError
from .program import Context
from .type_system import Type
from .writer import LOOKS, PURE, RAISES, VARIES, Value

#: Machine code can follow comparisons and not a search, so these dtypes are tried one by one first.
_COMMON_DTYPES = tuple(
    map(MEMBERS["ScalarType"].index, (torch.float32, torch.float64, torch.int64, torch.bool))
)
_WIDENINGS = ((ts.STR, ts.DEVICE), (ts.INT, ts.FLOAT), (ts.BOOL, ts.INT), (ts.BOOL, ts.FLOAT))


@dataclasses.dataclass
class Match:
    #: By the names of the parameters, in their order. Defaults are left out.
    arguments: dict[str, Value]
    variables: dict[str, Type]


def as_written(declared: Type) -> Type:
    """The type that TorchScript's code has for it, in which enumerations are ints."""
    if declared.name == "Union" and any(member.name in MEMBERS for member in declared.items):
        return ts.union(map(as_written, declared.items))
    return ts.INT if declared.name in MEMBERS else declared


def match(
    parameters: Sequence[Parameter],
    positional: Sequence[Value],
    keywords: Mapping[str, Value],
    converting: bool,
) -> Match | None:
    if len(positional) > sum(not one.keyword_only for one in parameters):
        return None
    found = Match({}, {})
    for index, parameter in enumerate(parameters):
        value = positional[index] if index < len(positional) else keywords.get(parameter.name)
        if value is None:
            if not parameter.optional:
                return None
            continue
        wanted = as_written(parameter.type)
        if not ts.fits(value.type, wanted, found.variables) and not (
            converting
            and (_repeats(value, parameter) or _converts(value.type, ts.substitute(wanted, found.variables)))
        ):
            return None
        found.arguments[parameter.name] = value
    return found if len(found.arguments) == len(positional) + len(keywords) else None


def _repeats(value: Value, parameter: Parameter) -> bool:
    """Whether one number is given for an `int[2]`."""
    lists = [member for member in parameter.type.members if member.name == "List"]
    return parameter.length > 0 and value.type in (ts.INT, ts.FLOAT) and ts.list_of(value.type) in lists


def _conversion(given: Type, wanted: Type) -> Type | None:
    """The member of `wanted` that TorchScript converts to without being asked."""
    for member in wanted.members:
        if (
            (given == ts.TENSOR and member in (ts.INT, ts.FLOAT, ts.COMPLEX))
            or (given, member) in _WIDENINGS
            or (
                given.name == "Tuple"
                and member.name == "List"
                and ts.fits(ts.union(given.items), member.items[0])
            )
        ):
            return member
    return None


def _may_fit(given: Type, wanted: Type) -> bool:
    """Types are inferred here, and may be wider than TorchScript's."""
    if given == ts.ANY or any(ts.fits(member, wanted) for member in given.members):
        return True
    return any(
        one.name == other.name
        and one.name in ("List", "Dict", "Tuple")
        and len(one.items) == len(other.items)
        and all(map(_may_fit, one.items, other.items))
        for one in given.members
        for other in wanted.members
    )


def _converts(given: Type, wanted: Type) -> bool:
    converts = _conversion(given, wanted) is not None or stand_ins.stands_for(given, wanted)
    return converts or _may_fit(given, wanted)


def cast(cx: Context, value: Value, wanted: Type) -> Value:
    cx.translation.hides_module |= value.type.holds("Module") and wanted.holds("Any")
    if stand_ins.holds_quantized(value.type) and not stand_ins.holds_quantized(wanted):
        members = value.type.members
        return cx.w.cast(
            value, ts.union(one for one in members if ts.fits(stand_ins.as_declared(one), wanted))
        )
    return cx.w.cast(value, wanted)


def pass_on(cx: Context, value: Value, wanted: Type) -> Value:
    """As `coerce`, for a value that stays in the archive's code, where a record may stand for a tensor."""
    is_kept = stand_ins.stands_for(value.type, wanted) and not wanted.holds("Any")
    return value if is_kept else coerce(cx, value, wanted)


def coerce(cx: Context, value: Value, wanted: Type) -> Value:
    w = cx.w
    if not stand_ins.holds_quantized(wanted):
        value = stand_ins.in_torchs_form(cx, value)
    if ts.fits(value.type, wanted):
        return value if value.type == ts.UNKNOWN else cast(cx, value, wanted)
    target = _conversion(value.type, wanted)
    if target is None:
        if not _may_fit(value.type, wanted):
            raise UnconvertibleError(f"a {value.type} stands where a {wanted} belongs")
        return w.cast(value, wanted)
    if target.name == "List":
        items = sequences.unpack(cx, value, len(value.type.items))
        return sequences.make_list(cx, items, target.items[0]).as_type(wanted)
    if value.origin is not None and ts.fits(value.origin.type, wanted) and value.name not in w.changed:
        return value.origin.as_type(wanted)
    if value.type == ts.TENSOR and len([one for one in wanted.members if one != ts.NONE]) > 1:
        return w.emit("aten::item", [value], ts.NUMBER, LOOKS, method=True).as_type(wanted)
    name = "torch.device" if target == ts.DEVICE else target.name
    return w.emit("py::builtin", [value], target, LOOKS, name=name).as_type(wanted)


def pass_argument(cx: Context, value: Value, parameter: Parameter, wanted: Type) -> Value:
    """Makes an argument of an operator what the run time takes. It keeps a type that is narrower."""
    written = as_written(wanted)
    if _repeats(value, parameter):
        return sequences.make_list(cx, [value] * parameter.length)
    if not ts.fits(value.type, written):
        value = coerce(cx, value, written)
    enumeration = next((member for member in wanted.members if member.name in MEMBERS), None)
    return value if enumeration is None else _to_member(cx, value, enumeration)


def _to_member(cx: Context, number: Value, enumeration: Type) -> Value:
    """From an int or None to a dtype, layout or memory format."""
    w, table = cx.w, MEMBERS[enumeration.name]
    if number.origin is not None and number.origin.type == enumeration:
        return number.origin
    if number.type == ts.NONE or number.constant is None:
        return w.constant(None)
    if number.constant is not VARIES:
        if number.constant not in range(len(table)):
            raise UnconvertibleError(f"there is no {enumeration} number {number.constant}")
        return w.constant(table[int(number.constant)])
    cx.translation.makes_dtypes |= enumeration.name == "ScalarType"

    def look_up() -> Value:
        return w.emit("py::getitem", [w.constant(table), number], enumeration, RAISES)

    if number.type == ts.INT:
        return look_up()
    return w.choose(
        w.emit("py::is", [number, w.constant(None)], ts.BOOL, PURE), lambda: w.constant(None), look_up
    )


def to_number(cx: Context, member: Value) -> Value:
    """From a dtype, layout or memory format to its int, which is computed only if something needs it."""
    w, table = cx.w, MEMBERS[member.type.name]

    def search(likely: tuple[int, ...]) -> Value:
        if not likely:
            return w.emit("py::method", [w.constant(table), member], ts.INT, PURE, name="index")
        is_it = w.emit("py::is", [member, w.constant(table[likely[0]])], ts.BOOL, PURE)
        return w.choose(is_it, lambda: w.constant(likely[0]), lambda: search(likely[1:]))

    start = w.position()
    number = search(_COMMON_DTYPES if member.type.name == "ScalarType" else (0,))
    w.make_optional(start)
    return dataclasses.replace(number, origin=member)
