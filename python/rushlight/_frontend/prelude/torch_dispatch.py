"""`__torch_dispatch__`: from a call on a wrapper to the operators that its class is told of."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _python_dispatch

from .primitives import replaces, treat, unsupported
from .subclass_instances import body_of, call_on_class, deciders_among, is_subclass_instance

Function = Callable[..., Any]
Values = tuple[Any, ...]

_C: Any = torch._C
aten = torch.ops.aten


def call_on_wrappers(func: Any, name: str, args: Values, kwargs: dict[str, Any]) -> Any:
    if name in _DESCRIBED or name in _ASKED_OF_ITS_LIKE:
        sizes, strides, dtype, device, requires_grad = body_of(args[0])
        if name in _DESCRIBED:
            return _DESCRIBED[name](
                _Facts(torch.Size(sizes), dtype, device, requires_grad), *args[1:], **kwargs
            )
        like = torch.empty(sizes, dtype=dtype, device="meta")
        return func(like if strides is None else like.as_strided(sizes, strides), *args[1:], **kwargs)
    if name in _COMPOSITES and not _is_overload(func):
        return _COMPOSITES[name](*args, **kwargs)
    for overload in _overloads_of(func, name):
        bound = _bind(overload, args, kwargs)
        if bound is not None:
            positional, keywords = bound
            return _dispatch(overload, positional, keywords)
    return unsupported(
        f"which operators `{name}` hands to a class's __torch_dispatch__ is not known to compiled code",
        "Handle it in __torch_function__, or call it on the tensors that the class wraps",
    )


# --- What a wrapper knows of itself.


class _Facts(NamedTuple):
    shape: torch.Size
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool


def _size(facts: _Facts, dim: int | None = None) -> Any:
    return facts.shape if dim is None else facts.shape[dim]


_DESCRIBED: dict[str, Function] = {
    "shape": lambda facts: facts.shape,
    "size": _size,
    "__len__": lambda facts: facts.shape[0],
    **dict.fromkeys(("dim", "ndim", "ndimension"), lambda facts: len(facts.shape)),
    **dict.fromkeys(("numel", "nelement"), lambda facts: math.prod(facts.shape)),
    "dtype": lambda facts: facts.dtype,
    "device": lambda facts: facts.device,
    "requires_grad": lambda facts: facts.requires_grad,
    "layout": lambda _: torch.strided,
    "is_cpu": lambda facts: facts.device.type == "cpu",
    "is_cuda": lambda facts: facts.device.type == "cuda",
    "is_meta": lambda facts: facts.device.type == "meta",
    **dict.fromkeys(
        ("is_sparse", "is_sparse_csr", "is_nested", "is_quantized", "is_mkldnn"), lambda _: False
    ),
}
_ASKED_OF_ITS_LIKE = (
    "stride",
    "is_contiguous",
    "is_floating_point",
    "is_complex",
    "element_size",
    "itemsize",
)


# --- Choosing an overload.


class _Parameter(NamedTuple):
    name: str
    #: The classes that it takes, or that its items take.
    classes: tuple[type, ...]
    is_list: bool
    allows_none: bool
    by_keyword: bool
    #: Empty, or else the one default.
    default: Values


class _Overload(NamedTuple):
    operator: Any
    parameters: tuple[_Parameter, ...]
    #: The caller named it, so that the arguments fit.
    is_named: bool
    writes_to_first: bool


_CLASSES: dict[str, tuple[type, ...]] = {
    "Tensor": (Tensor,),
    "int": (int,),
    "float": (int, float),
    "number": (int, float, complex),
    "bool": (bool,),
    "str": (str,),
    "ScalarType": (torch.dtype,),
    "Layout": (torch.layout,),
    "MemoryFormat": (torch.memory_format,),
    "Device": (torch.device, str),
    "Generator": (torch.Generator,),
}
_OTHER_NAMES = {"__and__": "bitwise_and", "__or__": "bitwise_or", "__xor__": "bitwise_xor", "data": "detach"}
_OTHER_NAMES |= {"__invert__": "bitwise_not", "item": "_local_scalar_dense"}


def _is_overload(func: Any) -> bool:
    return isinstance(func, torch._ops.OpOverload)


def _parameter(argument: Any, takes_numbers: bool) -> _Parameter:
    spelled = str(argument.real_type)
    item = spelled.rstrip("]").rpartition("[")[2].replace("SymInt", "int")
    classes = _CLASSES.get(item, ()) + (_CLASSES["number"] if takes_numbers and item == "Tensor" else ())
    value = argument.default_value
    default = (tuple(value) if isinstance(value, list) else value,) if argument.has_default_value() else ()
    return _Parameter(
        argument.name,
        classes,
        "List[" in spelled,
        spelled.startswith("Optional"),
        argument.kwarg_only,
        default,
    )


def _reaches_the_class_whole(operator: Any) -> bool:
    if not _C._dispatch_has_kernel(operator.name()) or torch.Tag.inplace_view in operator.tags:
        return False
    return not _C._dispatch_has_kernel_for_dispatch_key(operator.name(), "CompositeImplicitAutograd")


def _overloads_of(func: Any, name: str) -> tuple[_Overload, ...]:
    """Those that take tensors come first, as in torch's binding."""
    name = _OTHER_NAMES.get(name, name.strip("_") if name.endswith("__") else name)
    packet = func if isinstance(func, torch._ops.OpOverloadPacket) else getattr(aten, name, None)
    if _is_overload(func) or packet is None:
        operators = [func] if _is_overload(func) else []
    else:
        operators = [getattr(packet, one) for one in packet.overloads()]
    takes_numbers = _C._should_allow_numbers_as_tensors(name)
    is_method = hasattr(func, "__objclass__")
    overloads = [
        _Overload(
            one,
            tuple(_parameter(argument, takes_numbers) for argument in one._schema.arguments),
            _is_overload(func),
            one._schema.arguments[0].is_write and len(one._schema.returns) == 1,
        )
        for one in operators
        if _reaches_the_class_whole(one) and (not is_method or one._schema.arguments[0].name == "self")
    ]
    return tuple(sorted(overloads, key=lambda one: -sum(Tensor in each.classes for each in one.parameters)))


treat("pure", "type", _is_overload, _overloads_of)


def _fits(parameter: _Parameter, value: Any) -> bool:
    if value is None:
        return parameter.allows_none
    if parameter.is_list and isinstance(value, (tuple, list)):
        return True
    is_one_for_a_list = parameter.is_list and int not in parameter.classes
    return not is_one_for_a_list and isinstance(value, parameter.classes)


def _as_passed(parameter: _Parameter, value: Any) -> Any:
    if not parameter.is_list or value is None:
        return value
    return list(value) if isinstance(value, (tuple, list)) else [value]


def _bind(overload: _Overload, args: Values, kwargs: dict[str, Any]) -> tuple[Values, dict[str, Any]] | None:
    """By position all that can be, but for the defaults at the end. None where the arguments do not fit."""
    leading = [one for one in overload.parameters if not one.by_keyword]
    if len(args) > len(leading):
        # As in `x.view(2, 3)`.
        if len(leading) != 2 or not leading[1].is_list:
            return None
        args = (args[0], args[1:])
    given = {leading[place].name: value for place, value in enumerate(args)}
    names = [one.name for one in overload.parameters]
    for key, value in kwargs.items():
        if key in names or key == "input":
            given[key if key in names else "self"] = value
        elif value is not None:
            return None
    if any(one.name not in given and not one.default for one in overload.parameters):
        return None
    present = [one for one in overload.parameters if one.name in given]
    if not overload.is_named and not all(_fits(one, given[one.name]) for one in present):
        return None
    count = max([place + 1 for place, one in enumerate(leading) if one.name in given])
    positional = [
        _as_passed(one, given[one.name] if one.name in given else one.default[0]) for one in leading[:count]
    ]
    return tuple(positional), {
        one.name: _as_passed(one, given[one.name]) for one in present if one.by_keyword
    }


def _dispatch(overload: _Overload, args: Values, kwargs: dict[str, Any]) -> Any:
    values = (*args, *kwargs.values())
    flat = [one for value in values for one in (value if isinstance(value, list) else [value])]
    is_recorded = overload.operator is not aten.detach.default and torch.is_grad_enabled()
    if is_recorded and any(isinstance(one, Tensor) and one.requires_grad for one in flat):
        unsupported(
            "an operator that goes to a class's __torch_dispatch__ would be recorded for autograd",
            "Call it under torch.no_grad(), or handle it in __torch_function__",
        )
    if _C._is_any_autocast_enabled():
        unsupported(
            "an operator goes to a class's __torch_dispatch__ under autocast", "Turn autocast off around it"
        )
    wrappers = deciders_among(values, "__torch_dispatch__")
    classes = tuple([type(one) for one in wrappers])
    for one in wrappers:
        with torch.no_grad():
            result = call_on_class(one, "__torch_dispatch__", overload.operator, classes, args, kwargs)
        if result is not NotImplemented:
            return args[0] if overload.writes_to_first else result
    raise TypeError("Multiple dispatch failed: all __torch_dispatch__ handlers returned NotImplemented")


@replaces(_python_dispatch.return_and_correct_aliasing)
def return_and_correct_aliasing(func: Any, args: Any, kwargs: Any, out: Any) -> Any:
    """A wrapper has no storage here, and `_dispatch` gives back what was written to."""
    return out


# --- The commonest of the functions that torch spells in other operators before a class sees them.


def _to(self: Any, *args: Any, dtype: Any = None, device: Any = None, copy: bool = False, **_: Any) -> Any:
    for one in args:
        if isinstance(one, Tensor):
            dtype, device = one.dtype, one.device
        elif isinstance(one, torch.dtype):
            dtype = one
        elif isinstance(one, bool):
            unsupported("`to` of a wrapper is given a flag by position", "Pass it by name")
        else:
            device = one
    changes = {} if dtype is None else {"dtype": dtype}
    if device is not None:
        changes["device"] = torch.device(device)
    if not copy and all(getattr(self, key) == value for key, value in changes.items()):
        return self
    return aten._to_copy.default(self, **changes)


def _cast_to(dtype: torch.dtype) -> Function:
    return lambda self: _to(self, dtype)


def _contiguous(self: Any) -> Any:
    return self if self.is_contiguous() else aten.clone.default(self, memory_format=torch.contiguous_format)


def _matmul(left: Any, right: Any) -> Any:
    if left.dim() == 2 and right.dim() == 2:
        return aten.mm.default(left, right)
    if is_subclass_instance(left) or right.dim() != 2:
        unsupported(
            "a wrapper is in a product of batches or of vectors", "Use torch.mm, torch.bmm or torch.mv"
        )
    return aten.mm.default(left.reshape(-1, left.size(-1)), right).view(*left.shape[:-1], right.size(1))


def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    transposed = aten.t.default(weight)
    if bias is not None and input.dim() == 2:
        return aten.addmm.default(bias, input, transposed)
    if bias is not None and input.dim() > 2 and input.is_contiguous():
        rows = aten.addmm.default(bias, input.view(-1, input.size(-1)), transposed)
        return rows.view(*input.shape[:-1], weight.size(0))
    product = _matmul(input, transposed)
    return product if bias is None else product + bias


def _get_item(self: Any, index: Any) -> Any:
    parts = index if isinstance(index, tuple) else (index,)
    if any(isinstance(part, Tensor) for part in parts):
        if not all(isinstance(part, Tensor) or part == slice(None) for part in parts):
            unsupported("a wrapper is indexed by tensors and numbers at once", "Index it in two steps")
        return aten.index.Tensor(self, [part if isinstance(part, Tensor) else None for part in parts])
    if all(part is Ellipsis or part == slice(None) for part in parts):
        return aten.alias.default(self)
    dim = 0
    for place, part in enumerate(parts):
        if part is None:
            self, dim = aten.unsqueeze.default(self, dim), dim + 1
        elif part is Ellipsis:
            dim = self.dim() - len([later for later in parts[place + 1 :] if later is not None])
        elif isinstance(part, slice):
            if part != slice(None):
                start, stop = part.start or 0, 2**63 - 1 if part.stop is None else part.stop
                self = aten.slice.Tensor(self, dim, start, stop, 1 if part.step is None else part.step)
            dim += 1
        elif isinstance(part, int) and not isinstance(part, bool):
            self = aten.select.int(self, dim, part)
        else:
            unsupported("a wrapper is indexed by a list or a bool", "Index it by a tensor")
    return self


_CASTS = {"float": torch.float32, "double": torch.float64, "half": torch.float16, "bfloat16": torch.bfloat16}
_CASTS |= {"long": torch.int64, "int": torch.int32, "bool": torch.bool}
_COMPOSITES: dict[str, Function] = {
    **{name: _cast_to(dtype) for name, dtype in _CASTS.items()},
    "to": _to,
    "type_as": _to,
    "contiguous": _contiguous,
    "matmul": _matmul,
    "linear": _linear,
    "__getitem__": _get_item,
    "T": lambda self: aten.permute.default(self, list(range(self.dim() - 1, -1, -1))),
    "__bool__": lambda self: bool(self.item()),
    "__int__": lambda self: int(self.item()),
    "__float__": lambda self: float(self.item()),
}
