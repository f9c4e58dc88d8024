"""Inference mode, autocast, and questions about modes that compiled code is never in."""

from __future__ import annotations

import functools
from typing import Any

import torch

from .primitives import builtin, is_staged, replaces, treat, unsupported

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
