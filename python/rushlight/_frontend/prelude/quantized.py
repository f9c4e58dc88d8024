"""`torch.ao`'s quantized tensors and packed weights. rushlight._torch_ao restates their operators.

An operator that it does not restate is given torch's own form of the tensor, and is interpreted.
"""

from __future__ import annotations

import functools
import inspect
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..._torch_ao import rounding, table
from ..._torch_ao.records import Quantized
from ..._torch_ao.unpacking import PACKED_CLASSES, constants_in
from .loaded import Primitive
from .primitives import _intrinsic, is_concrete, is_staged, replaces, treat, unsupported
from .subclass_instances import instances_among, is_subclass_instance

Function = Callable[..., Any]
Values = tuple[Any, ...]

_C: Any = torch._C
_unpack_existing = _intrinsic("unpack_existing")
_RECORDS = frozenset(record.__name__ for _, record in PACKED_CLASSES.values())


class QuantizedTensor(Tensor):
    """Stands for a tensor of `quint8` while compiling."""

    __torch_function__ = _C._disabled_torch_function_impl
    parts: Quantized

    @classmethod
    def __torch_dispatch__(cls, *_: Any, **__: Any) -> Any:
        raise RuntimeError(
            "a quantized tensor has left compiled code inside a container; dequantize it first"
        )

    def _rushlight_tensor(self) -> Tensor:
        """What the evaluator returns or stores in its place."""
        return rounding.to_tensor(self.parts)


def _standing_for(parts: Quantized) -> Any:
    made: Any = Tensor._make_wrapper_subclass(QuantizedTensor, (), dtype=torch.uint8)
    made.parts = parts
    return made


def _is_quantized(value: Any) -> bool:
    return is_subclass_instance(value) and type(value) is QuantizedTensor


def has_quantized(values: Values) -> bool:
    return any(_is_quantized(one) for one in instances_among(values))


# --- Packed weights. They never change, so the guard on the attribute that holds them is enough.

#: By the identity of the packed weights.
_UNPACKED: dict[int, Any] = {}


def _unpack(packed: Any) -> Any:
    state, name = packed.__getstate__()
    if name.endswith("CellParamsBase"):
        state = (*state[:-1], [_unpack(one) for one in state[-1]])
    return PACKED_CLASSES[name][0](state)


def _record_of(packed: Any) -> tuple[Any, dict[str, Tensor]]:
    """Or else the reason why there is none. With it go its constants."""
    if not isinstance(packed, torch.ScriptObject) or packed._type().qualified_name() not in PACKED_CLASSES:
        return f"a quantized operator is given a {type(packed).__name__} in place of packed weights", {}
    if id(packed) not in _UNPACKED:
        try:
            with torch.inference_mode(False), torch.no_grad(), warnings.catch_warnings(action="ignore"):
                _UNPACKED[id(packed)] = _unpack(packed)
        except (RuntimeError, ValueError) as error:
            return f"these packed weights cannot be unpacked: {error}", {}
        weakref.finalize(packed, _UNPACKED.pop, id(packed))
    return _UNPACKED[id(packed)], constants_in(_UNPACKED[id(packed)])


def _unpacked(packed: Any) -> Any:
    record = _unpack_existing(packed, _record_of)
    if isinstance(record, str):
        unsupported(record, "Quantize the layer with torch.ao.quantization, or leave it in floats")
    return record


# --- Calls.


def _overloads(name: str, count: int, keywords: tuple[str, ...]) -> tuple[tuple[Function, Values], ...]:
    """The restatements that take such arguments, each with the annotations that those then have."""
    found = []
    for function in table.RESTATED.get(name, ()):
        signature = inspect.signature(function)
        try:
            signature.bind(*range(count), **dict.fromkeys(keywords))
        except TypeError:
            continue
        names = (*list(signature.parameters)[:count], *keywords)
        found.append((function, tuple(signature.parameters[one].annotation for one in names)))
    return tuple(found)


def _qualified(func: Any, name: str) -> str:
    packet = getattr(func, "overloadpacket", func)
    return packet._qualified_op_name if isinstance(packet, torch._ops.OpOverloadPacket) else f"aten::{name}"


treat("pure", "type", _overloads, _qualified)


def _fits(annotation: str, value: Any) -> bool:
    if value is None:
        return annotation.endswith("None")
    if annotation.startswith(("Tensor", "float", "int")) and _is_quantized(value):
        return False
    return isinstance(value, Tensor) if annotation.startswith(("Tensor", "Quantized")) else True


def _converted(annotation: str, value: Any) -> Any:
    kind = annotation.removesuffix(" | None")
    if value is None:
        return None
    if kind == "Quantized":
        return value.parts if isinstance(value, QuantizedTensor) else rounding.from_tensor(value)
    if kind in _RECORDS:
        return _unpacked(value)
    if kind == "list[int]":
        return (value,) if isinstance(value, int) else value
    if kind.startswith("list["):
        return tuple([_converted(kind[5:-1], item) for item in value])
    return float(value) if kind == "float" else int(value) if kind == "int" else value


def _call_restated(name: str, otherwise: Function, /, *args: Any, **kwargs: Any) -> Any:
    values = (*args, *kwargs.values())
    for function, kinds in _overloads(name, len(args), tuple(kwargs)):
        if all(_fits(kinds[i], value) for i, value in enumerate(values)):
            given = tuple([_converted(kinds[i], value) for i, value in enumerate(values)])
            result = function(
                *given[: len(args)], **{key: given[len(args) + i] for i, key in enumerate(kwargs)}
            )
            return _standing_for(result) if isinstance(result, Quantized) else result
    return otherwise(*args, **kwargs)


def _in_torchs_form(value: Any) -> Any:
    if not is_staged(value) and isinstance(value, (tuple, list)) and has_quantized((value,)):
        return tuple([_in_torchs_form(item) for item in value])
    return value._rushlight_tensor() if _is_quantized(value) else value


def _counted(name: str, pieces: Any, options: Values) -> Any:
    """The same, in a tuple whose length is known now if the call says it. Each then stays in machine code."""
    if len(options) == 0:
        return pieces
    if name == "chunk" and is_concrete(options[0]):
        if len(pieces) != options[0]:
            raise RuntimeError("a quantized tensor is too short to have as many chunks as are asked for")
        return tuple([pieces[i] for i in range(options[0])])
    if name.startswith("split") and not is_staged(options[0]) and isinstance(options[0], (tuple, list)):
        return tuple([pieces[i] for i in range(len(options[0]))])
    return pieces


def call_on_quantized(func: Function, name: str, writes: bool, args: Values, kwargs: dict[str, Any]) -> Any:
    operator = _qualified(func, name)

    def on_copies(*args: Any, **kwargs: Any) -> Any:
        if writes or name == "__setitem__" or kwargs.get("out") is not None or name.endswith("_out"):
            unsupported(f"`{name}` writes to a quantized tensor", "Use the form that gives a new tensor")
        return func(
            *[_in_torchs_form(one) for one in args],
            **{key: _in_torchs_form(one) for key, one in kwargs.items()},
        )

    if operator in table.RESTATED or not args or not _is_quantized(args[0]):
        return _call_restated(operator, on_copies, *args, **kwargs)
    codes, scale, zero_point = args[0].parts
    if operator in table.ASK_CODES:
        return func(codes, *args[1:], **kwargs)
    if operator in table.MOVE_CODES:
        return _standing_for(Quantized(func(codes, *args[1:], **kwargs), scale, zero_point))
    if operator in table.REVIEW_CODES:
        func(codes, *args[1:], **kwargs)
        return args[0]
    if operator in table.PICK_CODES:
        picked = func(codes.to(torch.float32), *args[1:], **kwargs)
        return _standing_for(Quantized(picked.to(torch.uint8), scale, zero_point))
    if operator in table.SPLIT_CODES:
        pieces = _counted(name, func(codes, *args[1:], **kwargs), args[1:])
        return tuple([_standing_for(Quantized(piece, scale, zero_point)) for piece in pieces])
    return on_copies(*args, **kwargs)


def call_on_sequence(func: Function, name: str, args: Values, kwargs: dict[str, Any]) -> Any:
    """How many quantized tensors the first argument has is known only at run time."""

    def refuse(*_: Any, **__: Any) -> None:
        unsupported(
            f"`{name}` is given a run-time number of quantized tensors", "Use torch.cat or torch.stack"
        )

    return _call_restated(_qualified(func, name), refuse, *args, **kwargs)


_QUANTIZE: Any = Primitive(("function", "aten::quantize_per_tensor", ""))


@replaces(torch.quantize_per_tensor)
def quantize_per_tensor(*args: Any, **kwargs: Any) -> Any:
    """Other dtypes stay in torch's own form, as no quantized layer takes them."""
    dtype = args[3] if len(args) > 3 else kwargs.get("dtype")
    if is_concrete(dtype) and dtype is torch.quint8:
        return _call_restated("aten::quantize_per_tensor", _QUANTIZE, *args, **kwargs)
    return _QUANTIZE(*args, **kwargs)


def _refuse_form(name: str, /, *args: Any, **kwargs: Any) -> None:
    unsupported(f"this form of {name} cannot be compiled", "Call it as the modules of torch.ao.nn do")


def _replace_operators_with_weights() -> None:
    for name, (function, *_) in table.RESTATED.items():
        if any(
            one.removeprefix("list[").rstrip("]") in _RECORDS for one in function.__annotations__.values()
        ):
            space, _, short = name.partition("::")
            packet = getattr(getattr(torch.ops, space), short, None)
            overloads = [getattr(packet, one) for one in packet.overloads()] if packet else []
            restated = functools.partial(_call_restated, name, functools.partial(_refuse_form, name))
            treat(
                "replace",
                restated,
                packet,
                *overloads,
                getattr(torch, short, None) if space == "aten" else None,
            )


_replace_operators_with_weights()
