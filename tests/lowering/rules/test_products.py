"""Products of bytes, as quantized tensor subclasses call them."""

import pytest
import torch
from torch import nn

from ao_models import ways_of
from machine_code import assert_wholly_native, compare, script


class Layer(nn.Module):
    def __init__(self, terms, multiply):
        super().__init__()
        self.multiply = multiply
        # The sums of the first two rows are odd, and far beyond what float32 holds exactly.
        self.register_buffer("codes", torch.randint(-128, 128, (24, terms), dtype=torch.int8))
        self.codes[0], self.codes[1], self.codes[:2, 0] = -128, 127, 2
        self.register_buffer("scales", torch.rand(24) / 64)

    def forward(self, x):
        return self.multiply(x, self.codes, self.scales)


def way_of(layer, x, freeze, **tolerance):
    compiled = script(layer.eval(), (x,), freeze=freeze)
    with torch.no_grad():
        compare(compiled, layer, (x,), repeats=1, **tolerance)
    assert_wholly_native(compiled, 1)
    return ways_of(compiled)


@pytest.mark.parametrize(
    ("terms", "freeze", "way"),
    [(64, True, "dots"), (4096, True, "dots"), (2500, True, "dots"), (4099, False, "widens")],
)
def test_sums_of_bytes_are_exact(terms, freeze, way):
    x = torch.randint(-128, 128, (5, terms), dtype=torch.int8)
    x[0], x[1] = -128, 127
    layer = Layer(terms, lambda x, codes, _: torch._int_mm(x, codes.t()) + 1)
    assert way_of(layer, x, freeze) == {way}


def test_floats_times_scaled_bytes():
    layer = Layer(64, lambda x, codes, scales: torch._weight_int8pack_mm(x, codes, scales).relu())
    assert way_of(layer, torch.randn(5, 64), freeze=False, atol=1e-4, rtol=1e-4) == {"widens"}
