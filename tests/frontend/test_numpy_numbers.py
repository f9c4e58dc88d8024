"""NumPy's numbers, and its functions on plain ones."""

import math
import operator

import numpy as np
import pytest
import torch

import rushlight
from oracle import reloaded

NUMBERS = [0, 4, -3, 0.0, -0.0, -0.5, 2.5, 709.78, 709.79, 1e300, -1e300, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("name", "sqrt exp log log2 log10 sin cos tanh ceil floor".split())
def test_the_whole_line_gives_numpys_answer(name):
    function = getattr(np, name)
    with np.errstate(all="ignore"):
        want = [function(number).item() for number in NUMBERS]
    at_run_time = rushlight.script(lambda number: function(number))
    when_compiling = rushlight.script(lambda: [function(number) for number in NUMBERS])
    for got in ([at_run_time(number) for number in NUMBERS], when_compiling()):
        assert got == pytest.approx(want, nan_ok=True)
        assert [(type(one), repr(one)[0]) for one in got] == [(type(one), repr(one)[0]) for one in want]


def test_what_numpy_computes_in_half_precision_is_refused():
    with pytest.raises(rushlight.CompileError, match="NumPy"):
        rushlight.script(lambda flag: np.sqrt(flag))(True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_arithmetic_on_the_results_does_not_raise():
    def compute(n):
        zero, below = np.log(n), -np.sqrt(n)
        return [
            float(one) for one in (1 / zero, -1 // zero, 1 % zero, 0 / zero, below**0.5, (zero * 2) ** -1)
        ]

    for got in (rushlight.script(compute)(1), rushlight.script(lambda: compute(1))()):
        assert repr(got) == repr(compute(1))


def test_a_tensor_made_from_a_result_is_of_doubles():
    def dtypes(n):
        data = np.log(2), [1, -np.sqrt(n) * 2], float(np.log(2)), float(np.sqrt(n)), int(np.ceil(n / 2))
        return [torch.tensor(one).dtype for one in data], torch.tensor(np.log(n), dtype=torch.half).dtype

    assert rushlight.script(dtypes)(3) == dtypes(3)


def test_a_tensor_is_of_doubles_after_a_branch_between_two_results():
    def dtype(n):
        return torch.tensor(np.sqrt(n) if n > 2 else np.log(n)).dtype

    assert rushlight.script(dtype)(3) is dtype(3)


def summed(n, **options):
    total = 0.0
    for number in range(n):
        total += np.sqrt(number)
    return torch.tensor(-total * 2, **options)


def listed(n, **options):
    return torch.tensor([np.sqrt(number) for number in range(n)], **options)


@pytest.mark.parametrize("program", [summed, listed])
def test_a_dtype_that_depends_on_the_data_has_to_be_given(program):
    with pytest.raises(rushlight.CompileError, match="Pass `dtype`"):
        rushlight.script(lambda n: program(n))(3)
    given = rushlight.script(lambda n: program(n, dtype=torch.float32))
    torch.testing.assert_close(given(3), program(3, dtype=torch.float32))


def outcome(program, *arguments):
    try:
        with np.errstate(all="ignore"):
            result = program(*arguments)
    except (ArithmeticError, TypeError, ValueError) as error:
        return type(error).__name__
    return result.item() if isinstance(result, np.generic) else result


SCALARS = [np.float64(-1.5), np.float32(0.7), np.int64(7), np.int8(30), np.uint8(3), np.True_]


@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
@pytest.mark.parametrize("name", "add sub mul truediv floordiv mod pow and_ lt eq".split())
def test_an_operator_with_a_run_time_number_is_numpys(scalar, name):
    function = getattr(operator, name)
    for program in (lambda number: function(scalar, number), lambda number: function(number, scalar)):
        compiled = rushlight.script(program)
        for number in (0, 3, -2, True, 0.0, 0.5, 0.7, -2.0, 10.0):
            got, want = outcome(compiled, number), outcome(program, number)
            assert type(got) is type(want)
            assert got == (pytest.approx(want, nan_ok=True) if type(want) is float else want)


def test_the_class_lasts_through_arithmetic():
    count, small, share = np.int64(7), np.int8(100), np.float32(0.7)

    def program(x):
        n = len(x)
        above = np.sqrt(n) > 1
        tests = isinstance(count * n, int), type(count / n) is np.float64, above is True
        dtypes = [torch.tensor(one).dtype for one in (count / n, small * n, [small, n], np.prod(x.shape))]
        return int(small * n + small), int(share * (n + 7)), bool(~above), int(above + above), tests, dtypes

    assert rushlight.script(program)(torch.ones(3)) == program(torch.ones(3))


def test_an_integer_serves_as_an_index_and_passes_branches_and_loops():
    def program(x, turns):
        size = np.prod((1, 2)) if turns else 1
        for _ in range(turns):
            size = size * 2 + np.prod((1, 1))
        return x[:size].tolist(), [0] * size, list(range(size)), size, np.prod((2, 3))

    compiled = rushlight.script(program, (torch.ones(9), 1))
    for turns in (0, 2):
        arguments = torch.arange(9), turns
        assert compiled(*arguments) == reloaded(compiled)(*arguments) == program(*arguments)


@pytest.mark.parametrize(
    "use",
    [
        lambda total: 1 / (total + 1),
        lambda total: total**0.5,
        lambda total: type(total) is float,
        lambda total: ~(total > 0),
        lambda total: (total < 0) is True,
    ],
)
def test_what_depends_on_whose_number_it_is_is_an_error_that_is_not_caught(use):
    def program(n):
        total = -1.0
        for _ in range(n):
            total += np.log(1)
        try:
            return use(total)
        except ZeroDivisionError:
            return None

    with pytest.raises(rushlight.CompileError, match="NumPy"):
        rushlight.script(program)(2)
