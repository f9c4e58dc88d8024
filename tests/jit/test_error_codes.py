"""A kernel that fails says why and where, and the interpreter then gives what eager does."""

import pytest
import torch

from machine_code import check, compare, function_from, kernels

X = torch.arange(1.0, 5.0)
PLACES = torch.tensor([0, 3])


@pytest.mark.parametrize(
    ("line", "good", "bad", "code", "kind"),
    [
        ("y = x.index_select(0, a)", PLACES, PLACES + 1, "bad_index", "aten::index_select"),
        ("y = x[a]", PLACES, PLACES - 5, "bad_index", "py::getitem"),
        ("y = 7 // a", PLACES + 1, PLACES, "division_by_zero", "py::floordiv"),
        ("y = x * (1 / a.item())", X[1], X[0] - 1, "division_by_zero", "py::truediv"),
        ("y = x * math.sqrt(a.item())", X[1], -X[1], "bad_value", "py::builtin"),
        ("y = x * int(a.item())", X[1], X[1] / 0, "overflow", "py::builtin"),
        ("y = x.narrow(0, 1, a.item()).sum()", PLACES[1], PLACES[1] + 1, "bad_size", "aten::narrow"),
        ("if (y := a).sum() < 0: raise ValueError", X, -X, "raised", "core::if"),
    ],
)
def test_the_code_and_the_line(line, good, bad, code, kind, tmp_path):
    program = function_from(f"def program(x, a):\n    x = x.exp()\n    {line}\n    return y * 2\n", tmp_path)
    compiled = check(program, (X, good))
    assert not any(kernel.last_failure for kernel in kernels(compiled))
    compare(compiled, program, (X, bad), repeats=1)
    (failure,) = [kernel.last_failure for kernel in kernels(compiled) if kernel.failures]
    assert (failure.reason, failure.kind) == (code, kind) and failure.place.endswith(".py:6")
