"""The three operators of quantised programs, in the interpreter and in machine code."""

import pytest
import torch

from machine_code import backward_runs, check, script

dequantize = torch.ops.rushlight.dequantize
round_rows = torch.ops.rushlight.round_rows
round_to_steps = torch.ops.rushlight.round_to_steps
EXACT = {"rtol": 0, "atol": 0}


def test_bytes_are_scaled_by_their_blocks():
    codes = torch.tensor([[1, -2, 127, -128], [0, 3, 4, 5]], dtype=torch.int8)
    assert dequantize(codes, torch.tensor([[1.0, 0.5], [2.0, -1.0]])).tolist() == [
        [1, -2, 63.5, -64],
        [0, 6, -4, -5],
    ]
    assert dequantize(codes, torch.tensor([2.0], dtype=torch.bfloat16)).equal(codes * 2.0)


def test_a_byte_has_an_element_of_each_half_of_its_block():
    codes = torch.tensor([0x21, 0x8F, 0x70, 0x09], dtype=torch.uint8)
    assert dequantize(codes, torch.tensor([1.0, 10.0])).tolist() == [1, -1, 2, -8, 0, -70, 70, 0]


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_machine_code_dequantizes_alike(dtype):
    def codes(*shape):
        return torch.randint(256, shape).to(dtype)

    check(
        lambda codes, scales: dequantize(codes, scales) + 1,
        (codes(5, 96), torch.randn(5, 3).bfloat16()),
        (codes(4, 3, 10), torch.randn(4, 1, 1)),
    )


def test_rows_are_rounded_to_16_bits():
    x = torch.randn(6, 50) * torch.tensor([1, 1e-30, 1e30, 0, 1e-44, 5])[:, None]
    step = (x.abs().amax(-1, keepdim=True) / 32512).clamp_min(torch.finfo().tiny)
    assert ((round_rows(x) - x).abs() <= 0.51 * step).all() and not round_rows(x).equal(x)
    assert round_rows(x.bfloat16()).dtype == torch.float32
    check(lambda x: round_rows(x) * 2, (x,), (x[:, :7].bfloat16(),), **EXACT)


@pytest.mark.parametrize(("low", "high"), [(0, 127), (-100, 155)])
def test_steps_are_clamped(low, high):
    x = torch.cat([torch.randn(500) * 20, torch.tensor([0.125, 0.375, torch.inf, -torch.inf, torch.nan])])
    assert round_to_steps(x, 0.25, low, high).equal((x * 4).round().clamp(low, high).nan_to_num() / 4)
    check(lambda x: round_to_steps(x, 0.173, low, high) * 2, (x,), **EXACT)


def test_derivatives_pass_straight_through():
    def program(x):
        return round_rows(x).sin() + round_to_steps(x, 0.1, 0, 127)

    x = torch.randn(4, 9, requires_grad=True)
    slope = round_rows(x).cos().detach() + 1
    compiled = script(program, (x,))
    for function in (program, compiled):
        torch.testing.assert_close(torch.autograd.grad(function(x).sum(), x)[0], slope)
    assert backward_runs(compiled) == 1
    torch.testing.assert_close(torch.func.jvp(program, (x,), (torch.ones_like(x),))[1], slope)
    torch.testing.assert_close(torch.vmap(torch.func.grad(lambda row: program(row).sum()))(x), slope)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dequantize(torch.ones(4), torch.ones(1)), "must be int8 or uint8"),
        (lambda: dequantize(torch.ones(4, dtype=torch.int8), torch.ones(3)), "do not divide"),
        (lambda: round_rows(torch.ones(4, dtype=torch.int64)), "takes floats"),
        (lambda: round_to_steps(torch.ones(4), 0.0, 0, 127), "must be positive"),
        (lambda: round_to_steps(torch.ones(4), 1.0, 1, 127), "must hold 0"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
