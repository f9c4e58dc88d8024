"""What a schedule decides: a few lines of IR in, and its nests and buffers out."""

import re

from programs import opt
from stages import lines_of, stage

VECTOR, MATRIX = "float32[n]", "float32[n,m]"
LINEAR = "%y = aten::linear(%x, %w)"


def plan(lines, *flags, **signature):
    return stage("schedule", lines + "\ncore::return(%y)", *flags, **signature)


def temporaries(text):
    return [line for line in lines_of(text, "buffer") if not re.search(" output| at word", line)]


def test_a_pointwise_chain_is_one_nest_that_stores_only_its_result():
    assert plan("%a = aten::tanh(%x)\n%y = aten::mul(%a, {2.0})", x=VECTOR) == (
        "schedule vector_bytes=32 {\n"
        "  buffer @0: float32 at word 0 holds %4 strides=[1]\n"
        "  buffer @1: float32 output holds %7 strides=[1]\n"
        "  nest {\n"
        "    for (i0 < %0 lanes=8) threads {\n"
        "      store %6[i0] in @1[i0]\n"
        "    }\n"
        "  }\n"
        "}\n"
    )


def test_contiguous_dimensions_are_one_loop():
    assert lines_of(plan("%y = aten::exp(%x)", x="float32[4,5,6]"), "for") == ["for (i2 < 120 lanes=8) {"]


def test_only_much_work_gets_threads():
    assert "threads" not in plan("%y = aten::exp(%x)", x="float32[1000]")
    assert "threads" in plan("%y = aten::exp(%x)", x="float32[1000000]")


def test_what_is_broadcast_is_stored_only_if_it_is_costly():
    costly, cheap = (
        plan(f"%a = aten::{name}(%v)\n%y = aten::mul(%x, %a)", x=MATRIX, v="float32[m]")
        for name in ("exp", "neg")
    )
    assert (len(lines_of(costly, "nest")), len(temporaries(costly))) == (2, 1)
    assert (len(lines_of(cheap, "nest")), len(temporaries(cheap))) == (1, 0)


def test_a_value_with_two_users_is_passed_in_a_register():
    text = plan(
        "%a = aten::exp(%x)\n%b = aten::sin(%a)\n%c = aten::cos(%a)\n%y = py::tuple(%b, %c)", x=VECTOR
    )
    assert [len(lines_of(text, word)) for word in ("for", "keep", "store")] == [1, 1, 2]
    assert not temporaries(text)


def test_softmax_passes_over_memory_once_and_keeps_one_row():
    text = plan("%y = aten::softmax(%x, {-1})", x="float32[n,512]")
    assert lines_of(text, "nest") == ["nest rows (i0 < %0) threads {"]
    assert temporaries(text) and all("per task" in line for line in temporaries(text))


def test_totals_share_one_pass_in_blocks():
    text = plan(
        "%a = aten::sum(%x)\n%q = aten::mul(%x, %x)\n%b = aten::sum(%q)\n%y = py::tuple(%a, %b)", x=VECTOR
    )
    assert lines_of(text, "for") == ["for () fold (i0 < %0 lanes=16) widened blocks threads {"]
    assert len(lines_of(text, "fold")) == 2


def test_temporaries_take_turns_in_the_arena():
    lines = [f"%x{i + 1} = aten::mm(%x{i}, %w)" for i in range(6)] + ["%y = aten::neg(%x6)"]
    text = plan("\n".join(lines), x0="float32[n,32]", w="float32[32,32]")
    assert sorted(re.findall(r"in slot (\d+) holds", text)) == ["0", "0", "0", "1", "1"]


def test_a_weight_is_packed_for_many_rows_and_dotted_for_one():
    many, one = (plan(LINEAR, x=f"float32[{rows},64]", w="float32[128,64]") for rows in (60, 1))
    assert len(lines_of(many, "pack")) == 1 and "lanes=columns" in many
    assert not lines_of(one, "pack") and "lanes=terms" in one


def test_a_large_transposed_left_operand_is_packed_too():
    lines = "%t = aten::t(%x)\n%y = aten::mm(%t, %w)"
    small, large = (plan(lines, x=f"float32[1024,{rows}]", w="float32[1024,1024]") for rows in (64, 1024))
    assert (len(lines_of(small, "pack")), len(lines_of(large, "pack"))) == (1, 2)


def test_tiles_follow_the_machine():
    program = stage("primitives", LINEAR + "\ncore::return(%y)", x="float32[60,64]", w="float32[128,64]")
    tiles = [
        re.search(r"tile=(\w+)", opt(program, "--stop-after", "schedule", "--vectors", vectors))[1]
        for vectors in ("portable", "avx2", "avx512")
    ]
    assert tiles == ["4x8", "6x16", "6x64"]


def convolution(name, x, w, padding=0):
    return f"%{name} = aten::conv2d(%{x}, %{w}, {{None}}, {{1}}, {{{padding}}})\n"


def test_pointwise_work_after_a_product_is_done_in_its_tiles():
    lines = "%a = aten::linear(%x, %w, %b)\n%g = aten::gelu(%a)\n%y = aten::add(%g, %x)"
    text = plan(lines, x="float32[n,64]", w="float32[64,64]", b="float32[64]")
    assert len(lines_of(text, "product")) == 1 and not lines_of(text, "nest")


def test_convolutions_hand_on_channels_last_and_end_with_eagers_strides():
    lines = convolution("a", "x", "w") + "%r = aten::relu(%a)\n" + convolution("y", "r", "w")
    text = plan(lines, x="float32[1,32,9,9]", w="float32[32,32,2,2]")
    assert re.search(r"holds .* strides=\[\w+, 1, 256, 32\]", text)
    assert re.search(r"output holds .* strides=\[\w+, 49, 7, 1\]", text)


def test_the_pieces_of_a_cat_are_written_where_they_belong():
    lines = "%a = aten::mm(%x, %w)\n%b = aten::mm(%w, %x)\n%l = py::tuple(%a, %b)\n%c = aten::cat(%l, {1})\n"
    text = plan(lines + "%y = aten::softmax(%c, {0})", x="float32[32,32]", w="float32[32,32]")
    assert len([line for line in lines_of(text, "buffer") if " inside @" in line]) == 2


def test_winograd_is_for_many_channels():
    lines = convolution("a", "x", "v") + convolution("y", "a", "w", 1)
    few, many = (
        plan(lines, x="float32[1,3,28,28]", v=f"float32[{n},3,2,2]", w=f"float32[{n},{n},3,3]")
        for n in (8, 64)
    )
    assert (len(lines_of(few, "winograd")), len(lines_of(many, "winograd"))) == (0, 1)


def test_attention_stores_no_scores():
    text = plan("%y = aten::scaled_dot_product_attention(%x, %x, %x)", x="float32[1,2,4000,32]")
    assert len(lines_of(text, "attention")) == 1
    assert max(map(int, re.findall(r"float32\[(\d+)\]", text))) < 4000 * 4000 // 10


def test_a_very_long_formula_is_cut_into_pieces():
    lines = [f"%x{i + 1} = aten::sin(%x{i})" for i in range(5000)] + ["%y = aten::neg(%x5000)"]
    assert 40 <= len(lines_of(plan("\n".join(lines), x0=VECTOR), "nest")) <= 100
