"""Picks the overload of an operator that fits the arguments, and calls it.

One that TorchScript kept for itself is restated in `restated/`, and is written in place. Any other is the
dispatcher's, and is spelled as Python would spell it, which is what machine code knows.
"""

from __future__ import annotations

import ast
import collections
import dataclasses
import functools
import pathlib
import re
from collections.abc import Mapping, Sequence

import torch

from . import coercion, nodes, sequences, slots
from . import type_system as ts
from .definitions import Definitions, Function, Parameter, Source, dotted
from .enumerations import MEMBERS
from .errors import UnconvertibleError
from .program import Context
from .schemas import Schema, reaches_outside
from .type_system import Type
from .writer import COMPUTES, READS, VARIES, Value

#: A `__setstate__` may not use these, which take their arguments on trust.
_UNCHECKED = re.compile(r"::_[^_]|backward|sparse|unsafe|unpool|mkldnn|fbgemm|resize|::set_")
_FACTORY_DEFAULTS = {"layout": torch.strided, "pin_memory": False}


@dataclasses.dataclass(frozen=True)
class _Restated:
    function: Function
    #: It holds for archives older than this version.
    before: float


@functools.cache
def _restated() -> dict[str, list[_Restated]]:
    """By qualified name. restated/README.md says how they are written."""
    found = collections.defaultdict(list)
    scope = Definitions(restated=True)
    for path in sorted(pathlib.Path(__file__).with_name("restated").glob("*.torchscript")):
        source = Source.parse(path.name, path.read_text(encoding="utf-8"))
        for node in source.body:
            assert isinstance(node, ast.FunctionDef)
            calls = [one for one in node.decorator_list if isinstance(one, ast.Call)]
            marks = {dotted(one.func): ast.literal_eval(one.args[0]) for one in calls}
            for name in marks.get("named", node.name).split():
                entry = _Restated(Function(node, source, scope), marks.get("before", float("inf")))
                found[f"{marks.get('space', 'aten')}::{name}"].append(entry)
    return {name: sorted(entries, key=lambda entry: entry.before) for name, entries in found.items()}


def call(cx: Context, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
    return charged(cx, _call_overload(cx, name, arguments, keywords))


def _call_overload(
    cx: Context, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    version = float("inf") if cx.is_restated else cx.program.version
    restated = [
        one.function
        for one in _restated().get(name, ())
        if one.before == float("inf") or version < one.before
    ]
    if not restated and reaches_outside(name):
        raise UnconvertibleError(
            f"{name} is refused: no operator may touch files, the network or other processes"
        )
    schemas = cx.program.dispatcher.schemas(name)
    if not restated and not schemas:
        is_torchs = name.partition("::")[0] in ("aten", "prim", "cuda", "onnx")
        advice = "has no counterpart" if is_torchs else "is not registered; import or load its library first"
        raise UnconvertibleError(f"the operator {name} {advice}")
    given = [*arguments, *keywords.values()]
    if any(value.type == ts.UNKNOWN for value in given):
        return cx.w.undefined(ts.UNKNOWN)
    for converting in (False, True):
        for function in restated:
            if (found := coercion.match(function.parameters, arguments, keywords, converting)) is not None:
                return expand(cx, name, function, found)
        for schema in schemas:
            if (found := coercion.match(schema.parameters, arguments, keywords, converting)) is not None:
                return _dispatch(cx, name, schema, found)
    spelled = [
        *(str(value.type) for value in arguments),
        *(f"{key}={one.type}" for key, one in keywords.items()),
    ]
    raise UnconvertibleError(f"the operator {name} has no counterpart that takes ({', '.join(spelled)})")


def expand(cx: Context, name: str, function: Function, found: coercion.Match) -> Value:
    inner = Context(cx.program, cx.translation, function, type_variables=found.variables)
    inner.variables["NAME"] = cx.w.constant(name.partition("::")[2])
    for parameter in function.parameters:
        wanted = ts.substitute(parameter.type, found.variables)
        value = found.arguments.get(parameter.name)
        if value is None:
            assert parameter.default is not None
            value = cx.program.translator.evaluate(inner, parameter.default, wanted)
        inner.variables[parameter.name] = coercion.pass_argument(cx, value, parameter, wanted)
    if function.node.returns is None:
        return cx.program.translator.inline(inner).stored()
    declared = ts.substitute(function.result, found.variables)
    result = coercion.coerce(inner, cx.program.translator.inline(inner, declared), declared).stored()
    return coercion.to_number(cx, result) if declared.name in MEMBERS else result


def _is_default(value: Value, parameter: Parameter) -> bool:
    if not parameter.optional or value.constant is VARIES:
        return False
    if parameter.keyword_only and _FACTORY_DEFAULTS.get(parameter.name, VARIES) is value.constant:
        return True
    fallback = tuple(parameter.fallback) if isinstance(parameter.fallback, list) else parameter.fallback
    return type(fallback) is type(value.constant) and fallback == value.constant


def _operand(cx: Context, value: Value, parameter: Parameter) -> Value:
    if value.type == ts.BOOL and ts.INT in parameter.type.members:
        # TorchScript's Scalar is never a bool.
        value = coercion.coerce(cx, value, ts.INT)
    value = coercion.pass_argument(cx, value, parameter, parameter.type)
    if value.items is not None and all(item.constant is not VARIES for item in value.items):
        return cx.w.constant(tuple(item.constant for item in value.items))
    return value


def _spelling(cx: Context, schema: Schema, found: coercion.Match) -> tuple[list[Value], dict[str, Value]]:
    """The arguments by position and by keyword, less those that only repeat a default."""
    positional: list[Value] = []
    keywords: dict[str, Value] = {}
    needed = 0
    for index, parameter in enumerate(schema.parameters):
        if parameter.name not in found.arguments:
            continue
        value = _operand(cx, found.arguments[parameter.name], parameter)
        # In Python, a third argument of `add` has another meaning.
        if not parameter.keyword_only and index == len(positional) and parameter.name != "alpha":
            positional.append(value)
            needed = needed if _is_default(value, parameter) else len(positional)
        elif not _is_default(value, parameter):
            keywords[parameter.name] = value
    return positional[:needed], keywords


def _dispatch(cx: Context, name: str, schema: Schema, found: coercion.Match) -> Value:
    if cx.program.restores and _UNCHECKED.search(name):
        raise UnconvertibleError(f"`__setstate__` uses {name}")
    positional, keywords = _spelling(cx, schema, found)
    inputs = [*positional, *keywords.values()]
    attributes: dict[str, object] = {"keywords": tuple(keywords)} if keywords else {}
    summary = nodes.summarize(name, "", inputs, list(keywords))
    if summary is None or not name.startswith("aten::"):
        attributes["overload"] = schema.overload or "default"
    result = schema.results[0] if len(schema.results) == 1 else ts.tuple_of(schema.results)
    if any(result.holds(one) for one in ("Class", "Capsule", "Future", "Generator", "Stream", "Storage")) or (
        summary is None and not name.startswith("aten::")
    ):
        raise UnconvertibleError(f"the operator {name} takes or gives a type that only TorchScript has")
    result = result if schema.results else ts.NONE
    effects = nodes.effects_of(summary, result)
    node = cx.w.node(name, inputs, [_as_given(result)], effects, attributes)
    node.only_reads = bool(effects) and not any(parameter.aliased for parameter in schema.parameters)
    if not effects:
        cx.w.changed.update(one.name for one in inputs)
    return _as_wanted(cx, node.outputs[0], result)


def _as_given(result: Type) -> Type:
    """Python's spelling gives a tuple for a list."""
    if result.name == "Tuple":
        return ts.tuple_of(map(_as_given, result.items))
    return ts.union([result, ts.tuple_of([])]) if result.name == "List" else result


def _as_wanted(cx: Context, value: Value, result: Type) -> Value:
    if result.name == "Tuple" and value.type != result:
        pairs = zip(sequences.unpack(cx, value, len(result.items)), result.items, strict=True)
        return sequences.make_tuple(cx, [_as_wanted(cx, *pair) for pair in pairs])
    if result.name == "List":
        return cx.w.emit("py::builtin", [value], result, COMPUTES, name="list")
    return coercion.to_number(cx, value) if result.name in MEMBERS else value


def charged(cx: Context, result: Value) -> Value:
    """A `__setstate__` pays for the length of what it makes."""
    if cx.program.restores and result.type.name in ("List", "Dict", "str") and result.constant is VARIES:
        slots.spend(cx, cx.w.emit("py::len", [result], ts.INT, READS))
    return result
