"""TorchScript's static types, and the kinds that their values have in the IR."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterable
from typing import Protocol, Self

from .errors import UnconvertibleError

#: A few lines of code can spell a type that doubles with each.
_LARGEST_TYPE = 10_000


class Declared(Protocol):
    """What a type tells of its class. `definitions.Class` has the code too."""

    name: str
    short_name: str
    form: str
    is_interface: bool
    annotations: dict[str, ast.expr]

    @property
    def values(self) -> dict[str, int | float | str]: ...
    def attribute_type(self, name: str) -> Type: ...
    def implements(self, interface: Self) -> bool: ...


@dataclasses.dataclass(frozen=True)
class Type:
    #: A key of `_KINDS`, "Union", "Enum", or a type variable.
    name: str
    #: What a List, Dict or Tuple holds, the members of a Union, or the type of an Enum's values.
    items: tuple[Type, ...] = ()
    #: The class of a Module, Object, Enum or named Tuple. It may be an interface.
    of: Declared | None = None
    #: Which function it is. Types only compare it.
    function: object = None
    size: int = dataclasses.field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", 1 + sum(item.size for item in self.items))
        if self.size > _LARGEST_TYPE:
            raise UnconvertibleError(f"a type has more than {_LARGEST_TYPE} parts")

    def __str__(self) -> str:
        if self.of is not None:
            return self.of.short_name
        return f"{self.name}[{', '.join(map(str, self.items))}]" if self.items else self.name

    @property
    def members(self) -> tuple[Type, ...]:
        return self.items if self.name == "Union" else (self,)

    def holds(self, name: str) -> bool:
        """Whether a part of this type, or all of it, has that name."""
        return self.name == name or any(item.holds(name) for item in self.items)

    @property
    def kinds(self) -> str:
        """The type in the IR's text form."""
        if self.name not in ("Union", "Enum"):
            return _KINDS.get(self.name, "Any")
        return "|".join(dict.fromkeys(kind for item in self.items for kind in item.kinds.split("|")))


_KINDS = {
    **{name: name for name in ("None", "bool", "int", "float", "complex", "str", "Tensor", "Any", "Never")},
    "Unbound": "Unbound",
    "Device": "device",
    "ScalarType": "dtype",
    "Layout": "layout",
    "MemoryFormat": "memory_format",
    "List": "list",
    "Dict": "dict",
    "Tuple": "tuple",
    # See stand_ins.py.
    "Record": "tuple",
    "Slice": "slice",
    "Object": "object",
    # A module is its number in the tree, and an object while `__setstate__` builds it.
    "Module": "int|object",
    # Which function it is, is all in its type.
    "Function": "None",
}

NONE, BOOL, INT, FLOAT, COMPLEX, STR = map(Type, ("None", "bool", "int", "float", "complex", "str"))
TENSOR, DEVICE, ANY = map(Type, ("Tensor", "Device", "Any"))
#: Of a value that is never made.
NEVER = Type("Never")
#: Of what could not be converted. It fits everywhere, so that one problem is named once.
UNKNOWN = Type("Unknown")
#: The type variables of restated operators.
VARIABLES = ("T", "K", "V")
#: The types of Python's own scalars.
PLAIN_TYPES: dict[type, Type] = {
    type(None): NONE,
    bool: BOOL,
    int: INT,
    float: FLOAT,
    complex: COMPLEX,
    str: STR,
}


def list_of(item: Type) -> Type:
    return Type("List", (item,))


def tuple_of(items: Iterable[Type]) -> Type:
    return Type("Tuple", tuple(items))


def union(types: Iterable[Type]) -> Type:
    members: list[Type] = []
    for member in dict.fromkeys(member for one in types for member in one.members):
        if member == UNKNOWN:
            return UNKNOWN
        if not any(fits(member, other) for other in members):
            members = [*(other for other in members if not fits(other, member)), member]
        if len(members) > 100:
            raise UnconvertibleError("a union has more than 100 members")
    if len(members) == 1:
        return members[0]
    return Type("Union", tuple(sorted(members, key=lambda member: member.name))) if members else NEVER


def unify(first: Type, second: Type) -> Type:
    """The type of a variable that has one or the other."""
    if fits(first, second) or fits(second, first):
        return union([first, second])
    if first.name == second.name == "Tuple" and len(first.items) == len(second.items):
        return tuple_of(map(unify, first.items, second.items))
    joined = union([first, second])
    tuples = [member for member in joined.members if member.name == "Tuple"]
    # Optional tuples that differ in which of their tensors are quantized.
    if len(tuples) == 2 and len(tuples[0].items) == len(tuples[1].items) and joined.holds("Record"):
        return union([*(member for member in joined.members if member not in tuples), unify(*tuples)])
    return joined


def fits(given: Type, wanted: Type, variables: dict[str, Type] | None = None) -> bool:
    """Whether a value of one type can stand where the other is wanted. Binds `variables` on the way."""
    if variables is not None and wanted.name in VARIABLES:
        return fits(given, variables.setdefault(wanted.name, given))
    if given is wanted or given.name in ("Never", "Unknown") or wanted.name in ("Any", "Unknown"):
        return True
    if given.name == "Union":
        return all(fits(member, wanted, variables) for member in given.items)
    if wanted.name == "Union":
        return any(fits(given, member, variables) for member in wanted.items)
    if wanted.of is not None and wanted.of.is_interface and given.of is not None:
        return given.name == wanted.name and given.of.implements(wanted.of)
    if given.name != wanted.name or len(given.items) != len(wanted.items):
        return False
    if given.function is not wanted.function or (given.name != "Tuple" and given.of is not wanted.of):
        return False
    return all(fits(one, other, variables) for one, other in zip(given.items, wanted.items, strict=True))


def substitute(general: Type, variables: dict[str, Type]) -> Type:
    if general.name in VARIABLES:
        return variables.get(general.name, ANY)
    if not general.items:
        return general
    items = tuple(substitute(item, variables) for item in general.items)
    return union(items) if general.name == "Union" else Type(general.name, items, general.of)


def without_none(optional: Type) -> Type:
    return union(member for member in optional.members if member != NONE)


NUMBER = union([BOOL, INT, FLOAT, COMPLEX])
