"""Every primitive's rules, in machine code, against finite differences in float64, to second order."""

import re

import pytest
import torch

from machine_code import assert_wholly_native, function_from, script
from programs import ROOT

FUNCTIONS = "Sqrt Exp Expm1 Log Log1p Log2 Log10 Erf Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh"
PICKS = "torch.arange(4) * 2 % 3"
# For each primitive, a use of it. x and y are 3 by 3, with elements between 0.2 and 0.8.
USES = {
    "Cast": "x.float().double() * 0 + x * y",
    "Where": "torch.where(x > y, x * x, y * x)",
    "Neg": "-x * y",
    "Abs": "(x - 0.5).abs() * y",
    "Floor": "(4 * x).floor() * y * x",
    "Ceil": "(4 * x).ceil() * y * x",
    "Trunc": "(4 * x).trunc() * y * x",
    "Round": "(4 * x).round() * y * x",
    "Add": "(x + y[0]) ** 2",
    "Sub": "(x[0, 0] - y) ** 2",
    "Mul": "x * y * y[1, 2]",
    "Div": "x / y + y / x[0, 1]",
    "Max": "torch.maximum(x, y) ** 2",
    "Min": "torch.minimum(x, y) ** 2",
    "CopySign": "torch.copysign(x * x, y - 0.5)",
    "Pow": "x**y + y**2.5",
    "Atan2": "torch.atan2(x, y)",
    "Logistic": "x.sigmoid() * y",
    "Softplus": "F.softplus(x * y)",
    **{name: f"(x * y).{name.lower()}()" for name in FUNCTIONS.split()},
    "View": "x.T.flip(0)[1:, ::2] * y.diagonal()[1:].expand(2, 2) * x[2, 1]",
    "Reshape": "x.T.reshape(9) * y.view(9)",
    "Gather": f"x[{PICKS}] * y[0]",
    "Concat": "torch.cat([x * y, y[:1], x]) ** 2",
    "Update": "written(x, y) ** 2",
    "Scatter": f"x.index_add(0, ({PICKS})[1:], y * y) * overwritten(x, y)",
    "Reduce": "(x * y).sum() ** 2 + x.amax() * y.amin(0)",
    "Scan": "(x * y).cumsum(1) ** 2",
    "Contract": (
        "x @ y @ (x.view(3, 3, 1) @ y.view(3, 1, 3)) * F.conv2d(x[None], y[None, None, 1:], padding=1)[:, 1:]"
        " + F.conv_transpose1d(x, y[:, None], stride=2, groups=3)[:, 2:5]"
    ),
    "Recur": "(x * y).cumprod(1)",
    "Fourier": "torch.fft.irfft(torch.fft.fft(torch.complex(x, y)) ** 2)",
    "Substitute": "torch.linalg.solve_triangular(x + torch.eye(3), y, upper=False)",
    "Lu": "torch.linalg.lu_factor(x + 2 * torch.eye(3).roll(1, 0))[0] * y",
    "Inverse": "torch.linalg.solve(x + 2 * torch.eye(3).roll(1, 0), y) + (y + 2 * torch.eye(3)).inverse()",
    "LogDeterminant": "torch.linalg.slogdet(x * y - 2 * torch.eye(3).roll(1, 0)).logabsdet * y",
    "Cholesky": "torch.linalg.cholesky(x @ x.T + torch.eye(3)) * y",
    "RoughErf": "F.gelu(x.float()).double() * 0 + F.gelu(x * y)",
    "Track": "x * y",
    "Row": "torch.vmap(lambda a, b: (a * b).sum() * x @ a)(x, y)",
}
#: They have no float operand or result, their derivative is left to eager, or only inference uses them.
WITHOUT_RULES = (
    "Not And Or Xor ShiftLeft ShiftRight Nibble MulAdd Rem Attend Decay Sort Bucket Reflect Rotate Item"
)

PROGRAM = """
def written(x, y):
    z = x.clone()
    z[1:, 1] = y[0, :2] * y[1, 1:]
    return z

def overwritten(x, y):
    z = x.clone()
    z[torch.arange(2) * 2] = y[:2] * y[1:]
    return z

def f(both):
    x, y = both
    value = {use}
    return (value.flatten() * (1 + torch.arange(value.numel()))).sum()

def program(both, direction):
    if direction is None:
        return f(both)
    along = lambda g: lambda point: torch.func.jvp(g, (point,), (direction,))[1]
    gradient = torch.func.grad(f)
    hessian = torch.func.hessian(f)(both).view(18, 18)
    backwards_twice = torch.func.grad(lambda point: (gradient(point) * direction).sum())(both)
    parts = hessian.diagonal().clone(), hessian.trace()
    return gradient(both), along(f)(both), hessian, backwards_twice, *parts
"""


def test_the_table_names_every_primitive_that_has_a_derivative():
    table = (ROOT / "src/primitives/primitives.def").read_text()
    names = re.findall(r'^PRIM\((\w+), "\w+", (?:Pointwise|Movement|Whole|Transform)', table, re.MULTILINE)
    assert set(names) == {*USES, *WITHOUT_RULES.split()}


@pytest.mark.parametrize("primitive", USES)
@torch.no_grad()
def test_derivatives_match_finite_differences(primitive, tmp_path):
    program = function_from(PROGRAM.format(use=USES[primitive]), tmp_path)
    torch.manual_seed(0)
    # Far from each other and from every kink.
    point = (0.21 + torch.randperm(18, dtype=torch.float64) * 0.0331).view(2, 3, 3)
    direction = torch.randn_like(point)
    steps = torch.eye(18, dtype=torch.float64).view(18, 2, 3, 3) * 1e-4

    def slopes(at):
        return torch.stack([program(at + step, None) - program(at - step, None) for step in steps]) / 2e-4

    gradient = slopes(point)
    hessian = torch.stack([slopes(point + step) - slopes(point - step) for step in steps]) / 2e-4
    flat = direction.flatten()
    want = (
        gradient.view_as(point),
        gradient @ flat,
        hessian,
        (hessian @ flat).view_as(point),
        hessian.diag(),
        hessian.trace(),
    )

    compiled = script(program, (point, direction))
    torch.testing.assert_close(compiled(point, direction), want, rtol=1e-4, atol=1e-3)
    assert_wholly_native(compiled, 1)
