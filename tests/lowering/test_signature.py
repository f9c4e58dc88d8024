"""Lowering from a signature that is written down, with no interpreter and no tensor."""

import re

import pytest

from programs import opt, opt_error
from stages import ir_of, main_of, names_in, stage

DOUBLE = "%y = aten::mul(%x, {2.0})\ncore::return(%y)"
ADD = "%z = aten::add(%x, %y)\ncore::return(%z)"


def test_a_name_is_a_symbol_and_a_number_is_a_guard():
    text = stage("primitives", DOUBLE, x="float32[n<=512,48]")
    assert "float32[%0, 48] = input() word=0 strides=[48, 1]" in text
    assert "le(%0, 512)" in text and re.search(r"eq\(%\d+, 48\)", text)


def test_sizes_with_one_name_are_one_symbol():
    text = stage("primitives", ADD, x="float64[n=9]", y="float64[n]")
    assert text.count("float64[%0] = input()") == 2


def test_fixed_sizes_leave_no_symbol():
    assert main_of(stage("primitives", DOUBLE, "--fix-sizes", x="float32[n=5]"))[0].count("float32[5]") == 1


def test_results_keep_the_strides_of_the_signature():
    assert main_of(stage("primitives", DOUBLE, x="float32[3,4] strides=[1,3]"))[-1].endswith("strides=[1, 3]")


def test_dtypes_are_promoted():
    assert names_in(stage("primitives", ADD, x="int32[n]", y="float32[n]")) == ["cast", "add", "output"]


@pytest.mark.parametrize(("flag", "name"), [("bool=True", "sin"), ("bool=False", "cos")])
def test_a_branch_on_an_argument_is_taken_and_guarded(flag, name):
    body = """
        core::if(%flag) ^a { %s = aten::sin(%x) core::return(%s) } { core::exit ^a }
        %c = aten::cos(%x)
        core::return(%c)"""
    text = stage("primitives", body, x="float32[n]", flag=flag)
    assert names_in(text) == [name, "output"] and "bool = argument()" in text


def test_a_loop_on_computed_values_stays_a_loop():
    body = """
        %y = core::block ^out {
          core::loop(%x) ^turn { (%v)
            %total = aten::sum(%v)
            %small = aten::lt(%total, {1.0})
            %done = py::truth(%small)
            core::if(%done) ^a { core::exit(%v) ^out } { core::exit ^a }
            %half = aten::mul(%v, {0.5})
            core::repeat(%half) ^turn
          }
          %never = core::undefined
          core::raise(%never)
        }
        %z = aten::neg(%y)
        core::return(%z)"""
    names = names_in(stage("primitives", body, x="float32[n]"))
    assert [name for name in names if name in ("block", "loop", "when", "exit", "repeat")] == [
        "block", "loop", "when", "exit", "repeat",
    ]  # fmt: skip


def test_tuples_vanish():
    body = "%x, %y = py::unpack(%pair)\n" + ADD
    assert names_in(stage("primitives", body, pair="(float32[n], float=2)")) == ["add", "output"]


def test_a_write_to_an_input_comes_after_every_check():
    body = "%y = aten::add_(%x, {1})\n%z = aten::index_select(%y, {0}, %i)\ncore::return(%z)"
    lines = main_of(stage("primitives", body, x="float32[n,3]", i="int64[m]"))
    assert any(line.endswith("bad_index site=1") for line in lines) and lines[-1].startswith("commit(")


def test_a_constant_slot_is_a_frozen_input():
    body = "%w = core::load[slot=0]\n%y = aten::mm(%x, %w)\ncore::return(%y)"
    text = 'slot 0 "weight": Tensor constant\n' + ir_of(["x"], body)
    assert "1 slot, but the signature has 0" in opt_error(text, "--input", "float32[n,4]")
    assert " frozen\n" in opt(text, "--input", "float32[n,4]", "--slot", "float32[4,8]")


def test_what_cannot_be_lowered_is_named():
    text = ir_of(["x"], "%y = aten::exp(%x)\n%z = aten::special_bessel_j0(%y)\ncore::return(%z)")
    assert "cannot lower aten::special_bessel_j0: it has no decomposition" in opt_error(
        text, "--input", "float32[n]"
    )


@pytest.mark.parametrize(
    ("form", "problem"),
    [
        ("uint16[n]", "expected an element type"),
        ("float[4]", "a tensor takes a dtype, such as float32"),
        ("int=1.5", "the example is a float"),
        ("float32[n=9<=8]", "the example is above the bound"),
        ("float32[n=2,n=3]", "n has had another example or bound"),
        ("float32[2,2] strides=[1]", "a stride for each size"),
        ("float32[99999999,99999999]", "does not fit in memory"),
        ("int64[2] requires_grad", "only floats can require grad"),
        ("float32[2] and more", "expected the end"),
        ("(" * 50, "nested too deeply"),
        ("", "expected a name"),
    ],
)
def test_a_bad_form_is_named(form, problem):
    message = opt_error(ir_of(["x"], DOUBLE), "--input", form)
    assert f"parameter 1 is '{form}'" in message and problem in message
