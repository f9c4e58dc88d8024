"""Inference mode, autocast, the default device, and questions about modes that compiled code is never in."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch.utils import _contextlib
from torch.utils._python_dispatch import TorchDispatchMode

from .primitives import builtin, is_generator, is_staged, replaces, treat, unsupported

_C: Any = torch._C

treat("constant", 0, _C._len_torch_dispatch_stack)
for _backend in (torch.cuda, torch.xpu):
    treat("constant", False, getattr(_backend, "is_current_stream_capturing", None))
treat("setting", None, torch.xpu.is_available, detail="torch.xpu.is_available")


@replaces(_C._InferenceMode)
class InferenceMode:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def __enter__(self) -> None:
        builtin("torch.inference_mode.enter", self.enabled)

    def __exit__(self, *exception: object) -> None:
        builtin("torch.inference_mode.exit")


@replaces(_contextlib._DecoratorContextManager.__call__)
def decorate(self: Any, orig_func: Any) -> Any:
    """What `@torch.no_grad()` and its kin do. torch's own inspects the function, and renames its code."""

    def decorated(*args: Any, **kwargs: Any) -> Any:
        with self.clone():
            result = orig_func(*args, **kwargs)
        if is_generator(result):
            unsupported("a nested function with this decorator gives a generator", "Use `with` inside it")
        return result

    return functools.update_wrapper(decorated, orig_func)


@replaces(torch.device.__enter__)
def enter_device(self: torch.device) -> torch.device:
    builtin("torch.device.enter", self)
    return self


@replaces(torch.device.__exit__)
def exit_device(self: torch.device, *exception: object) -> None:
    builtin("torch.device.exit")


treat("runtime", "torch.get_default_device", torch.get_default_device)
treat(
    "refuse",
    "this sets the default device for good, which only Python can keep",
    torch.set_default_device,
    detail="Use `with torch.device(...)`, or set it outside the compiled code",
)


@replaces(torch.overrides.TorchFunctionMode.__enter__, TorchDispatchMode.__enter__)
def enter_mode(self: Any) -> Any:
    # This one of torch's lets `vmap` index with its own tensors, which compiled code does without it.
    if type(self).__name__ != "TransformGetItemToIndex" or not type(self).__module__.startswith("torch."):
        unsupported(
            "this enters a mode that is written in Python, which compiled code does not call",
            "Write out what the mode does; a TorchDispatchMode may also stand around the compiled call",
        )
    return self


treat("constant", None, torch.overrides.TorchFunctionMode.__exit__)

_AUTOCAST = """is_autocast_enabled set_autocast_enabled get_autocast_dtype set_autocast_dtype
    clear_autocast_cache is_autocast_cache_enabled set_autocast_cache_enabled autocast_increment_nesting
    autocast_decrement_nesting"""
for _name in _AUTOCAST.split():
    treat("runtime", f"torch.{_name}", getattr(torch, _name))
# The older names of the first four have the device in them, as `get_autocast_gpu_dtype` does.
for _name in _AUTOCAST.split()[:4]:
    for _word in ("cpu", "gpu", "xla", "ipu"):
        treat(
            "replace",
            functools.partial(getattr(torch, _name), "cuda" if _word == "gpu" else _word),
            getattr(torch, _name.replace("autocast", f"autocast_{_word}"), None),
        )
treat("runtime", "torch.is_autocast_cpu_enabled", torch.is_autocast_cpu_enabled)
treat("runtime", "torch._C._is_any_autocast_enabled", _C._is_any_autocast_enabled)

# Another object than the function itself, so that it can be treated otherwise.
_ask_for_autocast = functools.partial(_C._is_autocast_available)
treat("setting", None, _ask_for_autocast)


@replaces(_C._is_autocast_available)
def is_autocast_available(device_type: str) -> Any:
    """The device type is often a tensor's, and so known only at run time."""
    if not is_staged(device_type):
        return _ask_for_autocast(device_type)
    for known in ("cpu", "cuda", "xpu", "mps", "meta"):
        if device_type == known:
            return _ask_for_autocast(known)
    return unsupported("autocast is given a device type of no built-in backend", "Name the device type")
