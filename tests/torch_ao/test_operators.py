"""Each restated operator gives torch's own codes, ties and all."""

import pytest
import torch

from ao_models import ENGINES, engine, pytestmark  # noqa: F401
from machine_code import function_from, layout, script
from rule_tables import calls_in

TABLE = """
    a; Q.add(a, b, 0.051, 70); Q.add_relu(a, b[:, :, :1, :1], 0.051, 70); Q.mul(a, b, 0.051, 70)
    Q.mul_relu(a, b, 0.051, 70); Q.add_scalar(a, 0.3); Q.add_scalar(a, 3.3); Q.add_scalar(a, -9.0)
    Q.mul_scalar(a, -0.3); Q.mul_scalar(a, 0.0); Q.matmul(a, b, 0.1, 120)
    Q.cat([a, b], 1, 0.051, 70); torch.cat([a, a], 1); torch.stack([a, a], 1); F.pad(a, (1, 2))
    a.relu(); F.hardtanh(a); a.sigmoid(); a.tanh(); F.hardsigmoid(a); F.leaky_relu(a, 0.1)
    Q.hardswish(a, 0.02, 20); Q.elu(a, 0.02, 50, 1.0)
    F.avg_pool2d(a, 2); F.avg_pool2d(a, 3, 2, 1); F.adaptive_avg_pool2d(a, 1); F.adaptive_avg_pool2d(a, 4)
    a.mean([2, 3]); F.max_pool2d(a, 3, 2, 1); torch._C._nn.upsample_nearest2d(a, None, [2.0, 2.0])
    Q.batch_norm2d(a, w, w.flip(0), w / 3, w.abs() + 0.5, 1e-5, 0.05, 100)
    Q.group_norm(a, 4, w, w.flip(0), 1e-5, 0.05, 100); Q.layer_norm(a, [6, 6], None, None, 1e-5, 0.03, 100)
    a[:, 1::2, None, 3]; a.flatten(1); a.chunk(2, 1)[1]; a.split([1, 5], 2)[1]; a.permute(0, 2, 3, 1)
"""
SOURCE = """
Q = torch.ops.quantized
def program(x, y, w):
    a = torch.quantize_per_tensor(x, 0.0371, 61, torch.quint8)
    b = torch.quantize_per_tensor(y, 0.0273, 99, torch.quint8)
    return ({})
"""


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("name", ENGINES)
def test_codes_scales_and_strides(name, memory_format, tmp_path):
    calls = calls_in(TABLE)
    if name == "qnnpack" and memory_format == torch.channels_last:
        # torch shuffles the elements of this one.
        calls.remove("F.hardtanh(a)")
    program = function_from(SOURCE.format(", ".join(f"({call}).dequantize()" for call in calls)), tmp_path)
    x, y = (torch.randn(2, 32, 6, 6).contiguous(memory_format=memory_format) for _ in range(2))
    arguments = x, y, torch.randn(32)
    with engine(name):
        compiled = script(program, arguments, mode="off")
        for call, got, want in zip(calls, compiled(*arguments), program(*arguments), strict=True):
            assert got.equal(want), call
            assert layout([got])[0] == layout([want])[0], call
    assert "_make_per_tensor_quantized_tensor" not in str(compiled.inlined_graph)


@pytest.mark.parametrize("mode", ["off", "always"])
def test_codes_of_numbers_that_are_not_finite(mode):
    def codes(x):
        return torch.quantize_per_tensor(x, 0.1, 60, torch.quint8).int_repr()

    x = torch.tensor([torch.nan, torch.inf, -torch.inf, 1.0]).repeat(9)
    assert script(codes, (x,), mode=mode)(x).equal(codes(x))
