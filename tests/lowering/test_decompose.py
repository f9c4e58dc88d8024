"""Each decomposition beside eager's operator."""

import math

import pytest
import torch
import torch.nn.functional as F

from machine_code import assert_wholly_native, check, compare, function_from, script

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-30, 30.0, -100.0, math.inf, -math.inf, math.nan]

BINARY = "add sub mul div true_divide floor_divide remainder fmod pow max min logaddexp"


def program_of(expressions, parameters, directory):
    return function_from(f"def program({parameters}):\n    return {', '.join(expressions)},\n", directory)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_pointwise_on_special_values(dtype, tmp_path):
    """tests/operators/test_formulas.py has those that are formulas."""
    expressions = ["x.isinf()", "x.isfinite()", *(f"torch.{name}(x[:, None], x)" for name in BINARY.split())]
    expressions += [f"x ** {exponent}" for exponent in (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, 1.7)]
    expressions += [
        "2 ** x",
        "3 / x",
        "1 - x",
        "x.clamp(-1, 2)",
        "x.clamp(max=x.flip(0))",
        "x.clamp_min(0.25)",
    ]
    for first in range(0, len(expressions), 30):
        check(
            program_of(expressions[first : first + 30], "x", tmp_path), (torch.tensor(SPECIAL, dtype=dtype),)
        )


DTYPES = [torch.bool, torch.uint8, torch.int32, torch.int64, torch.float32, torch.float64]


@pytest.mark.parametrize("left", DTYPES)
@pytest.mark.parametrize("right", DTYPES[::2] + DTYPES[-1:])
def test_type_promotion(left, right):
    def program(x, y):
        s = y[2]
        mixed = (
            x + y,
            x * s,
            x / y,
            x < s,
            x + 2,
            x * 2.5,
            x * True,
            torch.where(x > 1, s, x),
            torch.cat([x, y]),
        )
        return mixed, x.sum(), x.max(), x.cumsum(0), x.to(y.dtype), x.float().mean()

    check(program, (torch.arange(9).to(left), torch.arange(1, 10).to(right)))


# x is (a, b, c), v is (c,), w is (b, c), n holds positions below b.
EXPRESSIONS = {
    "ints": (
        "n // -2, n % -3, -n // 2, (n - 3).fmod(2), n & 5 | 2 ^ n, ~n, n**2, torch.div(n - 3, 2, "
        "rounding_mode='trunc')"
    ),
    "mixes": (
        "torch.lerp(x, x * 2, 0.3), torch.addcmul(x, v, w, value=2), x.add(v, alpha=3), x.masked_fill(w > 0, "
        "-1.0)"
    ),
    "gates": (
        "F.gelu(x), F.gelu(x, approximate='tanh'), F.glu(torch.cat([x, x + 1], 1), 1), x.where(x > 0, v)"
    ),
    "sums": (
        "x.sum(), x.sum(0), x.sum((0, 2), keepdim=True), x.mean(-1), x.prod(1), (x > 0).sum(1), "
        "x.sum(dtype=torch.float64)"
    ),
    "extremes": (
        "x.amax((0, 1)), x.min(), x.max(1), x.min(-1, keepdim=True).indices, x.argmax(), x.round().argmin(2)"
    ),
    "truth": "(x > 1).any(), (x > -1).all(0), (x > 0).any(dim=-1, keepdim=True)",
    "spread": "x.var(), x.std(1), x.var(2, unbiased=False), x.var(0, correction=0, keepdim=True)",
    "lengths": (
        "x.norm(), x.norm(1, dim=1), torch.linalg.norm(x, dim=-1), torch.dist(x, v), F.normalize(x, dim=2)"
    ),
    "softmax": "x.softmax(-1), F.softmax(x, 0), x.log_softmax(1), x.logsumexp(2), x.cumsum(1), x.cumprod(-1)",
    "layer_norm": (
        "F.layer_norm(x, v.shape, v, v), F.layer_norm(x, w.shape, w), F.layer_norm(x, x.shape[-1:])"
    ),
    "selects": (
        "x[1] + 1, x[:, -1] * 2, x[..., 1:] - 1, x[::2, None, 1] + 0, x.select(2, 0).exp(), x.narrow(1, 1, 2)"
        " * 3"
    ),
    "views": (
        "(x + 1)[0], x.transpose(0, 2), (x * 2).permute(1, 2, 0), v.expand(3, -1), w.t() * 2, w.diagonal(1) +"
        " 1, x.mT"
    ),
    "reshapes": (
        "x.reshape(-1) + 1, x.flatten(1) * 2, (x + 1).transpose(0, 1).reshape(-1), x.unsqueeze(1).squeeze(1) "
        "+ 1"
    ),
    "pieces": "[p + 1 for p in x.chunk(2, 1)], torch.split(x * 2, 2, -1), x.unbind(0)[1] + 1",
    "joins": (
        "torch.cat([x, x * 2], 1), torch.cat([w, v[None]]), torch.stack([x, -x], -1), torch.stack([v.sum(), "
        "v[0]])"
    ),
    "copies": (
        "x.clone(), (x + 1).contiguous(), x.double(), x.flip(1), x.roll(1, 2), F.pad(x, (1, 2, 0, 1), "
        "value=3.0), w.tril()"
    ),
    "gathers": (
        "w[n], w.index_select(0, n), F.embedding(n, w), w.gather(0, n[:, None]), w[n, n * 0 - 1], x[:, n[0]] "
        "+ 1"
    ),
    "factories": (
        "torch.zeros_like(x) + torch.ones(1), x.new_full((2,), 3), torch.arange(2, 9, 3), torch.eye(3), "
        "torch.tensor([[1, 2.5]])"
    ),
    "scatters": (
        "w.scatter(0, n[:2, None] * 0, 2.0), w.scatter(1, w.argmax(1, True), w * 2), w[[0, -1]], "
        "w.take_along_dim(w.argmin(0, True), 0), v.repeat(2, 3)"
    ),
    "geometry": "torch.linalg.cross(w[:, :3], w[:, -3:].flip(0)), x.float().hypot(v.float())",
    "products": (
        "x @ v, x @ w.T, F.linear(x, w, w[:, 0]), v @ v, v @ x.mT, torch.bmm(x, x.mT), torch.outer(v, v), "
        "torch.mv(w, v)"
    ),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_operators(name, tmp_path):
    def arguments(a, b, c, dtype=torch.float32):
        x, v, w = (torch.randn(shape, dtype=dtype) for shape in ((a, b, c), (c,), (b, c)))
        return x, v, w, torch.randint(b, (6,))

    torch.manual_seed(0)
    x, *rest = arguments(4, 5, 3, torch.float64)
    calls = arguments(3, 4, 19), (x.permute(2, 0, 1).contiguous().permute(1, 2, 0), *rest)
    check(program_of([EXPRESSIONS[name]], "x, v, w, n", tmp_path), *calls, rtol=1e-4, atol=1e-5)


def test_reductions_of_special_values():
    def program(x):
        return x.sum(1), x.amax(1), x.min(1), x.argmax(1), x.softmax(1), x.logsumexp(1), x.norm(dim=1)

    x = torch.randn(4, 37)
    x[0, 20], x[1, 36], x[2] = math.nan, math.inf, -math.inf
    check(program, (x,))


@pytest.mark.parametrize(
    "layer",
    [torch.nn.BatchNorm2d(4), torch.nn.GroupNorm(2, 4), torch.nn.RMSNorm(7), torch.nn.LayerNorm((5, 7))],
    ids=lambda layer: type(layer).__name__,
)
def test_norm_layers(layer):
    for tensor in layer.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 1)
    check(
        torch.nn.Sequential(layer, torch.nn.Dropout(), torch.nn.ReLU(True)).eval(), (torch.randn(3, 4, 5, 7),)
    )


@pytest.mark.parametrize("cell", [torch.nn.LSTMCell, torch.nn.GRUCell, torch.nn.RNNCell])
def test_recurrent_cells(cell):
    check(cell(5, 9), (torch.randn(3, 5),))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_pooling(layout):
    def program(x):
        return F.max_pool2d(x, 2), F.max_pool2d(x.relu(), 3, 2, 1), F.avg_pool2d(x, (3, 2), 1)

    x = torch.randn(2, 19, 9, 8)
    x[0, 0, 0, 0], x[1, 3] = math.nan, -math.inf
    check(program, (x.contiguous(memory_format=layout),))


@pytest.mark.parametrize("length", [1, 5, 40])
def test_attention(length):
    def program(packed, allowed):
        q, k, v = packed.permute(2, 0, 3, 1, 4)
        attend = F.scaled_dot_product_attention
        return attend(q, k, v), attend(q, k, v, is_causal=True, scale=0.3), attend(q, k, v, allowed)

    allowed = torch.rand(length, length) > 0.5
    allowed[0] = False
    check(program, (torch.randn(2, length, 3, 4, 24), allowed), rtol=1e-4, atol=1e-5)


def test_bfloat16_is_rounded_after_each_operator():
    def exact(x, y):
        return (x * y + x) * 0.1 - y / x, x == 0.1, torch.cat([x, y]).amax(), (x.float() / 3).to(x.dtype)

    x, y = torch.randn(2, 1000).bfloat16()
    x[:3] = torch.tensor([0.1, math.nan, math.inf])
    check(exact, (x, y), rtol=0, atol=0)
    factor = torch.tensor(1.2345)
    check(lambda y, s: (y + 1.2345, 1.2345 - y, 1.2345 / y, y * s, y / s, y + s), (y, factor), rtol=0, atol=0)
    check(lambda y: (y.sum(), y.softmax(0), F.layer_norm(y, y.shape), F.gelu(y)), (y,), rtol=0.02, atol=0.01)


def test_the_operators_behind_indexing():
    def program(x, i):
        aten = torch.ops.aten
        parts = aten.slice(x), aten.slice(x, -1, 1, 2**63 - 1, 2), aten.slice(x, 1, -2, None)
        return parts, aten.index(x, [None, i]), aten.index(x, [i, None, i])

    check(
        program, (torch.randn(3, 4, 5), torch.tensor([2, -1])), (torch.randn(4, 3, 6), torch.tensor([0, 1]))
    )


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_padding_from_the_edges(mode):
    def program(x):
        return F.pad(x[0] * 2, (0, 3), mode), F.pad(x, (2, 1), mode), F.pad(x, (1, 0, 2, 2), mode)

    compiled = check(program, (torch.randn(2, 3, 5),), (torch.randn(2, 7, 4).transpose(1, 2),))
    compare(compiled, program, (torch.randn(2, 2, 2),))


@pytest.mark.parametrize(("stride", "padding", "dilation"), [(1, 0, 1), (2, 1, 1), (3, 4, 2)])
def test_small_convolutions(stride, padding, dilation):
    def program(x, weight, bias):
        return F.conv1d(x, weight, bias, stride, padding, dilation).relu(), F.conv1d(x, weight[:1])

    def inputs(batch, channels, length, width):
        signal = torch.randn(batch, length, channels).transpose(1, 2)
        return signal, torch.randn(5, channels, width), torch.randn(5)

    mono = torch.randn(1, 1, 40), torch.randn(5, 1, 9), torch.randn(5)
    compiled = check(program, inputs(2, 3, 11, 3), mono, atol=1e-5, rtol=1e-5)
    with torch.no_grad():
        for ambiguous_or_too_short in (inputs(1, 1, 40, 9), inputs(1, 17, 1, 1), inputs(1, 2, 2, 3)):
            compare(compiled, program, ambiguous_or_too_short, atol=1e-5, rtol=1e-5)


def test_layouts_of_scatters_and_of_converted_operands():
    def program(x, n):
        return x.index_add(0, n[0], x), x.scatter(0, n, 1.0), x.scatter_add(0, n, x), n * x, n > x

    check(program, (torch.randn(3, 3).T, torch.tensor([2, 0, 1]).expand(3, 3)))


@pytest.mark.parametrize(
    ("dtype", "largest"), [(torch.float32, 5000), (torch.float32, 1e30), (torch.float64, 1e15)]
)
def test_equal_numbers_have_no_spread(dtype, largest):
    def program(x):
        norms = F.layer_norm(x, x.shape[-1:]), F.group_norm(x, 8), F.instance_norm(x)
        return *norms, x.var(2), x.std(2)

    x = torch.linspace(1.1, largest, 64, dtype=dtype).view(8, 8, 1).repeat(1, 1, 23)
    compiled = script(program, (x,))
    assert not any(result.any() for result in compiled(x))
    assert_wholly_native(compiled, 1)


def test_a_large_mean_costs_a_norm_no_digits():
    def program(x, mean):
        norms = F.layer_norm(x + 1, x.shape[-1:]), F.group_norm(x, 2), F.instance_norm(x)
        return *norms, F.batch_norm(x, mean, torch.full_like(mean, 0.3)), x.var(2)

    x, mean = (torch.randn(16, 8, 100) + 1e5).round(decimals=1), torch.full((8,), 1e5)
    got = script(program, (x, mean))(x, mean)
    torch.testing.assert_close(
        got, program(x.double(), mean.double()), check_dtype=False, rtol=1e-5, atol=1e-5
    )
