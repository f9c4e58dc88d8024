"""A Hessian's trace or diagonal is found however it is spelled, and the Hessian is then never formed."""

import subprocess
import sys

import pytest
import torch
from torch import nn

import rushlight
from machine_code import assert_wholly_native, backward_runs, function_from, script

PROGRAM = """
def f(x):
    return (x.view(-1, 2) @ torch.ones(2, 3, dtype=x.dtype)).cumsum(1).tanh().sum().exp()

def program(x):
    h = torch.autograd.functional.hessian(f, x).view(x.numel(), x.numel())
    return {use}
"""
SPELLINGS = [
    "h.diagonal().sum()",
    "torch.trace(h)",
    "torch.einsum('ii', h)",
    "h.diag().sum()",
    "h[0, 0] + h[2, 2] + h[1, 1] + h[3, 3] + h[5, 5] + h[4, 4]",
    "sum(h[k, k] for k in range(len(h)))",
    "h.diagonal().clone()",
    "h.diagonal()[1:].sum()",
    "h[0, 0] + h[1, 1] + h[1, 1] + h[3, 3] + h[5, 5] + h[4, 4]",
    "h.diagonal(1).sum() + h.sum()",
]


@pytest.mark.parametrize("use", SPELLINGS)
def test_a_part_of_the_hessian_is_eagers(use, tmp_path):
    program = function_from(PROGRAM.format(use=use), tmp_path)
    x = torch.randn(3, 2, dtype=torch.float64) / 4
    compiled = script(program, (x,))
    for _ in range(5):
        torch.testing.assert_close(compiled(x), program(x))
    assert_wholly_native(compiled, 5)


# The Hessians of these points would take 64 GiB.
LARGE = """
import resource, torch, rushlight
weight = torch.randn(2048, 2) / 64
def f(x):
    return (x @ weight).tanh().sum()
def program(points):
    return {use}
points = torch.randn(4096, 2048)
rushlight.script(lambda x: x.sin().cos())(points[0])
resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
y = (points @ weight).tanh()
torch.testing.assert_close(rushlight.script(program)(points), -2 * y * (1 - y * y) @ weight.square().sum(0))
"""


def test_the_hessian_is_never_formed(tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    use = "torch.vmap(torch.func.hessian(f))(points).diagonal(dim1=1, dim2=2).sum(1)"
    (tmp_path / "large.py").write_text(LARGE.format(use=use))
    subprocess.run([sys.executable, tmp_path / "large.py"], check=True)


def eager_laplacian(f, points):
    return torch.stack([torch.autograd.functional.hessian(f, p, create_graph=True).trace() for p in points])


@pytest.mark.parametrize("native", ["off", "always"])
def test_laplacian_trains(native, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    net = nn.Sequential(
        nn.Linear(3, 8), nn.SiLU(), nn.Softmax(-1), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)
    )
    points = torch.randn(9, 3, requires_grad=True)
    laplacian = rushlight.laplacian(net)

    def outcome(values):
        return values, torch.autograd.grad(
            values.square().mean(), [points, *net.parameters()], materialize_grads=True
        )

    torch.testing.assert_close(
        outcome(laplacian(points)), outcome(eager_laplacian(net, points)), rtol=1e-3, atol=1e-4
    )
    assert native == "off" or backward_runs(laplacian) == 1


def test_laplacian_falls_back_on_reverse_mode():
    def f(x):
        return torch.linalg.det(torch.outer(x, x.sin()) + torch.eye(3)) if x[0] > 0 else x.erfinv().sum()

    points = torch.rand(6, 3) - 0.5
    torch.testing.assert_close(rushlight.laplacian(f)(points), eager_laplacian(f, points))
