"""The innermost loops of products, in the assembly for each processor."""

import re

import pytest

from programs import opt
from stages import stage

PROCESSORS = {
    "neon": (["--target", "aarch64-linux"], "fmla"),
    "sse2": (["--target", "x86_64-linux", "--vectors", "portable"], "mulps"),
    "avx2": (["--target", "x86_64-linux", "--vectors", "avx2"], "vfmadd"),
    "avx512": (["--target", "x86_64-linux", "--vectors", "avx512"], "vfmadd"),
}
LAYERS = {
    "linear": ("aten::linear(%x, %w)", "float32[120,256]", "float32[512,256]"),
    "convolution": ("aten::conv1d(%x, %w)", "float32[1,64,244]", "float32[128,64,5]"),
}


def with_frozen_weight(layer):
    call, x, w = LAYERS[layer]
    primitives = stage("primitives", f"%y = {call}\ncore::return(%y)", x=x, w=w)
    return re.sub(r"(input\(\) word=[1-9].*)", r"\1 frozen", primitives)


def busiest_loop(layer, processor):
    flags, multiply = PROCESSORS[processor]
    assembly = opt(with_frozen_weight(layer), *flags, "--stop-after", "assembly")
    loops = re.findall(r"(?ms)^(\.LBB\w+):((?:(?!^\.LBB).)*?)^\t(?:j\w+|b\.\w+)\t\1\b", assembly)
    body = max((body for _, body in loops), key=lambda body: body.count(multiply))
    return re.findall(r"(?m)^\t(\w.*)", body)


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("layer", LAYERS)
def test_no_vector_is_spilled(layer, processor):
    loop = busiest_loop(layer, processor)
    assert sum(line.startswith(PROCESSORS[processor][1]) for line in loop) >= 32
    assert [
        line for line in loop if re.search(r"Spill|Reload", line) and re.search(r"mm\d|\bq\d", line)
    ] == []


def test_neon_multiplies_by_each_lane_of_what_it_loads():
    loop = busiest_loop("linear", "neon")
    lanes = [found[1] for line in loop if (found := re.match(r"fmla.*\.s\[(\d)\]", line))]
    assert sorted(lanes) == sorted("0123" * 20)
    assert len(loop) < 1.4 * len(lanes)


@pytest.mark.parametrize("vectors", ["portable", "avx2", "avx512"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_library_has_the_tiles_of_the_jit(layer, vectors):
    jit, library = (
        re.findall(
            r"tile=\S+",
            opt(with_frozen_weight(layer), *flags, "--vectors", vectors, "--stop-after", "schedule"),
        )
        for flags in ([], ["--target", "x86_64-linux"])
    )
    assert library == jit != []
