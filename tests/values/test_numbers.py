import itertools
import math
import operator

import pytest
import torch

from interpreter.oracle import agree, node

INTS = [0, 1, -1, 2, -3, 7, 63, 64, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -2.5, 3.0, 1e-300, 2.0**53, 2.0**63, 1e308, math.inf, -math.inf, math.nan]
NUMBERS = [False, True, *INTS, *FLOATS]
OTHERS = [None, "ab", "", (1, 2), [3], {1: 2}, {1, 5}, 2 - 1j]
ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


def eager(name):
    return getattr(operator, f"__{name}__")


def enormous(name, a, b):
    """Whether CPython would spend a long time on it."""
    if name in ("pow", "lshift"):
        return isinstance(a, int) and isinstance(b, int) and b > 64
    return False


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_on_numbers(name):
    for a, b in itertools.product(NUMBERS, NUMBERS):
        if not enormous(name, a, b):
            agree(node(f"py::{name}"), eager(name), a, b)


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_on_other_kinds(name):
    for a, b in itertools.product([*OTHERS, 2, -1.5, True], repeat=2):
        agree(node(f"py::{name}"), eager(name), a, b)
        if name in ARITHMETIC:
            agree(node(f"py::{name}", inplace=True), eager("i" + name), a, b)


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_on_tensors(name):
    tensors = [torch.tensor([1.5, -2.0]), torch.tensor([3, 2], dtype=torch.int32), torch.tensor(2)]
    tensors += [torch.tensor([True, True]), torch.tensor([0.1, 3.0], dtype=torch.bfloat16)]
    for a, b in itertools.product(tensors, [*tensors, 2, 0.3, True, None, 1j]):
        for pair in ((a, b), (b, a)):
            agree(node(f"py::{name}"), eager(name), *pair)
            if name in ARITHMETIC:
                agree(node(f"py::{name}", inplace=True), eager("i" + name), *pair)


@pytest.mark.parametrize("name", ["neg", "pos", "invert", "truth"])
def test_unary(name):
    for x in [*NUMBERS, *OTHERS, torch.tensor([2.0]), torch.tensor([1, 0]), torch.tensor(False)]:
        agree(node(f"py::{name}"), getattr(operator, name), x)


@pytest.mark.parametrize("function", [abs, round, int, float, bool, complex, hex, bin, chr, operator.index])
def test_builtins_of_one(function):
    name = "operator.index" if function is operator.index else function.__name__
    tensors = [torch.tensor(-2.5), torch.tensor([3]), torch.ones(2), torch.tensor(True)]
    for x in [*NUMBERS, 1.5, 2.5, None, *tensors]:
        if function is not chr or not isinstance(x, int) or abs(x) < 2**31:
            agree(node("py::builtin", name=name), function, x)


def test_builtins_of_several():
    for function, a, b in itertools.product([divmod, min, max], NUMBERS, NUMBERS):
        agree(node("py::builtin", name=function.__name__), function, a, b)
    for x, digits in itertools.product([2.675, 0.125, -1250.0, 25.0, 1e22, 1350, -1250, 7], range(-3, 4)):
        agree(node("py::builtin", name="round"), round, x, digits)
    for arguments in itertools.product([3, -4, 2**62], [0, 5, -1], [7, -9, 1, 0, 2**61 - 1]):
        agree(node("py::builtin", name="pow"), pow, *arguments)
    for arguments in itertools.product([-3, 0, 7], [-3, 0, 8], [-2, 0, 1, 3]):
        agree(node("py::builtin", name="range"), lambda *a: len(range(*a)), *arguments)


def test_reading_numbers():
    texts = [
        "12",
        " -7\n",
        "+1_000",
        "1__0",
        "_1",
        "",
        "0x1f",
        "010",
        "1.5",
        "1e3",
        "-inf",
        "nan",
        "--1",
        "1e999",
    ]
    for text in [*texts, "9223372036854775808", "-9223372036854775808", ".5", "5.", "Infinity", "1 2"]:
        agree(node("py::builtin", name="float"), float, text)
        agree(node("py::builtin", name="int"), int, text)
        for base in (0, 2, 16):
            agree(node("py::builtin", name="int"), int, text, base)


def close(function):
    """CPython computes these itself, so their last digits differ from libm's."""
    return lambda *args: float(f"{function(*args):.12g}")


@pytest.mark.parametrize(
    "name",
    [
        "sqrt",
        "cbrt",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
        "erf",
        "erfc",
        "gamma",
        "lgamma",
        "fabs",
        "degrees",
        "radians",
        "frexp",
        "modf",
        "floor",
        "ceil",
        "trunc",
        "isnan",
        "isinf",
        "isfinite",
        "isqrt",
    ],
)
def test_math_of_one(name):
    wrap = close if "gamma" in name else lambda function: function
    for x in NUMBERS:
        agree(wrap(node("py::builtin", name=f"math.{name}")), wrap(getattr(math, name)), x)


@pytest.mark.parametrize(
    "name",
    [
        "pow",
        "log",
        "atan2",
        "fmod",
        "remainder",
        "copysign",
        "nextafter",
        "hypot",
        "ldexp",
        "isclose",
        "gcd",
        "lcm",
        "perm",
        "comb",
    ],
)
def test_math_of_two(name):
    wrap = close if name == "hypot" else lambda function: function
    for a, b in itertools.product([0, 1, -3, 7, 30, *FLOATS], repeat=2):
        agree(wrap(node("py::builtin", name=f"math.{name}")), wrap(getattr(math, name)), a, b)


def test_math_of_iterables():
    for items in (
        [],
        [0.1] * 10,
        [1e100, 1.0, -1e100],
        (2, 3),
        [math.inf, -math.inf],
        [1.0, 2**-53, 2**-105],
    ):
        agree(node("py::builtin", name="math.fsum"), math.fsum, items)
        agree(node("py::builtin", name="math.prod"), math.prod, items)
    for n in (-1, 0, 20, 21):
        agree(node("py::builtin", name="math.factorial"), math.factorial, n)
