"""Products whose weights stay narrow. Each is compared with eager, and the schedule says how it was done."""

import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from machine_code import VECTORS, check, kernels
from programs import opt

OPS = torch.ops.rushlight
HAS_BFLOAT16_DOTS = {"avx512_bf16", "AuthenticAMD"} <= set(Path("/proc/cpuinfo").read_text().split())


def codes_of(*shape, dtype=torch.int8):
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1, shape, dtype=dtype)


def plain(x):
    return x


def in_rows(x):
    return OPS.round_rows(x)


def in_seven_bits(x):
    return OPS.round_to_steps(x, 0.03125, 0, 127)


def in_eight_bits(x):
    return OPS.round_to_steps(x, 0.0078125, 0, 255)


def in_signed_steps(x):
    return OPS.round_to_steps(x, 0.03125, -127, 127)


class Layer(nn.Module):
    def __init__(self, rounding, codes, blocks=1, apply=F.linear):
        super().__init__()
        self.rounding, self.apply_weight = rounding, apply
        self.register_buffer("codes", codes)
        scales = torch.rand(len(codes), *[1] * (codes.dim() - 2), blocks) / 128
        self.register_buffer("scales", scales.bfloat16() if blocks > 1 else scales)
        self.register_buffer("bias", torch.randn(len(codes)))

    def forward(self, x):
        weight = OPS.dequantize(self.codes, self.scales)
        return self.apply_weight(self.rounding(x), weight, self.bias).relu()


def ways(model, *shapes, vectors="", freeze=True, dtype=torch.float32, **tolerance):
    """How the model's products are done, in all its kernels. Nothing may be stored as wide weights."""
    calls = [(torch.randn(shape, dtype=dtype),) for shape in shapes]
    tolerance = tolerance or {"atol": 1e-4, "rtol": 1e-4}
    compiled = check(model.eval(), *calls, vectors=vectors, freeze=freeze, **tolerance)
    found = set()
    for kernel in kernels(compiled):
        schedule = opt(kernel.program(), "--stop-after", "schedule")
        found |= set(re.findall(r"widens|dots=\w+(?: nibbles)?", schedule)) or {"floats"}
    return found


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize(
    ("rounding", "dtype", "blocks", "way"),
    [
        (plain, torch.int8, 1, "widens"),
        (plain, torch.int8, 3, "widens"),
        (plain, torch.uint8, 3, "widens"),
        (in_rows, torch.int8, 1, "dots=pairs"),
        (in_rows, torch.int8, 3, "dots=pairs"),
        (in_rows, torch.uint8, 3, "dots=pairs nibbles"),
        (in_signed_steps, torch.int8, 1, "dots=pairs"),
        (in_seven_bits, torch.int8, 1, "dots=quads"),
        (in_seven_bits, torch.uint8, 3, "dots=quads nibbles"),
        (in_eight_bits, torch.int8, 1, "dots=unsigned_quads"),
    ],
)
def test_linear_layers(rounding, dtype, blocks, way, vectors):
    model = Layer(rounding, codes_of(83, 96 if dtype == torch.int8 else 48, dtype=dtype), blocks)
    assert ways(model, (1, 96), (2, 19, 96), vectors=vectors) == {way}


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_weights_that_are_not_frozen_are_widened(dtype, rows):
    model = Layer(in_rows, codes_of(70, 64, dtype=dtype), 2)
    assert ways(model, (rows, 64 if dtype == torch.int8 else 128), freeze=False) == {"widens"}


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize(("dtype", "blocks"), [(torch.int8, 1), (torch.uint8, 75)])
def test_many_rows_share_their_unpacked_words(dtype, blocks, vectors):
    model = Layer(in_rows, codes_of(70, 4800 if dtype == torch.int8 else 2400, dtype=dtype), blocks).eval()
    compiled = check(model, (torch.randn(61, 4800),), freeze=True, vectors=vectors, atol=1e-3, rtol=1e-4)
    assert re.search("unpacks.* chunk=", opt(kernels(compiled)[0].program(), "--stop-after", "schedule"))


@pytest.mark.parametrize("terms", [7, 30])
def test_terms_that_make_no_whole_words_are_widened(terms):
    assert ways(Layer(in_rows, codes_of(20, terms)), (5, terms)) == {"widens"}


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize("terms", [2048, 4 * 521])
def test_the_largest_codes_do_not_overflow(terms, vectors):
    model = Layer(in_rows, torch.full((24, terms), -128, dtype=torch.int8)).eval()
    x = -torch.ones(7, terms)
    check(model, (x,), freeze=True, vectors=vectors, rtol=1e-4, atol=0)
    model.scales.neg_()
    for model.rounding in (in_seven_bits, in_eight_bits):
        check(model, (-100 * x,), freeze=True, vectors=vectors, rtol=1e-4, atol=0)


def test_a_row_that_is_not_finite_stays_so():
    x = torch.randn(4, 64)
    x[1, 3], x[2, 5], x[3] = torch.nan, torch.inf, 0
    check(Layer(in_rows, codes_of(16, 64)).eval(), (x,), freeze=True, atol=1e-4, rtol=1e-4)


def convolution(**options):
    return lambda x, weight, bias: F.conv2d(x, weight.permute(0, 3, 1, 2), bias, **options)


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize(
    ("rounding", "codes", "options", "way"),
    [
        (in_seven_bits, (40, 3, 3, 16), {"padding": 1}, "dots=quads"),
        (in_seven_bits, (40, 1, 1, 16), {"stride": 2}, "dots=quads"),
        (in_seven_bits, (40, 3, 3, 8), {"groups": 2, "dilation": 2}, "dots=quads"),
        (in_signed_steps, (24, 3, 3, 16), {"padding": 1, "stride": 2}, "dots=pairs"),
        (in_seven_bits, (16, 3, 3, 1), {"groups": 16, "padding": 1}, "widens"),
        (plain, (24, 3, 3, 16), {"padding": 1}, "widens"),
    ],
)
def test_convolutions(rounding, codes, options, way, vectors):
    model = Layer(rounding, codes_of(*codes), apply=convolution(**options))
    assert ways(model, (2, 16, 13, 11), vectors=vectors) == {way}


class Shifted(nn.Module):
    """A formula that is nobody's operator, with a zero for each block."""

    def __init__(self):
        super().__init__()
        self.register_buffer("codes", codes_of(48, 4, 32, dtype=torch.uint8))
        self.register_buffer("zeros", torch.rand(48, 4, 1) * 255)
        self.register_buffer("scales", torch.rand(48, 4, 1) / 128)

    def forward(self, x):
        return x @ ((self.codes.float() - self.zeros) * self.scales).view(48, 128).T


@pytest.mark.parametrize("rows", [1, 20])
def test_any_cheap_formula_is_worked_out_in_registers(rows):
    assert ways(Shifted(), (rows, 128), freeze=False) == {"widens"}


class Repeated(nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.register_buffer("weight", weight)

    def forward(self, x):
        total = F.linear(x, self.weight)
        for turn in range(len(x) // 10):
            total = torch.maximum(total, F.linear(x - turn, self.weight))
        return total


@pytest.mark.skipif(not HAS_BFLOAT16_DOTS, reason="it is for processors whose product of pairs is fast")
@pytest.mark.parametrize(
    ("cut", "way"),
    [
        (lambda flat: flat[:6720].view(70, 96), "dots=bfloat16_pairs"),
        (lambda flat: flat[1:6861].view(70, 98)[:, :96], "dots=bfloat16_pairs"),
        (lambda flat: flat[:6790].view(70, 97)[:, :96], "widens"),
        (lambda flat: flat[:6720].view(96, 70).T, "widens"),
    ],
)
def test_bfloat16_that_is_not_frozen_is_packed_if_it_lies_in_pairs(cut, way):
    model = Repeated(cut(torch.randn(7000).bfloat16() / 8))
    assert ways(model, (37, 96), freeze=False, dtype=torch.bfloat16, atol=0.01, rtol=0.01) == {way}


def test_frozen_bfloat16_is_multiplied_in_pairs_where_that_is_fast():
    model = nn.Sequential(nn.Linear(96, 82), nn.GELU(), nn.Linear(82, 19)).bfloat16()
    found = ways(model, (1, 96), (2, 19, 96), dtype=torch.bfloat16, atol=0.01, rtol=0.01)
    assert found == {"dots=bfloat16_pairs" if HAS_BFLOAT16_DOTS else "widens"}
