"""Records that stand for quantized tensors and packed weights. To an archive, the former are Tensors."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from .._torch_ao.records import Cell
from .._torch_ao.unpacking import slot_name
from . import respelling, sequences, slots
from . import type_system as ts
from .errors import UnconvertibleError
from .packed import RECORDS
from .program import Context, Slot
from .type_system import Type
from .writer import COMPUTES, PURE, Value, is_literal

#: The start of the reason why a method that only reads or writes weights in torch's own form is left out.
WEIGHTS_ARE_UNPACKED = "the quantized weights are no longer packed"


def is_quantized(declared: Type) -> bool:
    return declared.name == "Record" and declared == respelling.quantized_type()


def holds_quantized(declared: Type) -> bool:
    return is_quantized(declared) or any(map(holds_quantized, declared.items))


def as_declared(inferred: Type) -> Type:
    """The type that the archive has for such a value."""
    if not holds_quantized(inferred):
        return inferred
    items = tuple(map(as_declared, inferred.items))
    if inferred.name == "Union":
        return ts.union(items)
    return dataclasses.replace(inferred, items=items) if items else ts.TENSOR


def stands_for(inferred: Type, declared: Type) -> bool:
    return holds_quantized(inferred) and ts.fits(as_declared(inferred), declared)


def make(cx: Context, record: Type, fields: Sequence[Value]) -> Value:
    return cx.w.emit("py::tuple", fields, record, PURE)


def field(cx: Context, record: Value, name: str) -> Value:
    assert record.type.of is not None
    declared = record.type.of.attribute_type(name)
    index = list(record.type.of.annotations).index(name)
    # A field that is declared as a list holds a tuple.
    held = ts.tuple_of([]) if declared.name == "List" else declared
    return cx.w.emit("py::getitem", [record, cx.w.constant(index)], held, PURE).as_type(declared)


def load(cx: Context, key: tuple[object, ...], path: str, content: Any) -> Value:
    """State that holds packed weights. Each tensor is a slot of its own, and all else is constant."""
    if isinstance(content, torch.Tensor):
        slot = Slot(slot_name(path, content), "Tensor", content, is_packed=True)
        return slots.load(cx, cx.program.slot(key, slot), ts.TENSOR)
    if is_literal(content):
        return cx.w.constant(content)
    if not isinstance(content, list | tuple):
        raise UnconvertibleError(f"'{path}' is kept together with packed weights")
    names = getattr(content, "_fields", range(len(content)))
    parts = [
        load(cx, (*key, name), f"{path}.{name}", part) for name, part in zip(names, content, strict=True)
    ]
    cx.translation.cells += isinstance(content, Cell)
    if isinstance(content, RECORDS):
        return make(cx, respelling.record_type(type(content)), parts)
    return sequences.make_list(cx, parts) if isinstance(content, list) else sequences.make_tuple(cx, parts)


def in_torchs_form(cx: Context, value: Value) -> Value:
    """With a copy, in torch's own form, in the place of each quantized tensor."""
    w, inferred = cx.w, value.type
    if not holds_quantized(inferred):
        return value
    if is_quantized(inferred):
        parts = [field(cx, value, name) for name in ("codes", "scale", "zero_point")]
        return w.emit("aten::_make_per_tensor_quantized_tensor", parts, ts.TENSOR, COMPUTES)
    if inferred.name == "Tuple":
        items = [in_torchs_form(cx, item) for item in sequences.unpack(cx, value, len(inferred.items))]
        attributes = {} if inferred.of is None else {"class": cx.program.declare(inferred.of)}
        return w.node("py::tuple", items, [as_declared(inferred)], PURE, attributes).outputs[0]
    if value.items is not None:
        return sequences.make_list(cx, [in_torchs_form(cx, item) for item in value.items])
    tuples = [member for member in inferred.members if member.kinds == "tuple"]
    others = ts.union(member for member in inferred.members if member not in tuples)
    if len(tuples) != 1 or holds_quantized(others):
        raise UnconvertibleError("a list or dict of quantized tensors goes where only single ones can")
    return w.choose(
        w.emit("py::is_kind", [value], ts.BOOL, PURE, type="tuple"),
        lambda: in_torchs_form(cx, value.as_type(tuples[0])),
        lambda: value.as_type(others),
    )
