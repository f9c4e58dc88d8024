"""A Laplacian that is typed as the derivative of a gradient is found, and what only looks like one is not."""

import re

import pytest
import torch

from machine_code import assert_wholly_native, backward_runs, function_from, kernels, script

PROGRAM = """
from torch.func import grad, jacfwd, jacrev, jvp, vmap

torch.manual_seed(0)
A, B = torch.randn(3, 5, dtype=torch.float64), torch.randn(5, 5, dtype=torch.float64)

def f(x):
    h = (x.unflatten(-1, (-1, 3)) @ A).tanh()
    return ((h + h.mean(-2, keepdim=True)) @ B).sin().sum((-2, -1))

def slope(y, x):
    return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)[0]

def by_columns(x, f, weigh=lambda i: -0.5):
    x = x.detach().requires_grad_()
    g = slope(f(x), x)
    total = torch.zeros(len(x), dtype=x.dtype)
    for i in range(x.shape[1]):
        second = torch.autograd.grad(g[:, i].sum(), x, retain_graph=True)[0][:, i]
        total += weigh(i) * (second + g[:, i].detach() ** 2)
    return total

def stacked(x):
    x = x.detach().view(len(x), -1, 3).requires_grad_()
    g = slope(vmap(f)(x.flatten(1)), x)
    terms = [slope(g[:, i, k], x)[:, i, k] for i in range(x.shape[1]) for k in range(3)]
    return torch.stack(terms, 1).sum(1).detach()

def written(x):
    x = x.detach().requires_grad_()
    g, diagonal = slope(f(x), x), torch.empty_like(x)
    for i in range(x.shape[1]):
        unit = torch.zeros_like(x)
        unit[:, i] = 1
        diagonal[:, i] = torch.autograd.grad(g, x, unit, retain_graph=True)[0][:, i]
    return diagonal.sum(-1)

def by_tangents(p):
    eye = torch.eye(len(p), dtype=p.dtype)
    return sum(jvp(grad(f), (p,), (eye[i],))[1][i] for i in range(len(p)))

def over_a_basis(p):
    return vmap(lambda v: jvp(grad(f), (p,), (v,))[1])(torch.eye(len(p), dtype=p.dtype)).trace()

def program(x):
    return {use}
"""
TRACES = [
    "vmap(jacrev(grad(f)))(x).diagonal(dim1=1, dim2=2).sum(1)",
    "vmap(lambda p: jacfwd(jacrev(f))(p).trace())(x)",
    "vmap(by_tangents)(x)",
    "vmap(over_a_basis)(x)",
    "by_columns(x, f)",
    "stacked(x)",
    "written(x)",
]
OTHERS = [
    "by_columns(x[:, :3], lambda x: f(x) * f(x).mean())",
    "by_columns(x[:, :3], lambda x: f(x + x.roll(1, 0)))",
    "by_columns(x[:, :3], f, lambda i: i + 1)",
    "vmap(jacrev(lambda p: grad(lambda q: f(q * p))(p)))(x).diagonal(dim1=1, dim2=2).sum(1)",
]


def compiled_like_eager(use, x, directory):
    program = function_from(PROGRAM.format(use=use), directory)
    compiled = script(program, (x,))
    torch.testing.assert_close(compiled(x), program(x))
    assert_wholly_native(compiled, 1)
    return compiled


def count_of(primitive, compiled):
    return len(re.findall(rf"= {primitive}\(", kernels(compiled)[0].program()))


@pytest.mark.parametrize("use", TRACES)
def test_a_trace_takes_one_sweep_of_sparse_jacobians(use, tmp_path):
    compiled = compiled_like_eager(use, torch.randn(6, 12, dtype=torch.float64), tmp_path)
    # Two for the value, two for the gradient, and three for the Jacobians.
    assert count_of("contract", compiled) <= 7


def test_a_loop_over_many_coordinates_is_one_sweep_too(tmp_path):
    compiled = compiled_like_eager("by_columns(x, f)", torch.randn(6, 120, dtype=torch.float64), tmp_path)
    assert count_of("contract", compiled) <= 7


@pytest.mark.parametrize("use", OTHERS)
def test_what_only_looks_like_a_laplacian_is_eagers(use, tmp_path):
    compiled_like_eager(use, torch.randn(6, 12, dtype=torch.float64), tmp_path)


class Heat(torch.nn.Module):
    def __init__(self):
        super().__init__()
        layers = [torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 8), torch.nn.SiLU()]
        self.u = torch.nn.Sequential(*layers, torch.nn.Linear(8, 1)).double()

    def forward(self, points):
        points = points.detach().requires_grad_()
        (first,) = torch.autograd.grad(self.u(points).sum(), points, create_graph=True)
        (second,) = torch.autograd.grad(first[:, 0].sum(), points, create_graph=True)
        return first[:, 1] - second[:, 0]


def test_one_second_derivative_takes_one_tangent_and_trains():
    model, points = Heat(), torch.randn(20, 2, dtype=torch.float64)
    compiled = script(model, (points,))

    def outcome(residual):
        values = residual(points)
        return values, torch.autograd.grad(
            values.square().sum(), [*model.parameters()], materialize_grads=True
        )

    torch.testing.assert_close(outcome(compiled), outcome(model))
    assert backward_runs(compiled) == 1
    # Two layers forwards, back and along the tangent.
    assert count_of("contract", compiled) <= 6
