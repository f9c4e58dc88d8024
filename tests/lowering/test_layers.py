"""The layers of networks, as one kernel beside eager. loops/random_layers.py varies their sizes."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from machine_code import VECTORS, check, compare, function_from, kernels, script

# x is (a, 4, b, c), and w is (6, 4, 3, 3).
EXPRESSIONS = {
    "convolutions": (
        "F.conv2d(x, w, w[:, 0, 0, 0], 2, 1), F.conv2d(x, w[:4, :1], groups=4), "
        "F.conv2d(x[0], w[:, :2], padding='same', dilation=2, groups=2), F.conv3d(x[:, None], w[:, None]), "
        "F.conv_transpose2d(x, w[:4], None, 2, 1, 1), F.conv_transpose1d(x[..., 0], w[:4, :, 0], stride=3)"
    ),
    "pools": (
        "F.max_pool1d(x[0], 3, 2, ceil_mode=True), "
        "F.avg_pool3d(x.contiguous(), 2, 1, 1, count_include_pad=False), "
        "F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (3, 2)), F.adaptive_max_pool2d(x, 1)"
    ),
    "resizing": (
        "F.interpolate(x, scale_factor=2), F.interpolate(x, (5, 11), mode='bilinear'), "
        "F.interpolate(x, scale_factor=1.5, mode='bicubic', align_corners=True)"
    ),
    "shuffles": "F.pixel_shuffle(x, 2), F.pixel_unshuffle(x[..., :4, :4], 2), F.channel_shuffle(x, 2)",
    "windows": "x.unfold(2, 3, 2) + 1, F.fold(F.unfold(x, 3, padding=1, stride=2), x.shape[2:], 3, 1, 1, 2)",
    "composites": (
        "x.diff(dim=2), x.tile(2, 1), x.repeat_interleave(2, 1), x.repeat_interleave(3), "
        "[p * 2 for p in x.tensor_split(3, 1)], "
        "F.one_hot(x.argmax(1), 4), F.prelu(x, w[0, :, 0, 0]), x.roll((1, -2), (2, 3)), "
        "[g + 1 for g in torch.meshgrid(x[0, 0, 0], w[0, 0, 0], indexing='xy')], "
        "torch.baddbmm(x[0, :, :, :1], x[0], x[0].mT, beta=0.5, alpha=2)"
    ),
    "edges": "F.pad(x, (-1, 2, 1, -2)), torch.cat([x[:, :0], x * 2, x[:, 4:]], 1)",
    "joins": "F.conv2d(torch.cat([F.conv2d(x, w[:2], padding=1).relu(), x[:, :2].exp()], 1), w).flatten(1)",
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_operators(name, tmp_path):
    torch.manual_seed(0)
    program = function_from(f"def program(x, w):\n    return {EXPRESSIONS[name]},\n", tmp_path)
    w = torch.randn(6, 4, 3, 3)
    channels_last = torch.randn(3, 6, 7, 4).permute(0, 3, 1, 2)
    check(program, (torch.randn(2, 4, 9, 8), w), (channels_last, w), rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_a_convolution_raises_eagers_errors():
    compiled = check(convolve, (torch.randn(2, 4, 9, 8), w := torch.randn(6, 4, 3, 3)), atol=1e-4, rtol=1e-4)
    for shape in ((2, 5, 9, 8), (2, 4, 2, 8), (0, 4, 9, 8), (4, 9)):
        compare(compiled, convolve, (torch.randn(shape), w), repeats=1)


def convolve(x, w):
    return F.conv2d(x, w)


@pytest.mark.parametrize("freeze", [False, True])
def test_a_large_transposed_left_operand(freeze):
    class Products(nn.Linear):
        def forward(self, x):
            return x.mT @ x[..., :130], self.weight.T @ x

    calls = [(torch.randn(2, 300, columns),) for columns in (301, 270)]
    check(Products(275, 300).eval(), *calls, freeze=freeze, rtol=1e-4, atol=1e-3)


def test_extreme_values_give_what_eager_gives():
    def program(x, y):
        wider = F.interpolate(y, (4, 8), mode="bilinear")
        return F.scaled_dot_product_attention(x, x.flip(1), x[..., :4] / 1e19), wider

    torch.manual_seed(0)
    y = torch.zeros(1, 1, 4, 4)
    y[0, 0, 1, 1] = math.inf
    check(program, (torch.randn(2, 8, 64) * 4e18, y))


def test_norms_with_no_epsilon_give_zeros_for_a_constant():
    def program(x):
        return torch.batch_norm(x + 1, None, None, None, None, True, 0.1, 0.0, False), F.instance_norm(
            x, eps=0
        )

    x = torch.ones(4, 3, 2)
    compare(script(program, (x,)), program, (x,), repeats=1)


@pytest.mark.parametrize("width", [1, 24])
def test_long_attention_with_grouped_heads(width):
    def program(q, k, v, bias):
        attend = F.scaled_dot_product_attention
        return attend(q, k, v, is_causal=True, enable_gqa=True), attend(q, k, v, bias, enable_gqa=True)

    torch.manual_seed(0)
    q, k, v = (torch.randn(1, heads, 600, width) for heads in (4, 2, 2))
    # Later keys raise the peak, and the first block of some rows is all masked.
    bias = torch.randn(600, 600) + torch.arange(600) / 10
    bias[::7, :300] = -math.inf
    check(program, (q, k, v, bias), rtol=1e-4, atol=1e-5)


def count_of(primitive, compiled):
    """In each kernel."""
    return [kernel.program().count(f"= {primitive}(") for kernel in kernels(compiled)]


WRITTEN_OUT = {
    "masked": "(q @ k.mT * 0.3).masked_fill(bias < -1e9, -math.inf).softmax(-1) @ v",
    "biased": "F.dropout(F.softmax(q @ k.mT + bias, 3, dtype=q.dtype), training=False) @ v[:, :1]",
    "einsum": "torch.einsum('bhij,bhjd->bhid', torch.einsum('bhid,bhjd->bhij', q, k).softmax(-1), v)",
    "matrices": "(q[0, 0] @ k[0, 0].T).softmax(1) @ v[0, 0], bias.softmax(1) @ v[0, 1, :, 0]",
    "kept": "(weights := torch.bmm(q[0], k[0].mT).softmax(2)), torch.bmm(weights, v[0])",
}


@pytest.mark.parametrize("name", WRITTEN_OUT)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_attention_that_is_written_out_stores_no_weights(name, dtype, tmp_path):
    program = function_from(f"def program(q, k, v, bias):\n    return {WRITTEN_OUT[name]}\n", tmp_path)

    def arguments(queries, keys):
        bias = torch.randn(queries, keys, dtype=dtype)
        # The second row is wholly masked, and so is NaN.
        bias[::3, : keys - 2], bias[1], bias[2, 1] = -math.inf, -math.inf, math.inf
        return *(torch.randn(2, 3, count, 10, dtype=dtype) for count in (queries, keys, keys)), bias

    torch.manual_seed(0)
    compiled = check(program, arguments(50, 300), arguments(3, 4), rtol=1e-4, atol=1e-5)
    assert count_of("attend", compiled)[1] > 0


def test_other_products_with_a_softmax_are_not_attention():
    def program(x, v):
        return x.softmax(0) @ v, x.softmax(1).T @ v, (x - x.amax(1, keepdim=True)).exp() * x @ v

    compiled = check(program, (torch.randn(100, 100), torch.randn(100, 8)), rtol=1e-4, atol=1e-5)
    assert count_of("attend", compiled) == [0, 0]


@pytest.mark.parametrize(
    ("layer", "size", "taps"),
    [
        (nn.Conv2d(64, 20, 3, padding=6, dilation=6), (9, 8), 9),
        (nn.Conv2d(128, 40, 3, (2, 1), (7, 12), (6, 12), groups=2), (9, 8), 3),
        (nn.Conv2d(64, 20, 3, padding=1), (1, 1), 1),
        (nn.Conv1d(64, 20, 4, padding="same", dilation=7), (12,), 4),
        (nn.Conv3d(64, 8, 3, 2, 1), (1, 2, 5), 6),
    ],
)
@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_a_convolution_that_is_mostly_padding_goes_by_taps(layer, size, taps, freeze):
    x = torch.randn(2, layer.in_channels, *size)
    network = nn.Sequential(nn.Tanh(), layer, nn.ReLU()).eval()
    for vectors in VECTORS:
        compiled = check(network, (x,), freeze=freeze, vectors=vectors, rtol=1e-4, atol=1e-5)
        assert count_of("contract", compiled) == [1, taps]


class SelfAttention(nn.Module):
    def __init__(self, attention):
        super().__init__()
        self.attention = attention

    def forward(self, x):
        return self.attention(x, x, x), self.attention(x, x, x, average_attn_weights=False)[1]


@pytest.mark.parametrize("norm_first", [False, True])
def test_torchs_own_transformer(norm_first):
    layer = nn.TransformerEncoderLayer(32, 4, 48, activation="gelu", batch_first=True, norm_first=norm_first)
    x = torch.randn(2, 9, 32)
    check(nn.Sequential(nn.Tanh(), layer).eval(), (x,), rtol=1e-4, atol=1e-5)
    check(SelfAttention(layer.self_attn), (x,), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_torchs_own_decoder(batch_first):
    model = nn.Transformer(32, 4, 1, 1, 48, batch_first=batch_first).eval()
    check(model, (torch.randn(5, 5, 32), torch.randn(5, 5, 32)), freeze=True, rtol=1e-4, atol=1e-5)


def test_which_tensors_are_one_object():
    def program(x):
        y = x.exp()
        same = y.contiguous(), y.float(), y.add_(1), F.dropout(y, training=False), y.flatten()
        return [one is y for one in (*same, x, x.exp(), y.clone(), y.double(), y * 1)], (-1,) + y.shape

    check(program, (torch.randn(3),))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_layers_take_any_length(kind):
    layer = kind(5, 24, 2, bidirectional=True).eval()
    check(layer, (torch.randn(7, 2, 5),), (torch.randn(30, 3, 5),), freeze=True, rtol=1e-4, atol=1e-5)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("bias", [True, False])
def test_an_lstm_with_projections(bias):
    layer = nn.LSTM(5, 24, 2, bias=bias, bidirectional=True, proj_size=9).eval()
    check(layer, (torch.randn(7, 2, 5),), (torch.randn(30, 3, 5),), freeze=True, rtol=1e-4, atol=1e-5)


def test_what_text_models_ask_about_their_masks():
    def program(x, tokens):
        limits = torch.finfo(x.dtype)
        numbers = limits.eps, limits.max, limits.tiny, limits.smallest_normal, limits.resolution, limits.bits
        return x.masked_fill(tokens == 0, limits.min), numbers, limits.dtype, 0 in tokens, x[0] in x[1:]

    calls = (torch.randn(3), torch.arange(3)), (torch.ones(3, dtype=torch.float64), torch.arange(1, 4))
    check(program, *calls, rtol=1e-15, atol=0)


def test_a_frozen_weight_of_an_einsum_is_packed_ahead():
    class Mix(nn.Linear):
        def forward(self, x):
            return torch.einsum("bti,oi->bto", x, self.weight).relu()

    compiled = check(Mix(48, 64).eval(), (torch.randn(2, 9, 48),), freeze=True, rtol=1e-4, atol=1e-5)
    assert [kernel.packed_weights for kernel in kernels(compiled)] == [1, 1]


def test_a_branch_on_a_tensor_of_sizes_is_foreseen():
    def program(x):
        positions = torch.arange(x.shape[0])
        mask = None if (positions.diff() == 1).all() else positions > 0
        return x.exp() if mask is None else x * mask

    check(program, (torch.randn(5),), (torch.randn(9),))


def test_text_that_is_only_for_an_error_does_not_end_a_region():
    def program(x):
        y, complaint = x.exp(), f"{x.shape[0]} rows are too many"
        torch._assert(x.shape[0] < 4, complaint)
        return y + 1

    compiled = check(program, (torch.randn(3),), (torch.randn(2),))
    with pytest.raises(AssertionError, match="^5 rows are too many"):
        compiled(torch.randn(5))
    assert script(lambda x: (x.exp(), f"{x.shape[0]} rows"), (torch.randn(3),))(torch.randn(7))[1] == "7 rows"
