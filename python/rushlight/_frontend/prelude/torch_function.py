"""Subclasses of Tensor: how they are made, and `__torch_function__`. See _common/tensor_subclasses.py."""

from __future__ import annotations

import contextlib
import functools
import operator
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._common.tensor_subclasses import BODY, is_subclass, is_wrapper_class
from . import quantized, torch_dispatch
from .autograd import tensor
from .primitives import allocate_instance, replaces, treat, unsupported
from .subclass_instances import (
    body_of,
    call_on_class,
    deciders_among,
    disable_torch_function,
    instances_among,
    is_subclass_instance,
    is_torch_function_enabled,
)

Function = Callable[..., Any]

_C: Any = torch._C

treat("pure", "type", is_subclass, is_wrapper_class)


# --- Making instances.


class _Placeholder:
    """Makes the object that holds an instance's attributes while compiling. Its elements mean nothing."""

    def __new__(cls_of_instance: Any) -> Any:
        return Tensor._make_subclass(cls_of_instance, torch.empty(0, device="cpu"))


def _instance(cls: type, body: Any) -> Any:
    if cls is Tensor:
        return body
    if not is_subclass(cls) or is_wrapper_class(cls) != isinstance(body, tuple):
        unsupported(
            f"compiled code cannot make a {cls.__name__} in this way",
            "Use _make_wrapper_subclass for a class with __torch_dispatch__, and only for such a class",
        )
    made = allocate_instance(_Placeholder, cls)
    object.__setattr__(made, BODY, body)
    return made


def _elements_of(value: Any) -> Tensor:
    if is_subclass_instance(value) and is_wrapper_class(type(value)):
        unsupported(f"a {type(value).__name__} has no elements of its own", "Use the tensors that it wraps")
    return tensor(body_of(value) if is_subclass_instance(value) else value)


@replaces(Tensor.as_subclass)
def as_subclass(self: Any, cls: type) -> Any:
    return _instance(cls, torch.ops.aten.alias(_elements_of(self)))


@replaces(Tensor.__new__)
def new_instance(cls: type, /, *args: Any, **keywords: Any) -> Any:
    if len(args) == 1 and isinstance(args[0], Tensor):
        return as_subclass(args[0], cls)
    return _instance(cls, torch.empty(0, device="cpu").new(*args, **keywords))


treat("constant", None, Tensor.__init__)


@replaces(Tensor._make_subclass)
def make_subclass(cls: type, data: Any, require_grad: bool = False) -> Any:
    return _instance(cls, _elements_of(data).detach().requires_grad_(require_grad))


@replaces(Tensor._make_wrapper_subclass)
def make_wrapper_subclass(
    cls: type,
    size: Any,
    strides: Any = None,
    storage_offset: int | None = None,
    memory_format: Any = None,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    **others: Any,
) -> Any:
    if others or memory_format is not None or (layout is not None and layout != torch.strided):
        unsupported(
            f"a {cls.__name__} is made with a layout or a policy of its own", "Give it sizes and strides"
        )
    kind = torch.get_default_dtype() if dtype is None else dtype
    return _instance(
        cls, (size, strides, kind, torch.device("cpu" if device is None else device), requires_grad)
    )


# --- __torch_function__.

treat("intrinsic", "is_torch_function_enabled", _C._is_torch_function_enabled)


@replaces(_C.DisableTorchFunctionSubclass, _C.DisableTorchFunction)
class Disabled:
    def __enter__(self) -> None:
        disable_torch_function()

    def __exit__(self, *exception: object) -> None:
        pass


def _overriders_among(values: Any) -> tuple[Any, ...]:
    return deciders_among(values, "__torch_function__") if is_torch_function_enabled() else ()


def _has_torch_function(_: Function, /, *values: Any) -> bool:
    return len(_overriders_among(values)) > 0


@replaces(torch.overrides.handle_torch_function)
def handle_torch_function(public_api: Function, relevant_args: Any, /, *args: Any, **kwargs: Any) -> Any:
    overriders = _overriders_among(relevant_args)
    classes = tuple([type(one) for one in overriders])
    for one in overriders:
        result = call_on_class(one, "__torch_function__", public_api, classes, args, kwargs)
        if result is not NotImplemented:
            return result
    raise TypeError("no implementation found on the types that implement __torch_function__")


class _ValuesAndIndices(NamedTuple):
    """What `max`, `sort`, `topk` and their kin give."""

    values: Any
    indices: Any


@replaces(torch._tensor._convert)
def convert_result(ret: Any, cls: type) -> Any:
    """torch's own makes every sequence anew, by a class that may be known only at run time."""
    if isinstance(ret, Tensor):
        return ret if isinstance(ret, cls) else as_subclass(ret, cls)
    if not isinstance(ret, (tuple, list)) or not any(isinstance(item, Tensor) for item in ret):
        return ret
    items = [
        item.as_subclass(cls) if isinstance(item, Tensor) and not isinstance(item, cls) else item
        for item in ret
    ]
    if isinstance(ret, list):
        return items
    return _ValuesAndIndices(items[0], items[1]) if hasattr(ret, "indices") else tuple(items)


# --- Beneath it.

#: These may give their argument back, and with it the attributes of an instance.
_MAY_GIVE_SELF = frozenset(
    """to type type_as contiguous cpu cuda xpu float double half bfloat16 cfloat cdouble long int short char
    byte bool as_tensor asarray flatten conj resolve_conj resolve_neg positive real to_dense dropout
    feature_dropout alpha_dropout atleast_1d atleast_2d atleast_3d""".split()  # noqa: SIM905
)


_CONVERSIONS: dict[str, Function] = {
    "__bool__": bool,
    "__int__": int,
    "__float__": float,
    "__complex__": complex,
    "__index__": operator.index,
}
#: `__rsub__` and its kin, which torch wraps in a test for subclasses and a `try`. Unlisted, they would not
#: reach `handler_for`.
_WRAPPED = [
    one
    for one in vars(Tensor).values()
    if isinstance(one, types.FunctionType)
    and "handle_torch_function" in one.__code__.co_names
    and "__wrapped__" in vars(one)
]
for _method in _WRAPPED:
    treat("replace", _method, _method)


def _without_its_checks(func: Any) -> Any:
    return func.__wrapped__ if any(func is one for one in _WRAPPED) else None


def _unwrapped(value: Any) -> Any:
    if is_subclass_instance(value):
        return tensor(body_of(value))
    if not instances_among((value,)):
        return value
    items = [_unwrapped(item) for item in value]
    return items if isinstance(value, list) else tuple(items)


def _call_beneath(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    if (plain := _without_its_checks(func)) is not None:
        return plain(*args, **kwargs)
    name = _name_of(func)
    if quantized.has_quantized((*args, *kwargs.values())):
        return quantized.call_on_quantized(func, name, _writes_in_place(name), args, kwargs)
    if deciders_among((*args, *kwargs.values()), "__torch_dispatch__"):
        return torch_dispatch.call_on_wrappers(func, name, args, kwargs)
    result = _CONVERSIONS.get(name, func)(
        *[_unwrapped(one) for one in args], **{key: _unwrapped(one) for key, one in kwargs.items()}
    )
    if kwargs.get("out") is not None:
        return kwargs["out"]
    if not args or not is_subclass_instance(args[0]):
        return result
    if _writes_in_place(name) or (name in _MAY_GIVE_SELF and result is body_of(args[0])):
        return args[0]
    return result


def _call_overridable(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    values = (*args, *kwargs.values())
    if _overriders_among(values):
        return handle_torch_function(_as_reported(func), values, *args, **kwargs)
    return _call_beneath(_as_reported(func), *args, **kwargs)


class _Probe(Tensor):
    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise LookupError(func)


def _as_reported(func: Any) -> Any:
    """What torch tells a class was called. For `__add__` that is `add`."""
    if isinstance(func, torch._library.custom_ops.CustomOpDef):
        return func._opoverload
    if isinstance(func, types.MethodDescriptorType) and func.__name__.startswith("__"):
        probe = torch.empty(0, device="cpu").as_subclass(_Probe)
        try:
            with contextlib.suppress(TypeError):
                func(probe, probe)
        except LookupError as told:
            return told.args[0]
    return func


def _name_of(func: Any) -> str:
    named: Any = func.__self__ if isinstance(func, types.MethodWrapperType) else func
    return str(named.__name__).partition(".")[0]


def _writes_in_place(name: str) -> bool:
    if name.endswith("__"):
        return name.startswith("__i") and hasattr(Tensor, "__" + name[3:])
    return name.endswith("_")


treat("pure", "type", _as_reported, _name_of, _without_its_checks, _writes_in_place)


# --- Where src/frontend/constructs/tensor_subclasses.cpp comes in.

#: As `Tensor.shape.__get__`, by the property's name.
_GETTERS = {
    name: member.__get__
    for name, member in vars(_C.TensorBase).items()
    if isinstance(member, types.GetSetDescriptorType)
}
_ASKING = (_C._has_torch_function, _C._has_torch_function_unary, _C._has_torch_function_variadic)
#: They take their argument as data, and not as a tensor.
_CONSTRUCTORS = (torch.tensor, torch.as_tensor, torch.asarray)


def _get_plainly(name: str, plain: Tensor) -> Any:
    return getattr(plain, name)


for _name, _getter in _GETTERS.items():
    treat("replace", functools.partial(_get_plainly, _name), _getter)


def handler_for(callee: Any, how: str) -> Function | None:
    """What is called with `callee` and its arguments, where a subclass is among them. None for no other."""
    if any(callee is one for one in _ASKING):
        return _has_torch_function
    if any(callee is one for one in _CONSTRUCTORS):
        return _call_beneath
    operators = (torch._ops.OpOverload, torch._ops.OpOverloadPacket, torch._library.custom_ops.CustomOpDef)
    overridable = (
        how in ("function", "method")
        or isinstance(callee, operators)
        or any(callee is getter for getter in _GETTERS.values())
        or (how == "container" and getattr(callee, "__objclass__", None) is _C.TensorBase)
        or (isinstance(callee, types.FunctionType) and "handle_torch_function" in callee.__code__.co_names)
    )
    return _call_overridable if overridable else None


def call_on_run_time_sequence(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The first argument holds quantized tensors."""
    return quantized.call_on_sequence(func, _name_of(func), args, kwargs)


def get_property(instance: Any, name: str) -> Any:
    if name not in _GETTERS or name == "__dict__":
        unsupported(
            f"the attribute '{name}' of this tensor exists only in Python", "Name the attributes to use"
        )
    return _GETTERS[name](instance)


def apply_special_method(name: str, plain: Tensor, /, *operands: Any) -> Any:
    """A subclass that has a reflected method of its own goes first, as in Python."""
    reflected, cls = "__r" + name[2:], type(operands[0])
    if is_subclass_instance(operands[0]) and getattr(cls, reflected, None) is not getattr(
        Tensor, reflected, None
    ):
        result = getattr(operands[0], reflected)(plain)
        if result is not NotImplemented:
            return result
    return getattr(Tensor, name)(plain, *operands)
