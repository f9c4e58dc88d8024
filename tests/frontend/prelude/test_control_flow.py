"""Eager compiles these operators with Dynamo, which is slow. So each is held against plain Python."""

import pytest
import torch
from torch import _higher_order_ops as operators

import machine_code
import rushlight
from oracle import assert_same_calls, observe, reloaded


def check_against(program, meaning, *calls):
    compiled = rushlight.script(program, calls[0])
    for version in (compiled, reloaded(compiled)):
        assert_same_calls(observe(version, calls, grad=True), observe(meaning, calls, grad=True), "result")


def test_cond():
    def pick(x):
        return torch.cond(
            x.sum() > 0, lambda d: {"y": d["x"].sin()}, lambda d: {"y": d["x"] * x}, ({"x": x},)
        )

    check_against(
        pick, lambda x: {"y": x.sin() if x.sum() > 0 else x * x}, (torch.ones(3),), (-torch.ones(2, 2),)
    )


@pytest.mark.skipif(not hasattr(operators, "switch"), reason="this torch has no switch")
def test_switch_clamps_its_index():
    branches = (torch.sin, torch.cos, torch.exp)
    check_against(
        lambda x, n: operators.switch(n, branches, (x,)),
        lambda x, n: branches[int(n.clamp(0, 2))](x),
        *[(torch.randn(3), torch.tensor(n)) for n in (1, -4, 2, 7)],
    )


def halve(x):
    return torch.while_loop(lambda y, n: y.abs().max() > 1, lambda y, n: (y / 2, n + 1), (x, 0))


def test_while_loop():
    def meaning(x):
        y, n = x.clone(), 0
        while y.abs().max() > 1:
            y, n = y / 2, n + 1
        return y, n

    check_against(halve, meaning, (torch.full((3,), 9.0),), (torch.zeros(2, 2),))


def test_while_loop_is_one_kernel():
    x = torch.full((3,), 9.0)
    compiled = machine_code.script(halve, (x,))
    machine_code.assert_same(compiled(x), (x / 16, 4))
    machine_code.assert_wholly_native(compiled, 1)


def test_map():
    check_against(
        lambda x, w: operators.map(lambda rows, w: (rows[0] @ w, rows[1].sum()), (x, x * 2), w),
        lambda x, w: (x @ w, (x * 2).sum(1)),
        *[(torch.randn(n, 3), torch.randn(3, 2)) for n in (4, 1)],
    )


@pytest.mark.parametrize(("dim", "reverse"), [(0, False), (-1, True)])
def test_scan(dim, reverse):
    def running(x):
        return operators.scan(
            lambda s, row: (s + row, [(s + row) * 2]), x.sum(dim), x, dim=dim, reverse=reverse
        )

    def meaning(x):
        sums = x.flip(dim).cumsum(dim).flip(dim) if reverse else x.cumsum(dim)
        return x.sum(dim) * 2, [(sums + x.sum(dim, keepdim=True)) * 2]

    check_against(running, meaning, (torch.randn(4, 3),), (torch.randn(1, 1),), (torch.randn(0, 0),))


@pytest.mark.parametrize("mode", ["pointwise", "generic"])
def test_associative_scan_keeps_the_order_of_its_operands(mode):
    def recurrence(a, b):
        def compose(first, then):
            return first[0] * then[0], then[0] * first[1] + then[1]

        return operators.associative_scan(compose, (a, b), 1, combine_mode=mode)[1]

    def meaning(a, b):
        states = [b[:, 0] + 0 * a[:, 0]]
        for step in range(1, a.size(1)):
            states.append(a[:, step] * states[-1] + b[:, step])
        return torch.stack(states, 1)

    check_against(recurrence, meaning, *[(torch.rand(2, n), torch.randn(2, n)) for n in (7, 2, 8)])
