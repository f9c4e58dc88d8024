"""Sorting, searching and scans, down to the order in which eager leaves equal keys."""

import math

import pytest
import torch

from machine_code import check, failures
from rule_tables import check_derivatives, check_library, check_table

ORDERS = """
    x.sort(); x.sort(descending=True); x.argsort(stable=True, descending=True); x.topk(k); x.kthvalue(k)
    x.topk(k, largest=False, sorted=False); x.median(-1); x.nanmedian(1, True)
"""


def tied(rows, length, kinds):
    x = torch.randint(kinds, (rows, length)).float()
    x[0, 1::5] = math.nan
    return x


def against_introsort(length):
    """Musser's sequence, on which a median of three fails until a heap takes over. It has ties too."""
    half = length // 2
    first = [i + 1 if i % 2 == 0 else half + i for i in range(half)]
    return torch.tensor([first + list(range(2, length + 1, 2))]).repeat(3, 1).div(2).floor()


def test_ties_go_where_eagers_do(tmp_path):
    sizes = [(2, 2), (5, 2), (16, 7), (17, 17), (100, 40), (640, 10), (639, 10), (5000, 3), (5000, 2500)]
    calls = [{"x": tied(3, n, kinds), "k": k} for n, k in sizes for kinds in (3, n)]
    check_table(ORDERS, tmp_path, *calls, {"x": against_introsort(2048), "k": 2000}, rtol=0, atol=0)


def test_short_rows_of_a_fixed_length(tmp_path):
    check_table(ORDERS, tmp_path, {"x": tied(37, 8, 4), "k": 2}, repeats=4, rtol=0, atol=0)


def test_other_forms(tmp_path):
    table = """
        x.mT.sort(0); n.msort(); (n > 2).sort(1); x.topk(2, 1); n.mode(1); x.median(); x.nanmedian()
        x[1].quantile(0.3); x.quantile(0.7, 1, interpolation="nearest")
        x.quantile(q, 1, True, interpolation="nearest"); x.nanquantile(q, -1); x.cummax(1); n.cummin(0)
        (x * 50).logcumsumexp(2); torch.trapezoid(x, x.cumsum(-1))
        torch.cumulative_trapezoid(x, dx=0.5, dim=1); torch.gradient(x, dim=(1, 2), edge_order=2)
        torch.searchsorted(x.sort().values, x, side="right"); torch.bucketize(x, q, out_int32=True)
        torch.searchsorted(q, 0.5); torch.isin(n, n[0, :2]); torch.isin(x, x[1], invert=True); x[1].histc(7)
    """
    x = torch.randn(3, 6, 20)
    x[0, 1, 2] = math.nan
    check_table(
        table, tmp_path, {"x": x, "n": torch.randint(5, (4, 30)), "q": torch.tensor([0.0, 0.3, 0.7, 1])}
    )


def test_derivatives(tmp_path):
    table = """
        x.sort().values; x.topk(2, 0).values; x.median(); x.quantile(0.4, 1); x.cummax(1).values
        x.logcumsumexp(1); x.cumprod(1); x.prod(1)
    """
    x = torch.randn(3, 6, dtype=torch.float64)
    x[1, 2] = 0
    check_derivatives(table, tmp_path, {"x": x})
    check_derivatives(
        "x.logcumsumexp(0); x.cumprod(0)", tmp_path, {"x": x[0]}, transform="torch.func.hessian(f)(x)"
    )


def test_too_many_is_eagers_error():
    compiled = check(lambda x, k: x.topk(int(k)).values.sum(), (torch.randn(5), torch.tensor(2)), whole=True)
    with pytest.raises(RuntimeError, match="out of range"):
        compiled(torch.randn(5), torch.tensor(6))
    assert failures(compiled) == 1


def test_a_library_sorts_what_a_mask_selects(tmp_path):
    table = (
        "x[x > 0].argsort(descending=True); torch.bucketize(x, x[x > 0].sort().values); x[x > 0].cummax(0)[1]"
    )
    calls = [(tied(2, n, 7)[1] - shift,) for n, shift in [(50, 2), (9, 0), (4, 10)]]
    check_library(table, tmp_path, {"x": "float32[n<=64]"}, *calls)
