"""A write to what autograd has saved is an error in machine code, as it is in eager."""

import pytest
import torch

from machine_code import backward_runs, function_from, script

PROGRAM = """
def program(x):
    before = x * 2 + 1
    after = {call}
    {written}.mul_(3)
    return after.sum() + before.sum()
"""


def programs(call, written, directory):
    x = torch.rand(2, 3, requires_grad=True)
    program = function_from(PROGRAM.format(call=call, written=written), directory)
    return x, program, script(program, (x,))


@pytest.mark.parametrize(
    ("call", "written"),
    [
        ("before**x", "after"),
        ("2**before", "after"),
        ("F.pad(before, (1, 1), 'reflect')", "before"),
        ("before.take_along_dim(x.argmax(1, True), 1)", "before"),
    ],
)
def test_what_only_some_forms_save(call, written, tmp_path):
    x, *both = programs(call, written, tmp_path)
    for program in both:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            program(x).backward()


@pytest.mark.parametrize(("call", "written"), [("before**2", "after"), ("F.pad(before, (1, 1))", "before")])
def test_the_usual_forms_stay_fused(call, written, tmp_path):
    x, program, compiled = programs(call, written, tmp_path)
    torch.testing.assert_close(*(torch.autograd.grad(one(x), x) for one in (compiled, program)))
    assert backward_runs(compiled) == 1
