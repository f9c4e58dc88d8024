"""What a loaded file returns in place of the user's own classes, which it does not have."""

import dataclasses
import functools
from collections import OrderedDict, namedtuple
from typing import Any

#: See src/ir/container_attributes.h.
ATTRIBUTES_FIELD = "__attributes__"


class Record(OrderedDict[Any, Any]):
    """A dataclass, object or mapping: an ordered dict whose keys are attributes too."""

    #: For an object, its class in the file, which it has again if it is passed back.
    original_class_ = ""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@functools.cache
def container(name: str, is_list: bool) -> type:
    """For a list or a mapping with attributes. It is known again by its name."""
    return type(name, (list if is_list else Record,), {})


@dataclasses.dataclass(frozen=True)
class Handle:
    """A function, class or other fixed object of the program. It can only be passed back."""

    original_class_: str


handle = functools.cache(Handle)


@functools.cache
def named_tuple(name: str, fields: tuple[str, ...]) -> type:
    """One class for each name and list of fields."""
    return namedtuple(name if name.isidentifier() else "Result", fields, rename=True)


class Member:
    """The value of an enum's member, which remembers whose it is."""

    original_class_: str


class IntMember(int, Member):
    pass


class FloatMember(float, Member):
    pass


class StrMember(str, Member):
    pass


def member(name: str, value: object) -> object:
    cls = {int: IntMember, float: FloatMember, str: StrMember}.get(type(value))
    if cls is None:
        return value
    marked = cls(value)
    marked.original_class_ = name
    return marked
