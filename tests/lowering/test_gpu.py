"""What lowering takes into a region on a GPU, and what it leaves to libtorch. tests/gpu runs the kernels."""

import pytest

from programs import opt_error
from stages import ir_of, main_of, names_in, stage

WAITS = "make the host wait"
VECTOR = "float32[n]"
CHANNELS_LAST = "float32[2,4,8,8] strides=[256,1,32,4]"
HEADS = "[2,3,16,8]"
HEADS_INSIDE_ROWS = "[2,3,16,8] strides=[384,8,24,1]"
ATTENTION = "%y = aten::scaled_dot_product_attention(%x, %x, %x)"


def lowered(body, **signature):
    return stage("primitives", body + "\ncore::return(%y)", "--gpu", **signature)


def refusal(body, **signature):
    """Why the region ends, though on the CPU it does not."""
    body += "\ncore::return(%y)"
    stage("primitives", body, **signature)
    inputs = [word for form in signature.values() for word in ("--input", form)]
    return opt_error(ir_of(signature, body), "--stop-after", "primitives", "--gpu", *inputs)


def sine_if(test):
    return f"""{test}
        core::if(%holds) ^a {{ %s = aten::sin(%x) core::return(%s) }} {{ core::exit ^a }}
        %y = aten::cos(%x)"""


DEVICE = '%d = py::getattr[name="device"](%x)\n'


@pytest.mark.parametrize(
    ("test", "holds"),
    [
        ('%holds = py::getattr[name="is_cuda"](%x)', True),
        ('%holds = py::getattr[name="is_cpu"](%x)', False),
        (DEVICE + '%t = py::getattr[name="type"](%d) %holds = py::eq(%t, {"cuda"})', True),
        (DEVICE + '%i = py::getattr[name="index"](%d) %holds = py::eq(%i, {0})', True),
        ('%holds = py::builtin[name="torch.is_autocast_enabled"]({"cuda"})', False),
    ],
)
def test_questions_about_the_device_fold_away(test, holds):
    assert names_in(lowered(sine_if(test), x=VECTOR)) == ["sin" if holds else "cos", "output"]


MOVES = [
    '%m = aten::to(%x, {"DEVICE"})',
    '%m = aten::ones[keywords=("device",)]({3}, {"DEVICE"})',
    '%m = aten::ones_like[keywords=("device",)](%x, {"DEVICE"})',
    '%m = aten::new_ones[keywords=("device",), method=True](%x, {3}, {"DEVICE"})',
    '%m = aten::tensor[keywords=("device",)]({1.5}, {"DEVICE"})',
    '%m = aten::arange[keywords=("device",)]({3}, {"DEVICE"})',
]


@pytest.mark.parametrize("move", MOVES)
def test_only_its_own_device_is_here(move):
    body = move + "\n%y = aten::exp(%m)"
    for device in ("cuda", "cuda:0"):
        assert names_in(lowered(body.replace("DEVICE", device), x=VECTOR))[-1] == "output"
    assert "another device" in refusal(body.replace("DEVICE", "cpu"), x=VECTOR)


@pytest.mark.parametrize(
    ("body", "form", "reason"),
    [
        ("%c = aten::cpu(%x) %y = aten::exp(%c)", VECTOR, "another device"),
        ("%y = aten::argsort(%x)", VECTOR, "left to the library"),
        ("%y = aten::linalg_matrix_power(%x, {-1})", "float32[3,3]", "left to the library"),
        ("%y = aten::isin(%x, %x)", "int64[100]", "left to the library"),
        ("%y = aten::cumsum(%x, {1})", "float32[2,5000]", "a long scan"),
        ("%y = aten::cumsum(%x, {0})", "float16[64]", "these dtypes"),
        ("%y = aten::matmul(%x, %x)", "int64[4,4]", "these dtypes"),
        ("%y = aten::conv2d(%x, %x)", "bfloat16[2,4,8,8]", "these dtypes"),
        ("%y = aten::threshold(%x, {0.1}, {1.0})", "float16[n]", "these dtypes"),
        ("%y = aten::logit(%x, {1e-6})", "float16[n]", "these dtypes"),
        ('%y = aten::div[keywords=("rounding_mode",)](%x, {0.1}, {"trunc"})', VECTOR, "this form"),
        ("%y = aten::conv2d(%x, %x)", CHANNELS_LAST, "strides"),
        ("%y = aten::group_norm(%x, {2})", CHANNELS_LAST, "strides"),
        ("%y = aten::roll(%x, {1}, {2})", CHANNELS_LAST, "strides"),
        ("%y = aten::reflection_pad2d(%x, {(1,1,1,1)})", CHANNELS_LAST, "strides"),
        ("%y = aten::log_sigmoid(%x)", CHANNELS_LAST, "strides"),
        ("%y = aten::take_along_dim(%x, %x, {0})", "int64[n]", "left to the library"),
        ("%y = aten::floor_divide(%x, %x)", "int64[n]", WAITS),
        ("%y = aten::pow(%x, %x)", "int64[]", WAITS),
        (ATTENTION, "float32[1,8,1024,8]", "at this size"),
        (ATTENTION, "float32[2,3,16,6]", "this form"),
        (ATTENTION, "float32[3,16,8]", "this form"),
        (ATTENTION, "float16" + HEADS, "strides"),
    ],
)
def test_what_cuda_does_otherwise_is_left_to_libtorch(body, form, reason):
    assert reason in refusal(body, x=form)


def test_a_norm_takes_no_wider_parameters():
    body = "%y = aten::layer_norm(%x, {(8,)}, %w)"
    assert "these dtypes" in refusal(body, x="float16[n,8]", w="float32[8]")


def test_random_numbers_are_left_to_libtorch():
    text = ir_of(["x"], "%y = aten::dropout(%x, {0.5}, {True}) core::return(%y)")
    assert "random numbers" in opt_error(text, "--stop-after", "primitives", "--gpu", "--input", VECTOR)


def test_many_long_scans_fuse():
    assert names_in(lowered("%y = aten::cumsum(%x, {1})", x="float32[2000,5000]")) == ["scan", "output"]


@pytest.mark.parametrize(
    ("form", "strides"),
    [
        ("float32" + HEADS, "[384, 8, 24, 1]"),
        ("float16" + HEADS_INSIDE_ROWS, "[384, 8, 24, 1]"),
        ("float64" + HEADS_INSIDE_ROWS, "[384, 128, 8, 1]"),
    ],
)
def test_small_attention_goes_by_parts_with_the_strides_of_cudas_kernel(form, strides):
    text = lowered(ATTENTION, x=form)
    assert "attend" not in names_in(text) and main_of(text)[-1].endswith(f"strides={strides}")


def test_a_softmax_before_a_product_stays_by_parts():
    body = "%w = aten::softmax(%s, {-1}) %y = aten::matmul(%w, %v)"
    forms = {"s": "float32[2,128,128]", "v": "float32[2,128,32]"}
    assert "attend" in names_in(stage("primitives", body + " core::return(%y)", **forms))
    assert "attend" not in names_in(lowered(body, **forms))


def test_a_number_divides_by_its_reciprocal():
    assert "mul(%" in (line := main_of(lowered("%y = aten::div(%x, {8})", x=VECTOR))[0]) and "0.125" in line


def test_a_number_is_not_rounded_to_16_bits_for_a_sum():
    assert "float32(0.1)" in lowered("%y = aten::add(%x, {0.1})", x="float16[n]")


@pytest.mark.parametrize(
    "body",
    [
        "%y = py::getitem(%x, %i)",
        "%y = aten::index_select(%x, {0}, %i)",
        "%y = aten::gather(%x, {0}, %i)",
        "%y = aten::index_add(%x, {0}, %i, %x)",
        "%y = aten::one_hot(%i, {5})",
    ],
)
def test_an_index_is_checked(body):
    assert "bad_index" in lowered(body, x=VECTOR, i="int64[n]")


def test_a_write_at_a_lone_index_is_left_to_libtorch():
    body = "%y = aten::exp(%x) py::setitem(%y, %i, {0.0})"
    assert "no dimensions" in refusal(body, x=VECTOR, i="int64[]")


def test_a_number_that_eager_has_waited_for_may_be_checked():
    body = "%n = aten::item(%k) %y = aten::floor_divide(%x, %n)"
    assert "division_by_zero" in lowered(body, x="int64[n]", k="int32[]")


def test_a_loop_does_not_hide_what_it_carries():
    """The divisor starts as a constant, and depends on elements from the second turn on."""
    body = """
        %first = aten::tensor({1})
        %y = core::block ^out {
          core::loop(%x, %first) ^turn { (%v, %divisor)
            %next = aten::floor_divide(%v, %divisor)
            %total = aten::sum(%next)
            %goes_on = py::truth(%total)
            core::if(%goes_on) ^a { core::exit ^a } { core::exit(%next) ^out }
            %largest = aten::amax(%next)
            core::repeat(%next, %largest) ^turn
          }
          %never = core::undefined
          core::raise(%never)
        }"""
    assert WAITS in refusal(body, x="int64[n]")
    assert "loop(" in lowered(body.replace("%next, %largest", "%next, %divisor"), x="int64[n]")
