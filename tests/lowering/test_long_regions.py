"""A region has no limit on its operators, and lowering still ends soon and stays within the stack."""

import threading

import torch
from torch import nn

from machine_code import check, compare, kernel_runs, reasons, report, script


def test_a_long_chain_under_vmap_on_a_small_stack():
    chain = nn.Sequential(*[nn.Tanh() for _ in range(2000)])

    def program(x):
        return torch.vmap(chain)(x)

    x = torch.randn(3, 4)
    compiled = script(program, (x,))
    before = threading.stack_size(1 << 20)
    thread = threading.Thread(target=compiled, args=(x,))
    thread.start()
    threading.stack_size(before)
    thread.join()
    assert kernel_runs(compiled) == 1
    compare(compiled, program, (x,), repeats=1)


def test_trials_that_come_to_nothing_look_less_far_and_only_in_their_grad_mode():
    """With grad, each product is left to the library, so that every region ends at the next."""
    model = nn.Sequential(*[one for _ in range(100) for one in (nn.Linear(128, 128), nn.Tanh(), nn.SiLU())])
    x = torch.randn(2100, 128)
    compiled = script(model, (x,))
    compare(compiled, model, (x,), repeats=1)
    assert "a large product that requires grad is left to the library" in reasons(compiled)
    with torch.no_grad():
        compare(compiled, model, (x,), repeats=1)
    assert max(len(region.operators) for region in report(compiled).regions) == 300


def test_a_loop_too_long_to_write_out_stays_a_loop():
    chain = nn.Sequential(*[nn.Tanh() for _ in range(40)])

    def program(x, n: int):
        for _ in range(n):
            x = chain(x)
        return x + 1

    assert all(region.has_loop for region in report(check(program, (torch.randn(9), 30))).regions)
