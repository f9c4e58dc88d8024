"""`rushlight.laplacian`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .script import script


def _laplacians(function: Callable[[Tensor], Tensor], points: Tensor) -> Tensor:
    """The obvious loop. The compiler batches it, and never forms the Hessians, wherever it can."""
    keeps_graph = torch.is_grad_enabled()
    result = points.new_empty(points.shape[0])
    for i in range(points.shape[0]):
        point = points[i]
        hessian = torch.autograd.functional.hessian(function, point, create_graph=keeps_graph)
        result[i] = hessian.reshape(point.numel(), point.numel()).diagonal().sum()
    return result


class Laplacian(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, points: Tensor) -> Tensor:
        return _laplacians(self.function, points)


def laplacian(f: Callable[[Tensor], Tensor]) -> Any:
    """The sum of the second derivatives of `f`, which takes one point and gives one number.

    The result is a compiled module that takes a batch of points, and gives one number for each. With grad
    enabled, those can be differentiated by the points and by the weights that `f` uses.
    """
    if not callable(f):
        raise TypeError(f"rushlight.laplacian takes a function or a module, not a {type(f).__name__}")
    return script(Laplacian(f))
