"""Dual tensors, from `torch.autograd.forward_ad`. Their level is libtorch's, and so the caller's too."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .primitives import builtin, replaces, treat

_C: Any = torch._C

treat("runtime", "torch._C._is_fwd_grad_enabled", _C._is_fwd_grad_enabled)
treat("runtime", "torch._C._set_fwd_grad_enabled", _C._set_fwd_grad_enabled)
treat(
    "refuse",
    "this opens or closes the level of dual tensors for good, which only Python can keep track of",
    forward_ad.enter_dual_level,
    forward_ad.exit_dual_level,
    detail="Use `with forward_ad.dual_level()`",
)


@replaces(forward_ad.dual_level.__enter__)
def enter_level(self: Any) -> int:
    builtin("torch.dual_level.enter")
    return 0


@replaces(forward_ad.dual_level.__exit__)
def exit_level(self: Any, *exception: object) -> None:
    builtin("torch.dual_level.exit")


def _is_open(level: int | None) -> Any:
    return builtin("torch.dual_level.is_open") if level is None else level >= 0


@replaces(forward_ad.make_dual)
def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    if not _is_open(level):
        raise RuntimeError("Trying to create a dual Tensor for forward AD but no level exists.")
    for part in (tensor, tangent):
        if not (part.is_floating_point() or part.is_complex()):
            raise ValueError(
                f"Expected primal and tangent to be floating point or complex, but got: {part.dtype}"
            )
    dual: Tensor = builtin("torch.dual_level.pack", tensor, tangent, level or 0)
    return dual


@replaces(forward_ad.unpack_dual)
def unpack_dual(tensor: Tensor, *, level: int | None = None) -> forward_ad.UnpackedDualTensor:
    if not _is_open(level):
        return forward_ad.UnpackedDualTensor(tensor, None)
    primal, tangent = builtin("torch.dual_level.unpack", tensor, level or 0)
    return forward_ad.UnpackedDualTensor(primal, tangent)
