"""What older PyTorch code still uses: typed tensor constructors and `Variable`."""

from __future__ import annotations

import functools
from typing import Any

import torch

from .primitives import replaces, treat


def _construct(dtype: torch.dtype | None, device: str, *arguments: Any) -> Any:
    return torch.empty(0, dtype=dtype, device=device).new(*arguments)


treat("replace", functools.partial(_construct, None, "cpu"), torch.Tensor)
for _class in torch._tensor_classes:
    _legacy: Any = _class
    if not _legacy.is_sparse:
        treat(
            "replace",
            functools.partial(_construct, _legacy.dtype, "cuda" if _legacy.is_cuda else "cpu"),
            _class,
        )


@replaces(torch.autograd.Variable)
def variable(data: torch.Tensor, requires_grad: bool = False) -> torch.Tensor:
    return data.detach().requires_grad_(requires_grad)
