"""`torch.optim` is evaluated as it stands, but for its bookkeeping."""

from __future__ import annotations

from typing import Any

import torch
from torch.optim import lr_scheduler
from torch.optim.optimizer import Optimizer, _default_to_fused_or_foreach

from .modules import clear_gradients
from .primitives import replaces, treat


def _hook_steps_of(cls: Any) -> None:
    """The first instance of a class does this to it, in eager too."""
    Optimizer._patch_step_function(object.__new__(cls))


treat("pure", "type", _hook_steps_of)
# These look for the capture of a CUDA graph.
for _name in ("_accelerator_graph_capture_health_check", "_cuda_graph_capture_health_check"):
    treat("constant", None, getattr(Optimizer, _name, None))


@replaces(Optimizer._patch_step_function)
def patch_step_function(self: Any) -> None:
    self._zero_grad_profile_name = f"Optimizer.zero_grad#{type(self).__name__}.zero_grad"
    _hook_steps_of(type(self))


@replaces(Optimizer.zero_grad)
def clear_optimizer_gradients(self: Any, set_to_none: bool = True) -> None:
    for group in self.param_groups:
        clear_gradients(group["params"], set_to_none)


@replaces(lr_scheduler._enable_get_lr_call.__exit__)
def leave_schedule_step(self: Any, type: Any, value: Any, traceback: Any) -> None:
    """The flag only decides a warning. To clear it after an error too, the schedule would have to exist at
    run time, and with it the optimizer.
    """
    if value is None:
        self.o._get_lr_called_within_step = False


# Unless the user asks for other kernels, each parameter is updated by itself, as on the CPU.
treat("constant", (False, False), _default_to_fused_or_foreach)


@replaces(torch._C._group_tensors_by_device_and_dtype)
def group_tensors(nested_tensorlists: Any, with_indices: bool = False) -> dict[Any, Any]:
    """By the device and the dtype of the tensors in the first list. An empty list stays empty."""
    groups: dict[Any, Any] = {}
    for index, first in enumerate(nested_tensorlists[0]):
        key = first.device, first.dtype
        if key not in groups:
            groups[key] = [[] for _ in nested_tensorlists], []
        for members, tensors in zip(groups[key][0], nested_tensorlists, strict=True):
            if len(tensors) > 0:
                members.append(tensors[index])
        if with_indices:
            groups[key][1].append(index)
    return groups
