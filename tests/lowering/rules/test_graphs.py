"""Gathers, scatters and contractions as graph networks use them: their derivatives, and their primitives."""

import re

import pytest
import torch

from machine_code import assert_wholly_native, check, kernels, script
from rule_tables import calls_in, check_library, check_table, program_of

# x has a row for each of 5 nodes, and y one for each of 7 edges. i holds nodes, and r the lengths of runs.
GATHERS = """
    x[i]; x[i - 5]; x[:, i % 3]; x[i, i % 3]; x.index_select(0, i.int()); F.embedding(i, x)
    x.gather(0, i[:, None].expand(-1, 3)); x.take_along_dim(i[:, None], 0); x.take(i)
    x.repeat_interleave(2, 0); x.repeat_interleave(r, 0, output_size=7)
"""
SCATTERS = """
    x.index_add(0, i, x[i] * y); x.scatter_add(0, i[:, None].expand_as(y), x[i] * y)
    x.index_put((i,), x[i] * y, True); x.index_copy(0, i[:2], x[:2] * y[:2])
    x.scatter(0, i[:2, None].expand(-1, 3), x[:2] * y[:2])
    x.scatter_reduce(0, i[:, None].expand_as(y), x[i] * y, "sum", include_self=False)
    x.scatter_reduce(0, i[:, None].expand_as(y), x[i] * y, "mean")
    x.scatter_reduce(0, i[:, None].expand_as(y), x[i] * y, "mean", include_self=False)
    x.scatter_reduce(0, i[:, None].expand_as(y), x[i] * y, "amax", include_self=False)
    x.scatter_reduce(0, (i[:, None] + i[:3]) % 5, x[i] * y, "amin")
"""
# Eager has no forward mode for these.
ONLY_IN_REVERSE = """
    x.scatter_reduce(0, i[:, None].expand_as(y), x[i] * y, "prod")
    x.index_reduce(0, i, x[i] * y, "prod", include_self=False); x.index_reduce(0, i, x[i] * y, "mean")
"""
# Nor any second derivative for these.
SEGMENTS = """
    torch.segment_reduce(x[i] * y, "sum", lengths=r)
    torch.segment_reduce(x[i] * y, "mean", offsets=F.pad(r.cumsum(0), (1, 0)), initial=0.5)
"""
CONTRACTIONS = """
    torch.einsum("eu,ev,uvw->ew", x[i], y, t * x[0]); torch.tensordot(x[i][:, None] * y[..., None], t)
    torch.einsum("eu,uvw->wev", x, t); torch.einsum("euv,ev->eu", x[:, None] * x[..., None], x)
    torch.einsum("iij,ej,k->e", t, x, x[0]); F.bilinear(x[i], y, t * x[0]); torch.tensordot(x, x[:1], 0)
"""


def arguments():
    return {
        "x": torch.randn(5, 3, dtype=torch.float64),
        "y": torch.randn(7, 3, dtype=torch.float64),
        "t": torch.randn(3, 3, 3, dtype=torch.float64),
        "i": torch.tensor([4, 0, 2, 2, 0, 4, 2]),
        "r": torch.tensor([2, 0, 1, 3, 1]),
    }


def check_orders(table, modes, folder):
    """Each mode takes one more derivative, along a direction or as a weighted sum. All calls go as one."""
    total = " + ".join(f"(({call}) + {k / 10}).sin().sum()" for k, call in enumerate(calls_in(table)))
    function = f"(lambda x: {total})"
    for mode in modes:
        step = (
            "(torch.func.grad(f)(x) * y[:5]).sum()" if mode == "r" else "torch.func.jvp(f, (x,), (y[2:],))[1]"
        )
        function = f"(lambda x, f={function}: {step})"
    given = arguments()
    program = program_of(f"{function}(x)", given, folder)
    compiled = script(program, tuple(given.values()))
    torch.testing.assert_close(compiled(*given.values()), program(*given.values()))
    assert_wholly_native(compiled, 1)


@pytest.mark.parametrize("modes", ["rf", "frr"])
@pytest.mark.parametrize(
    "table", [GATHERS, SCATTERS, CONTRACTIONS], ids=["gathers", "scatters", "contractions"]
)
def test_derivatives_in_both_modes(table, modes, tmp_path):
    check_orders(table, modes, tmp_path)


@pytest.mark.parametrize(
    ("table", "modes"), [(ONLY_IN_REVERSE, "rrr"), (SEGMENTS, "r")], ids=["products", "segments"]
)
def test_derivatives_in_reverse(table, modes, tmp_path):
    check_orders(table, modes, tmp_path)


def test_a_product_with_a_zero_has_a_derivative(tmp_path):
    given = arguments()
    given["y"][2, 1] = given["x"][0, 0] = 0
    total = 'lambda y: x.index_reduce(0, i, y, "prod").sum()'
    check_table(f"torch.func.grad({total})(y)", tmp_path, given)


VALUES = f"""
    {SEGMENTS.strip()}
    {CONTRACTIONS.strip()}
    torch.segment_reduce(y, "max", lengths=r); torch.segment_reduce(y, "min", lengths=r, initial=0)
    torch.segment_reduce(y, "prod", lengths=r.int()); torch.segment_reduce(y, "mean", lengths=r)
    i.new_ones(5).scatter_reduce(0, i, i, "mean"); x.index_reduce(0, i, y, "amax", include_self=False)
"""


def test_values(tmp_path):
    check_table(VALUES, tmp_path, arguments())


def test_values_in_a_library(tmp_path):
    inputs = {
        "x": "float64[n,3]",
        "y": "float64[e,3]",
        "t": "float64[3,3,3]",
        "i": "int64[e]",
        "r": "int64[n]",
    }
    check_library(SEGMENTS, tmp_path, inputs, tuple(arguments().values()))


def messages(positions, features, edges, shifts, weights):
    offsets = positions[edges[1]] - positions[edges[0]] + shifts
    pairs = torch.einsum("eu,ev->euv", features[edges[0]].reshape(-1, 4), offsets)
    sent = torch.tensordot(pairs, weights, 2).flatten(1)
    return sent.new_zeros(len(features), sent.shape[1]).scatter_add_(
        0, edges[1, :, None].expand_as(sent), sent
    )


def graph(nodes, edges):
    indices = torch.randint(nodes, (2, edges))
    return torch.randn(nodes, 3), torch.randn(nodes, 4), indices, torch.randn(edges, 3), torch.randn(4, 3, 6)


def test_edges_keep_one_size_and_one_vector_of_indices():
    compiled = check(messages, graph(9, 31), graph(11, 20), atol=1e-4, rtol=1e-4)
    general = kernels(compiled)[0].program().split("guards")[1]
    shapes = re.findall(r": \w+\[([^]]*)\] = (\w+)", general)
    edges = next(shape for shape, prim in shapes if prim == "gather").split(",")[0]
    assert {shape.split(",")[0] for shape, prim in shapes if prim in ("gather", "contract")} == {edges}
    assert {shape for shape, prim in shapes if prim in ("where", "lt")} == {edges}
    assert "reshape" not in general


def test_a_scatter_refuses_the_negative_indices_that_a_subscript_takes():
    given = graph(9, 31)
    compiled = check(messages, given, atol=1e-4, rtol=1e-4)
    given[2][0, 3] = -2
    torch.testing.assert_close(compiled(*given), messages(*given))
    given[2][1, 3] = -2
    with pytest.raises(RuntimeError, match="out of bounds"):
        compiled(*given)
