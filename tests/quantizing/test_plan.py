"""How many bits each weight gets, and what the report says of it."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import rushlight
from quantizing.layers import WIDTH, Tied, With, error_of, layers_of, quantized, saved

pytestmark = pytest.mark.usefixtures("no_grad")
X = torch.randn(3, WIDTH, generator=torch.Generator().manual_seed(0))


def linear(weight):
    layer = nn.Linear(weight.size(1), weight.size(0), bias=False)
    layer.weight.copy_(weight)
    return nn.Sequential(layer)


def stored(weight, precision):
    """The weight as the program has it, and its line of the report."""
    identity = torch.eye(weight.size(1))
    small = quantized(linear(weight), (identity,), precision)
    return small(identity).T, layers_of(small)["0"]


@pytest.mark.parametrize("precision", ["bfloat16", "float16", "int8", "int4"])
def test_the_reported_error_is_the_real_one(precision):
    weight = torch.randn(40, 256)
    got, layer = stored(weight, precision)
    assert (layer.precision, layer.shape, layer.reason) == (precision, (40, 256), None)
    assert layer.error == pytest.approx(error_of(got, weight), rel=0.02)


def test_4_bit_scales_beat_those_of_the_largest_element():
    weight = torch.randn(40, 256)
    blocks = weight.view(-1, 32)
    scales = blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8
    plain = (blocks / scales).round().clamp(-8, 7) * scales
    got, layer = stored(weight, "int4")
    assert layer.block == 32 and error_of(got, weight) < 0.96 * error_of(plain, blocks)


def test_outliers_get_blocks_in_8_bits():
    weight = torch.randn(40, 512)
    assert stored(weight, "int8")[1].block is None
    weight[:, 7] *= 40
    layer = stored(weight, "int8")[1]
    assert layer.block in (32, 64, 128) and layer.error < 0.015


def test_the_layers_of_a_deep_network_get_blocks_with_searched_scales():
    module = nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(160)))
    blocks = nn.init.normal_(module[0].weight).view(-1, 32)
    scales = blocks.abs().amax(1, keepdim=True) / 127
    layer = layers_of(quantized(module, (X,), "int8"))["0"]
    assert layer.block == 32 and layer.error < 0.94 * error_of((blocks / scales).round() * scales, blocks)


@pytest.mark.parametrize("precision", ["int8", "int4"])
@pytest.mark.parametrize("size", [0.0, 1e-30, 1e30])
def test_weights_of_any_size(precision, size):
    weight = torch.randn(4, WIDTH) * size
    weight[2] = 0
    got, layer = stored(weight, precision)
    assert (got - weight).abs().max() <= 0.5 * size and got[2].eq(0).all() and layer.error < 0.1


@pytest.mark.parametrize("size", [1e-7, 1e6])
def test_what_float16_cannot_hold_is_bfloat16(size):
    weight = torch.randn(4, WIDTH) * size
    got, layer = stored(weight, "float16")
    assert (layer.precision, layer.reason) == ("bfloat16", "out of float16's range")
    assert error_of(got, weight) < 0.004


@pytest.mark.parametrize("number", [torch.inf, torch.nan])
def test_a_weight_that_is_not_finite_stays(number):
    weight = torch.randn(4, WIDTH)
    weight[1, 2] = number
    small = quantized(linear(weight), (X,), "int8")
    assert layers_of(small)["0"].precision == "float32" and "NaN" in layers_of(small)["0"].reason
    torch.testing.assert_close(small(X), X @ weight.T, equal_nan=True)


class Rotary(nn.Module):
    """Angles are a product of constants too, but one that needs all of its bits."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(WIDTH, 32 * WIDTH)
        self.register_buffer("rates", 1e4 ** -torch.linspace(0, 1, WIDTH))
        self.register_buffer("corners", torch.randn(10, 3))

    def forward(self, x, places):
        angles = self.rates[:, None] @ places[None].float()
        return self.mix(x), angles.cos(), -self.corners[places % 10]


def test_vectors_and_small_tables_stay():
    module, places = Rotary(), torch.tensor([3, 1999])
    small = quantized(module, (X, places), "int4")
    reasons = {name: layer.reason for name, layer in layers_of(small).items()}
    assert reasons == {"rates": "a vector", "mix": None, "corners": "a small table"}
    torch.testing.assert_close(small(X, places)[1:], module(X, places)[1:])


class Learning(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("memory", torch.randn(8, WIDTH))
        self.mix = nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        self.memory.mul_(0.5)
        return F.linear(self.mix(x), self.memory)


def test_a_weight_that_changes_stays_state():
    module = Learning()
    small = quantized(module, (X,), "int8", calibration=[(X,), (X,)])
    assert "may change" in layers_of(small)["memory"].reason and small.memory.equal(module.memory)
    for _ in range(2):
        assert 0 < error_of(small(X), module(X)) < 0.03


def test_a_large_tensor_that_is_no_weight_is_listed():
    module = With(
        lambda x, places, gains, w: (x * gains + places[: len(x)]) @ w,
        (40, WIDTH),
        (1, WIDTH),
        (WIDTH, WIDTH),
    )
    reasons = [(name, layer.reason) for name, layer in layers_of(quantized(module, (X,), "int8")).items()]
    assert reasons == [("weights.2", None), ("weights.0", "no product, convolution or embedding reads it")]


def test_short_sums_have_8_bits():
    layer = layers_of(quantized(nn.Sequential(nn.Linear(8, 50)), (X[:, :8],), "int4"))["0"]
    assert (layer.precision, layer.reason) == ("int8", "too few terms for a block")


def test_the_smallest_layers_have_8_bits_if_that_costs_little():
    sizes = [WIDTH, 1024, 128, 32, 128, 1024]
    module = nn.Sequential(*(nn.Linear(*pair) for pair in itertools.pairwise(sizes)))
    layers = rushlight.quantization_report(quantized(module, (X,), "int4"))
    assert [layer.precision for layer in layers] == ["int4", "int4", "int8", "int8", "int4"]
    assert layers[2].reason == "among the smallest layers"


@pytest.mark.parametrize(("depth", "precision"), [(26, "int8"), (30, "float16")])
def test_the_smallest_layers_of_a_deep_network_have_16_bits(depth, precision):
    module = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(depth)), nn.Linear(WIDTH, 16))
    layers = rushlight.quantization_report(quantized(module, (X,), "int8"))
    assert [layer.precision for layer in layers] == ["int8"] * depth + [precision]


def test_a_table_that_is_only_indexed_has_8_bits():
    module = With(lambda places, cosines: cosines[places], (100, WIDTH))
    (layer,) = rushlight.quantization_report(quantized(module, (torch.tensor([3, 1]),), "int4"))
    assert (layer.precision, layer.reason) == ("int8", "only indexed")


def test_small_filters_with_few_input_channels_have_16_bits():
    module = nn.Sequential(nn.Conv2d(3, 64, 3), nn.Conv2d(64, 64, 3, groups=64), nn.Conv2d(64, 640, 3))
    x = torch.randn(1, 3, 9, 9)
    small = quantized(module, (x,), "int8", calibration=[(x,)])
    found = [(one.precision, one.activation_bits, one.reason) for one in layers_of(small).values()]
    assert found == [("float16", None, "few input channels")] * 2 + [("int8", 8, None)]


@pytest.mark.parametrize(("rows", "precision"), [(100, "int8"), (3000, "int4")])
def test_a_tied_table_has_8_bits_if_the_file_stays_small(rows, precision):
    module = Tied(rows=rows)
    small = quantized(module, (torch.tensor([[1, 2]]),), "int4")
    assert [layer.precision for layer in rushlight.quantization_report(small)] == [precision, "int4", "int4"]
    assert sum(layer.bytes for layer in layers_of(small).values()) < 0.21 * 4 * (rows + 8 * WIDTH) * WIDTH


@pytest.mark.parametrize(
    ("precision", "share"), [("bfloat16", 0.52), ("float16", 0.52), ("int8", 0.28), ("int4", 0.17)]
)
def test_files_shrink(precision, share):
    module = nn.Sequential(nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 512)).eval()
    compiled = rushlight.script(module, (torch.randn(1, 512),))
    assert len(saved(rushlight.quantize(compiled, precision))) < share * len(saved(compiled))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_model_keeps_its_dtype(dtype):
    module, x = With(lambda x, a, b: F.linear(x, a) @ b, (32, WIDTH), (32, 8)).to(dtype), X.to(dtype)
    got = quantized(module, (x,), "int8")(x)
    assert got.dtype == dtype and 0 < error_of(got, module(x)) < 0.03
    reason = layers_of(quantized(module, (x,), "bfloat16"))["weights.0"].reason
    assert reason == (None if dtype == torch.float64 else "narrow already")
