"""Constants that are mostly zero are written into kernels, and still give what eager gives."""

import math
import re
import time

import pytest
import torch
from torch import nn

import standalone
from machine_code import (
    assert_same,
    backward_runs,
    check,
    compare,
    failures,
    kernel_runs,
    kernels,
    script,
)

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def sparse(*shape, share, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype) * (torch.rand(shape) < share)


class Coupled(nn.Module):
    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.register_buffer("table", sparse(3, 5, 3, share=0.2, dtype=dtype))
        # The last component of y meets only zeros.
        self.table[:, 4], self.table[0, 0, 0] = 0, 1

    def forward(self, x, y):
        return torch.einsum("nci,nj,ijk->nck", x, y, self.table)


def operands(rows, dtype=torch.float32):
    return torch.randn(rows, 16, 3, dtype=dtype), torch.randn(rows, 5, dtype=dtype)


def is_split(kernel):
    return "contract(" not in kernel.program()


@pytest.mark.parametrize(("dtype", "freeze"), [(torch.float32, True), (torch.float64, False)])
def test_one_kernel_takes_any_number_of_rows(dtype, freeze):
    tolerance = CLOSE if dtype == torch.float32 else {"rtol": 1e-12, "atol": 1e-12}
    compiled = check(
        Coupled(dtype).eval(), operands(20, dtype), operands(70, dtype), freeze=freeze, **tolerance
    )
    assert all(map(is_split, kernels(compiled)))
    assert sum(not kernel.has_fixed_sizes for kernel in kernels(compiled)) == 1


def test_a_table_that_changes_is_read_from_then_on():
    model = Coupled()
    compiled = script(model, operands(9))
    for rows in range(9, 21):
        compare(compiled, model, operands(rows), repeats=1, **CLOSE)
        # This leaves the tensor's version as it was.
        model.table.data[rows % 3, rows % 5, 1] += 1
    assert [is_split(kernel) for kernel in kernels(compiled)] == [True, False]
    assert kernel_runs(compiled) == 12


def test_a_table_that_grows_takes_one_more_kernel():
    model = Coupled()
    compiled = script(model, operands(9))
    for size in range(3, 15):
        model.table = sparse(3, 5, size, share=0.2)
        compare(compiled, model, operands(9), repeats=1, **CLOSE)
    assert len(kernels(compiled)) == 2 and kernel_runs(compiled) == 12


def test_a_table_is_copied_for_lowering_in_the_background():
    class Deep(Coupled):
        def forward(self, x, y):
            for _ in range(20):
                y = y.sin()
            return super().forward(x, y)

    model = Deep()
    compiled = script(model, operands(9), mode="background")
    for rows in range(9, 6000):
        compare(compiled, model, operands(rows % 50 + 2), repeats=1, **CLOSE)
        if kernel_runs(compiled) > 0:
            break
        time.sleep(0.01)
    assert is_split(kernels(compiled)[0])
    model.table.data[1, 4, 1] = 2
    compare(compiled, model, operands(9), repeats=1, **CLOSE)


def test_what_is_not_finite_spreads_as_in_eager():
    model = Coupled()
    compiled = script(model, operands(9))
    for rows, (value, place) in enumerate([(math.nan, 4), (math.inf, 4), (-math.inf, 0)], 9):
        x, y = operands(rows)
        y[2, place] = value
        assert model(x, y)[2].isnan().any()
        compare(compiled, model, (x, y), repeats=1, **CLOSE)
    assert failures(compiled) == 3 and is_split(kernels(compiled)[0])


def test_a_zero_keeps_its_sign_where_that_matters():
    class Angles(Coupled):
        def forward(self, x, y):
            z = super().forward(x, y)
            return torch.atan2(-z, -x.abs()), 1 / (z * x), torch.copysign(x, z)

    model = Angles()
    model.table[..., 2] = 0
    x, y = operands(20)
    x[3] = 0
    assert all(map(is_split, kernels(check(model, (x, y), rtol=1e-2, atol=1e-4))))


def test_a_backward_kernel_takes_the_table_as_it_is():
    model = Coupled()
    compiled = script(model, operands(9))
    for rows in (9, 10):
        x, y = (one.requires_grad_() for one in operands(rows))
        got, want = (torch.autograd.grad(f(x, y).square().sum(), [x, y]) for f in (compiled, model))
        assert_same(got, want, rtol=1e-3, atol=1e-3)
        model.table.data[1, 4, 1] = 2
    assert backward_runs(compiled) == 2 and is_split(kernels(compiled)[0].backwards[0])


class Cubic(nn.Module):
    """A polynomial of each channel's components, whose weights depend on the kind of the row."""

    def __init__(self, weights_first):
        super().__init__()
        self.register_buffer("table", sparse(2, 6, 6, 6, 5, share=0.1, dtype=torch.float64))
        self.weights = nn.Parameter(torch.randn(2, 5, 16, dtype=torch.float64), requires_grad=False)
        self.weights_first = weights_first

    def forward(self, x, kinds):
        x = x.detach().requires_grad_(True)
        if self.weights_first:
            table = torch.einsum("epc,oijkp->ecoijk", self.weights, self.table)
            square = torch.einsum("ne,nck,ecoijk->ncoij", kinds, x, table)
        else:
            square = torch.einsum("ne,epc,nck,oijkp->ncoij", kinds, self.weights, x, self.table)
        result = torch.einsum("ncoij,ncj,nci->nco", square, x, x)
        return result.detach(), torch.autograd.grad([result.tanh().sum()], [x])[0]


@pytest.mark.parametrize("weights_first", [True, False])
def test_a_large_table_becomes_a_polynomial(weights_first):
    model = Cubic(weights_first)
    calls = [
        (torch.randn(n, 16, 6, dtype=torch.float64), torch.rand(n, 2, dtype=torch.float64)) for n in (9, 20)
    ]
    compiled = script(model, calls[0])
    for arguments in calls:
        assert_same(compiled(*arguments), model(*arguments), rtol=1e-9, atol=1e-9)
    (kernel,) = kernels(compiled)
    assert kernel.runs == 2 and is_split(kernel)
    assert kernel.program().count("muladd(") < 5 * model.table.count_nonzero()


def test_weights_of_paths_are_joined_with_their_table():
    class Paths(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", sparse(6, 7, 7, 7, share=0.02))
            self.weights = nn.Parameter(torch.randn(16, 6))

        def forward(self, x, y):
            return torch.einsum(
                "nci,ncj,cijk->nck", x, y, torch.einsum("cp,pijk->cijk", self.weights, self.table)
            )

    model = Paths()
    compiled = check(model, (torch.randn(20, 16, 7), torch.randn(20, 16, 7)), **CLOSE)
    on_rows = re.findall(r"\[%\d+, 16\] = (?:mul|muladd|add|sub)\(", kernels(compiled)[0].program())
    assert 0 < len(on_rows) < 3 * model.table.count_nonzero()


def test_a_result_of_very_many_components_is_not_cut():
    class Spread(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", sparse(5, 16, 16, share=0.25))

        def forward(self, x):
            return torch.einsum("np,pij->nij", x, self.table)

    assert not any(map(is_split, kernels(check(Spread(), (torch.randn(20, 5),), **CLOSE))))


def test_a_library_says_that_a_value_is_not_finite(tmp_path):
    model = Coupled()
    x, y = operands(9)
    library = standalone.check(model, ["float32[n,16,3]", "float32[n,5]"], [(x, y), operands(40)], tmp_path)
    y[2, 4] = math.nan
    with library.start() as instance, pytest.raises(standalone.LibraryError, match="NaN or infinite"):
        instance(x, y)
