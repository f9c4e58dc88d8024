"""Each formula of src/operators/rows/pointwise.def beside eager's operator: values and derivatives."""

import math
import re

import pytest
import torch

from machine_code import backward_runs, check, function_from, script
from programs import ROOT

#: A call of each formula, on floats. tests/autodiff/test_operators.py has more on kinks and extremes.
SMOOTH = """
    x.neg(); x.abs(); x.square(); x.reciprocal(); x.sqrt(); x.rsqrt(); x.frac(); x.addcmul(x, y, value=2)
    x.copysign(y); x.maximum(y); x.minimum(y); x.exp(); x.expm1(); x.log(); x.log1p(); x.log2(); x.log10()
    x.erf(); x.sin(); x.cos(); x.tan(); x.asin(); x.acos(); x.atan(); x.atan2(y); x.sinh(); x.cosh(); x.tanh()
    x.sigmoid(); torch.ops.aten.log_sigmoid(x); x.relu(); F.relu6(x); F.hardtanh(x); F.hardtanh(x, -0.3, 2)
    F.hardsigmoid(x); F.hardswish(x); F.leaky_relu(x); F.silu(x); F.mish(x); F.softplus(x)
    F.softplus(x, 2, 1); F.elu(x); F.elu(x, 0.5); F.selu(x); x.addcdiv(x, y, value=2); x.deg2rad()
    x.rad2deg(); x.ldexp(y); x.fmax(y); x.fmin(y); x.exp2(); x.logaddexp2(y); x.xlogy(y); x.asinh(); x.acosh()
    x.atanh(); x.erfc(); x.erfinv(); x.lgamma(); (x + 0.25).digamma(); x.i0(); x.sinc(); F.hardshrink(x)
    F.threshold(x, 0.3, 2); torch.special.xlog1py(x, y); torch.special.erfcx(x); torch.special.ndtr(x)
    torch.special.log_ndtr(x); torch.special.ndtri(x); torch.special.i0e(x); torch.special.i1(x)
    torch.special.i1e(x); torch.special.entr(x)
"""
#: Those whose derivative is zero, is not fused, or does not exist.
OTHERS = """
    x.sign(); x.floor(); x.ceil(); x.trunc(); x.round(); x.sgn(); x.isnan(); x.eq(y); x.ne(y); x.lt(y)
    x.le(y); x.gt(y); x.ge(y); x.logical_and(y); x.logical_or(y); x.logical_xor(y); x.logical_not()
    (x > 0).bitwise_and(y > 0); (x > 0).bitwise_or(y > 0); (x > 0).bitwise_xor(y > 0); (x > 0).bitwise_not()
    x.angle(); x.heaviside(y); x.isposinf(); x.isneginf(); x.signbit(); (x > 0).int().bitwise_left_shift(3)
    (x > 0).int().bitwise_right_shift(1)
"""
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-30, 30.0, -100.0, math.inf, -math.inf, math.nan]
AT_ONCE = 22


def in_groups(text):
    calls = re.split(r"; |\n +", text.strip())
    return [calls[first : first + AT_ONCE] for first in range(0, len(calls), AT_ONCE)]


def test_every_formula_is_here():
    names = re.findall(r'^FORMULA\w*\("(\w+)', (ROOT / "src/operators/rows/pointwise.def").read_text(), re.M)
    assert len(names) > 50
    assert set(names) <= set(re.findall(r"\w+", (SMOOTH + OTHERS).replace("special.", "special_")))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_special_values(dtype, tmp_path):
    values = torch.tensor(SPECIAL, dtype=dtype)
    for calls in in_groups(SMOOTH) + in_groups(OTHERS):
        check(
            function_from(f"def program(x, y):\n    return {', '.join(calls)}\n", tmp_path),
            (values[:, None], values),
        )


@pytest.mark.parametrize("calls", in_groups(SMOOTH), ids=lambda calls: calls[0])
def test_gradients(calls, tmp_path):
    """Each call has a row of its own in `xs` and `ys`, so that its gradient is seen apart."""
    lines = [f"    x, y = xs[{i}], ys[{i}]\n    r{i} = {call}\n" for i, call in enumerate(calls)]
    results = ", ".join(f"r{i}" for i in range(len(calls)))
    program = function_from(
        f"def program(xs, ys):\n{''.join(lines)}    return torch.stack([{results}])\n", tmp_path
    )
    points = torch.tensor([-40.0, -4.0, -0.7, -0.2, 0.0, 0.1, 0.6, 2.5, 7.0], dtype=torch.float64)
    xs, ys = (one.repeat(len(calls), 1).requires_grad_() for one in (points, points.roll(2)))
    compiled = script(program, (xs, ys))
    got, want = (
        torch.autograd.grad(one(xs, ys).sum(), (xs, ys), materialize_grads=True)
        for one in (compiled, program)
    )
    # At 40 a slope is far below the usual tolerance, and must still have its digits.
    for ours, eagers in zip(got, want, strict=True):
        torch.testing.assert_close(ours, eagers, equal_nan=True, rtol=1e-6, atol=1e-30)
    assert backward_runs(compiled) == 1
