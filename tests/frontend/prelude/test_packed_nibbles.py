"""torch's product with weights of 4 bits, which torchao's int4 layers call on the CPU."""

import pytest
import torch
from torch import nn

import rushlight
from ao_models import ways_of
from machine_code import assert_wholly_native, compare, script

aten = torch.ops.aten


class Layer(nn.Module):
    def __init__(self, columns, dtype):
        super().__init__()
        codes = torch.randint(16, (columns, 128), dtype=torch.int32)
        self.register_buffer("packed", aten._convert_weight_to_int4pack_for_cpu(codes, 1))
        self.register_buffer("factors", torch.randn(4, columns, 2, dtype=dtype) / 32)

    def forward(self, x):
        return aten._weight_int4pack_mm_for_cpu(x, self.packed, 32, self.factors)


@pytest.mark.parametrize(
    ("columns", "dtype", "freeze"),
    [(128, torch.float32, False), (144, torch.float32, True), (16, torch.bfloat16, True)],
)
@torch.no_grad()
def test_whole_blocks_and_the_rest(columns, dtype, freeze):
    layer, x = Layer(columns, dtype).eval(), torch.randn(5, 128, dtype=dtype)
    compiled = script(layer, (x,), freeze=freeze)
    compare(compiled, layer, (x,), repeats=1)
    assert_wholly_native(compiled, 1)
    assert ways_of(compiled) == {"widens"}


def test_bad_inputs_raise():
    compiled = rushlight.script(Layer(64, torch.float32), torch.randn(2, 128))
    for x in (torch.randn(2, 64), torch.randn(128), torch.randn(2, 128).double()):
        with pytest.raises(RuntimeError, match="_weight_int4pack_mm_for_cpu"):
            compiled(x)
