"""Blocks and flags that choose a back end, or the current device of an accelerator.

torch's own context managers are evaluated, down to the getters and setters in C, which run at run time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import attention

from .primitives import builtin, replaces, treat

_C: Any = torch._C

_FLAGS = """cublas_allow_fp16_accumulation cublas_allow_tf32 cudnn_allow_tf32 cudnn_benchmark
    cudnn_depthwise_kernel cudnn_deterministic cudnn_enabled float32_matmul_precision
    math_sdp_allow_fp16_bf16_reduction miopen_immediate mkldnn_deterministic mkldnn_enabled nnpack_enabled
    onednn_allow_tf32 sdp_priority_order"""
#: In the order of their numbers as an SDPBackend.
_ATTENTION = ("math", "flash", "mem_efficient", "cudnn", "overrideable")
_OTHERS = """_get_fp32_precision_getter _set_fp32_precision_setter _cuda_get_cudnn_benchmark_limit
    _cuda_set_cudnn_benchmark_limit is_anomaly_enabled is_anomaly_check_nan_enabled set_anomaly_enabled
    _accelerator_getDeviceIndex _accelerator_exchangeDevice _accelerator_maybeExchangeDevice"""

for _name in (
    *(f"_{verb}_{flag}" for flag in _FLAGS.split() for verb in ("get", "set")),
    *(name for kernel in _ATTENTION for name in (f"_get_{kernel}_sdp_enabled", f"_set_sdp_use_{kernel}")),
    *_OTHERS.split(),
):
    treat("runtime", f"torch._C.{_name}", getattr(_C, _name, None))
for _backend in (torch.cuda, torch.xpu):
    for _name in ("current_device", "_exchange_device", "_maybe_exchange_device"):
        treat("runtime", f"{_backend.__name__}.{_name}", getattr(_backend, _name))

# It lifts a ban on assigning to flags, which the blocks that use it do not go through.
treat("replace", contextlib.nullcontext, getattr(torch.backends, "__allow_nonbracketed_mutation"))


@replaces(torch.backends.PropModule.__getattr__)
def get_from_module(self: Any, attr: str) -> Any:
    """A back end's module is an object with properties, in front of the module that was written."""
    return getattr(self.m, attr)


def _number_of(backend: Any) -> int:
    return int(backend)


treat("pure", "int", _number_of)


@replaces(attention.sdpa_kernel.__wrapped__)  # type: ignore[attr-defined]
def sdpa_kernel(backends: Any, set_priority: bool = False) -> Iterator[dict[str, Any]]:
    """torch's own keeps the back ends to restore as a list of objects, and sets a context variable."""
    if not isinstance(backends, (list, attention.SDPBackend)):
        raise AssertionError("Backend must be an instance of SDPBackend or a list of SDPBackend instances")
    chosen = tuple([_number_of(one) for one in (backends if isinstance(backends, list) else [backends])])
    enabled = tuple([builtin(f"torch._C._get_{kernel}_sdp_enabled") for kernel in _ATTENTION])
    order = builtin("torch._C._get_sdp_priority_order") if set_priority else ()
    try:
        for number, kernel in enumerate(_ATTENTION):
            builtin(f"torch._C._set_sdp_use_{kernel}", number in chosen)
        if set_priority:
            builtin("torch._C._set_sdp_priority_order", list(dict.fromkeys([*chosen, *order])))
        yield {}
    finally:
        for number, kernel in enumerate(_ATTENTION):
            builtin(f"torch._C._set_sdp_use_{kernel}", enabled[number])
        if set_priority:
            builtin("torch._C._set_sdp_priority_order", order)
