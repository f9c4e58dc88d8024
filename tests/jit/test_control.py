"""Branches and loops inside kernels."""

import re

import pytest
import torch
from torch import nn

from machine_code import (
    REPEATS,
    assert_wholly_native,
    check,
    compare,
    failures,
    function_from,
    kernel_runs,
    kernels,
    obstacles,
    reasons,
    report,
    script,
)


class Recurrent(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gates = nn.Linear(2 * width, 4 * width)
        self.norm = nn.LayerNorm(4 * width)

    def forward(self, xs):
        h = c = torch.zeros_like(xs[0])
        for x in xs:
            i, f, g, o = self.norm(self.gates(torch.cat([x, h], 1))).chunk(4, 1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            h = torch.sigmoid(o) * torch.tanh(c)
        return h, c


@torch.no_grad()
def test_a_recurrent_loop_is_one_kernel_and_sees_new_weights():
    model, xs = Recurrent(24), torch.randn(40, 1, 24)
    compiled = check(model, (xs,), (torch.randn(3, 5, 24),))
    model.gates.weight.data.mul_(-1)
    compare(compiled, model, (xs,))
    assert_wholly_native(compiled, 3 * REPEATS)
    assert all(region.has_loop for region in report(compiled).regions)


def test_an_adaptive_solver():
    def program(y):
        t, step = 0.0, 0.1
        while t < 2.0:
            step = min(step, 2.0 - t)
            first = torch.stack([y[1], -y[0]])
            change = float(first.abs().max()) * step
            if change > 0.05:
                step *= 0.5
                continue
            y = y + step * first
            t += step
            step *= 1.25
        return y, t

    check(program, (torch.randn(2, 16, dtype=torch.float64),))


def test_a_dynamic_program_over_single_elements():
    def edit_distance(a, b):
        table = torch.zeros(len(a) + 1, len(b) + 1, dtype=torch.int64)
        table[:, 0] = torch.arange(len(a) + 1)
        table[0] = torch.arange(len(b) + 1)
        for i in range(1, len(a) + 1):
            for j in range(1, len(b) + 1):
                cost = 0 if a[i - 1] == b[j - 1] else 1
                table[i, j] = torch.minimum(
                    table[i - 1, j - 1] + cost, torch.min(table[i - 1, j], table[i, j - 1]) + 1
                )
        return table[-1, -1], table

    check(
        edit_distance,
        (torch.randint(4, (9,)), torch.randint(4, (12,))),
        (torch.arange(40), torch.arange(3, 50)),
    )


def test_slices_that_grow_and_move():
    def program(lower, b):
        x, windows = torch.zeros_like(b), torch.zeros(len(b) - 2)
        for i in range(len(b)):
            x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
        for i in range(len(b) - 2):
            windows[i] = x[i : i + 3].mean()
        return x, windows

    check(program, (torch.rand(37, 37) / 9 + torch.eye(37), torch.randn(37)))


def test_early_exits_from_nested_loops():
    def program(points, radius: float):
        for i in range(len(points)):
            for j in range(i + 1, len(points)):
                if torch.dist(points[i], points[j]) < radius:
                    return i, j
        return -1, -1

    points = torch.randn(9, 3)
    check(program, (points, 1.0), (points, 0.0), (points, 9.0))


def test_variables_that_become_tensors_in_the_first_turn():
    def program(xs):
        state, total = None, 0
        for x in xs:
            state = x.exp() if state is None else state * 0.5 + x
            total = total + state.sum()
        return state, total

    check(program, (torch.randn(50, 7),), (torch.randn(1, 7),), rtol=1e-4, atol=1e-4)


def test_writes_in_one_arm():
    def program(x, out):
        y = x * 2
        if x.sum() > 0:
            y[0] = 5
            out += y
        return y

    check(program, (torch.rand(6), torch.randn(6)), (-torch.rand(6), torch.randn(6)))


def test_a_loop_that_may_return_its_input():
    def program(x, n: int):
        for _ in range(n):
            x = x.sin() * 2
        return x

    compiled = check(program, (torch.randn(5), 3))
    compare(compiled, program, (torch.randn(5), 0), repeats=1)
    assert failures(compiled) == 1


def test_results_that_are_one_tensor_on_one_path():
    def program(x):
        a = x + 1
        b = a if x.sum() > 0 else a * 2
        return a, b

    compiled = check(program, (-torch.rand(5),))
    compare(compiled, program, (torch.rand(5),), repeats=20)
    assert any(kernel.state == "dropped" for kernel in kernels(compiled))
    compare(compiled, program, (-torch.rand(5),))


def test_a_write_through_a_name_that_may_be_either_tensor():
    def program(x, y):
        a, b = x + 1, y * 2
        chosen = a if x.sum() > 0 else b
        chosen.mul_(3)
        return a + b

    check(program, (torch.rand(5), torch.rand(5)), (-torch.rand(5), torch.rand(5)), whole=False)


@pytest.mark.parametrize("index", [7, -8])
def test_an_error_in_a_late_turn_leaves_eagers_partial_writes(index):
    def program(x, positions):
        for p in positions:
            x[p] += 1
        return x * 2

    compiled = check(program, (torch.zeros(7), torch.tensor([1, 2, -1, 2])))
    compare(compiled, program, (torch.zeros(7), torch.tensor([1, 2, index, 3])), repeats=1)


def test_a_raise_on_computed_values_can_be_caught():
    def program(x):
        try:
            y = x.exp() * 2
            if y.sum() > 100:
                raise ValueError(f"{float(y.sum())} is too much")
            return y + 1
        except ValueError:
            return x - 1

    check(program, (torch.rand(4),), (torch.rand(4) + 9,), whole=False)


@torch.no_grad()
def test_module_state_changed_in_a_loop():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))
            self.seen = 0

        def forward(self, xs):
            for x in xs:
                if x.sum() > 0:
                    self.total += x
                    self.seen += 1
            return self.total * self.seen

    model, reference = Counter(), Counter()
    compiled = script(model, (torch.randn(9, 3),))
    for xs in torch.randn(6, 9, 3):
        torch.testing.assert_close(compiled(xs), reference(xs))
    assert model.seen == reference.seen
    assert_wholly_native(compiled, 6)


def test_the_body_of_an_interpreted_loop_is_a_region():
    def program(x):
        for _ in range(len(x)):
            x = (torch.special.bessel_j0(x) * 2 + 1).sin()
        return x

    compiled = check(program, (torch.randn(6),), whole=False)
    assert kernel_runs(compiled) == 6 * REPEATS
    assert ("aten::special_bessel_j0", "it has no decomposition") in [
        (one.kind, one.reason) for one in obstacles(compiled)
    ]


def nested_sums(depth, folder):
    """Each loop's first turn differs from the rest, since it makes a tensor of a 0."""
    margins = ["    " * level for level in range(1, depth + 1)]
    lines = [f"{margin}s{i} = 0\n{margin}for _ in range(len(x)):" for i, margin in enumerate(margins)]
    lines += [f"{margins[-1]}    x = x + 1"]
    lines += [f"{margin}    s{i} += x.sum()" for i, margin in reversed(list(enumerate(margins)))]
    return function_from("\n".join(["def program(x):", *lines, "    return x + s0\n"]), folder)


def test_three_nested_loops_are_one_kernel(tmp_path):
    check(nested_sums(3, tmp_path), (torch.arange(2.0),))


def test_the_work_of_lowering_does_not_grow_with_the_depth_of_loops(tmp_path):
    def wasted_steps(depth):
        program, x = nested_sums(depth, tmp_path), torch.arange(2.0)
        compiled = script(program, (x,))
        compare(compiled, program, (x,), repeats=1)
        assert kernel_runs(compiled) > 0
        return sum(
            {int(count) for count in re.findall(r"given up after (\d+) steps", str(reasons(compiled)))}
        )

    assert 0 < wasted_steps(10) < 3 * wasted_steps(5)
