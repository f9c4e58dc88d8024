"""Making objects, and asking about their classes."""

from __future__ import annotations

import collections.abc
import dataclasses
import enum
import types
from typing import Any

from .primitives import allocate_instance, replaces, treat, unsupported

treat("constant", None, object.__init__)


def new_object(maker: type, cls: type, /, *args: Any, **keywords: Any) -> Any:
    if _abstract_methods(cls):
        raise TypeError(f"Can't instantiate abstract class {cls.__name__}")
    if maker is tuple:
        return _new_tuple(allocate_instance(maker, cls, *args))
    return (
        allocate_instance(maker, cls, *args)
        if issubclass(maker, BaseException)
        else allocate_instance(maker, cls)
    )


def _new_tuple(made: Any) -> Any:
    """Tells the evaluator that it has no attributes yet."""
    return made


treat("container", "__new__", _new_tuple)


def _abstract_methods(cls: type) -> bool:
    return bool(getattr(cls, "__abstractmethods__", None))


treat("pure", "type", _abstract_methods)


def initialize_exception(exception: BaseException, /, *args: Any, **details: Any) -> None:
    _set_arguments(exception, args)


def _set_arguments(exception: BaseException, args: tuple[Any, ...]) -> None:
    raise NotImplementedError


treat("intrinsic", "set_exception_arguments", _set_arguments)


@replaces(types.SimpleNamespace.__init__)
def initialize_namespace(self: Any, /, **fields: Any) -> None:
    for name, value in fields.items():
        setattr(self, name, value)


treat("intrinsic", "bind", types.MethodType)


class BoundMethod:
    """A method of an object that compiled code has made, where it has to exist at run time."""

    __class__: Any = types.MethodType

    def __init__(self, function: Any, receiver: Any) -> None:
        self.__func__, self.__self__ = function, receiver

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.__func__(self.__self__, *args, **keywords)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, (BoundMethod, types.MethodType)):
            return NotImplemented
        return self.__func__ is other.__func__ and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash(self.__func__)

    @property
    def __name__(self) -> Any:
        return self.__func__.__name__


@replaces(types.FunctionType.__get__)
def bind_function(function: Any, instance: Any, owner: Any = None, /) -> Any:
    return function if instance is None else types.MethodType(function, instance)


@replaces(vars)
def vars_(value: Any, /) -> Any:
    return value.__dict__


@replaces(type(enum.Enum).__call__)
def enum_member(cls: Any, value: Any) -> Any:
    if issubclass(cls, enum.Flag):
        return _flag(cls, value)
    for member in _members(cls):
        if member is value or member._value_ == value:
            return member
    member = cls._missing_(value)
    if member is None:
        raise ValueError(f"{value!r} is not a valid {cls.__qualname__}")
    return member


def _flag(cls: Any, value: Any) -> Any:
    return cls(value)


def _members(cls: Any) -> tuple[Any, ...]:
    return tuple(cls)


treat("pure", "enum.Flag", _flag, _members)


@replaces(dataclasses.fields)
def fields(value: Any) -> tuple[Any, ...]:
    plain = dataclasses._FIELD  # type: ignore[attr-defined]
    return tuple([field for field in value.__dataclass_fields__.values() if field._field_type is plain])


@replaces(dataclasses.is_dataclass)
def is_dataclass(value: Any) -> bool:
    return hasattr(value, "__dataclass_fields__")


@replaces(dataclasses._is_dataclass_instance)  # type: ignore[attr-defined]
def is_dataclass_instance(value: Any) -> bool:
    return not isinstance(value, type) and hasattr(value, "__dataclass_fields__")


def class_text(name: str) -> str:
    return "<class 'torch.Tensor'>" if name == "Tensor" else f"<class '{name}'>"


def construct_like(value: Any, /, *args: Any) -> Any:
    """`type(value)(*args)`, where the class is known only at run time."""
    for cls in (tuple, list, dict, set, str, bool, int, float):
        if type(value) is cls:
            return cls(*args)
    return unsupported("this calls a class that is known only at run time", "Name the class")


def is_sequence(value: Any) -> bool:
    return isinstance(value, collections.abc.Sequence) and not isinstance(value, (str, bytes, bytearray))


def is_mapping(value: Any) -> bool:
    return isinstance(value, collections.abc.Mapping)
