"""The error bounds of the vector maths, for each kind of vector."""

import math

import pytest
import torch
import torch.nn.functional as F

from codegen.functions import UNITS_IN_LAST_PLACE, exact_cases, samples, worst_error
from machine_code import VECTORS, assert_wholly_native, check, script

DTYPES = [torch.float32, torch.float64]


def natively(name, operands, vectors):
    function = getattr(torch, name)
    compiled = script(lambda *operands: function(*operands), operands, vectors=vectors)
    result = compiled(*operands)
    assert_wholly_native(compiled, 1)
    return result


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UNITS_IN_LAST_PLACE)
def test_error_bound(name, dtype, vectors):
    operands = samples(name, dtype, 2000 if (name, dtype) == ("erf", torch.float64) else 5000)
    assert worst_error(name, operands, natively(name, operands, vectors)) <= UNITS_IN_LAST_PLACE[name]


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_results_are_exact(dtype, vectors):
    for name, (*operands, want) in exact_cases(dtype).items():
        assert torch.equal(natively(name, tuple(operands), vectors), want), name


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_huge_angle_leaves_its_neighbours_alone(dtype, vectors):
    x = torch.randn(1000, dtype=dtype) * 100
    among_huge = torch.stack([x, x * 1e25], 1).flatten()
    assert torch.equal(natively("sin", (among_huge,), vectors)[::2], natively("sin", (x,), vectors))


@pytest.mark.parametrize("vectors", VECTORS)
def test_gelu_is_as_accurate_as_eagers(vectors):
    x = torch.linspace(-12, 12, 1_000_001)
    compiled, exact = script(lambda x: F.gelu(x), (x,), vectors=vectors), F.gelu(x.double())
    assert ((compiled(x) - exact).abs() <= 3e-7 * x.abs()).all()
    assert_wholly_native(compiled, 1)


@pytest.mark.parametrize("vectors", VECTORS)
def test_products_are_rounded_before_they_are_added(vectors):
    check(
        lambda x, y, z: x * y - z,
        (x := torch.randn(100), y := torch.randn(100), x * y),
        vectors=vectors,
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize("vectors", VECTORS)
def test_every_length_and_stride(vectors):
    def program(x):
        return x.sin() * 2, (x > 0) | (x < -1), x.sum(), x.amax(), x.double().cos(), torch.stack([x, -x], 1)

    calls = [(torch.randn(n * stride)[::stride],) for stride in (1, 3, 7) for n in (2, 15, 16, 17, 64, 131)]
    check(program, *calls, vectors=vectors, rtol=1e-5, atol=1e-5)


EXACT_STEPS = [
    torch.abs,
    torch.neg,
    torch.relu,
    torch.sign,
    torch.floor,
    torch.reciprocal,
    lambda x: x.clamp(max=0),
    lambda x: x.abs() * (x - 1).abs(),
    lambda x: torch.maximum(x, -x),
    lambda x: torch.where((x > 0) | x.isnan(), x, 0),
    lambda x: torch.where(x <= 0, 0 - x, x),
    lambda x: torch.where(x.isinf() | (x < 0), 1, x),
]


@pytest.mark.parametrize("first", range(len(EXACT_STEPS)))
def test_llvm_folds_signs_and_comparisons_soundly(first):
    def program(x):
        return [second(EXACT_STEPS[first](x)) for second in EXACT_STEPS]

    x = torch.tensor([-2.5, -1, -1e-40, -0.0, 0, 1e-40, 0.5, 3, math.inf, -math.inf, math.nan] * 3)
    compiled = script(program, (x,))
    torch.testing.assert_close(compiled(x), program(x), rtol=0, atol=0, equal_nan=True)
    assert_wholly_native(compiled, 1)
