import itertools
import math
import operator
from collections import deque

import pytest
import torch

import rushlight
from interpreter.oracle import agree, node, program_of
from rushlight import _core

FLOATS = [0.0, -0.0, 1.0, -1234567.891, 0.5, 1e-5, 1e-4, 123456.0, 1e15, 1e16, 2.5e-300, math.inf, math.nan]
TEXTS = ["", "a", "ab ab  c", "  héllo wörld ", "a,b,,c", "line\r\nnext\n", "-42", "Two Words"]


def test_repr_and_str():
    cycle = [1]
    cycle.append(cycle)
    assert program_of("py::builtin", 1, name="repr").run("f", [cycle]) == "[1, [...]]"
    values = [*FLOATS, *TEXTS, None, True, -5, 1j, 2 - 0.5j, "it's", "'\"\\\x00\x7f\xa0", ..., slice(1, None)]
    values += [(), (1,), [1, "a", (2.0, None)], {"k": [1]}, set(), {3, 1}, frozenset({2}), deque([1], 2)]
    values += [
        torch.float16,
        torch.device("cuda", 1),
        torch.device("cpu"),
        torch.strided,
        torch.channels_last,
    ]
    values += [torch.Size([2, 3]), torch.ones(2).max(0), KeyError("k"), ValueError(), ValueError("a", 1)]
    for value, function in itertools.product(values, [repr, str]):
        assert node("py::builtin", name=function.__name__)(value) == function(value)


def test_tensors_print_as_in_eager():
    torch.manual_seed(0)
    leaf = torch.randn(3, requires_grad=True)
    tensors = [
        torch.randn(shape) for shape in [(), (3,), (30,), (2, 3), (2, 2, 2), (2000,), (40, 40), (0,), (0, 2)]
    ]
    tensors += [
        torch.arange(30),
        torch.arange(5.0),
        torch.tensor([1e-6, 1.0]),
        torch.tensor([1e9]),
        torch.zeros(2),
    ]
    tensors += [
        torch.tensor([math.nan, 1.0, -math.inf]),
        torch.tensor([True, False]),
        torch.ones(8).double() / 3,
    ]
    tensors += [
        leaf,
        leaf * 2,
        torch.ones(2, device="meta"),
        torch.ones(2, dtype=torch.int8),
        torch.arange(0),
    ]
    for tensor in tensors:
        assert node("py::builtin", name="repr")(tensor) == repr(tensor)
        assert node("py::builtin", name="format")(tensor) == format(tensor)


def test_format_specifiers():
    parts = [
        ["", "*<", "^", "=", "0"],
        ["", "+", " "],
        ["", "#"],
        ["", "09", "12"],
        ["", ","],
        ["", ".0", ".3"],
    ]
    specs = ["".join(spec) for spec in itertools.product(*parts, ["", *"dxbefgG%s"])]
    values = [*FLOATS, 0, -1234567, 255, True, "héllo", None, torch.tensor(2.5), torch.ones(1)]
    for index, spec in enumerate(specs):
        agree(node("py::builtin", name="format"), format, values[index % len(values)], spec)


def test_percent_formatting():
    specs = itertools.product(["", "-", "+0", " #"], ["", "7"], ["", ".2"], "sdrxoefgc")
    for spec, value in itertools.product(specs, [3, -255, 2.5, "é", None, (1, 2)]):
        agree(node("py::mod"), operator.mod, f"<%{''.join(spec)}> 100%%", value)
    agree(node("py::mod"), operator.mod, "%(a)s %(b)03d", {"a": [1], "b": 2})
    agree(node("py::mod"), operator.mod, "%*.*f", (8, 2, 1.0))


def test_format_method():
    for text in [
        "{} {!r:>6}",
        "{1}{0}{k[0]:.1f}",
        "{{{}}}",
        "{0:{1}}",
        "{2}",
        "{z}",
        "{",
        "}",
        "{}{0}",
        "{0.real}",
    ]:
        agree(node("py::method", name="format"), str.format, text, 7, "5", k=[1.25])


METHODS = {
    "strip lstrip rstrip split rsplit": [(), (" a",), (",",), (None,)],
    "split rsplit": [(None, 1), (",", 1), ("",), ("ab", 0)],
    "find rfind index rindex count startswith endswith": [
        ("ab",),
        ("ö",),
        ("",),
        ("b", 2),
        ("", 99),
        ("a", -5, -1),
    ],
    "startswith endswith": [(("x", "a", "c"),)],
    "removeprefix removesuffix partition rpartition": [("a",), (",",), ("c",), ("",)],
    "replace": [("ab", "é"), ("", "-"), (" ", "", 2), ("", "-", 2)],
    "ljust rjust center": [(4,), (11, "é"), (12, "*")],
    "zfill": [(0,), (6,)],
    "splitlines": [(), (True,)],
    "join": [(["x", "y"],), ("pq",), ([1],), ((),)],
    "isspace isascii": [()],
}


@pytest.mark.parametrize("names", METHODS)
def test_str_methods(names):
    for name, text, arguments in itertools.product(names.split(), TEXTS, METHODS[names]):
        agree(node("py::method", name=name), getattr(str, name), text, *arguments)


def test_case_is_known_for_ascii_and_refused_beyond():
    names = [
        "upper",
        "lower",
        "capitalize",
        "title",
        "swapcase",
        "isdigit",
        "isalpha",
        "isalnum",
        "isupper",
        "islower",
    ]
    for name, text in itertools.product(names, filter(str.isascii, TEXTS)):
        agree(node("py::method", name=name), getattr(str, name), text)
    with pytest.raises(_core.CompileError, match="ASCII"):
        node("py::method", name="upper")("straße")


def test_print_and_warn_go_through_python(capsys):
    node("py::builtin", name="print")(1, "a", [2.0], sep="|", end="!")
    assert capsys.readouterr().out == "1|a|[2.0]!"
    with pytest.warns(FutureWarning, match="soon"):
        node("py::builtin", name="warnings.warn")("soon", "FutureWarning")


@pytest.mark.parametrize("unit", ["ab ", "aé😀 "])
def test_a_string_is_indexed_without_reading_it_from_the_start(unit):
    """At this length, reading from the start each time would take hours."""

    def scan(text):
        found = sum(letter == "a" for letter in text)
        at = 0
        while at < len(text):
            found += text[at : at + 1] == "a" and text.startswith("a", at)
            at = text.find(" ", at) + 1
        return found

    assert rushlight.script(scan, (unit,))(unit * 100_000) == 200_000
