"""Floats of 16 bits are worked out in float32, and rounded where eager rounds them."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import standalone
from machine_code import assert_wholly_native, backward_runs, check, compare, kernel_runs, script
from rule_tables import calls_in, check_library, check_table, program_of

each_dtype = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=["bfloat16", "float16"])

# x and y are 3 by 40, v is a row, n holds positions below 3, and m is a batch of images.
SUMS = """
    x @ y.T; F.linear(x, y, v[:3]); torch.addmm(v[:3], x, y.T, beta=2); v[:3].addmv(x, v); v @ v; x.inner(y)
    torch.einsum("ik,jk->ji", x, y); torch.einsum("abij,abjk->ki", m, m); x.sum(1, dtype=x.dtype)
    torch.baddbmm(m[0], m[1], m[0]); F.conv2d(m, m[..., :3, :3], v[:2], padding=1); F.avg_pool2d(m, 4)
    F.conv1d(m[:, :, 0], m[0, :, :1, :3], groups=3); F.adaptive_avg_pool2d(m, 2); F.max_pool2d(m, 3, 2, 1)
    F.conv_transpose2d(m, m[..., :2, :2].transpose(0, 1), v[:2]); linalg.cross(x[:, :3], y[:, :3])
"""
OTHERS = """
    F.scaled_dot_product_attention(m / 4, m / 4, m, is_causal=True); F.embedding(n, x); F.glu(x)
    F.scaled_dot_product_attention(m / 4, m / 4, m, m[0, 0].float()); x.softmax(1, torch.float32)
    F.layer_norm(x, (40,), v.float(), v.float()); F.rms_norm(x, (40,), v); F.group_norm(m, 3)
    F.batch_norm(m, v[:3], v[:3].abs()); x.float().log_softmax(1, x.dtype); F.cross_entropy(x, n); x.var(1)
    F.interpolate(m, 11, mode="bilinear"); F.interpolate(m, scale_factor=2); x.index_add(0, n, y)
    F.embedding_bag(n[None], x); F.huber_loss(x, y); F.fold(m[0], (2, 4), 1); x.renorm(2, 0, 1)
"""
# These are eager's to the last bit.
NUMBERS = """
    x + 0.3; x * 1e5; x / 0.3; 0.3 / x; x > 0.3; x < 1e5; x.add(y, alpha=0.3); x * y.float()[0, 0].div(3)
    F.hardshrink(x, 0.3); F.softshrink(x, 0.3); F.threshold(x, 0.3, 0.7); (x / 0).nan_to_num(); x % 0.3
    x.masked_fill(y > 0, torch.finfo(x.dtype).min); x + torch.finfo(x.dtype).eps; x.half() + y.bfloat16()
    x.float() * torch.finfo(x.dtype).tiny / torch.finfo(x.dtype).resolution; x.bfloat16().half().float()
    x + torch.arange(40, dtype=x.dtype); torch.cat([x.half(), y.bfloat16()]); (x * 30).char().to(x.dtype)
"""
REFUSED_BY_EAGER = """
    F.linear(x, y.float()); F.linear(x, y, v[:3].float()); x.bfloat16() @ y.half().T; F.avg_pool3d(m, 2)
    F.conv2d(m, m, v[:2].float()); F.layer_norm(x, (40,), v.float(), v); special.ndtri(x); linalg.vander(v)
    x.half().masked_fill(y > 0, -1e9); x.half().fill_(100000); F.hardtanh(x.half(), 0, 1e6)
    x[n.char()]; F.embedding(n.short(), x); x.index_select(0, n.char()); n.char().lerp(n.char(), 0.5)
"""
SHAPES = {"x": [3, 40], "y": [3, 40], "v": [40], "m": [2, 3, 8, 8]}


def arguments(dtype, make=torch.randn):
    return {name: make(shape).to(dtype) for name, shape in SHAPES.items()} | {"n": torch.tensor([2, 0, 2])}


def within(dtype, units):
    return {"rtol": units * torch.finfo(dtype).eps, "atol": units * torch.finfo(dtype).eps}


@each_dtype
@torch.no_grad()
def test_sums_are_rounded_once(dtype, tmp_path):
    """Those of whole numbers are exact in float32, in any order, and too large for 16 bits to hold."""
    given = arguments(dtype, lambda shape: torch.randint(-9, 30, shape))
    program = program_of(SUMS, given, tmp_path)
    compiled = script(program, tuple(given.values()))
    exact = program(*(one.float() if one.is_floating_point() else one for one in given.values()))
    for call, got, want in zip(calls_in(SUMS), compiled(*given.values()), exact, strict=True):
        assert got.dtype == dtype and got.equal(want.to(dtype)), call
    assert_wholly_native(compiled, 1)


@each_dtype
def test_values_and_strides(dtype, tmp_path):
    check_table(OTHERS, tmp_path, arguments(dtype), **within(dtype, 2))


@each_dtype
def test_numbers_and_settings(dtype, tmp_path):
    given = arguments(dtype)
    given["x"][0, :3] = torch.tensor([0.3, -0.3, 0])
    check_table(NUMBERS, tmp_path, given, rtol=0, atol=0)


def test_a_library(tmp_path):
    given = arguments(torch.float16)
    forms = {name: f"float16{shape}" for name, shape in SHAPES.items()} | {"n": "int64[3]"}
    check_library(OTHERS, tmp_path, forms, tuple(given.values()), **within(torch.float16, 2))


@torch.no_grad()
def test_eagers_errors_remain(tmp_path):
    given = arguments(torch.bfloat16)
    for call in calls_in(REFUSED_BY_EAGER):
        program = program_of(f"x.sin() + 1; {call}", given, tmp_path)
        with pytest.raises((RuntimeError, IndexError)):
            program(*given.values())
        compare(script(program, tuple(given.values())), program, tuple(given.values()), repeats=1)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2))
        self.encoder = nn.TransformerEncoderLayer(16, 2, 24, activation="gelu", batch_first=True)
        self.memory = nn.LSTM(16, 8, batch_first=True, bidirectional=True)
        self.head = nn.Linear(16, 5)

    def forward(self, images):
        return self.head(self.memory(self.encoder(self.stem(images).flatten(2).mT))[0]).softmax(-1)


@each_dtype
def test_a_model_is_one_kernel_and_keeps_its_weights_narrow(dtype, tmp_path):
    model = Mixture().eval().to(dtype)
    images = torch.randn(2, 3, 12, 12, dtype=dtype)
    freezes = dtype == torch.bfloat16
    check(model, (images.contiguous(memory_format=torch.channels_last),), freeze=freezes, **within(dtype, 2))
    form = str(dtype).removeprefix("torch.") + "[2,3,12,12]"
    library = standalone.build(model, [form], tmp_path, example=(images,))
    torch.testing.assert_close(library.run_host(images).to(dtype), model(images), **within(dtype, 2))
    assert library.description["weights_bytes"] < 3 * sum(one.numel() for one in model.parameters())


@each_dtype
def test_gradients(dtype):
    def program(x, weight, bias, mean):
        hidden = F.batch_norm(F.linear(x, weight, bias), mean, mean.exp()).tanh()
        return F.cross_entropy(F.layer_norm(hidden @ weight, (6,)), x.argmax(1))

    x, weight, bias = (torch.randn(shape).to(dtype).requires_grad_() for shape in [(5, 6), (4, 6), (4,)])
    given = (x, weight, bias, torch.randn(4).to(dtype))
    compiled = script(program, given)
    got, want = (torch.autograd.grad(one(*given), given[:3]) for one in (compiled, program))
    torch.testing.assert_close(got, want, **within(dtype, 4))
    assert (kernel_runs(compiled), backward_runs(compiled)) == (1, 1)


def test_a_saved_operand_that_is_overwritten_is_still_an_error():
    def program(x, weight):
        hidden = x * 2
        result = F.linear(hidden, weight)
        hidden.add_(1)
        return result.sum()

    given = tuple(torch.randn(2, 4, 4).half().requires_grad_())
    with pytest.raises(RuntimeError, match="inplace"):
        script(program, tuple(one.detach() for one in given))(*given).backward()


def test_a_default_dtype_of_16_bits():
    def program(x, n):
        return x * 0.3, n / 7, n * 0.3, torch.ones(5) + n.sqrt(), torch.tensor([0.3]) + x

    torch.set_default_dtype(torch.bfloat16)
    try:
        check(program, (torch.randn(5), torch.arange(300, 305)), rtol=0, atol=0)
    finally:
        torch.set_default_dtype(torch.float32)
