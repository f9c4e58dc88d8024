"""What goes wrong inside machine code is raised as eager raises it."""

import pytest
import torch
import torch.nn.functional as F

from machine_code import assert_wholly_native, compare, kernel_runs, script

X = torch.randn(4, 3)
GOOD, BAD = torch.tensor([0, 3, 1]), torch.tensor([0, 4, 1])
NUMBERS, ZEROS = torch.tensor([7, -7, 3]), torch.tensor([2, 0, 2])

FAULTS = {
    "index": (lambda x, i: x[i] * 2 + 1, (X, GOOD), (X, BAD)),
    "negative index": (lambda x, i: x[i] * 2 + 1, (X, GOOD), (X, -BAD - 1)),
    "select": (lambda x, n: x[n] * 2 + 1, (X, 3), (X, 4)),
    "gather": (lambda x, i: x.gather(0, i[None]) * 2 + 1, (X, GOOD), (X, BAD)),
    "index_select": (lambda x, i: x.index_select(0, i) * 2 + 1, (X, GOOD), (X, -GOOD)),
    "embedding": (lambda x, i: F.embedding(i, x) * 2 + 1, (X, GOOD), (X, BAD)),
    "index_add": (lambda x, i: (x * 2).index_add(0, i, x[:3]) + 1, (X, GOOD), (X, BAD)),
    "scatter": (lambda x, i: (x * 2).scatter(0, i[None], x) + 1, (X, GOOD), (X, BAD)),
    "floor division": (lambda a, b: a // b * 2 + 1, (NUMBERS, NUMBERS), (NUMBERS, ZEROS)),
    "remainder": (lambda a, b: a % b * 2 + 1, (NUMBERS, NUMBERS), (NUMBERS, ZEROS)),
    "truncation": (lambda a, b: a.div(b, rounding_mode="trunc") + 1, (NUMBERS, NUMBERS), (NUMBERS, ZEROS)),
    "division of ints": (lambda x, n: x * (12 // n) + 1, (X, 5), (X, 0)),
    "remainder of ints": (lambda x, n: x * (12 % n) + 1, (X, 5), (X, 0)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_after_a_good_call(name):
    program, good, bad = FAULTS[name]
    compiled = script(program, good)
    compare(compiled, program, good, repeats=1)
    assert_wholly_native(compiled, 1)
    with pytest.raises((IndexError, RuntimeError, ZeroDivisionError)) as eager:
        program(*bad)
    with pytest.raises(eager.type) as ours:
        compiled(*bad)
    assert ours.type is eager.type and str(ours.value).startswith(str(eager.value))
    compare(compiled, program, good, repeats=1)
    assert kernel_runs(compiled) == 2


@pytest.mark.parametrize("mode", ["off", "always"])
def test_runaway_recursion(mode):
    def halve(x):
        return x if x.sum() < 1 else halve(x / 2) + 1

    compiled = script(halve, (torch.ones(2),), mode=mode)
    with pytest.raises(RecursionError):
        compiled(torch.full((2,), torch.inf))
    compare(compiled, halve, (torch.ones(2),))
