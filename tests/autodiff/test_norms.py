"""Where torch's derivative of a norm is not the true one, compiled code still gives torch's."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd.functional import hessian

from machine_code import assert_same, assert_wholly_native, check, observe, script

NORMS = {
    "layer": lambda x, w: F.layer_norm(x, (3,), w),
    "instance": lambda x, w: F.instance_norm(x.view(1, 1, 3), weight=w[:1]),
    "group": lambda x, w: F.group_norm(x.view(1, 3), 1, w),
    "rms": lambda x, w: F.rms_norm(x, (3,), w),
    "batch": lambda x, w: F.batch_norm(x.view(1, 3), torch.zeros_like(w), torch.ones_like(w), w),
}


def arguments():
    torch.manual_seed(0)
    return torch.randn(3, dtype=torch.float64), torch.randn(3, dtype=torch.float64)


@pytest.mark.parametrize("name", NORMS)
def test_the_gradient_of_a_laplacian(name):
    norm = NORMS[name]

    def laplacian(x, w):
        return hessian(lambda p: norm(p * w, w).sin().sum(), x, create_graph=True).trace()

    x, w = arguments()
    compiled = script(laplacian, (x, w.requires_grad_()))
    got, want = (observe(lambda f=f: torch.autograd.grad(f(x, w), w), ())[0] for f in (compiled, laplacian))
    assert_same(got, want)
    assert_wholly_native(compiled, 1)


@pytest.mark.parametrize("name", NORMS)
def test_a_hessian_by_the_input_and_the_weight(name):
    norm = NORMS[name]

    def program(x, w):
        return torch.func.hessian(lambda x, w: norm(x, w).sin().sum(), argnums=(0, 1))(x, w)

    torch.testing.assert_close(script(program, arguments())(*arguments()), program(*arguments()))


@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("name", NORMS)
def test_a_derivative_of_a_forward_one(name, outer):
    norm = NORMS[name]

    def program(x, w):
        return outer(torch.func.jacfwd(lambda p: norm(p, w).sin().sum()))(x)

    torch.testing.assert_close(script(program, arguments())(*arguments()), program(*arguments()))


def test_a_third_derivative_inside_a_region():
    def program(x, w):
        first = torch.func.grad(lambda p: F.layer_norm(p, (3,), w).sin().sum())
        second = torch.func.grad(lambda p: first(p).square().sum())
        return torch.func.grad(lambda p: second(p).sin().sum())(x)

    torch.testing.assert_close(script(program, arguments())(*arguments()), program(*arguments()))


def test_a_hessian_by_the_input_alone_is_machine_code():
    check(
        lambda x, w: torch.func.hessian(lambda p: F.layer_norm(p, (3,), w).sin().sum())(x).trace(),
        arguments(),
    )


@pytest.mark.parametrize("mode", ["off", "always"])
def test_a_batch_of_hessians(mode):
    def program(points, w):
        return torch.vmap(torch.func.hessian(lambda p: F.layer_norm(p * w, (3,), w).sin().sum()))(points)

    given = torch.randn(5, 3, dtype=torch.float64), arguments()[1]
    torch.testing.assert_close(script(program, given, mode=mode)(*given), program(*given))
