"""The operators that are spelled in simpler ones, a table for each file of rules."""

import pytest
import torch

from machine_code import assert_wholly_native, script
from rule_tables import calls_in, check_derivatives, check_library, check_table, program_of

# x and y are 3 by 4, p holds chances, n holds positions below 3, v is a row and m is a batch of images.
TABLES = {
    "losses": """
        F.l1_loss(x, y); F.smooth_l1_loss(x, y, beta=0.5); F.huber_loss(x, y, reduction="none")
        F.mse_loss(x.T, y.T); F.soft_margin_loss(x, y); F.binary_cross_entropy(x.sigmoid(), p)
        F.kl_div(x, p, reduction="batchmean"); F.binary_cross_entropy_with_logits(x, p, pos_weight=v)
        F.nll_loss(x, n[0, :3], ignore_index=1); F.cross_entropy(x, n[0, :3], v.abs(), label_smoothing=0.1)
        F.cross_entropy(x, p, reduction="sum"); F.poisson_nll_loss(x, p * 4, full=True)
        F.margin_ranking_loss(x, y, y.sign()); F.hinge_embedding_loss(x, y.sign())
        F.cosine_embedding_loss(x, y, v[:3].sign()); F.triplet_margin_loss(x, y, p)
    """,
    "distances": """
        torch.cdist(x, y); torch.cdist(x, y, 3); torch.cdist(x.repeat(9, 3), y.repeat(1, 3)); torch.pdist(x)
        F.pairwise_distance(x, y, 1); F.cosine_similarity(x, y); x.norm(1.5, 1); linalg.matrix_norm(x, 1)
    """,
    "statistics": """
        x.sqrt().nansum(1); x.log().nanmean(); torch.var_mean(x, 0); torch.std_mean(x, correction=0)
        x.aminmax(dim=1); n.count_nonzero(0); x.cov(); x.corrcoef(); x.isclose(y, 1); x.allclose(x + 1e-9)
        x.equal(y); x.var(False); x.sum().is_nonzero(); torch._is_all_true(x > 0); torch._is_any_true(x > 0)
        torch.frobenius_norm(x, (0, 1))
    """,
    "multilinear": """
        torch.tensordot(m, m, ([1, 3], [1, 2])); x.inner(y); x.kron(y)
        F.bilinear(x, y, m[0, :, :4, :4], v[:3]); v.vdot(v); linalg.vecdot(x, y)
        linalg.multi_dot([x, y.T, x, v]); v[:3].addmv(x, v, beta=2); x.addr(v[:3], v)
        m[0, 0].addbmm(m[0], m[1]); n @ n.T; torch.einsum("...ij,...j->...i", m, m[:1, :, 0])
        torch.einsum("ij->ji", x); torch.einsum("ij,kj,k", x, y, v[:3])
    """,
    "arrangements": """
        m.movedim((0, 1), (2, 0)); x.adjoint(); x.T.ravel(); x.as_strided((2, 3), (1, 2)); linalg.diagonal(m)
        torch.atleast_1d(v[0]); torch.atleast_2d(v, x); torch.atleast_3d(x); torch.hstack([x, y])
        torch.vstack([x, v]); torch.dstack([x, y]); torch.column_stack([v, x.T]); x.hsplit(2); x.vsplit([1])
        m.dsplit(3); x.flipud(); x.fliplr(); x.rot90(3); torch.cartesian_prod(v, v); x.sum_to_size(1, 4)
        x.narrow_copy(1, 1, 2); x.roll(5); x.select_scatter(v, 0, 1); x.slice_scatter(y[:, :2], 1, 1, 3)
        x.diagonal_scatter(v[:3]); x.diff(2); torch.constant_pad_nd(x, (1, 2), 3)
        F.pad(m, (1, 2, 3, 0), "circular"); +x
    """,
    "triangles": """
        x.diag_embed(-1, 0, 2); v.diag(1); x.diagflat(); x.clone().fill_diagonal_(7)
        torch.block_diag(x, v, n); torch.tril_indices(4, 6, -1); torch.triu_indices(len(x), 4, 1)
        torch.combinations(v); torch.vander(v); linalg.vander(x)
    """,
    "scattering": """
        x.scatter_reduce(0, n, y, "amax", include_self=False); x.scatter_reduce(1, n, y, "mean")
        x.take(n - 2); x.index_reduce(1, n[0], y, "prod"); x.index_copy(0, n[0, :1], y[:1])
        x.index_fill(1, n[0], -1); x.index_put((n[0], n[1]), v, True); x.clone().index_put_((n[0, :1],), v)
        x.put(n, y, True); x.masked_scatter(y > 0, m); x.scatter(1, n, value=2.0)
        x.masked_fill(y > 0, v.min()); F.embedding_bag(n, x, mode="mean")
        F.embedding_bag(n[0], x, torch.tensor([0, 0, 3]), mode="max")
    """,
    "images": """
        F.grid_sample(m, m[..., :2], align_corners=False)
        F.grid_sample(m, m[..., :2], "bicubic", "reflection", True)
        F.grid_sample(m[:, None], m[:, None, ..., :3], "nearest", "border", False); F.pixel_unshuffle(m[0], 2)
        F.affine_grid(m[:, 0, :2, :3], (2, 3, 4, 5), False); F.interpolate(m, 4, mode="nearest-exact")
        F.interpolate(m, (2, 9), mode="bilinear", antialias=True)
        F.interpolate(m, 3, mode="bicubic", antialias=True)
        F.max_unpool2d(*F.max_pool2d(m, 2, return_indices=True), 2); F.adaptive_max_pool2d(m, (4, 5), True)
        F.max_pool1d(x, 3, 1, 1, return_indices=True); F.adaptive_max_pool3d(m, 2); F.unfold(m[0], 2)
        F.max_unpool3d(*F.max_pool3d(m, 2, return_indices=True), 2)
    """,
    "factories": """
        torch.linspace(-1, 2, len(x)); torch.logspace(0, 1, 4, 2); torch.arange(0.1, len(x), 0.3)
        torch.arange(9, 2, -3); torch.tensor([v[0], 1, x.sum()]); torch.as_tensor(n, dtype=x.dtype)
        torch.scalar_tensor(2); x.bfloat16(); n.type(torch.result_type(n, 0.5))
        x.to(torch.promote_types(n.dtype, x.dtype)) * x.element_size(); (n * 99).byte().clamp(1, 255)
    """,
    "pointwise": """
        2**n; n ** (n - 1); n << n + 1; -n >> n * 40; n.int() << 33; x.round(decimals=1)
        (x / n).nan_to_num(1, 2); torch.rsub(x, 2, 3); x.float_power(2); (p + 2).mvlgamma(3); p.logit(0.2)
        F.celu(x, 2); F.softshrink(x)
    """,
}
DIFFERENTIATED = """
    F.smooth_l1_loss(x, y); F.binary_cross_entropy(x.sigmoid(), p); F.cross_entropy(x, n[0, :3])
    torch.cdist(x, x); F.cosine_similarity(x, y); x.norm(3, 0); y.scatter_reduce(0, n, x, "amin")
    x.unfold(1, 3, 1); x % y; y.fmod(x)
    F.grid_sample(x[None, None], x.view(1, 2, 3, 2) / 2, padding_mode="reflection", align_corners=False)
    F.adaptive_max_pool1d(x, 3); F.celu(x); F.softshrink(x); x.sigmoid().logit(); x.hypot(y)
    F.embedding(n, x, 1)
"""


def arguments(dtype=torch.float32):
    x, y, v, m = (torch.randn(shape, dtype=dtype) for shape in [(3, 4), (3, 4), (4,), (2, 3, 6, 6)])
    return {"x": x, "y": y, "p": torch.rand_like(x), "v": v, "n": torch.randint(3, (3, 4)), "m": m}


@pytest.mark.parametrize("name", TABLES)
def test_values_and_strides(name, tmp_path):
    check_table(TABLES[name], tmp_path, arguments(), rtol=1e-4, atol=1e-5)


def test_derivatives(tmp_path):
    check_derivatives(DIFFERENTIATED, tmp_path, arguments(torch.float64))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_special_functions_keep_their_digits(dtype, tmp_path):
    """Beside eager in float64, from tiny arguments to far tails."""

    table = """
        (x * 0.5).erfc(); special.erfcx(x); special.log_ndtr(x); p.erfinv(); special.ndtri(p)
        (x + 50).lgamma(); (x.abs() + 2).digamma(); x.i0(); special.i1e(x); x.asinh()
        x.abs().clamp(1).acosh(); p.atanh()
    """
    x = torch.cat([torch.linspace(-9, 40, 500), torch.logspace(-20, 0, 100)]).to(dtype)
    p = torch.cat([torch.linspace(0.001, 0.999, 500), torch.logspace(-30, -1, 100)]).to(dtype)
    program = program_of(table, "xp", tmp_path)
    compiled = script(program, (x, p))
    got = compiled(x, p)
    assert_wholly_native(compiled, 1)
    tolerance = 1e-11 if dtype == torch.float64 else 2e-6
    for call, ours, exact in zip(calls_in(table), got, program(x.double(), p.double()), strict=True):
        torch.testing.assert_close(
            ours, exact.to(dtype), rtol=tolerance, atol=1e-38, msg=lambda text, c=call: f"{c}: {text}"
        )


def test_a_library_takes_sizes_that_vary(tmp_path):
    """The batch is what a mask selects, which may be nothing, and the images have any width."""
    table = """
        F.conv2d(S, m[:2].detach()[..., :2, :2], padding=1); F.max_pool2d(S, 2); F.avg_pool2d(m, m.shape[2:])
        F.adaptive_avg_pool2d(S, 2); F.interpolate(S, 5, mode="bilinear"); S.roll(2, -1)
        S.contiguous().softmax(0); torch.arange(len(S)); F.scaled_dot_product_attention(m[0, 0], m[1], m[1])
        S.sum((1, 2, 3)).var(); S.take(torch.arange(len(S)))
        S.clone().unsqueeze_(0).transpose_(0, 2).squeeze_(2); m[0, 0].t_().cumsum(0); F.group_norm(S, 3)
        (m > 0).byte() - 1 == -1
    """.replace("S", "m[m[:, 0, 0, 0] > 0]")
    calls = [(torch.randn(4, 3, 4, w) + shift,) for w, shift in [(7, 2), (4, 0), (3, -9)]]
    with pytest.warns(UserWarning, match="degrees of freedom"):
        check_library(table, tmp_path, {"m": "float32[4,3,4,w]"}, *calls, rtol=1e-4, atol=1e-4)
