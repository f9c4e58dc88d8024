"""What the pass makes of a few lines of IR."""

import re

import pytest

from programs import opt, opt_error
from stages import ir_of, main_of, names_in

CROSS = "float32[3,3,3]=[0,0,0,0,0,1,0,-1,0, 0,0,-1,0,0,0,1,0,0, 0,1,0,-1,0,0,0,0,0]"
COUPLE = """
%table = core::load[slot=0]
%pair = py::tuple(%x, %y, %table)
%z = aten::einsum({"ni,nj,ijk->nk"}, %pair)
core::return(%z)
"""


def split(body, *slots, run=opt, **signature):
    text = "".join(f'slot {i} "table{i}": Tensor\n' for i in range(len(slots))) + ir_of(signature, body)
    flags = [word for form in signature.values() for word in ("--input", form)]
    return run(
        text, "--stop-after", "primitives", *flags, *(word for form in slots for word in ("--slot", form))
    )


def shapes_of(name, primitives):
    """With n for a size that varies."""
    lines = "\n".join(main_of(primitives))
    return [re.sub(r"%\d+", "n", shape) for shape in re.findall(rf"float32(\[[^]]*\]) = {name}\(", lines)]


def test_a_sparse_table_becomes_its_terms():
    text = split(COUPLE, CROSS, x="float32[n,3]", y="float32[n,3]")
    assert "contract" not in names_in(text)
    assert shapes_of("update", text) == ["[n, 3]"] * 3
    assert set(shapes_of("mul", text)) == {"[n]"}
    assert sum(line.endswith("rare_path site=1") for line in main_of(text)) == 1


@pytest.mark.parametrize("table", ["float32[3,3,3]", "float32[3,3,3]=[" + "1," * 26 + "0]"])
def test_a_table_that_is_unknown_or_dense_is_a_product(table):
    names = names_in(split(COUPLE, table, x="float32[n,3]", y="float32[n,3]"))
    assert "contract" in names and "check" not in names and "update" not in names


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("float32[3,3,3]=[1,2]", "expected 27 elements"),
        ("float32[k]=[1]", "sizes that are numbers"),
        ("bool[1]=[1]", "only for int64, float32 and float64"),
    ],
)
def test_elements_must_fit_their_tensor(table, message):
    assert message in split(COUPLE, table, run=opt_error, x="float32[n,3]", y="float32[n,3]")


def passed(message, h, **more):
    body = f"""
    %t = aten::tanh(%h)
    %rows = aten::index_select(%t, {{0}}, %source)
    {message}
    %sums = aten::index_add(%t, {{0}}, %target, %message)
    core::return(%sums)
    """
    slots = more.pop("slots", ())
    return split(body, *slots, h=h, source="int64[e=300]", target="int64[e]", **more)


def test_a_short_dimension_after_the_channels_is_split():
    text = passed("%message = aten::sin(%rows)", "float32[n=20,32,3]")
    assert shapes_of("gather", text) == shapes_of("sin", text) == ["[n, 32]"] * 3
    assert "check(" in text and "rare_path" not in text


def test_heads_are_left_whole():
    text = passed("%message = aten::sin(%rows)", "float32[n=20,4,16]")
    assert shapes_of("sin", text) == ["[n, 4, 16]"]


def test_a_constant_index_picks_pieces():
    message = "%order = core::load[slot=0]\n%message = aten::index_select(%rows, {2}, %order)"
    text = passed(message, "float32[n=20,32,5]", slots=["int64[5]=[4,4,0,0,0]"])
    assert shapes_of("gather", text) == ["[n, 32]"] * 2


def test_a_concatenation_and_its_slices_cancel():
    message = """
    %waves = aten::cos(%rows)
    %both = py::tuple(%rows, %waves)
    %joined = aten::cat(%both, {1})
    %bent = aten::sin(%joined)
    %message = aten::narrow(%bent, {1}, {32}, {32})
    """
    text = passed(message, "float32[n=20,32]")
    assert shapes_of("sin", text) == ["[n, 32]"] and "concat" not in names_in(text)


def test_an_embedding_is_no_graph():
    body = """
    %rows = aten::index_select(%table, {0}, %words)
    %waves = aten::sin(%rows)
    %sums = aten::index_add(%table, {0}, %words, %waves)
    core::return(%sums)
    """
    text = split(body, table="float32[100,3,32]", words="int64[e=300]")
    assert shapes_of("sin", text) == ["[n, 3, 32]"]
