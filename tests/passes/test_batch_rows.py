"""Loops over rows are batched where that changes nothing, and run turn by turn where it would."""

import pytest
import torch
from torch import nn
from torch.autograd.functional import hessian

import machine_code
from oracle import assert_same_calls, observe

NET = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


def enumerated(x, y):
    out = torch.zeros(len(x))
    for i, row in enumerate(x):
        out[i] = NET(row).sinh()
    return out


def sliced(x, y):
    first, second = torch.zeros(len(x), 2), torch.zeros(len(x))
    for i in range(1, len(x)):
        first[i] = NET(x[i : i + 1]).sinh()
        second[i] = y[i, 1:].sum() * y.sum()
    return first, second


def stacked(x, y):
    return torch.stack([NET(a * b).sinh() for a, b in zip(x, y, strict=True)])


def summed(x, y):
    return torch.stack([sum(row.sinh()) for row in x])


def concatenated(x, y):
    return torch.cat([NET(row).sinh() * row for row in x])


def gradients(x, y):
    out = torch.empty_like(x)
    for i in range(len(x)):
        with torch.enable_grad():
            row = x[i].detach().requires_grad_()
            (slope,) = torch.autograd.grad(NET(row).sinh(), row)
        out[i] = slope
    return out


def laplacians(x, y):
    out = torch.zeros(len(x))
    for i, row in enumerate(x):
        out[i] = hessian(lambda p: NET(p).sinh(), row, create_graph=True).trace()
    return out


def in_place(x, y):
    for i in range(len(x)):
        y[i] = x[i].sinh() + x[0]
    return y


def accumulated(x, y):
    out = []
    for row in x:
        total, unit = 0, torch.zeros_like(row)
        unit[1] = 2
        for k in range(len(row)):
            total += row[k] * unit
        out.append(total.sinh())
    return torch.stack(out)


def with_a_branch_not_taken(x, y):
    return torch.stack([(row + torch.rand(3) if y.dim() > 2 else row).sinh() for row in x])


def with_a_branch_taken(x, y):
    return torch.stack([(row.mul_(2) if y.dim() == 2 else row).sinh() + x.sum() for row in x])


ATTENTION = torch.nn.MultiheadAttention(3, 1, batch_first=True).requires_grad_(False)


def attended(x, y):
    out = []
    for row in x:
        h = torch.outer(row, row.sinh())[None]
        out.append(ATTENTION(h, h, h)[0].sum())
    return torch.stack(out)


def from_zeros(x, y):
    out = []
    for row in x:
        total = torch.zeros(3)
        total += row.sinh()
        out.append(total)
    return torch.stack(out)


def into_an_argument(x, y):
    out = []
    for row in x:
        total = y.detach()[0] if len(y) > 1 else torch.zeros(3)
        total += 1
        out.append(row.sinh() * total)
    return torch.stack(out)


def recurrent(x, y):
    out = x.clone()
    for i in range(1, len(x)):
        out[i] = (x[i] + out.sum(0)).sinh().tanh()
    return out


def branching(x, y):
    return torch.stack([row.sinh() if row.sum() > 0 else row.sinh() * 2 for row in x])


def random(x, y):
    return torch.stack([row.sinh() + torch.rand(3) for row in x])


def masked(x, y):
    return torch.stack([row[row > 0].sinh().sum() for row in x])


def catching(x, y):
    out = torch.zeros(len(x))
    for i in range(len(x)):
        row = x[i].sinh()
        try:
            total = row[row > 0].sum()
        except RuntimeError:
            total = row.sum()
        out[i] = total
    return out


def too_short(x, y):
    for i in range(len(x) + 1):
        y[i] = x[i].sinh()


def sinh_calls(program, *arguments):
    with torch.profiler.profile() as profile:
        program(*arguments)
    return sum(
        event.name == "aten::sinh" and "sinh" not in getattr(event.cpu_parent, "name", "")
        for event in profile.events()
    )


def assert_like_eager(program, mode, calls):
    compiled = machine_code.script(program, calls[0], mode=mode)
    for grad in (None, False):
        assert_same_calls(observe(compiled, calls, grad=grad), observe(program, calls, grad=grad), mode)
    return compiled


@pytest.mark.parametrize(
    "program",
    [
        enumerated,
        sliced,
        stacked,
        summed,
        concatenated,
        gradients,
        laplacians,
        in_place,
        accumulated,
        with_a_branch_not_taken,
        attended,
    ],
)
def test_independent_rows_are_batched(program):
    calls = [(torch.randn(n, 3), torch.randn(n, 3)) for n in (7, 0, 1)]
    interpreted = assert_like_eager(program, "off", calls)
    assert sinh_calls(interpreted, *calls[0]) <= 4
    assert_like_eager(program, "always", calls[:2])
    with torch.no_grad():
        compiled = machine_code.script(program, calls[0])
        compiled(*calls[0])
    machine_code.assert_wholly_native(compiled, 1)


@pytest.mark.parametrize("mode", ["off", "always"])
@pytest.mark.parametrize(
    "program",
    [
        recurrent,
        branching,
        random,
        masked,
        catching,
        too_short,
        from_zeros,
        into_an_argument,
        with_a_branch_taken,
    ],
)
def test_other_loops_keep_their_meaning(program, mode):
    assert_like_eager(program, mode, [(torch.randn(5, 3), torch.randn(5, 3))])


@pytest.mark.parametrize("mode", ["off", "always"])
def test_rows_that_overlap_run_in_turn(mode):
    x = torch.randn(6, 3) / 16  # Larger numbers overflow, as each row is the sinh of the one before.
    assert_like_eager(in_place, mode, [(x, x), (x[:-1], x[1:])])


@pytest.mark.parametrize("mode", ["off", "always"])
@torch.no_grad()
def test_many_rows_take_several_batches(mode):
    x = torch.randn(3000, 3)
    compiled = machine_code.script(enumerated, (x, x), mode=mode)
    torch.testing.assert_close(compiled(x, x), NET(x).sinh()[:, 0])
    assert (sinh_calls(compiled, x, x) == 3) if mode == "off" else (machine_code.kernel_runs(compiled) >= 3)


def test_a_loop_that_saves_memory_stays_a_loop():
    def nearest(x, cloud):
        return torch.stack([(row - cloud).amin().sinh() for row in x])

    x, cloud = torch.randn(3, 3), torch.zeros(1, 3).expand(2**22, 3)
    assert sinh_calls(machine_code.script(nearest, (x, cloud), mode="off"), x, cloud) == 3
