"""Each way that threads may share a nest gives eager's values. The schedule's text says which was taken."""

import pytest
import torch
import torch.nn.functional as F

from devices import DEVICE
from machine_code import assert_same, assert_wholly_native, kernels, script
from programs import opt


def softmax(x):
    return x.softmax(-1)


def sum_of_rows(x):
    return x.sum(-1)


def sum_of_columns(x):
    return x.sum(0)


def totals(x):
    y = x.tanh()
    return y, y.sum(), (y * x).amax(), (x > 0).sum(), (x < 9).all()


def running_rows(x):
    return x.cumsum(-1), (x > 0).cumsum(-1)


def running_columns(x):
    return x.cumsum(0)


def normalize_channels(x):
    return F.batch_norm(x, None, None, training=True)


def layers(x, w, v):
    return F.layer_norm(F.gelu(x @ w.T) @ v, v.shape[1:])


def convolve(x, w):
    return F.conv2d(x, w, padding=1).relu()


def scale_in_place(x, v):
    return x.mul_(v).add_(1)


def add_rows(x):
    return x[:7].index_add(0, (x[:, 0] * 100).long() % 7, x)


def overwrite_rows(x):
    made = torch.zeros_like(x[:7])
    made[(x[:, 0] * 100).long() % 7] = x
    return made


def overwrite_in_columns(x):
    return torch.zeros_like(x[:7]).scatter(0, (x * 100).long() % 7, x)


def last_of_each_row(x):
    """On several threads, `index_put_` lets any of them win."""
    made = torch.zeros(7, x.shape[1])
    for row in x.cpu():
        made[int(row[0] * 100) % 7] = row
    return made.to(DEVICE)


def last_in_columns(x):
    return torch.cat([last_of_each_row(column) for column in x.split(1, 1)], 1)


CASES = {
    "short rows": (softmax, [(300, 7)], "rows (i0 < 300) team=8"),
    "rows of a warp": (softmax, [(301, 200)], "grid rows (i0 < 301) team=32"),
    "rows of a block": (softmax, [(9, 3001)], "grid rows (i0 < 9) team=256"),
    "rows past shared memory": (softmax, [(33, 1500)], "in slot"),
    "rows in one block": (softmax, [(3, 5, 40)], "nest rows"),
    "few long sums": (sum_of_rows, [(3, 50_001)], "team=256 fold (r0 < 50001) blocks"),
    "many short sums": (sum_of_rows, [(9001, 19)], "team=4 fold"),
    "sums down columns": (sum_of_columns, [(7, 9001)], "for (i0 < 9001) fold"),
    "long columns": (sum_of_columns, [(3001, 70)], "fold (r0 < 3001) blocks"),
    "few long columns": (sum_of_columns, [(30_001, 3)], "team=32 fold (r0 < 30001) blocks"),
    "totals in a warp": (totals, [(7, 11)], "for () team=16 fold"),
    "totals in a block": (totals, [(1001,)], "for () team=512 fold"),
    "totals in a grid": (totals, [(301, 299)], "fold (i1 < 89999) blocks"),
    "scans by warps": (running_rows, [(70, 1001)], "team=32 fold"),
    "scans by threads": (running_columns, [(33, 700)], "for (i0 < 700) fold"),
    "sums of two axes": (normalize_channels, [(6, 5, 21, 33)], "fold (r0 < 6, r2 < 693)"),
    "products in rows": (layers, [(1001, 12), (33, 12), (33, 20)], "grid rows (i0 < 1001)"),
    "products for libtorch": (layers, [(200, 130), (170, 130), (170, 150)], "library_product"),
    "small convolution": (convolve, [(2, 3, 17, 19), (5, 3, 3, 3)], "fold (r0 < 3, r1 < 3, r2 < 3)"),
    "large convolution": (convolve, [(1, 24, 33, 35), (20, 24, 3, 3)], "windows=2"),
    "several turns at once": (scale_in_place, [(1031, 523), (523,)], "at_once=4"),
    "atomics in a block": (add_rows, [(100, 5)], "scatter %"),
    "atomics in a grid": (add_rows, [(3001, 9)], "grid for"),
    "claims of elements": (overwrite_in_columns, [(100, 5)], "claims (i0 < 100, i1 < 5)"),
    "claims in a block": (overwrite_rows, [(100, 5)], "claims"),
    "claims in a grid": (overwrite_rows, [(3001, 9)], "grid for (i0 < 3001, i1 < 9) claims (i0 < 3001)"),
}
QUICK = {"rows of a warp", "totals in a grid"}


@torch.no_grad()
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.quick] * (name in QUICK)) for name in CASES]
)
def test_schedule_gives_eagers_values(name):
    program, shapes, planned = CASES[name]
    oracle = {overwrite_rows: last_of_each_row, overwrite_in_columns: last_in_columns}.get(program, program)
    compiled = script(program, tuple(torch.randn(shape).to(DEVICE) for shape in shapes))
    # The last is for fixed sizes.
    for _ in range(5):
        given = [torch.randn(shape).to(DEVICE) for shape in shapes]
        want = oracle(*(x.clone() for x in given))
        assert_same(compiled(*given), want, rtol=1e-4, atol=2e-3)
    assert_wholly_native(compiled, 5)
    fixed = kernels(compiled)[-1]
    assert fixed.has_fixed_sizes and fixed.runs > 0 and fixed.waits == 0
    assert planned in opt(fixed.program(), "--gpu", "--stop-after", "schedule")


@torch.no_grad()
@pytest.mark.parametrize("program", [softmax, sum_of_rows, sum_of_columns, totals, running_rows])
def test_general_kernel_takes_sizes_far_from_those_it_was_planned_for(program):
    compiled = script(program, (torch.randn(200, 300).to(DEVICE),))
    for shape in [(200, 300), (2, 3), (3, 1100), (790, 2), (33, 31)]:
        x = torch.randn(shape).to(DEVICE)
        assert_same(compiled(x), program(x), rtol=1e-4, atol=2e-3)
    assert_wholly_native(compiled, 5)
    assert len(kernels(compiled)) == 1


@torch.no_grad()
def test_long_sum_of_one_thread_keeps_its_precision():
    x = torch.full((4000, 2), 0.1).to(DEVICE)
    compiled = script(lambda x: x.T.expand(70_000, 2, 4000)[:40, 0].sum(1), (x,))
    assert_same(compiled(x), torch.full((40,), 400.0).to(DEVICE), rtol=2e-6, atol=0)
    assert_wholly_native(compiled, 1)


@torch.no_grad()
@pytest.mark.parametrize("reduce", ["sum", "prod", "amax", "amin"])
@pytest.mark.parametrize(
    "dtype", [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64, torch.bfloat16, torch.float64]
)
def test_atomics_leave_neighbours_alone(dtype, reduce):
    def program(base, index, values):
        return base.scatter_reduce(0, index, values, reduce)

    index = torch.randperm(40) % 9
    given = tuple(
        x.to(DEVICE) for x in (torch.arange(11).to(dtype), index, torch.randint(1, 3, (40,)).to(dtype))
    )
    compiled = script(program, given)
    assert_same(compiled(*given), program(*given), rtol=0, atol=0)
    assert_wholly_native(compiled, 1)
