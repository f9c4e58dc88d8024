"""Reads annotations and type comments, and says what values they allow."""

from __future__ import annotations

import ast
import collections.abc
import contextlib
import enum
import inspect
import io
import re
import tokenize
import types
import typing
from collections.abc import Callable
from typing import Any

import torch

from .markers import is_interface
from .source import SourceError, definition_of

_NUMBER = frozenset({"bool", "int", "float"})
_SEQUENCE = frozenset({"tuple", "list"})
ANY = frozenset({"Any"})
_KINDS: dict[object, frozenset[str]] = {
    type(None): frozenset({"None"}),
    # An annotation rejects nothing that eager takes, and callers mix these freely.
    **dict.fromkeys((bool, int, float), _NUMBER),
    **dict.fromkeys((tuple, list, torch.Size, collections.abc.Sequence), _SEQUENCE),
    **dict.fromkeys((dict, collections.abc.Mapping), frozenset({"dict"})),
    complex: _NUMBER | {"complex"},
    str: frozenset({"str"}),
    set: frozenset({"set"}),
    torch.Tensor: frozenset({"Tensor"}),
    torch.dtype: frozenset({"dtype"}),
    torch.device: frozenset({"device", "str"}),
}
#: TorchScript knew these names without an import.
_IMPLICIT_NAMES = {
    **{name: getattr(typing, name) for name in ("Any", "Dict", "List", "Optional", "Tuple", "Union")},
    "torch": torch,
    "Tensor": torch.Tensor,
    "Device": torch.device,
    "number": float,
}
_TYPE_COMMENT = re.compile(r"#\s*type:\s*(?!ignore\b|\s)([^#]+)")


def annotations_of(function: Callable[..., Any]) -> dict[str, object]:
    """By the parameter's name. A variadic parameter has none."""
    inner = inspect.unwrap(function)
    inner = getattr(inner, "__func__", inner)
    comments = _type_comments(inner) if isinstance(inner, types.FunctionType) else {}
    scope = getattr(inner, "__globals__", {})
    implicit = {name: value for name, value in _IMPLICIT_NAMES.items() if name not in scope}
    annotations: dict[str, object] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        written = parameter.annotation
        if written is parameter.empty:
            written = comments.get(name, written)
        if written is parameter.empty or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        try:
            holder = types.SimpleNamespace(__annotations__={name: written})
            annotation = typing.get_type_hints(holder, scope, implicit)[name]
        except (NameError, TypeError, AttributeError, SyntaxError):
            continue  # It names what only a type checker can see, which says no more than no annotation.
        # torch's `BroadcastingList2[int]` gives None.
        annotations[name] = Any if annotation is types.NoneType else annotation
    return annotations


def _choices_of(annotation: object) -> tuple[object, ...]:
    return (
        typing.get_args(annotation)
        if typing.get_origin(annotation) in (typing.Union, types.UnionType)
        else (annotation,)
    )


def kinds_of(annotation: object) -> frozenset[str]:
    kinds: frozenset[str] = frozenset()
    for choice in _choices_of(annotation):
        origin = typing.get_origin(choice) or choice
        if origin is typing.Literal:
            kinds = kinds.union(*(_KINDS.get(type(value), ANY) for value in typing.get_args(choice)))
        elif isinstance(origin, type) and issubclass(origin, enum.Enum):
            continue
        elif origin is collections.abc.Callable or is_interface(origin):
            kinds |= {"function"}
        elif isinstance(origin, type) and origin.__module__ == "torch" and origin.__name__.endswith("Tensor"):
            kinds |= {"Tensor"}
        else:
            kinds |= next((_KINDS[base] for base in getattr(origin, "__mro__", ()) if base in _KINDS), ANY)
    return kinds


def members_of(annotation: object) -> list[object]:
    enums = [one for one in _choices_of(annotation) if isinstance(one, type) and issubclass(one, enum.Enum)]
    return [member for one in enums for member in one]


def stand_ins_for(annotation: object, around: tuple[type, ...] = ()) -> tuple[object, ...]:
    """Empty objects that serve as examples of the classes that an annotation names, at any depth.

    These are the classes that TorchScript took for arguments: named tuples, and plain ones with no base.
    """
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType, list, tuple, dict):
        inner = tuple(one for part in parts for one in stand_ins_for(part, around))
        if not inner or origin in (typing.Union, types.UnionType):
            return inner
        return (dict(enumerate(inner)) if origin is dict else origin(inner),)
    if not isinstance(annotation, type) or annotation in around or not _holds_data(annotation):
        return ()
    cls: Any = annotation
    is_tuple = issubclass(cls, tuple)
    fields = annotations_of(cls.__new__ if is_tuple else cls.__init__)
    held = {name: stand_ins_for(field, (*around, cls)) or None for name, field in fields.items()}
    if is_tuple:
        return (tuple.__new__(cls, map(held.get, cls._fields)),)
    instance = object.__new__(cls)
    vars(instance).update(held)
    return (instance,)


def _holds_data(cls: type) -> bool:
    if cls.__bases__ == (tuple,):
        return hasattr(cls, "_fields")
    members = vars(cls)
    special = {"__call__", "__del__", "__new__", "__slots__"} & members.keys()
    written = isinstance(members.get("__init__"), types.FunctionType)
    return cls.__bases__ == (object,) and written and not special and not is_interface(cls)


def _type_comments(function: types.FunctionType) -> dict[str, str]:
    """The text of each parameter's type, from `# type: (A, B) -> C` or from a comment after each."""
    try:
        definition = definition_of(function)
    except SourceError:
        return {}
    node = definition.node
    if not isinstance(node, ast.FunctionDef):
        return {}
    parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
    found: dict[str, str] = {}
    # TorchScript took the comment from below a docstring too.
    first = node.body[1] if ast.get_docstring(node) and len(node.body) > 1 else node.body[0]
    for line, text in _comments_in(definition.lines[node.lineno - 1 : first.lineno]):
        beside = [one.arg for one in parameters if one.lineno == node.lineno + line]
        try:
            listed = ast.parse(text, mode="func_type").argtypes
        except SyntaxError:
            found.update((name, text) for name in beside[-1:])
            continue
        plain = [
            ast.unparse(one) for one in listed if not (isinstance(one, ast.Constant) and one.value is ...)
        ]
        # `self` may be left out.
        if len(parameters) - len(plain) in (0, 1):
            found.update(zip([one.arg for one in reversed(parameters)], reversed(plain), strict=False))
    return found


def _comments_in(lines: list[str]) -> list[tuple[int, str]]:
    """Each type comment's text, after the index of its line."""
    source = "".join(lines)
    found: list[tuple[int, str]] = []
    if "type:" not in source:
        return found
    # The last line may be the start of a longer statement.
    with contextlib.suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.COMMENT and (match := _TYPE_COMMENT.match(token.string)):
                found.append((token.start[0] - 1, match[1].strip()))
    return found
