"""Laplacians by sparse Jacobians: each rule against eager, and the sizes of what the kernel computes."""

import math
import re

import pytest
import torch

from machine_code import assert_wholly_native, function_from, kernels, script

ELECTRONS, WIDTH = 7, 10
COORDINATES = 3 * ELECTRONS
PROGRAM = """
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.manual_seed(0)
N, WIDTH = 7, 10
A, B, C = (torch.randn(rows, WIDTH, dtype=torch.float64) / 2 for rows in (3, WIDTH, 3 * WIDTH))
# The sizes of parameters are constants in a kernel.
A, B, C, EYE = map(torch.nn.Parameter, (A, B, C, torch.eye(N, dtype=torch.float64)))

def attend(q, k, v):
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(q, k, v)

def f(flat):
    x = flat.view(N, 3)
    h = (x @ A).tanh()
    gaps = x[:, None] - x[None]
    pairs = (gaps @ A).sin()
    matrix = h[:, :N] + 3 * EYE
    i, j = torch.triu_indices(N, N, 1)
    return torch.sin({use}).sum()

def program(points):
    energies = []
    for point in points:
        slope = torch.autograd.functional.jacobian(f, point)
        energies.append(torch.autograd.functional.hessian(f, point).trace() + slope.square().sum())
    return torch.stack(energies)
"""
ONE, PAIR = 3 * ELECTRONS * WIDTH, 3 * ELECTRONS**2 * WIDTH
#: With the most elements that a tensor may have for each point. A dense Jacobian of `pairs` has 7 times PAIR.
USES = {
    "F.silu(h @ B) * x.norm(dim=-1, keepdim=True) / (2 + h) + F.layer_norm(h, (WIDTH,)).softmax(-1)": ONE,
    "torch.cat([h[:3] @ B, h[3:]]).flip(0) + torch.where(h > 0, h, x[:, :1]).logsumexp(1, True)": ONE,
    "torch.cat([x, x.square()], 1).view(N, 2, 3).mT.flatten(1)[:, j[:4]] ** 2": ONE,
    "(pairs @ B + pairs).tanh() * h[:, None] * h": PAIR,
    "((gaps + EYE[..., None]).norm(dim=-1) * (1 - EYE)).sum() + gaps[i, j].norm(dim=-1).sum()": PAIR,
    "(gaps.square().sum(-1).masked_fill(EYE > 0, 0) ** -0.25).square().log1p().triu(1)": PAIR,
    "(x[i] - x[j]).square().sum(1).sqrt().sum(0) * pairs.flatten(0, 1).mean(0)": PAIR * ELECTRONS,
    "(torch.cat([h, h.mean(0).expand_as(h), pairs.mean(1)], 1) @ C).tanh() @ B": PAIR,
    "torch.cat([h[:3].mean(0).expand_as(h), pairs[:, 3:].sum(1), h[3:].sum(0).expand_as(h)], 1) @ C": PAIR,
    "torch.linalg.slogdet(matrix)[1] + (matrix + h.mean(0)[:N]).logdet() + (matrix / 3).det()": PAIR,
    "torch.linalg.solve(matrix, h) + matrix.inverse()[:, :1]": PAIR,
    "torch.linalg.cholesky(h @ h.T + EYE) + h.cumsum(0).amax(1) + h.index_add(0, i[:N], h)[:, :N]": 3 * PAIR,
    "attend(h[None], (h @ B)[None], h[None]) + (h @ h.T).softmax(0) @ h": PAIR,
}


def compiled_like_eager(use, directory):
    program = function_from(PROGRAM.format(use=use), directory)
    points = torch.randn(2, COORDINATES, dtype=torch.float64)
    compiled = script(program, (points[:1],))
    with torch.no_grad():
        torch.testing.assert_close(compiled(points), program(points))
    assert_wholly_native(compiled, 1)
    return compiled


def shapes_of(primitives, compiled):
    """Without the dimension of the points, which is the one that is no constant."""
    shapes = re.findall(rf"float64\[(?:%\d+, )?([\d, ]+)\] = {primitives}", kernels(compiled)[0].program())
    return [[int(size) for size in shape.split(",")] for shape in shapes]


@pytest.mark.parametrize("use", USES)
def test_a_laplacian_is_eagers_and_stays_sparse(use, tmp_path):
    largest = max(map(math.prod, shapes_of("(?!view)", compiled_like_eager(use, tmp_path))))
    assert ONE / WIDTH < largest <= USES[use]


def test_a_mean_is_multiplied_once_and_the_gradient_takes_no_sweep_of_its_own(tmp_path):
    compiled = compiled_like_eager("torch.cat([h, h.mean(0).expand_as(h), h], 1) @ C", tmp_path)
    products = shapes_of("contract", compiled)
    assert max(map(math.prod, products)) == ONE
    # The one that goes back through C.
    assert products.count([ELECTRONS, 3 * WIDTH]) == 1
