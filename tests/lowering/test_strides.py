"""Every rule lays its result out as eager does, dimensions of size 1 included.

    python tests/lowering/test_strides.py FIRST_SEED COUNT

is the long mode. The programs return only strides, so their kernels compute nothing and are quickly built.
"""

import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from machine_code import check, compare, function_from, kernel_runs, script
from operator_table import ROWS, other_pointwise_calls

UNARY = """
    neg abs sign square floor ceil trunc round frac reciprocal sqrt rsqrt exp expm1 log log1p log2 log10 erf
    sin cos tan asin acos atan sinh cosh tanh sigmoid relu isnan isinf isfinite logical_not clone zeros_like
    ones_like triu tril sum mean prod max min argmax argmin any all var std trace diag
"""
BINARY = """
    add sub mul div true_divide floor_divide remainder fmod pow maximum minimum atan2 hypot copysign logaddexp
    xlogy eq ne lt le gt ge logical_and logical_or logical_xor dist dot outer
"""
WITH_A_NUMBER = "add sub mul div floor_divide remainder fmod pow copysign xlogy eq lt clamp_min clamp_max"
ACTIVATIONS = "relu6 silu mish hardsigmoid hardswish logsigmoid gelu softplus hardtanh leaky_relu elu"
ALONG = """
    sum prod mean amax amin argmax argmin any all var std logsumexp softmax log_softmax cumsum cumprod
"""
# x and y are floats of one shape, n holds zeros in that shape, and d is a dimension.
OTHERS = """
    2 ** x; 2 / x; 2 - x; 2 // x; 2 % x; 2 < x; x ** 3; x ** 1; x ** 0; x + y[0]; x[:1] * y; x * y.sum()
    x * n; n / n; n * 0.5; n.sin(); x.double() + y; x.bfloat16() * y; x > n; n & n; n | 1; 1 ^ n; ~n
    torch.bitwise_and(n, n); torch.div(x, y, rounding_mode="floor"); torch.lerp(x, y, 0.3)
    torch.lerp(x, y, y); torch.addcmul(x, y, x); x.clamp(0, 1); x.clamp(y, y); x.clamp(max=y); n.clamp(0.5)
    torch.where(y > 0, x, y); torch.where(y > 0, 1.0, x); x.where(y[0] > 0, 0.0); x.masked_fill(y > 0, 1)
    x[:1].masked_fill(y > 0, 1); F.glu(x, d); n.isfinite(); x.sum(d, keepdim=True); x.mean(d, keepdim=True)
    x.amax(d, keepdim=True); x.max(d, keepdim=True)[1]; x.min(d)[0]; x.argmax(d, keepdim=True)
    x.var(d, keepdim=True); x.logsumexp(d, keepdim=True); x.any(d, keepdim=True); x.norm(dim=d, keepdim=True)
    torch.linalg.vector_norm(x, 1, d); torch.linalg.norm(x, dim=d); x.bfloat16().softmax(d)
    x.bfloat16().sum(d, keepdim=True); F.mse_loss(x, y, reduction="none"); F.layer_norm(x, x.shape[-1:])
    F.rms_norm(x, x.shape[-1:]); F.group_norm(x, 1); F.instance_norm(x)
    F.batch_norm(x, torch.zeros(x.shape[1]), torch.ones(x.shape[1])); F.rms_norm(x.bfloat16(), x.shape[-1:])
    F.group_norm(x.bfloat16(), 1)
    F.batch_norm(x.bfloat16(), *[torch.ones(x.shape[1], dtype=torch.bfloat16)] * 2); x.to(torch.float64)
    x.to(copy=True); x.double(memory_format=torch.contiguous_format)
    (x * 2).to(torch.float32, memory_format=torch.contiguous_format)
    x.type_as(n); x.bool(); x.byte(); x.int(); x.long(); n.float(); (x + 1).contiguous(); (x + 1).cpu()
    x.char(); x.short(); x.half()
    F.dropout(x + 1, training=False); x.contiguous(memory_format=torch.channels_last) + 1
    x.clone(memory_format=torch.contiguous_format); x.clone(memory_format=torch.channels_last)
    torch.full_like(x, 2); x.new_zeros(x.shape); x.new_ones(x.shape); x.new_full(x.shape, 2)
    torch.zeros(x.shape); torch.ones(x.shape); torch.full(x.shape, 2); torch.arange(3); torch.eye(2, 1)
    torch.tensor([[1], [2]]); x.clone().copy_(y); x.clone().fill_(1); x.clone().zero_(); x.clone().add_(y)
    torch.cat([x, y], d); torch.cat([x, x], d); torch.cat([x], d); torch.cat([x, n], d)
    torch.stack([x, y], d); torch.stack([x, x], d); torch.stack([x], d); torch.stack([x, x], -1)
    x[n.flatten()[:2]]; x[:, n.flatten()[:2]]; x[..., n[0]]; x[[0, 0], ..., [0, 0]]; x[0][n]
    x[n[0], n[0, :1]]; x[n.int()]; x[n[..., 0], :, n[..., :1, 0]]; torch.ops.aten.index(x, [n[0]])
    x.index_select(d, n.flatten()[:2]); F.embedding(n, x.flatten(1)); x.gather(d, n); x.take_along_dim(n, d)
    x.scatter(d, n, y); x.scatter(d, n, 1.0); x.scatter_add(d, n, y)
    x.index_add(d, torch.arange(x.shape[d]), y); x.repeat(*[2] * x.dim()); x.repeat(*[1] * x.dim())
    torch.cross(x, y, d); torch.linalg.cross(x, y); x.flip(d); x.flip(0, -1); x.roll(1, d); F.pad(x, (1, 0))
    F.pad(x, (1, 0), "replicate"); F.pad(x, (1, 0, 0, 1), "reflect"); F.pad(x, (1, 0, 0, 1), "replicate")
    F.pad(x, (1, 0, 0, 1, 1, 1), "replicate"); x @ y.mT; x.mT @ y; x @ y.flatten()[: x.shape[-1]]
    y.flatten()[: x.shape[-2]] @ x; x[0] @ y.mT; x @ y[0].mT; torch.mm(x, y.T); torch.mv(x, y[0])
    torch.bmm(x, y.mT); F.linear(x, y.flatten(0, -2)); torch.addmm(x, y, y.T @ y)
    F.linear(x, y.flatten(0, -2), y.flatten(0, -2)[:, 0]); F.conv1d(x, y.contiguous()[..., :1])
    torch.einsum("ab,cb->ca", x, y); torch.einsum("ab,ab->ba", x, y); torch.einsum("ab,cd->cabd", x, y)
    torch.einsum("ab,cd->ca", x, y); torch.einsum("abc->ca", x); torch.einsum("abc,adc->dab", x, y)
    torch.einsum("abc,dbe->ecda", x, y); torch.einsum("abc,abc->ca", x, y); torch.einsum("abc,dbc->cb", x, y)
    torch.einsum("abcd,abed->acbe", x, y); torch.einsum("abcd,aecd->edb", x, y)
    torch.einsum("abcd,d->cab", x, y[0, 0, 0]); torch.einsum("abc,c->cba", x, y[0, 0])
    torch.einsum("aab,ac->cba", x, y[:, 0]); torch.rnn_tanh_cell(x, y, y.T @ y, y.T @ y)
    torch.rnn_relu_cell(x, y, y.T @ y, y.T @ y); torch.gru_cell(x, y, *[(y.T @ y).repeat(3, 1)] * 2)
    torch.lstm_cell(x, (y, x), *[(y.T @ y).repeat(4, 1)] * 2)[0]
    torch.lstm_cell(x, (y, x), *[(y.T @ y).repeat(4, 1)] * 2)[1]; F.scaled_dot_product_attention(x, y, y)
    F.max_pool2d(x, 2); F.max_pool2d(x, 3, 1, 1); F.avg_pool2d(x, (1, 2)); (-x).view(x.shape); (-x).view_as(y)
    (-x).reshape(1, -1); (-x).reshape_as(y); (-x).flatten(1); (-x)[..., ::2, None]; (-x).unflatten(d, (1, -1))
    (-x).squeeze(); (-x).squeeze(d); (-x).unsqueeze(d); (-x).expand(1, 2, *x.shape); (-x)[0].expand_as(y)
    (-x)[0].expand_as(y)[:1]; torch.broadcast_tensors(-x[:1], y)[0]; (-x).detach(); torch.ops.aten.alias(-x)
    (-x).permute(*range(1, x.dim()), 0); (-x).transpose(0, d); (-x).t(); (-x).diagonal(); (-x).select(d, 0)
    torch.ops.aten.slice(-x, d, 0, 1); (-x).narrow(d, 0, 1); (-x).chunk(2, d)[0]; (-x).split(1, d)[0]
    (-x).split_with_sizes([x.shape[0]])[0]; (-x).unbind(d)[0]; (-x)[::2].reshape(-1, 1, x.shape[-1])
    x.roll(x.shape[d], d); x.roll((1, 2), (0, -1)); x.diff(dim=d); x.tile(2); x.repeat_interleave(2, d)
    x.repeat_interleave(2); (-x).tensor_split([1], d)[0]; (-x).unfold(d, 1, 2); F.one_hot(n, 2)
    torch.meshgrid(-x, y, indexing="xy")[0]; F.prelu(x, torch.ones(1)); torch.baddbmm(x @ y.mT, x, y.mT)
    F.conv2d(x, y[..., :1, :1]); F.conv2d(x, y); F.conv3d(x, y); F.conv_transpose1d(x, y.transpose(0, 1))
    F.conv_transpose2d(x, y.transpose(0, 1), stride=2); F.conv_transpose3d(x, y.transpose(0, 1))
    torch.convolution(x, y, None, [1], [1], [1], False, [0], 1); F.max_pool1d(x, 2); F.max_pool3d(x, 2)
    F.avg_pool1d(x, 2); F.avg_pool3d(x, 1); F.adaptive_avg_pool1d(x, 1); F.adaptive_avg_pool2d(x, 1)
    F.adaptive_avg_pool2d(x, 2); F.adaptive_avg_pool3d(x, 1); F.adaptive_avg_pool3d(x, 2)
    F.adaptive_max_pool1d(x, 1); F.adaptive_max_pool2d(x, 1); F.pixel_shuffle(x, 2); F.pixel_unshuffle(x, 2)
    F.channel_shuffle(x, 2); F.unfold(x, 2); F.fold(x, (x.shape[-1], 1), 1); F.interpolate(x, 3)
    F.interpolate(x, 1); F.interpolate(x, 3, mode="linear"); F.interpolate(x, 3, mode="bilinear")
    F.interpolate(x, 1, mode="bicubic"); F.interpolate(x, 3, mode="trilinear")
"""
EXPRESSIONS = [
    *(f"torch.{name}(x)" for name in UNARY.split()),
    *(f"torch.{name}(x, y)" for name in BINARY.split()),
    *(f"torch.{name}(x, 2)" for name in WITH_A_NUMBER.split()),
    *(f"F.{name}(x)" for name in ACTIVATIONS.split()),
    *(f"torch.{name}(x, d)" for name in ALONG.split()),
    *re.split(r"; |\n +", OTHERS.strip()),
]
FUSED = [row for row in ROWS if row.fusion != "None"]
EXPRESSIONS += other_pointwise_calls(FUSED, EXPRESSIONS, "xyx")
#: They give no tensor or their argument, the table spells them otherwise, or another file has them.
UNSWEPT = """
    apply_ map_ map2_ size stride is_contiguous dim numel is_floating_point is_complex item requires_grad_
    matmul linalg_norm linalg_vector_norm linalg_cross empty empty_like new_empty im2col col2im
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d
    upsample_bicubic2d upsample_trilinear3d lstm gru rnn_tanh rnn_relu _native_multi_head_attention
    _transformer_encoder_layer_fwd _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d affine_grid_generator grid_sampler cross_entropy_loss
    nll_loss_nd max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices positive
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d
    _sample_dirichlet _standard_gamma _weight_norm alpha_dropout alpha_dropout_ bernoulli bernoulli_ binomial
    cauchy_ detach_ dropout_ embedding_renorm_ exponential_ feature_alpha_dropout feature_alpha_dropout_
    feature_dropout feature_dropout_ geometric_ log_normal_ multinomial native_dropout norm_except_dim normal
    normal_ poisson randint_like randn_like random_ randperm renorm retain_grad rrelu rrelu_ uniform_
    new new_tensor
"""


def laid_out(rng, shape, dtype):
    """Contiguous, channels-last or permuted, and perhaps sliced or expanded."""
    rank = len(shape)
    order = rng.choice([range(rank), [0, *range(2, rank), 1][:rank], rng.sample(range(rank), rank)])
    way, changed = rng.choice(["", "", "", "sliced", "expanded"]), rng.randrange(rank)
    sizes = list(shape)
    sizes[changed] = {"sliced": 2 * shape[changed], "expanded": 1, "": shape[changed]}[way]
    tensor = torch.empty_permuted(sizes, list(order), dtype=dtype).zero_()
    return (
        tensor[(slice(None),) * changed + (slice(0, None, 2),)] if way == "sliced" else tensor.expand(shape)
    )


def eager_strides(expression, values):
    try:
        return eval(expression, {"torch": torch, "F": F, **values}).stride()
    except (IndexError, RuntimeError, TypeError, ValueError):
        return None


@torch.no_grad()
def differences(seed, folder):
    rng = random.Random(seed)
    shape = [
        rng.choice([1, 2, 3, 3, 4] if seed % 2 else [2, 3, 4]) for _ in range([2, 3, 4, 4, 5, 1, 4][seed % 7])
    ]
    floats = {10: torch.bfloat16, 11: torch.float16}.get(seed % 13, torch.float32)
    x, y, n = (laid_out(rng, shape, dtype) for dtype in (floats, floats, torch.int64))
    values = {"x": x, "y": rng.choice([x, y, y]), "n": n, "d": rng.randrange(len(shape))}
    wanted = {one: strides for one in EXPRESSIONS if (strides := eager_strides(one, values)) is not None}
    lines = "".join(f"        ({one}).stride(),\n" for one in wanted)
    program = function_from(f"def program(x, y, n, d):\n    return (\n{lines}    )\n", folder)
    compiled = script(program, tuple(values.values()))
    got = compiled(*values.values())
    assert kernel_runs(compiled) > 0
    given = f"{floats}{shape} x{x.stride()} y{values['y'].stride()} n{n.stride()} d={values['d']}"
    return [
        f"{one}: {ours} is not {theirs}, for {given}"
        for (one, theirs), ours in zip(wanted.items(), got, strict=True)
        if ours != theirs
    ]


def test_the_table_has_every_rule():
    rules = [row.names[0] for row in FUSED]
    assert len(rules) > 150
    tables = [path.read_text() for path in (Path(__file__).parent / "rules").glob("test_*.py")]
    spelled = re.findall(r"\w+", re.sub(r"(linalg|fft|special)\.", r"\1_", " ".join(EXPRESSIONS + tables)))
    assert set(rules) - {*spelled, *UNSWEPT.split()} == set()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(12))
def test_strides_are_eagers(seed, tmp_path):
    assert differences(seed, tmp_path) == []


def test_elements_go_where_the_strides_say():
    def program(weights, values, images):
        mixed = torch.einsum("bhqk,bkhd->bqhd", weights, values)
        return mixed, F.logsigmoid(values.mT).view(-1), 2**values.mT, torch.stack([images, images])

    images = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    check(program, (torch.randn(2, 4, 3, 3), torch.randn(2, 3, 4, 5), images))


@pytest.mark.parametrize(("taken", "put"), [(0, 0), (0, 1), (1, 0), (2, 2)])
def test_strides_of_transforms(taken, put):
    def program(x):
        return torch.vmap(lambda row: row.sin() * 2, taken, put)(x), torch.func.jvp(
            torch.sin, (x.mT,), (x.mT,)
        )

    x = torch.randn(3, 4, 5)
    compare(script(program, (x,)), program, (x,), repeats=1)


def main(first, count):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        found = [line for seed in range(first, first + count) for line in differences(seed, Path(folder))]
    print(*sorted(found), f"{len(found)} unlike eager", sep="\n")
    return len(found) > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
