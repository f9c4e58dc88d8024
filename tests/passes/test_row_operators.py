"""Each operator that a loop over rows may batch gives what the turns would, gradients at ties included."""

import re

import pytest
import torch

from machine_code import function_from, script
from operator_table import ROWS, other_pointwise_calls, spellings

UNARY = """
    abs absolute acos acosh arccos arcsin arctan asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1
    floor frac isfinite isinf isnan lgamma log log10 log1p log2 logical_not nan_to_num neg negative reciprocal
    relu round rsqrt sgn sigmoid sign sin sinh sqrt square tan tanh trunc all any argmax argmin argsort amax
    amin max min median mean norm prod std sum var trace clone detach diag diagonal flatten squeeze t tril
    triu ones_like zeros_like
"""
BINARY = """
    add arctan2 atan2 copysign div divide eq fmod ge greater greater_equal gt hypot le less less_equal
    logaddexp logical_and logical_or logical_xor lt max maximum min minimum mul multiply ne not_equal pow
    remainder rsub sub subtract true_divide xlogy dist matmul mm clamp_min clamp_max
"""
ALONG = "cumprod cumsum log_softmax logsumexp softmax amax argmin sum unsqueeze"
ACTIVATIONS = "celu elu gelu hardsigmoid hardswish hardtanh leaky_relu mish relu6 silu softplus"
# r is a row, of 3 by 3, and w is the same for all rows.
OTHERS = """
    torch.addcdiv(r, w, r + 9); torch.addcmul(r, w, r); torch.bitwise_and(r > 0, w > 0)
    torch.bitwise_not(r > 0); torch.bitwise_or(r > 0, w > 0); torch.bitwise_xor(r > 0, w > 0); r.clamp(0, 1)
    r.clip(w); F.glu(r[:2], 0); torch.lerp(r, w, 0.3); r.masked_fill(w > 0, 1); torch.where(r > 0, r, w)
    F.logsigmoid(r); r.max(1).values; r.median(0)[0]; r.min(0).indices; r.sort()[0]; r.topk(2)[0]
    F.group_norm(r, 1); F.layer_norm(r, (3,), w[0]); torch.linalg.norm(r)
    torch.linalg.vector_norm(r, torch.inf); F.mse_loss(r, w); F.rms_norm(r, (3,)); torch.addmm(r, w, r)
    torch.bmm(r[None], w[None]); F.conv1d(r[None], w[None]); torch.cross(r, w, 1); torch.dot(r[0], w[0])
    torch.einsum("ij,kj->ki", r, w); torch.linalg.cross(r, w); F.linear(r, w, w[0]); torch.mv(w, r[0])
    torch.outer(r[0], w[0]); r.bool(); torch.broadcast_tensors(r[0], w)[0]; r[0].broadcast_to(2, 3)
    r.abs().byte(); torch.cat([r, w]); r.chunk(2)[1]; torch.concat([r, w], 1); torch.concatenate([w, r])
    r.T.contiguous(); r.double(); r[0].expand(2, 3); r[0].expand_as(w); r.flip(0); r.float()
    r.gather(1, (w > 0).long()); w.index_select(0, (r[0] > 0).long()); r.int(); r.narrow(1, 1, 2)
    F.pad(r, (1, 0)); r.permute(1, 0); r.repeat(2, 1, 2); r.reshape(-1); r.reshape_as(w); r.roll(1)
    r.select(1, 1); r.split(2)[0]; torch.stack([r, w], 1); r.swapaxes(0, 1)
    r.take_along_dim((w > 0).long(), 0); r.to(torch.int32); r.transpose(0, 1); r.type_as(w); r.unbind(1)[0]
    r.unflatten(0, (1, 3)); r.view(9); r.view_as(w)
    r + torch.arange(3) + torch.eye(3) + torch.full((1,), 2)
    r + torch.ones(1) + torch.zeros(1) + torch.tensor([1])
    torch.full_like(r, r.dim() + r.ndimension() + r.nelement() + r.numel() + r.size(0))
    r.new_full((2,), r.is_complex() + r.is_floating_point()) + r.new_ones(2) + r.new_zeros(2)
    F.embedding((r > 0).long(), TABLE); torch.floor_divide(r.detach(), 0.3)
    torch.bitwise_left_shift(r.int(), 1); torch.bitwise_right_shift(r.int(), w.int()); r.bfloat16()
    r.half(); r.char(); r.short()
    F.threshold(r, 0.2, 3); torch.frobenius_norm(r, [1]); r[tuple(torch.triu_indices(3, 3, 1))]
    r[tuple(torch.tril_indices(3, 3))]; torch.cdist(r, w); torch.pairwise_distance(r, w); r.diag_embed()
    w.index_add(0, (w[0] > 0).long(), r); w.scatter_add(0, (r > 0).long(), r); torch.tensordot(r, w, 1)
    r.movedim(0, 1); r.moveaxis(0, 1); r.tile(2); torch.hstack([r, w]); torch.vstack([r[0], w]); r.ravel()
    torch.row_stack([r, w]); r.split_with_sizes([1, 2])[1]; r.tensor_split(2)[0]; r + torch.linspace(0, 1, 3)
    r.repeat_interleave(2, 0); torch.baddbmm(r, w[None], r[None]); torch.inner(r, w); torch.var_mean(r, 0)[0]
    torch.linalg.vecdot(r, w); torch.linalg.diagonal(r); torch.meshgrid(r[0], w[0], indexing="ij")[0]
    F.scaled_dot_product_attention(r, w, r); torch.linalg.solve(r + 4 * torch.eye(3), w)
    torch.linalg.solve(w + 4 * torch.eye(3), r[0]); torch.linalg.inv(r + 4 * torch.eye(3))
    (r + 4 * torch.eye(3)).inverse(); torch.linalg.det(r); r.det(); (r + 4 * torch.eye(3)).logdet()
    torch.linalg.slogdet(r + 4 * torch.eye(3))[1]; torch.linalg.cholesky(r @ r.T + torch.eye(3))
    torch.linalg.solve((r + 4 * torch.eye(3)).expand(4, 3, 3), r[:, :1])
    torch.linalg.solve_triangular(r + 4 * torch.eye(3), w, upper=True); (r + 4 * torch.eye(3)).slogdet()[1]
"""
EXPRESSIONS = [
    *(f"torch.{name}(r)" for name in UNARY.split()),
    *(f"torch.{name}(r, w)" for name in BINARY.split()),
    *(f"torch.{name}(r, 0)" for name in ALONG.split()),
    *(f"F.{name}(r)" for name in ACTIVATIONS.split()),
    *re.split(r"; |\n +", OTHERS.strip()),
]
BATCHED = [row for row in ROWS if row.batching != "Unknown"]
EXPRESSIONS += other_pointwise_calls(BATCHED, EXPRESSIONS, "rwr")
PROGRAM = """
TABLE = torch.arange(6.0).view(2, 3)
def program(x, w):
    return torch.stack([torch.clone({}) for r in x])
"""


def test_every_operator_that_is_batched_is_here():
    listed = [name for row in BATCHED for name in spellings(row) if name[-1] != "_"]
    spelled = set(re.findall(r"\w+", " ".join(EXPRESSIONS)))
    assert len(listed) > 150
    assert {name.removeprefix("linalg_") for name in listed} <= spelled


def outcome(program, x, w):
    result = program(x, w)
    if not result.requires_grad:
        return result, result.stride()
    weights = torch.linspace(1, 2, result.numel(), dtype=result.dtype).view_as(result)
    gradients = torch.autograd.grad(result, (x, w), weights, materialize_grads=True)
    return result, result.stride(), gradients


@pytest.mark.parametrize("first", range(0, len(EXPRESSIONS), 50))
def test_a_batch_gives_what_the_turns_give(first, tmp_path):
    torch.manual_seed(0)
    x, w = ((torch.randint(-1, 3, shape) / 2).requires_grad_() for shape in ((4, 3, 3), (3, 3)))
    for expression in EXPRESSIONS[first : first + 50]:
        program = function_from(PROGRAM.format(expression), tmp_path)
        compiled = script(program, (x, w), mode="off")
        got, want = outcome(compiled, x, w), outcome(program, x, w)
        torch.testing.assert_close(got, want, equal_nan=True, msg=lambda text, e=expression: f"{e}: {text}")


@pytest.mark.parametrize("mode", ["off", "always"])
@pytest.mark.parametrize(
    "expression",
    [
        "(w > r).sum()",
        "torch.where(w > 0.2, r, w)",
        "w.clamp(max=r)",
        "torch.maximum(r, w)",
        "r.float() + w.double().sum()",
        "w.bfloat16() * (r * 10010).long()",
        "r.expand(2, 3, 4, 5).permute(0, 3, 1, 2) + torch.zeros(2, 3, 4, 5).permute(0, 3, 1, 2)",
        "torch.ones(3, 4, 5).permute(2, 0, 1) * r",
    ],
)
def test_dtypes_and_layouts_are_those_of_the_turns(expression, mode, tmp_path):
    program = function_from(PROGRAM.format(expression), tmp_path)
    arguments = torch.tensor([0.1, 0.2, 0.3], dtype=torch.float64), torch.tensor([0.1, 0.2, 0.3, 0.4])
    got = script(program, arguments, mode=mode)(*arguments)
    torch.testing.assert_close(got, program(*arguments), rtol=0, atol=0, check_stride=True)
