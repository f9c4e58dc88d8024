"""An instance of a subclass of Tensor, as compiled code has it: an object with its attributes and a *body*.

The body is a plain tensor with the instance's elements. A wrapper, whose class has `__torch_dispatch__`, has
no elements, and its body is a `Description`.
_frontend/prelude/torch_function.py gives operators their meaning.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

#: The attribute that holds the body. It is `kBodyField` of the run time.
BODY = "_rushlight_body"
#: Sizes, strides (None where they are contiguous), dtype, device, and whether it requires grad.
Description = tuple[tuple[int, ...], tuple[int, ...] | None, torch.dtype, torch.device, bool]

_C: Any = torch._C
_LAZY = (nn.UninitializedParameter, nn.UninitializedBuffer)


def is_subclass(cls: type) -> bool:
    """As `is_tensor_subclass` of the frontend."""
    plain = cls in (Tensor, nn.Parameter, nn.Buffer)
    return issubclass(cls, Tensor) and not plain and not issubclass(cls, _LAZY)


def is_wrapper_class(cls: Any) -> bool:
    return cls.__torch_dispatch__ is not _C._disabled_torch_dispatch_impl


def description_of(instance: Tensor) -> Description | None:
    """None for one that has elements of its own."""
    if not is_wrapper_class(type(instance)):
        return None
    with _C.DisableTorchFunction():
        return (
            tuple(instance.shape),
            instance.stride(),
            instance.dtype,
            instance.device,
            instance.requires_grad,
        )


def signature_of(instance: Tensor) -> tuple[Any, ...]:
    """What must stay the same for `body_of` to be as good as new."""
    with _C.DisableTorchFunction():
        return description_of(instance) or (
            *(instance.data_ptr(), tuple(instance.shape), instance.stride()),
            *(instance.dtype, instance.device, instance.requires_grad),
        )


def body_of(instance: Tensor) -> Tensor | Description:
    """A view, so that it follows writes to the instance, and gradients reach that."""
    with torch.inference_mode(False), torch.enable_grad():
        return description_of(instance) or instance.as_subclass(Tensor)


def instance_from(cls: Any, body: Any) -> Any:
    """One with no attributes yet. No `__new__` or `__init__` that is written in Python is run."""
    if isinstance(body, Tensor):
        return Tensor.as_subclass(body, cls)
    sizes, strides, dtype, device, requires_grad = body
    return Tensor._make_wrapper_subclass(
        cls, sizes, strides, dtype=dtype, device=device, requires_grad=requires_grad
    )
