"""Where a GPU's threads go. tests/gpu/test_schedules.py runs such schedules."""

import pytest

from stages import lines_of, stage


def plan(body, **signature):
    return stage("schedule", f"{body}\ncore::return(%y)", "--gpu", "--fix-sizes", **signature)


@pytest.mark.parametrize(
    ("form", "axis", "loops"),
    [
        ("float32[5000,512]", 1, "for (i0 < 5000) team=32 fold (r0 < 512) {"),
        ("float32[8,90000]", 0, "for (i0 < 90000) fold (r0 < 8) {"),
        ("float32[90000,8] strides=[1,90000]", 1, "for (i0 < 90000) fold (r0 < 8) {"),
        ("float32[2,1000000]", 1, "for (i0 < 2) team=256 fold (r0 < 1000000) blocks {"),
    ],
)
def test_neighbouring_threads_read_neighbouring_elements(form, axis, loops):
    assert lines_of(plan(f"%y = aten::sum(%x, {{{axis}}})", x=form), "for") == [loops]


def test_only_large_work_takes_a_grid():
    assert lines_of(plan("%y = aten::exp(%x)", x="float32[1000]"), "nest") == ["nest {"]
    assert lines_of(plan("%y = aten::exp(%x)", x="float32[100000]"), "nest") == ["nest grid {"]


def test_softmax_keeps_its_row_in_shared_memory():
    schedule = plan("%y = aten::softmax(%x, {1})", x="float32[4096,256]")
    assert lines_of(schedule, "nest") == ["nest grid rows (i0 < 4096) team=32 {"]
    assert "per block" in schedule and "in slot" not in schedule


def test_large_product_is_libtorchs_and_reads_16_bits():
    schedule = plan("%y = aten::matmul(%x, %w)", x="bfloat16[256,256]", w="bfloat16[256,256]")
    (product,) = lines_of(schedule, "library_product")
    assert "left=@0 right=@1" in product and "buffer @0: bfloat16 at word" in schedule
