"""Python's arithmetic inside kernels, as `map_` and loops use it."""

import math

import pytest
import torch

from machine_code import check, compare, failures, function_from, kernel_runs, script

FUNCTIONS = [
    "(a - b) * (a + b) if a > b else b",
    "a / b if abs(b) > 0.5 else a",
    "a // 0.3 + a % -0.7 + (a - b) ** 2",
    "max(0, a) + min(a, b, 0.25)",
    "0 if a < 0 else 1 if a < b else math.sqrt(a)",
    "math.exp(a) * math.sin(b) + math.atan2(a, b) + math.log(1 + a * a)",
    "int(a * 3) // 2 + round(b * 2) % 3 + math.floor(a)",
    "float(a > 0 and not b > 0)",
]


@pytest.mark.parametrize("body", FUNCTIONS)
def test_map_computes_in_doubles(body, tmp_path):
    program = function_from(f"def program(x, y):\n    return x.map_(y, lambda a, b: {body})\n", tmp_path)
    check(
        program,
        (torch.randn(5, 21), torch.randn(21)),
        (torch.randn(4, 3).double().T, torch.randn(3, 4).double()),
    )


def test_map2_and_apply_with_captures_and_ints():
    def program(x, n, scale: float):
        return x.clone().map2_(x + 1, x * 2, lambda a, b, c: a * scale + b - c), n.apply_(
            lambda k: k * k - (k >> 1)
        )

    check(program, (torch.randn(33), torch.arange(-9, 9), 0.5))


@pytest.mark.parametrize(
    ("body", "bad"), [("1 / a", 0.0), ("math.sqrt(a)", -1.0), ("math.exp(a)", 1e4), ("int(a)", math.nan)]
)
def test_an_element_that_raises_gives_eagers_error_and_partial_writes(body, bad, tmp_path):
    program = function_from(f"def program(x):\n    return x.apply_(lambda a: {body})\n", tmp_path)
    good = torch.rand(20) + 1
    compiled = check(program, (good,))
    compare(compiled, program, (good.index_fill(0, torch.tensor(13), bad),), repeats=1)
    assert failures(compiled) == 1


def test_scalar_loop():
    def collatz(n: int):
        steps, total = 0, 0.0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
            total += 1 / n
        return steps, total

    check(collatz, (27,), (97,), rtol=0, atol=0)


def test_an_int_that_leaves_64_bits_raises():
    def power(base: int, count: int):
        result = 1
        for _ in range(count):
            result *= base
        return result

    compiled = script(power, (3, 5))
    assert compiled(3, 39) == 3**39
    with pytest.raises(OverflowError):
        compiled(3, 40)
    assert kernel_runs(compiled) == 1


def test_a_list_repeated_by_a_size():
    def program(x, count: int):
        return torch.stack([x.sin()] * count).sum(0) + len([1] * len(x))

    check(program, (torch.randn(4), 3), (torch.randn(5), 2))
