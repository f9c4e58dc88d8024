"""Translates expressions."""

from __future__ import annotations

import ast
import dataclasses
import functools

import torch

from . import coercion, members, nodes, operators, sequences, slots, stand_ins, type_tests
from . import type_system as ts
from .definitions import NAMED_NUMBERS, Function, decode, describe_missing_class, dotted, plain
from .errors import UnconvertibleError
from .packed import holds_record
from .program import Context, Slot
from .state import holds_module, type_of_value
from .type_system import Type
from .unpickling import parse_device
from .writer import ALLOCATES, COMPUTES, LOOKS, PURE, Value, is_literal

#: torch prints operators as calls. Restated ones, and archives that were edited, also use Python's signs.
_SIGNS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "remainder",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "__is__",
    ast.IsNot: "__isnot__",
}
_BUILTINS = {
    "int": "aten::Int",
    "float": "aten::Float",
    "bool": "aten::Bool",
    "complex": "aten::Complex",
    "str": "aten::str",
    "len": "aten::len",
    "sorted": "aten::sorted",
    "print": "prim::Print",
    "torch.autograd.grad": "aten::grad",
    "torch.autograd.backward": "aten::backward",
}


def evaluate_as(cx: Context, node: ast.expr, wanted: Type) -> Value:
    return coercion.coerce(cx, evaluate(cx, node, wanted), wanted)


def evaluate_condition(cx: Context, node: ast.expr) -> Value:
    value = evaluate(cx, node, ts.BOOL)
    return value if ts.fits(value.type, ts.BOOL) else operators.call(cx, "aten::Bool", [value])


def evaluate(cx: Context, node: ast.expr, hint: Type | None = None) -> Value:
    """`hint` gives a type to what has none of its own, such as an empty list."""
    w = cx.w
    match node:
        case ast.Name(name) if plain(name) in cx.variables:
            return cx.variables[plain(name)]
        case ast.Name(name) if name in NAMED_NUMBERS:
            return w.constant(NAMED_NUMBERS[name])
        case ast.Name(name):
            raise UnconvertibleError(f"'{plain(name)}' is not defined")
        case ast.Constant(value) if is_literal(value):
            return w.constant(decode(value) if isinstance(value, str) else value)
        case ast.Call():
            return _call(cx, node, hint)
        case ast.Attribute(owner, name):
            path = _global_path(cx, node)
            return _global(cx, path) if path else members.get_attribute(cx, evaluate(cx, owner), plain(name))
        case ast.Subscript(container, index):
            return _subscript(cx, evaluate(cx, container), index)
        case ast.Tuple(items):
            hints = hint.items if hint and hint.name == "Tuple" and len(hint.items) == len(items) else None
            return sequences.make_tuple(
                cx, [evaluate(cx, one, hints[i] if hints else None) for i, one in enumerate(items)]
            )
        case ast.List(items):
            (wanted,) = _hinted_items(hint, "List") or [None]
            return sequences.make_list(cx, [evaluate(cx, one, wanted) for one in items], wanted)
        case ast.Dict(keys, values) if None not in keys:
            return _make_dict(cx, [one for one in keys if one], values, _hinted_items(hint, "Dict"))
    return _signed(cx, node, hint)


def _signed(cx: Context, node: ast.expr, hint: Type | None) -> Value:
    w = cx.w
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() | complex() as number)):
            return w.constant(-number)
        case ast.UnaryOp(ast.USub(), operand):
            return operators.call(cx, "aten::neg", [evaluate(cx, operand)])
        case ast.UnaryOp(ast.Not(), operand):
            return operators.call(cx, "aten::__not__", [evaluate_condition(cx, operand)])
        case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
            return operators.call(
                cx, f"aten::{_SIGNS[type(sign)]}", [evaluate(cx, left), evaluate(cx, right)]
            )
        case ast.Compare(left, [test], [right]) if type(test) in _SIGNS:
            return operators.call(
                cx, f"aten::{_SIGNS[type(test)]}", [evaluate(cx, left), evaluate(cx, right)]
            )
        case ast.BoolOp(word, [first, *others]):
            rest = functools.partial(
                evaluate_condition, cx, ast.BoolOp(word, others) if others[1:] else others[0]
            )
            settled = functools.partial(w.constant, isinstance(word, ast.Or))
            arms = (settled, rest) if isinstance(word, ast.Or) else (rest, settled)
            return w.choose(evaluate_condition(cx, first), *arms)
        case ast.IfExp(condition, yes, no):
            return w.choose(
                evaluate_condition(cx, condition),
                lambda: evaluate(cx, yes, hint),
                lambda: evaluate(cx, no, hint),
            )
    raise UnconvertibleError(f"this {type(node).__name__} expression is none that torch writes")


def _hinted_items(hint: Type | None, name: str) -> tuple[Type, ...]:
    return next((member.items for member in (hint.members if hint else ()) if member.name == name), ())


def _make_dict(cx: Context, keys: list[ast.expr], values: list[ast.expr], hints: tuple[Type, ...]) -> Value:
    key_type, value_type = hints or (None, None)
    flat = [
        evaluate(cx, one, hint)
        for key, value in zip(keys, values, strict=True)
        for one, hint in ((key, key_type), (value, value_type))
    ]
    items = (
        sequences.common_type(flat[::2], key_type, ts.STR),
        sequences.common_type(flat[1::2], value_type, ts.TENSOR),
    )
    return cx.w.emit("py::dict", flat, Type("Dict", items), ALLOCATES)


def _subscript(cx: Context, container: Value, index: ast.expr) -> Value:
    if isinstance(index, ast.Slice):
        parts = [
            evaluate(cx, one) if one else cx.w.constant(None)
            for one in (index.lower, index.upper, index.step)
        ]
        if container.type.name != "Tuple" or not all(isinstance(one.constant, int | None) for one in parts):
            return operators.call(cx, "aten::slice", [container, *parts[: 3 if index.step else 2]])
        if parts[2].constant == 0:
            raise UnconvertibleError("a slice has a step of zero")
        taken = slice(*(one.constant for one in parts))
        return sequences.make_tuple(cx, sequences.unpack(cx, container, len(container.type.items))[taken])
    key = evaluate(cx, index)
    if container.type.name == "Module":
        return members.index_children(cx, container, key)
    if container.type.name != "Tuple":
        return operators.call(cx, "aten::__getitem__", [container, key])
    items = container.type.items
    if isinstance(key.constant, int) and -len(items) <= key.constant < len(items):
        return cx.w.emit("py::getitem", [container, key], items[key.constant], PURE)
    common = functools.reduce(ts.unify, items, ts.NEVER)
    return cx.w.emit("py::getitem", [container, coercion.coerce(cx, key, ts.INT)], common, LOOKS)


def _global_path(cx: Context, node: ast.expr) -> str:
    """The dotted name of what is no variable and no part of one."""
    path = dotted(node)
    return "" if path.partition(".")[0] in cx.variables else path


def _global(cx: Context, path: str) -> Value:
    definitions = cx.program.definitions
    owner, _, name = path.rpartition(".")
    if owner == "CONSTANTS" and name[1:].isdecimal() and len(name) < 10:
        return _constant(cx, int(name[1:]))
    if path in definitions.functions:
        return cx.w.constant(None).as_type(Type("Function", function=definitions.functions[path]))
    enum = definitions.classes.get(owner)
    if enum is not None and enum.form == "enum" and name in enum.values:
        return cx.w.constant(enum.values[name]).as_type(enum.type)
    if not owner.startswith("CONSTANTS."):
        raise UnconvertibleError(f"'{path}' is not defined")
    return members.get_attribute(cx, _global(cx, owner), name)


def _constant(cx: Context, index: int) -> Value:
    """An entry of constants.pkl."""
    if index >= len(cx.program.constants):
        raise UnconvertibleError(f"there is no constant number {index}")
    content = cx.program.constants[index]
    if is_literal(content):
        return cx.w.constant(content)
    if holds_record(content):
        return stand_ins.load(cx, (index,), f"CONSTANTS.c{index}", content)
    declared = type_of_value(content)
    if declared == ts.UNKNOWN:
        return cx.w.undefined(declared)
    if holds_module(content, set()):
        raise UnconvertibleError("a constant holds a module")
    slot = Slot(f"CONSTANTS.c{index}", declared.kinds, content, is_constant=isinstance(content, torch.Tensor))
    return slots.load(cx, cx.program.slot(index, slot), declared)


def _call(cx: Context, node: ast.Call, hint: Type | None) -> Value:
    path = _global_path(cx, node.func)
    if (special := _special_form(cx, path, node.args)) is not None:
        return special
    if not path or path.startswith("CONSTANTS."):
        return _call_value(cx, node, hint)
    arguments, keywords = _arguments(cx, node)
    if cx.is_restated and path in nodes.MAKERS:
        return nodes.MAKERS[path](cx, arguments, keywords, hint)
    definitions = cx.function.scope if cx.is_restated else cx.program.definitions
    if path in definitions.functions:
        return members.call_function(cx, definitions.functions[path], arguments, keywords)
    if path in definitions.classes:
        return members.construct(cx, definitions.classes[path], arguments, keywords)
    name = _operator_named(path)
    try:
        return operators.call(cx, name, arguments, keywords)
    except UnconvertibleError as error:
        if cx.is_restated:
            raise
        return cx.report(error)


def _operator_named(path: str) -> str:
    match path.split("."):
        case _ if path in _BUILTINS:
            return _BUILTINS[path]
        case ["torch", name]:
            return f"aten::{name}"
        case ["ops", space, name]:
            return f"{space}::{name}"
        case ["__torch__", "torch", "classes", *_]:
            raise UnconvertibleError(describe_missing_class(path.removesuffix(".__new__")))
    raise UnconvertibleError(f"'{path}' is not defined")


def _arguments(cx: Context, node: ast.Call) -> tuple[list[Value], dict[str, Value]]:
    arguments = [evaluate(cx, one) for one in node.args]
    keywords = {plain(one.arg or ""): evaluate(cx, one.value) for one in node.keywords}
    return arguments, keywords


def _call_value(cx: Context, node: ast.Call, hint: Type | None) -> Value:
    if isinstance(node.func, ast.Attribute):
        receiver, name = evaluate(cx, node.func.value), plain(node.func.attr)
        arguments, keywords = _arguments(cx, node)
        if receiver.type.name in ("Module", "Object", "Unknown"):
            return members.call_method(cx, receiver, name, arguments, keywords)
        if receiver.type == ts.TENSOR and name == "tolist":
            return cx.w.emit("aten::tolist", [receiver], hint or ts.ANY, COMPUTES, method=True)
        return operators.call(cx, f"aten::{name}", [receiver, *arguments], keywords)
    callee = evaluate(cx, node.func)
    if not isinstance(callee.type.function, Function):
        return members.call_method(cx, callee, "forward", *_arguments(cx, node))
    return members.call_function(cx, callee.type.function, *_arguments(cx, node))


def _special_form(cx: Context, path: str, arguments: list[ast.expr]) -> Value | None:
    """The calls whose arguments are not all values."""
    match path, arguments:
        case "annotate", [annotation, source]:
            return evaluate_as(cx, source, cx.type_of(annotation))
        case "unchecked_cast", [annotation, source]:
            wanted = cx.type_of(annotation)
            return coercion.cast(cx, evaluate(cx, source, wanted), wanted)
        case "uninitialized", [annotation]:
            declared = cx.type_of(annotation)
            # It must not make a tensor of the record that it merges with.
            return cx.w.undefined(ts.NEVER if cx.program.is_quantized and declared == ts.TENSOR else declared)
        case "isinstance", [source, classes]:
            return type_tests.is_instance(cx, evaluate(cx, source), getattr(classes, "elts", [classes]))
        case "getattr", [owner, ast.Constant(str(name))]:
            return members.get_attribute(cx, evaluate(cx, owner), decode(name))
        case "fork", [ast.Name(name)] if plain(name) in cx.closures:
            body = cx.closures.pop(plain(name))
            return cx.program.translator.inline(
                dataclasses.replace(cx, function=body, variables=cx.variables.new_child())
            )
        case "awaitable", _:
            raise UnconvertibleError("torch.jit._awaitable has no counterpart")
        case "torch.device", [ast.Constant(str(name))] if (device := parse_device(decode(name))) is not None:
            return cx.w.constant(device)
        case _, [_] if (
            path.endswith(".__new__") and path.removesuffix(".__new__") in cx.program.definitions.classes
        ):
            return members.new_object(cx, cx.program.definitions.classes[path.removesuffix(".__new__")])
    return None
