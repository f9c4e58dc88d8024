"""Machine code draws the numbers that eager draws, and leaves the generator as eager leaves it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from machine_code import (
    USES_MKL,
    assert_same,
    assert_wholly_native,
    function_from,
    kernel_runs,
    layout,
    reasons,
    script,
    tensors_in,
)

needs_own_streams = pytest.mark.skipif(USES_MKL, reason="MKL draws these, so they are interpreted")


def observe(program, calls):
    """The draws between the calls are eager's, and leave a spare normal number every other time."""
    torch.manual_seed(5)
    seen = []
    for arguments in calls:
        arguments = [one.clone() if isinstance(one, torch.Tensor) else one for one in arguments]
        seen.append((program(*arguments), arguments, torch.randn(1, dtype=torch.float64), torch.rand(3)))
    return seen


@torch.no_grad()
def check(program, *calls):
    compiled = script(program, calls[0])
    got, want = observe(compiled, calls), observe(program, calls)
    assert_same(got, want)
    assert layout(tensors_in(got)) == layout(tensors_in(want))
    assert_wholly_native(compiled, len(calls))


def check_draws(expressions, directory, *inputs):
    program = function_from(f"def program(x):\n    return {', '.join(expressions)},", directory)
    check(program, *[(x,) for x in inputs])


@pytest.mark.parametrize(
    "expressions",
    [
        [
            "torch.rand(x.shape)",
            "torch.rand_like(x, dtype=torch.float64)",
            "x.uniform_(-2, 3)",
            "torch.rand(())",
        ],
        [
            "torch.randint(7, x.shape)",
            "torch.randint(-5, 2**40, size=x.shape)",
            "torch.randint_like(x, 3, 9)",
        ],
        ["x.long().random_()", "x.int().random_(2, 5)", "x.random_()", "torch.randperm(len(x))"],
        ["x.clone().cauchy_(1, 2).atan()", "x.clone().geometric_(0.2)", "torch.bernoulli(x)"],
    ],
    ids=["uniform", "randint", "words", "others"],
)
def test_uniform_numbers(expressions, tmp_path):
    check_draws(expressions, tmp_path, *[torch.rand(n, 3) for n in (2, 208, 700, 5)], torch.rand(3, 4).T)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_normal_numbers_in_pairs_and_in_blocks(dtype, tmp_path):
    inputs = [torch.rand(n, 3, dtype=dtype) for n in (2, 3, 5, 6, 16, 333)] + [
        torch.rand(3, 9, dtype=dtype).T
    ]
    check_draws(["torch.randn_like(x)", "torch.normal(x, x + 1)"], tmp_path, *inputs)


def test_normal_numbers_of_fixed_sizes(tmp_path):
    expressions = [
        "torch.randn(4, 4)",
        "torch.randn(())",
        "torch.normal(1, 2, (17,))",
        "x.log_normal_(0, 0.5)",
    ]
    check_draws(expressions, tmp_path, torch.rand(3), torch.rand(4))


@needs_own_streams
@pytest.mark.parametrize(
    "expressions",
    [
        [
            "F.dropout(x, 0.3)",
            "F.dropout1d(x, 0.4)",
            "F.dropout(x, 1.0)",
            "torch.native_dropout(x, 0.2, True)",
        ],
        [
            "F.alpha_dropout(x, 0.3, True)",
            "F.feature_alpha_dropout(x, 0.3, True)",
            "F.dropout(x, inplace=True) * 2",
        ],
        ["F.gumbel_softmax(x)", "x.clone().exponential_(2)", "x.bernoulli_(0.3)"],
    ],
    ids=["plain", "alpha", "exponential"],
)
def test_dropout_and_its_kin(expressions, tmp_path):
    check_draws(
        expressions,
        tmp_path,
        torch.randn(2, 3, 4),
        torch.randn(9, 8, 7),
        torch.randn(4, 3, 2).permute(2, 0, 1),
    )


def test_random_slopes(tmp_path):
    expressions = ["F.rrelu(x, training=True)", "F.rrelu(x)", "F.rrelu(x, 0.1, 0.9, True, True)"]
    check_draws(expressions, tmp_path, torch.randn(2, 3), torch.ones(4, 3), torch.randn(90, 11))


@needs_own_streams
def test_multinomial(tmp_path):
    expressions = [
        "x.multinomial(1)",
        "x.multinomial(5, True)",
        "torch.multinomial(x[0], 3, replacement=True)",
    ]
    inputs = [torch.rand(3, 4), torch.rand(50, 300).square(), torch.eye(5)]
    check_draws(expressions, tmp_path, *inputs)


@pytest.mark.parametrize(
    "expression",
    [
        "torch._standard_gamma(x * 3)",
        "torch._sample_dirichlet(x + 0.1)",
        "torch.poisson(x * 40)",
        "torch.binomial((x * 90).floor(), x.flip(0))",
    ],
)
def test_rejection(expression, tmp_path):
    check_draws([expression], tmp_path, torch.rand(2, 3), *torch.rand(20, 16, 4), torch.eye(3))


def test_draws_in_a_loop_and_a_branch_on_the_data():
    def walk(x):
        steps = 0
        while x.abs().max() < 30:
            x = x + torch.randn_like(x)
            if torch.rand(()) < 0.3:
                x = x * 1.01 + torch.randint(2, x.shape)
            steps += 1
        return x, steps

    check(walk, (torch.zeros(3, dtype=torch.float64),), (torch.zeros(20, dtype=torch.float64),))


def test_the_state_has_the_bytes_of_eagers():
    def noisy(x):
        return x + torch.rand_like(x)

    compiled, states = script(noisy, (torch.ones(700),)), []
    for program in (compiled, noisy):
        torch.manual_seed(3)
        program(torch.ones(624)), program(torch.ones(700))
        states.append(torch.get_rng_state())
    assert states[0].equal(states[1])
    assert kernel_runs(compiled) == 2


def test_a_call_that_fails_draws_only_once():
    def pick(x, place):
        return (x + torch.rand_like(x))[place]

    compiled, after = script(pick, (torch.ones(3), torch.tensor([0]))), []
    compiled(torch.ones(3), torch.tensor([0]))
    for program in (compiled, pick):
        torch.manual_seed(3)
        with pytest.raises(IndexError):
            program(torch.ones(3), torch.tensor([7]))
        after.append(torch.rand(2))
    assert after[0].equal(after[1])
    assert kernel_runs(compiled) == 1


@pytest.mark.parametrize(
    "expression", ["torch.bernoulli(x - 1)", "(x - 1).multinomial(2, True)", "torch.poisson(x - 1)"]
)
def test_bad_parameters_are_eagers_errors(expression, tmp_path):
    compiled = script(
        function_from(f"def program(x):\n    return {expression}", tmp_path), (torch.rand(4) + 1,)
    )
    compiled(torch.rand(4) + 1)
    with pytest.raises(RuntimeError):
        compiled(torch.rand(4))
    assert kernel_runs(compiled) == 1


def test_a_backward_pass_does_not_draw_again():
    class Noisy(nn.Linear):
        def forward(self, x):
            return (super().forward(x + torch.randn_like(x)).tanh() * torch.rand(3)).sin().square()

    model, x = Noisy(4, 3), torch.randn(5, 4)
    gradients = []
    for program in (script(model, (x,)), model):
        torch.manual_seed(3)
        gradients.append((torch.autograd.grad(program(x).sum(), model.weight), torch.rand(1)))
    assert_same(*gradients)


def test_a_generator_of_the_programs_own_is_interpreted():
    def noisy(x):
        return x + torch.rand(x.shape, generator=torch.Generator().manual_seed(3))

    compiled = script(noisy, (torch.ones(3),))
    assert_same(compiled(torch.ones(3)), noisy(torch.ones(3)))
    assert reasons(compiled)


THREADS = """
from concurrent.futures import ThreadPoolExecutor

import torch

from machine_code import kernel_runs, script


def draw(x):
    for _ in range(len(x)):
        x = torch.cat([x[1:], torch.rand(1, dtype=torch.float64)])
    return x


x = torch.zeros(2000, dtype=torch.float64)
compiled = script(draw, (x,))
compiled(x)
assert kernel_runs(compiled) == 1
torch.manual_seed(3)
with ThreadPoolExecutor(2) as pool:
    drawn = torch.cat(list(pool.map(compiled, [x] * 6)))
torch.manual_seed(3)
assert drawn.sort().values.equal(torch.rand(len(drawn), dtype=torch.float64).sort().values)
"""


def test_threads_that_draw_at_once_get_each_number_once(tmp_path):
    """In a process of its own, since no kernel draws again once threads have met."""
    (tmp_path / "threads.py").write_text(THREADS)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, tmp_path / "threads.py"], env=environment, check=True, timeout=120)
