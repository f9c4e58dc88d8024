import pytest
import torch
from torch.autograd import forward_ad

import machine_code
import rushlight
from oracle import check


def slope(x, direction):
    outside = forward_ad.unpack_dual(x).tangent
    with forward_ad.dual_level():
        y = (forward_ad.make_dual(x.sin(), direction) * x).softmax(-1)
        with forward_ad._set_fwd_grad_enabled(False):
            flat = forward_ad.unpack_dual(y * 2).tangent
        primal, tangent = forward_ad.unpack_dual(y)
    return primal * 1, tangent * 2, outside, flat, forward_ad.unpack_dual(y).tangent


def test_tangents_exist_only_inside_the_level():
    calls = [
        (torch.randn(3), torch.ones(3)),
        (torch.randn(2, 4), torch.randn(2, 4)),
        (torch.ones(2), torch.ones(3)),
    ]
    check(slope, *calls)
    with torch.no_grad():
        machine_code.compare(machine_code.script(slope, calls[0]), slope, calls[1])


def test_the_level_may_be_the_callers():
    compiled = rushlight.script(
        lambda x: forward_ad.unpack_dual(forward_ad.make_dual(x, x + 1).square()).tangent
    )
    x = torch.randn(3)
    with forward_ad.dual_level():
        torch.testing.assert_close(compiled(x), 2 * x * (x + 1))
    with pytest.raises(RuntimeError, match="no level exists"):
        compiled(x)


def test_a_broken_assumption_closes_the_level():
    def partly(x):
        with forward_ad.dual_level():
            return eval("x") if x.sum() < 0 else x

    compiled = rushlight.script(partly, torch.ones(2))
    with pytest.raises(rushlight.CompileError):
        compiled(-torch.ones(2))
    with forward_ad.dual_level() as level:
        assert level == 0
