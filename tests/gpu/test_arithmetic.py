"""The scalars of codegen/gpu/expressions.cpp, at the edges of each dtype."""

import itertools
import math

import pytest
import torch

from devices import DEVICE
from machine_code import assert_same, assert_wholly_native, kernels, script

INTS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def edges_of(dtype):
    if dtype is torch.bool:
        return torch.tensor([False, True])
    if dtype in INTS:
        limits = torch.iinfo(dtype)
        return torch.tensor([limits.min, limits.min + 1, limits.max, -7, -1, 0, 1, 2, 5, 100]).to(dtype)
    limits = torch.finfo(dtype)
    special = [0.0, -0.0, math.inf, -math.inf, math.nan, limits.max, limits.tiny, limits.tiny / 4]
    return torch.tensor([*special, 0.5, -1.5, 2.5, 1 / 3, -100.25], dtype=torch.float64).to(dtype)


def pairs_of(dtype):
    return [x.to(DEVICE) for x in torch.cartesian_prod(edges_of(dtype), edges_of(dtype)).T.contiguous()]


@torch.no_grad()
def check(program, *arguments, **tolerance):
    compiled = script(program, arguments)
    assert_same(compiled(*arguments), program(*arguments), **tolerance)
    assert_wholly_native(compiled, 1)
    return compiled


@pytest.mark.parametrize("dtype", INTS)
def test_ints_wrap_around(dtype):
    def program(a, b):
        signs = (a < b, a <= b, a == b, a.abs(), -a, torch.maximum(a, b), torch.minimum(a, b))
        return a + b, a - b, a * b, a & b, a | b, a ^ b, ~a, a << (b & 7), a >> (b & 7), a // 3, a % 7, *signs

    check(program, *pairs_of(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_round_at_each_step(dtype):
    def program(a, b):
        whole = (a.floor(), a.ceil(), a.trunc(), a.round())
        order = (a < b, a != b, torch.maximum(a, b), torch.minimum(a, b), a.copysign(b))
        return a * b + a, a - b, a / b, *whole, *order

    check(program, *pairs_of(dtype), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_floats(dtype):
    def program(a, b):
        turns = (
            a.sin(),
            a.cos(),
            a.tan(),
            a.asin(),
            a.acos(),
            a.atan(),
            a.atan2(b),
            a.sinh(),
            a.cosh(),
            a.tanh(),
        )
        return a.sqrt(), a.exp(), a.expm1(), a.log(), a.log1p(), a.log2(), a.log10(), a.erf(), a**b, *turns

    check(program, *pairs_of(dtype))


@pytest.mark.parametrize("dtype", [torch.bool, *INTS, *FLOATS])
def test_casts(dtype):
    def program(x, fitting):
        ints = (fitting.byte(), fitting.char(), fitting.short(), fitting.int(), fitting.long())
        return x == x, x.bool(), x.half(), x.bfloat16(), x.float(), x.double(), *ints

    x = edges_of(dtype)
    fitting = x[(x >= 0) & (x < 127)] if dtype in FLOATS else x
    check(program, x.to(DEVICE), fitting.to(DEVICE), rtol=0, atol=0)


def test_constants_keep_their_bits():
    def program(x):
        values = (math.inf, -math.inf, math.nan, -0.0, 1e-45, -1e-320, 0.1, 3e38)
        return [torch.where(x > 0, x, value) for value in values], (x > 0).long() * -(2**63), -(x * -2.0)

    for dtype in FLOATS[2:]:
        check(program, torch.tensor([-1, 1], dtype=dtype).to(DEVICE), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.bool, *INTS, *FLOATS])
def test_elements_reach_the_host_in_one_wait(dtype):
    def program(x):
        return x[0].item(), x.flip(0)[0].item(), x.clone()

    for pair in itertools.pairwise(edges_of(dtype)):
        compiled = check(program, torch.stack(pair).to(DEVICE), rtol=0, atol=0)
        assert kernels(compiled)[0].waits == 1
