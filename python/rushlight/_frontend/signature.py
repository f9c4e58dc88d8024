"""Works out the parameters of an entry point from its signature, annotations and examples."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._common.calls import Call
from .._common.records import Shell, contents_of, layout_of
from .._common.tensor_subclasses import is_subclass
from .annotations import ANY, annotations_of, kinds_of, members_of, stand_ins_for
from .prelude.records import call_with_shells

_BARE = object()
_TENSOR = torch.empty(0, device="cpu")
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
    #: The kinds that it may have besides those of its examples, in the IR's spelling.
    kinds: frozenset[str]
    examples: tuple[object, ...]
    #: Empty, or the one default value.
    default: tuple[object, ...]
    #: Set where it is a record that the program takes as a dict.
    shell: Shell | None = None

    @property
    def type(self) -> str:
        return "Any" if "Any" in self.kinds else "|".join(sorted(self.kinds)) or "Never"

    @property
    def takes_functions(self) -> bool:
        return "function" in self.kinds

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        return self


@dataclasses.dataclass(frozen=True)
class EntryPoint:
    name: str
    callee: object
    #: The method of `callee` to call, or None to call it itself.
    attribute: str | None
    parameters: list[Parameter]

    def with_shells(self) -> EntryPoint:
        """What the evaluator is given: its callee builds the shells first, if there are any."""
        shells = tuple(
            (one.name if one.passing is Passing.KEYWORD else position, one.shell)
            for position, one in enumerate(self.parameters)
            if one.shell is not None
        )
        callee = functools.partial(call_with_shells, self.callee, self.attribute, shells)
        return dataclasses.replace(self, callee=callee, attribute=None) if shells else self

    def record_forms(self, classes: dict[str, Any]) -> dict[str, object]:
        """The entries for the class table, once the code is compiled. It adds each shell to `classes`."""
        names = {id(cls): name for name, cls in classes.items()}
        forms: dict[str, object] = {}
        for one in self.parameters:
            entry = f"<argument {self.name}.{one.name}>"
            if one.shell is not None:
                classes[entry], forms[entry] = one.shell, one.shell.signature()
                continue
            layout = next(filter(None, (layout_of(example, names) for example in one.examples)), None)
            takes_dicts = "dict" in one.kinds or any(isinstance(example, dict) for example in one.examples)
            if layout is None:
                continue
            class_name, _, _ = layout
            if not (class_name and takes_dicts):
                forms[entry] = layout
        return forms


def parameters_of(
    function: Callable[..., Any],
    call: Call | None,
    earlier: Sequence[Parameter],
    *,
    only_given: bool,
    fixing_callables: bool,
) -> list[Parameter]:
    """The parameters that serve `call` and all that `earlier` served.

    With `only_given`, a parameter that the call leaves out is left out too, since a hook would see it.
    With `fixing_callables`, the code is compiled for the callables in `call`, and not for any function.
    """
    # A wrapper can tell an argument that was left out from its default, so it gets just those of the call.
    signature = inspect.signature(function, follow_wrapped=call is None or _is_transparent(function))
    annotations = annotations_of(function)
    given = signature.bind(*call.args, **call.kwargs).arguments if call else {}
    before = {parameter.name: parameter for parameter in earlier if parameter.shell is None}
    parameters: list[Parameter] = []

    def add(
        name: str, passing: Passing, examples: tuple[object, ...], default: tuple[object, ...] = ()
    ) -> None:
        if examples and (contents := contents_of(examples[0])):
            passed = _without_data((contents.fields, contents.private))
            parameters.append(Parameter(name, passing, frozenset({"dict"}), (passed,), (), contents.shell))
            return
        annotation = annotations.get(name, _BARE)
        kinds, examples = _kinds_and_examples(annotation, (*examples, *default), fixing_callables)
        if call is None:
            examples += stand_ins_for(annotation)
        if name in before:
            kinds |= before[name].kinds - ({"function"} if fixing_callables else set())
            examples += before[name].examples
        parameters.append(Parameter(name, passing, kinds, _prototypes(examples), default))

    skipped = False
    for name, declared in signature.parameters.items():
        has_default = declared.default is not declared.empty
        default = (
            (declared.default,) if has_default and not only_given and _is_literal(declared.default) else ()
        )
        if declared.kind is declared.VAR_POSITIONAL:
            inner = [*inspect.signature(function).parameters.values()][len(parameters) :]
            for i, value in enumerate(given.get(name, ())):
                named = i < len(inner) and inner[i].kind is declared.POSITIONAL_OR_KEYWORD
                add(inner[i].name if named else f"{name}_{i}", Passing.POSITIONAL, (value,))
        elif declared.kind is declared.VAR_KEYWORD:
            for keyword, value in given.get(name, {}).items():
                add(keyword, Passing.KEYWORD, (value,))
        elif name not in given and has_default and not default:
            skipped = True
        else:
            passing = Passing.POSITIONAL if declared.kind is declared.POSITIONAL_ONLY else Passing.EITHER
            if (
                skipped
                or declared.kind is declared.KEYWORD_ONLY
                or (only_given and call and name in call.kwargs)
            ):
                passing = Passing.KEYWORD
            add(name, passing, (given[name],) if name in given else (), default)
    return parameters


def _kinds_and_examples(
    annotation: object, values: tuple[object, ...], fixing_callables: bool
) -> tuple[frozenset[str], tuple[object, ...]]:
    if annotation is not _BARE:
        kinds = kinds_of(annotation)
    elif values and all(value is None for value in values):
        kinds = ANY
    else:
        kinds = frozenset() if values else frozenset({"Tensor"})
    if fixing_callables:
        return kinds - {"function"}, (*values, *members_of(annotation))
    functions = [value for value in values if _is_function(value, "function" in kinds)]
    others = (value for value in values if not any(value is function for function in functions))
    # Any would make the conversion take a callable for a fixed object.
    return (kinds - ANY | {"function"} if functions else kinds), (*others, *members_of(annotation))


def _is_function(value: object, expected: bool) -> bool:
    if expected:
        return not isinstance(value, (torch.Tensor, tuple, list, dict, *_LITERALS))
    return callable(value) and not isinstance(value, type)


def _is_transparent(function: Callable[..., Any]) -> bool:
    """Whether all its wrappers are torch's own, such as `no_grad`, which pass their arguments straight on."""
    while hasattr(function, "__wrapped__"):
        if not getattr(function, "__globals__", {}).get("__name__", "").startswith("torch."):
            return False
        function = function.__wrapped__
    return True


def _is_literal(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_literal, value))
    return type(value) in _LITERALS and (type(value) is not int or -(2**63) <= value < 2**63)


def _prototypes(examples: tuple[object, ...]) -> tuple[object, ...]:
    """The newest example of each class, and every member of an enum and every string."""
    by_class: dict[object, object] = {}
    for example in examples:
        by_class.setdefault(example if isinstance(example, (enum.Enum, str)) else type(example), example)
    return tuple(map(_without_data, by_class.values()))


def _without_data(value: Any) -> object:
    """A tensor's data would only be kept alive for nothing."""
    if type(value) is dict:
        return {key: _without_data(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(map(_without_data, value))
    return _TENSOR if isinstance(value, torch.Tensor) and not is_subclass(type(value)) else value
