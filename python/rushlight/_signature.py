"""Works out the parameters of an entry point from its signature, annotations and examples."""

from __future__ import annotations

import collections.abc
import dataclasses
import enum
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

_NUMBER = frozenset({"bool", "int", "float"})
_SEQUENCE = frozenset({"tuple", "list"})
_ANY = frozenset({"Any"})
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
_LITERALS = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    torch.dtype,
    torch.device,
    torch.layout,
    torch.memory_format,
)


class Passing(enum.IntEnum):
    """As ir::Parameter::Passing."""

    POSITIONAL = 0
    EITHER = 1
    KEYWORD = 2


@dataclasses.dataclass(frozen=True)
class Parameter:
    name: str
    passing: Passing
    #: How the entry point hands it to the Python function.
    by_keyword: bool
    #: The kinds that it may have besides those of its examples, in the IR's spelling.
    kinds: str
    examples: tuple[object, ...]
    #: Empty, or the one default value.
    default: tuple[object, ...] = ()


@dataclasses.dataclass(frozen=True)
class EntryPoint:
    name: str
    callee: object
    #: The method of `callee` to call, or None to call it itself.
    attribute: str | None
    parameters: list[Parameter]


@dataclasses.dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]


def parameters_of(
    function: Callable[..., Any], call: Call | None, earlier: Sequence[Parameter], *, only_given: bool
) -> list[Parameter]:
    """The parameters that serve `call` and all that `earlier` served.

    With `only_given`, a parameter that the call leaves out is left out too, since a hook would see it.
    """
    signature, annotations = _signature_of(function, follow_wrapped=call is None)
    given = signature.bind(*call.args, **call.kwargs).arguments if call else {}
    before = {parameter.name: parameter for parameter in earlier}
    parameters: list[Parameter] = []

    def add(
        name: str,
        passing: Passing,
        by_keyword: bool,
        examples: tuple[object, ...],
        default: tuple[object, ...],
    ) -> None:
        kinds = _kinds_of(annotations[name]) if name in annotations else frozenset()
        if name not in annotations and any(value is None for value in (*examples, *default)):
            kinds = _ANY if all(value is None for value in (*examples, *default)) else frozenset({"None"})
        if not kinds and not examples and not default:
            kinds = frozenset({"Tensor"})
        examples = (*examples, *default, *_members_of(annotations.get(name)))
        if name in before:
            kinds |= set(before[name].kinds.split("|")) - {"Never"}
            examples += before[name].examples
        spelled = "Any" if "Any" in kinds else "|".join(sorted(kinds)) or "Never"
        parameters.append(Parameter(name, passing, by_keyword, spelled, _prototypes(examples), default))

    skipped = False
    for name, declared in signature.parameters.items():
        default = () if declared.default is declared.empty else (declared.default,)
        if declared.kind is declared.VAR_POSITIONAL:
            inner = [*_signature_of(function, follow_wrapped=True)[0].parameters.values()][len(parameters) :]
            for i, value in enumerate(given.get(name, ())):
                named = i < len(inner) and inner[i].kind is declared.POSITIONAL_OR_KEYWORD
                add(inner[i].name if named else f"{name}_{i}", Passing.POSITIONAL, False, (value,), ())
        elif declared.kind is declared.VAR_KEYWORD:
            for keyword, value in given.get(name, {}).items():
                add(keyword, Passing.KEYWORD, True, (value,), ())
        elif name not in given and default and (only_given or not _is_literal(default[0])):
            skipped = True
        else:
            keyword_only = skipped or declared.kind is declared.KEYWORD_ONLY
            passing = Passing.POSITIONAL if declared.kind is declared.POSITIONAL_ONLY else Passing.EITHER
            by_keyword = keyword_only or (only_given and call is not None and name in call.kwargs)
            usable = default if default and _is_literal(default[0]) and not only_given else ()
            add(
                name,
                Passing.KEYWORD if by_keyword else passing,
                by_keyword,
                (given[name],) if name in given else (),
                usable,
            )
    return parameters


def _signature_of(
    function: Callable[..., Any], *, follow_wrapped: bool
) -> tuple[inspect.Signature, dict[str, object]]:
    signature = inspect.signature(function, follow_wrapped=follow_wrapped)
    inner = inspect.unwrap(function)
    scope = getattr(inner, "__globals__", {})
    annotations: dict[str, object] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        annotation = parameter.annotation
        if annotation is parameter.empty or parameter.kind in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            continue
        try:
            holder = types.SimpleNamespace(__annotations__={name: annotation})
            annotations[name] = typing.get_type_hints(holder, scope)[name]
        except (NameError, TypeError, AttributeError, SyntaxError):
            continue  # It names what only a type checker can see, which says no more than no annotation.
    return signature, annotations


def _choices_of(annotation: object) -> tuple[object, ...]:
    return (
        typing.get_args(annotation)
        if typing.get_origin(annotation) in (typing.Union, types.UnionType)
        else (annotation,)
    )


def _kinds_of(annotation: object) -> frozenset[str]:
    kinds: frozenset[str] = frozenset()
    for choice in _choices_of(annotation):
        origin = typing.get_origin(choice) or choice
        if origin is typing.Literal:
            kinds = kinds.union(*(_KINDS.get(type(value), _ANY) for value in typing.get_args(choice)))
        elif isinstance(origin, type) and issubclass(origin, enum.Enum):
            continue
        elif isinstance(origin, type) and origin.__module__ == "torch" and origin.__name__.endswith("Tensor"):
            kinds |= {"Tensor"}
        else:
            kinds |= next((_KINDS[base] for base in getattr(origin, "__mro__", ()) if base in _KINDS), _ANY)
    return kinds


def _members_of(annotation: object) -> list[object]:
    enums = [one for one in _choices_of(annotation) if isinstance(one, type) and issubclass(one, enum.Enum)]
    return [member for one in enums for member in one]


def _is_literal(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_literal, value))
    return type(value) in _LITERALS and (type(value) is not int or -(2**63) <= value < 2**63)


def _prototypes(examples: tuple[object, ...]) -> tuple[object, ...]:
    """The newest example of each class. A tensor's data would only be kept alive for nothing."""
    by_class: dict[type, object] = {}
    for example in examples:
        by_class.setdefault(type(example), torch.empty(0) if isinstance(example, torch.Tensor) else example)
    return tuple(by_class.values())
