"""The parts of torch that are neither operators nor Python that can be evaluated as it stands."""

from __future__ import annotations

from typing import Any

import torch
import torch.fx
from torch import nn

from .primitives import replaces, treat, unsupported

_C: Any = torch._C

#: Named like settings, but they ask about a tensor.
PER_TENSOR_GETTERS = frozenset({"_is_alias_of", "_has_storage", "_is_key_in_tls", "_get_obj_in_tls"})


def _named(owner: object, names: str) -> list[object]:
    """Those that this version of torch has."""
    return [getattr(owner, name, None) for name in names.split()]


# Only these answers give eager's results. No torch function mode is let in but that of the default device,
# which the run time keeps itself. torch_function.py answers where there is a subclass of Tensor.
treat("constant", False, *_named(torch.jit, "is_scripting is_tracing"))
treat("constant", False, *_named(torch.compiler, "is_compiling is_dynamo_compiling is_exporting"))
treat(
    "constant",
    False,
    *_named(_C, "_is_tracing _is_torch_function_mode_enabled _are_functorch_transforms_active"),
)
treat(
    "constant",
    False,
    *_named(_C, "_has_torch_function _has_torch_function_unary _has_torch_function_variadic"),
)
treat("constant", None, *_named(_C, "_get_tracing_state _log_api_usage_once"))

for _name in ("is_grad_enabled", "is_inference_mode_enabled", "get_default_dtype"):
    treat("runtime", f"torch.{_name}", getattr(torch, _name))
# These find an operator on its first use, and keep it as an attribute.
for _holder in (type(torch.ops), type(torch.ops.aten), type(torch.ops.aten.add)):
    treat("pure", "torch.ops", _holder.__getattr__)
treat("runtime", "torch._C._set_grad_enabled", _C._set_grad_enabled)
for _class in (torch.device, torch.finfo, torch.iinfo, torch.Size):
    treat("pure", f"torch.{_class.__name__}", _class)
treat("setting", None, torch.cuda.is_available, detail="torch.cuda.is_available")
treat("setting", None, torch.cuda.is_bf16_supported, detail="torch.cuda.is_bf16_supported")
treat(
    "setting",
    None,
    torch.cuda.amp.common.amp_definitely_not_available,
    detail="torch.cuda.amp_definitely_not_available",
)
treat("setting", None, torch.backends.mps.is_available, detail="torch.backends.mps.is_available")
treat("setting", None, torch.distributed.is_available, detail="torch.distributed.is_available")

treat(
    "refuse",
    "a module inside compiled code has a backward hook",
    torch.utils.hooks.BackwardHook,
    detail="Register it on a tensor in forward, or on the compiled module as a whole",
)


@replaces(torch.fx.graph_module._WrappedCall.__call__)
def call_graph_module(self: Any, module: nn.Module, /, *args: Any, **keywords: Any) -> Any:
    """torch's own also prints the generated code around an error, from Python's traceback."""
    if self.cls_call is not None:
        return self.cls_call(module, *args, **keywords)
    return super(self.cls, module).__call__(*args, **keywords)


# Compiled code records no ranges for the profiler.
treat("replace", lambda self: self, torch.autograd.profiler.record_function.__enter__)
treat("constant", None, torch.autograd.profiler.record_function.__exit__)


def ask_about_tensors(function: Any, tensor: Any) -> Any:
    if not isinstance(tensor, torch.Tensor):
        unsupported("this library is given something that is not a tensor", "Pass it a tensor")
    return _ask_about_a_sample(function)


def _ask_about_a_sample(function: Any) -> Any:
    return function(torch.empty(0))


treat("pure", "type", _ask_about_a_sample)


@replaces(torch.Tensor.__len__)
def tensor_length(self: torch.Tensor) -> int:
    return len(self)


@replaces(torch._assert)
def assert_(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


@replaces(torch.broadcast_shapes)
def broadcast_shapes(*shapes: Any) -> torch.Size:
    """torch's own goes through its reasoning about symbolic sizes."""
    # A list would cost the evaluator a pass for each call.
    result: tuple[int, ...] = ()
    for shape in shapes:
        sizes = (shape,) if isinstance(shape, int) else tuple(shape)
        result = (1,) * (len(sizes) - len(result)) + result
        for axis in range(-len(sizes), 0):
            if result[axis] == 1:
                if sizes[axis] < 0:
                    raise ValueError("Attempting to broadcast a dimension with negative length!")
                result = result[:axis] + (sizes[axis],) + result[len(result) + axis + 1 :]
            elif sizes[axis] != 1 and sizes[axis] != result[axis]:
                raise RuntimeError(f"Attempting to broadcast a dimension of length {sizes[axis]} at {axis}!")
    return torch.Size(result)
