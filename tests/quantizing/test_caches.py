"""A quantised decoder rounds its cache to float16, and machine code keeps it in that."""

import copy
import os
from unittest import mock

import pytest
import torch
from torch import nn

import decoders
import rushlight
from machine_code import assert_same, check, compare, kernels
from standalone import LibraryError, build

round_to_half = torch.ops.rushlight.round_to_half
CLOSE = {"atol": 3e-3, "rtol": 3e-3}


@pytest.fixture(autouse=True)
def no_grad():
    with torch.no_grad():
        yield


def quantized(model, example, mode="always", precision="int8", **options):
    with mock.patch.dict(os.environ, RUSHLIGHT_NATIVE=mode):
        return rushlight.quantize(rushlight.script(copy.deepcopy(model), example), precision, **options)


def roundings(module):
    return str(module.inlined_graph).count("round_to_half")


def tokens(length, batch=1):
    return torch.randint(decoders.WORDS, (batch, length))


def appends_in_halves(module):
    return sum(
        one.appends_in_place
        for one in kernels(module)
        if any("float16" in line and line.endswith("extends") for line in one.program().splitlines())
    )


class Scorer(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.step = decoders.Step(attend)

    def forward(self, prompt, answer):
        total, cache = self.step(prompt)
        for i in range(answer.shape[1]):
            logits, cache = self.step(answer[:, i : i + 1], cache)
            total = total / 2 + logits
        return total


@pytest.mark.parametrize("attend", [decoders.grouped, decoders.as_written])
def test_a_cache_grows_in_place_in_16_bits(attend):
    model, given = Scorer(attend).eval(), (tokens(5, 2), tokens(40, 2))
    native, reference = (quantized(model, given, mode) for mode in ("always", "off"))
    assert_same(native(*given), reference(*given), **CLOSE)
    assert appends_in_halves(native) >= 4 * 34, rushlight.explain(native)
    line = rushlight.quantization_report(native)[-1]
    assert (line.name, line.precision) == ("kv_cache", "float16")


def test_a_caller_sees_float32_that_is_rounded():
    model = decoders.Step(decoders.interleaved).eval()
    token, cache = tokens(1), model(tokens(5))[1]
    native = quantized(model, (token, cache))
    for _ in range(3):
        want, cache = model(token, cache)[1], native(token, cache)[1]
        assert_same(cache, want, atol=0.05, rtol=0.05)
        assert all(x.is_contiguous() and x.equal(x.half().float()) for pair in cache for x in pair)


def test_a_library_keeps_it_in_16_bits_too(tmp_path):
    class Decoder(decoders.Loop):
        def forward(self, prompt):
            logits, cache = self.step(prompt)
            left = prompt[0, 0]
            while left > 0:
                logits, cache = self.step(left.view(1, 1), cache)
                left = left - 1
            return logits

    capacity, given = 100_000, torch.tensor([[20, 4, 8, 15, 16]])
    module = quantized(Decoder(layers=1).eval(), (given,), "off")
    library = build(module, ["int64[1,5]"], tmp_path, capacity=capacity)
    with library.start() as model:
        assert_same(model(given), module(given), **CLOSE)
    keys = 2 * decoders.KEY_HEADS * decoders.DEPTH * capacity
    assert 2 * keys < library.description["workspace_bytes"] < 3 * keys


def test_keep_and_floats_of_16_bits_leave_it_alone():
    model, example = decoders.Loop().eval(), (tokens(5), 3)
    assert roundings(quantized(model, example)) == 4
    assert roundings(quantized(model, example, keep=["step.layers.0"])) == 2
    assert roundings(quantized(model, example, keep=["kv_cache"])) == 0
    assert roundings(quantized(model, example, precision="bfloat16")) == 0


class NoCache(nn.Module):
    """It joins keys that it does not keep, and keeps rows that attention does not read."""

    def __init__(self):
        super().__init__()
        self.project = nn.Linear(64, 64)

    def forward(self, x, prefix):
        keys, rows = torch.cat([prefix, self.project(x)], 1), torch.cat([x, prefix], 1)
        return (x @ keys.mT).softmax(-1) @ keys, x @ rows.mT, rows


def test_other_cats_are_not_rounded():
    assert roundings(quantized(NoCache().eval(), (torch.rand(2, 3, 64), torch.rand(2, 4, 64)))) == 0


class GrowsItsMask(NoCache):
    def forward(self, x, mask):
        keys = self.project(x)
        mask = torch.cat([mask, torch.zeros_like(mask)], 2)
        fused = nn.functional.scaled_dot_product_attention(x, keys, attn_mask=mask, value=keys)
        return fused, torch.baddbmm(mask, x, keys.mT).softmax(-1), mask


def test_a_mask_that_grows_is_not_rounded():
    given = torch.rand(2, 4, 64), torch.full((2, 4, 2), -1e9)
    assert roundings(quantized(GrowsItsMask().eval(), given)) == 0


def grow(past, count):
    for _ in range(count):
        past = round_to_half(torch.cat([past, past.new_full((3, 1, 8), past.shape[1] / 7)], 1))
    return past


def changes_its_mind(x, count):
    """What is appended exactly must stay exact, and the other way round."""
    rounded = grow(x, count)
    exact = rounded
    for _ in range(count):
        exact = torch.cat([exact, exact[:, -1:] + 1e-4], 1)
    return rounded, exact, grow(exact, count), grow(rounded, 2), grow(rounded, 3).mul_(2), x


def reads_what_it_rounds(x, count):
    total = x.sum(1)
    for _ in range(count):
        total = total + x[:, 0]
        x = grow(x, 1)
    return x, total, grow(x, count)


@pytest.mark.parametrize("program", [grow, changes_its_mind, reads_what_it_rounds])
def test_all_who_see_a_narrow_cache_see_the_interpreters(program):
    x = torch.rand(3, 4, 8)
    compiled = check(program, (x, 12), whole=False, atol=0, rtol=1e-6)
    compare(compiled, program, (torch.rand(3, 2000, 8), 45), repeats=2, atol=0, rtol=1e-6)
    assert appends_in_halves(compiled) > 0, rushlight.explain(compiled)


def appends(past, new, count):
    for i in range(count):
        past = round_to_half(torch.cat([past, new * i], 1))
    return past


def appends_in_one_kernel(past, new):
    left = new.new_full((), 12)
    while left > 0:
        past = round_to_half(torch.cat([past, new * left], 1))
        left = left - 1
    return past


def too_large(past, new):
    """In what the cache starts with, and in what a later turn adds."""
    spoilt = past.clone()
    spoilt[-1, -1, -1] = -65520
    return (spoilt, new), (past, new + 7e3)


@pytest.mark.parametrize("mode", ["off", "always"])
def test_a_key_too_large_for_float16_is_an_error(mode):
    past, new = torch.rand(3, 4, 8), torch.rand(3, 1, 8)
    with mock.patch.dict(os.environ, RUSHLIGHT_NATIVE=mode):
        compiled = rushlight.script(appends, (past, new, 12))
    for given in too_large(past, new):
        assert compiled(past, new, 12).equal(appends(past, new, 12))
        with pytest.raises(RuntimeError, match="kv_cache"):
            compiled(*given, 12)
    assert compiled(past / 0, new, 12).equal(appends(past / 0, new, 12))
    assert (appends_in_halves(compiled) > 0) == (mode == "always")


def test_a_key_too_large_is_an_error_in_a_library(tmp_path):
    past, new = torch.rand(3, 4, 8), torch.rand(3, 1, 8)
    module = rushlight.script(appends_in_one_kernel, (past, new))
    with build(module, ["float32[3,4,8]", "float32[3,1,8]"], tmp_path, capacity=64).start() as model:
        assert model(past, new).equal(appends_in_one_kernel(past, new))
        for given in too_large(past, new):
            with pytest.raises(LibraryError, match="OVERFLOW"):
                model(*given)


def test_the_operator_rounds_only_float32_and_passes_gradients():
    x = torch.tensor([[0.1, 65519.0], [1e-9, -3.0]])
    assert round_to_half(x).equal(x.half().float()) and round_to_half(x.double()).equal(x.double())
    check(lambda x: round_to_half(x) * 2, (x,), (x.T,), (x.double(),), (x.long(),), atol=0, rtol=0)
    with torch.enable_grad():
        leaf = torch.rand(3, requires_grad=True)
        assert torch.autograd.grad((round_to_half(leaf) * 1e-9).sum(), leaf)[0].equal(torch.full((3,), 1e-9))
