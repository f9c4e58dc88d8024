"""What libraries do to keep results: keys with bytes in them, sorted options, and tables in `globals()`."""

import copy
import pickle

import pytest
import torch
from torch import nn

import rushlight
from oracle import check, reloaded

CALLS = [torch.ones(2), -torch.ones(3)]


def remembered(table, name, make, **options):
    key = (name, (), pickle.dumps(options))
    if key not in table:
        table[key] = make()
    return table[key]


def test_a_memo_that_is_filled_on_a_branch():
    def program(x):
        table = {}
        if x.sum() > 0:
            remembered(table, "activation", lambda: torch.sin, fast=True)
        return remembered(table, "activation", lambda: torch.cos, fast=True)(x), len(table)

    check(program, *CALLS)


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = {}

    def forward(self, x):
        return (
            remembered(self.table, "sum", x.sum, positive=True)
            if x[0] > 0
            else remembered(self.table, "sum", x.sum)
        )


def test_a_memo_in_the_state_is_shared_with_python_and_saved():
    module = Remembers()
    module(CALLS[0] * 2)
    eager, compiled = copy.deepcopy(module), rushlight.script(module, CALLS[0])
    loaded = reloaded(compiled)
    for x in (*CALLS, CALLS[1] * 2):
        assert compiled(x) == loaded(x) == eager(x)
    assert module.table == eager.table


def test_items_are_sorted_by_their_names_alone():
    def names(**options):
        return [getattr(torch, name)(value) for name, value in sorted(options.items(), reverse=True)]

    check(lambda x: names(cos=x, tan=x + 1, sin=x * 2), *CALLS)


def test_globals_is_the_callers_own():
    check(lambda x: globals()["CALLS"][0].sum() + x if "nothing" not in globals() else x, *CALLS)


def test_a_chunked_hessian_of_a_tensor_from_a_dict():
    def program(data):
        with torch.enable_grad():
            x = data["x"].requires_grad_()
            [slope] = torch.autograd.grad((x**3).sum(), [x], create_graph=True)
            row = lambda v: torch.autograd.grad(slope, x, v, retain_graph=True)
            return torch.vmap(row, chunk_size=2)(torch.eye(len(x)))[0]

    loaded = reloaded(rushlight.script(program, ({"x": torch.ones(2)},)))
    assert loaded({"x": torch.arange(5.0)}).equal(torch.diag(torch.arange(5.0) * 6))


def test_a_tensor_with_no_history_has_no_grad_fn():
    check(lambda x: (x * 2).detach().grad_fn is None, *CALLS)
    with pytest.raises(rushlight.CompileError, match="grad_fn"):
        rushlight.script(lambda x: (x * 2).grad_fn is None, torch.ones(2, requires_grad=True))
