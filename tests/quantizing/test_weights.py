"""`quantize` finds each weight, however the program comes by it, and stores it once."""

import io
import os
import re
from unittest import mock

import pytest
import torch
from torch.utils._pytree import tree_leaves

import rushlight
from machine_code import assert_same, assert_wholly_native, kernels, layout
from programs import opt
from quantizing.layers import LAYERS, TOLERANCES, error_of, quantized, saved


def matrices(module):
    """The dtype of each tensor with several dimensions, but for the scales."""
    slots = module._unnamed_slots(frozen=True)
    return [one.dtype for name, one in slots if one.ndim > 1 and "_scales" not in name] + [
        one.dtype for one in module.parameters()
    ]


@pytest.mark.parametrize("name", LAYERS)
@torch.no_grad()
def test_layers(name):
    make, make_input, count = LAYERS[name]
    module, x = make().eval(), make_input()
    want = module(x)
    with mock.patch.dict(os.environ, RUSHLIGHT_NATIVE="off"):
        compiled = rushlight.script(module, (x,))
        for precision in ("float16", "int8", "int4"):
            small = rushlight.quantize(compiled, precision)
            got = small(x)
            assert 0 < error_of(got, want) < TOLERANCES[precision], precision
            assert layout(tree_leaves(got)) == layout(tree_leaves(want)), precision
            assert len(rushlight.quantization_report(small)) == count
            assert len(matrices(small)) <= count and torch.float32 not in matrices(small)
        assert_same(rushlight.load(io.BytesIO(saved(small)))(x), got, rtol=0, atol=0)
        assert_same(compiled(x), want)


@pytest.mark.parametrize(
    ("name", "precision", "narrow_products"),
    [
        ("tied", "int8", 3),
        ("tied by a view", "int4", 3),
        ("addmm", "int4", 1),
        ("lstm", "int4", 4),
        ("conv2d", "int8", 4),
        ("conv2d", "int4", 4),
    ],
)
@torch.no_grad()
def test_machine_code_agrees_with_the_interpreter(name, precision, narrow_products):
    make, make_input, _ = LAYERS[name]
    module, x = make(), make_input()
    native, interpreted = (
        quantized(module, (x,), precision, mode=mode, calibration=[(x,)]) for mode in ("always", "off")
    )
    # A sum that differs in its last bit may be rounded to another step.
    assert error_of(native(x), interpreted(x)) < (2e-3 if name == "conv2d" else 1e-4)
    assert_wholly_native(native, 1)
    schedule = opt(kernels(native)[0].program(), "--stop-after", "schedule")
    assert len(re.findall(" widens| dots=", schedule)) == narrow_products
