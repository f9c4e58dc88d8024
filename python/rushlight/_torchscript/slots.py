"""Reads and writes the program's state, which includes the budget of a `__setstate__`."""

from __future__ import annotations

from . import type_system as ts
from .program import Context, Slot
from .type_system import Type
from .writer import PURE, RAISES, READS, Value

#: The slot that holds how much work a `__setstate__` may still do.
BUDGET = "budget"


def load(cx: Context, slot: int, declared: Type) -> Value:
    node = cx.w.node("core::load", [], [declared], READS, {"slot": slot})
    node.slot = slot
    return node.outputs[0]


def store(cx: Context, slot: int, value: Value) -> None:
    cx.program.stored_slots.add(slot)
    cx.w.node("core::store", [value], attributes={"slot": slot})


def spend(cx: Context, amount: Value) -> None:
    """Takes from the budget of a `__setstate__`, and stops it when that is used up."""
    w = cx.w
    slot = cx.program.slot(BUDGET, Slot(BUDGET, "int", None))
    left = w.emit("py::sub", [load(cx, slot, ts.INT), amount], ts.INT, RAISES)
    store(cx, slot, left)

    def stop() -> None:
        w.node("core::refuse", attributes={"reason": "it takes too many steps"})

    w.join(w.open("core::if", [w.emit("py::lt", [left, w.constant(0)], ts.BOOL, PURE)]), [stop, dict])
