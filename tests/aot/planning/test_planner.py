"""What `build` takes, what it refuses and what it warns of."""

import pytest
import torch
from torch import nn

import rushlight
from aot.planning import random_programs
from standalone import LibraryError, build, check, compare


def refusal(program, inputs, example, folder):
    with pytest.raises(rushlight.CompileError) as caught:
        build(program, inputs, folder / "lib", example=example)
    assert not (folder / "lib").exists()
    return str(caught.value)


def on_a_rare_path(x):
    return torch.linalg.eigvals(x).real if x.sum() > 100 else x[0]


def for_one_size(x):
    return torch.linalg.eigvals(x).real if len(x) == 7 else x[0]


@pytest.mark.parametrize("program", [on_a_rare_path, for_one_size])
def test_an_operator_with_no_rule_is_refused_wherever_it_is(program, tmp_path):
    message = refusal(program, ["float32[n,n]"], (torch.eye(3),), tmp_path)
    assert message.startswith("cannot build forward: aten::linalg_eigvals: it has no decomposition")
    assert f'test_planner.py", line {program.__code__.co_firstlineno + 1}' in message


def test_a_refusal_names_the_obstacle_that_no_fork_gets_past(tmp_path):
    def program(x):
        mask = x > 0 if x.min() < 0 else None
        return torch.linalg.eigh(x if mask is None else x * mask).eigenvectors * 2

    assert "eigenvectors" in refusal(program, ["float32[3,3]"], (torch.eye(3),), tmp_path).splitlines()[0]


def test_inputs_that_no_call_could_take_are_refused(tmp_path):
    message = refusal(nn.Linear(4, 2), ["float32[n,5]"], (torch.ones(3, 4),), tmp_path)
    assert "aten::linear: every call with these inputs would fail" in message


def test_a_loop_that_cannot_stay_one_is_refused_with_the_reason(tmp_path):
    def table(x):
        return torch.tensor([[float(a * b) for b in x] for a in x])

    message = refusal(table, ["float32[n]"], (torch.ones(3),), tmp_path)
    assert "a list that grows" in message and "other code for each value of n" in message
    check(table, ["float32[n<=3]"], [(torch.randn(3),), (torch.randn(2),)], tmp_path)


def test_a_write_that_eager_would_show_elsewhere_is_refused(tmp_path):
    def program(x):
        rows = []
        while x.sum() < 100:
            rows.append(x)
            x += 1
        return torch.stack(rows)

    with pytest.warns(UserWarning, match="gives an error on some data"):
        library = build(program, ["float32[2]"], tmp_path, example=(torch.ones(2),))
    with library.start() as model:
        compare(model, program, [(torch.full((2,), 45.0),)])
        with pytest.raises(LibraryError, match="UNSUPPORTED"):
            model(torch.zeros(2))


def test_state_that_shares_memory_is_not_written(tmp_path):
    class Shared(nn.Module):
        def __init__(self):
            super().__init__()
            self.whole = torch.zeros(4)
            self.front = self.whole[:2]

        def forward(self, x):
            self.front += x
            return self.whole * 2

    assert "shares memory with other state" in refusal(Shared(), ["float32[2]"], (torch.ones(2),), tmp_path)


def test_cases_that_are_left_out_are_a_warning_and_then_an_error(tmp_path):
    def derivative(x, order: int):
        y = (x := x.detach().requires_grad_()).exp()
        for _ in range(order):
            (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return y

    with pytest.warns(UserWarning, match=r"too many cases.*order = \d+: test_planner.py:\d+: autograd.grad"):
        library = build(derivative, ["float32[2]", "int"], tmp_path, example=(torch.ones(2), 1))
    with library.start() as model:
        compare(model, derivative, [(torch.randn(2), 5), (torch.randn(2), -1)], grad=True)
        with pytest.raises(LibraryError, match="UNSUPPORTED"):
            model(torch.ones(2), 30)


def test_narrow_ranges_of_sizes_are_found(tmp_path):
    def program(x, y):
        if 700 < len(x) < 704:
            return x[:2] * 2
        return x + y if len(x) == len(y) + 0 else x[:1] - y.sum()

    lengths = [(5, 5), (702, 3), (704, 3), (1, 1), (1, 9), (0, 4)]
    check(
        program, ["float32[n]", "float32[m]"], [tuple(map(torch.randn, pair)) for pair in lengths], tmp_path
    )


def test_defaults_and_constants_need_no_argument(tmp_path):
    def program(x, how, scale=2.0, shift=None):
        y = x.sum() if how == "sum" else x.mean()
        return y * scale if shift is None else y + shift

    library = build(program, ["float32[3]", '"mean"'], tmp_path, example=(torch.ones(3), "sum"))
    assert library.run_host(torch.arange(3.0)) == 2.0


@pytest.mark.parametrize(
    ("inputs", "options", "error", "problem"),
    [
        ([], {}, ValueError, r"forward\(input\) needs an input for each argument, but 0 are given"),
        (["float32[n,4"], {}, ValueError, r"the input for 'input' is 'float32\[n,4'"),
        (["uint16[4]"], {}, ValueError, "the input for 'input'"),
        (["int"], {}, ValueError, "the code takes Tensor"),
        (["float32[2,4] strides=[1,2]"], {}, ValueError, "row-major"),
        ("float32[4]", {}, TypeError, "a list with a string for each argument"),
        (["float32[4]"], {"method": "step"}, ValueError, "there is no method 'step'; there are: forward"),
        (["float32[4]"], {"target": "riscv"}, ValueError, 'there is no target "riscv"'),
        (["float32[4]"], {"weights": "beside"}, ValueError, "'inside' or 'outside'"),
        (["float32[4]"], {"capacity": 1}, ValueError, "at least 2"),
    ],
)
def test_a_wrong_request(inputs, options, error, problem, tmp_path):
    with pytest.raises(error, match=problem):
        rushlight.build(
            rushlight.script(nn.Linear(4, 2), (torch.ones(4),)), tmp_path / "lib", inputs, **options
        )
    assert not (tmp_path / "lib").exists()


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 6, 8])
def test_a_random_program(seed, tmp_path):
    assert random_programs.run(seed, tmp_path) == "same"
