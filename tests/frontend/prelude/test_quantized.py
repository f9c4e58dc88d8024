"""Models that `torch.ao` has quantized, compiled as they are."""

import importlib
import io

import pytest
import torch
from torch import nn
from torch.ao import quantization as ao
from torch.ao.nn import quantized

import rushlight
import standalone
from ao_models import (  # noqa: F401
    ENGINES,
    NAMES,
    calls_of,
    dynamic,
    engine,
    first_engine,
    model_named,
    pytestmark,
    static,
    ways_of,
)
from machine_code import assert_wholly_native, check, compare, script
from oracle import reloaded

X = torch.randn(3, 8)
#: For each model that is one kernel, how its products are done. Words need a multiple of four channels.
WAYS = {
    "int8": {"dots"},
    "int8 by channel": {"dots"},
    "float16": {"widens"},
    "gru": {"dots"},
    "residual": {"dots", "widens"},
    "branches": {"dots", "widens"},
    "lines": {"dots", "widens"},
}


def in_codes(x):
    return torch.quantize_per_tensor(x, 0.05, 60, torch.quint8)


@pytest.mark.parametrize("name", NAMES)
def test_models_and_their_files(name):
    model, calls = model_named(name)
    compiled = script(model, calls[0], mode="off")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_NATIVE", "off")
        for one in (compiled, reloaded(compiled)):
            for arguments in calls:
                with torch.no_grad():
                    compare(one, model, arguments, repeats=1)


@pytest.mark.skipif("qnnpack" not in ENGINES, reason="this torch has no QNNPACK")
@pytest.mark.parametrize("name", ["int8 by channel", "gru", "branches", "lines"])
def test_qnnpack_rounds_in_its_own_way(name):
    with engine("qnnpack"), torch.no_grad():
        model, calls = model_named(name)
        compare(script(model, calls[0], mode="off"), model, calls[1], repeats=1)


@pytest.mark.parametrize("name", WAYS)
@torch.no_grad()
def test_weights_stay_narrow_in_machine_code(name):
    model, calls = model_named(name)
    compiled = script(model, calls[0])
    compare(compiled, model, calls[0], repeats=1)
    assert_wholly_native(compiled, 1)
    assert ways_of(compiled) == WAYS[name]


@torch.no_grad()
def test_the_operators_of_exported_graphs_need_no_python():
    """As `convert_pt2e` writes a layer."""
    importlib.import_module("torch.ao.quantization.fx._decomposed")
    ops = torch.ops.quantized_decomposed
    codes, scales = torch.randint(-127, 128, (4, 8), dtype=torch.int8), torch.rand(4) / 100

    def program(x):
        steps = ops.quantize_per_tensor.default(x, 0.03, 128, 0, 255, torch.uint8)
        rounded = ops.dequantize_per_tensor.default(steps, 0.03, 128, 0, 255, torch.uint8)
        weight = ops.dequantize_per_channel.default(codes, scales, None, 0, -127, 127, torch.int8)
        return torch.ops.aten.linear.default(rounded, weight)

    compiled = check(program, (X,))
    assert "quantized_decomposed::" not in str(compiled.inlined_graph)
    assert ways_of(compiled) == {"widens"}


def test_embeddings_of_4_bits():
    bags = quantized.EmbeddingBag(20, 8, mode="sum", dtype=torch.quint4x2)
    scales, zeros = torch.rand(20) + 0.1, torch.rand(20) * 8
    bags.set_weight(torch.quantize_per_channel(torch.randn(20, 8), scales, zeros, 0, torch.quint4x2))
    check(bags.eval(), (torch.randint(20, (7,)), torch.tensor([0, 2, 2])))


def test_a_file_has_a_byte_for_each_weight():
    file = io.BytesIO()
    rushlight.save(rushlight.script(dynamic(nn.Linear(512, 512)), torch.randn(1, 512)), file)
    assert 512 * 512 < len(file.getvalue()) < 1.1 * 512 * 512


def test_a_standalone_library(tmp_path):
    model, calls = model_named("residual")
    standalone.check(model, ["float32[2,3,8,8]"], calls[:1], tmp_path)


def test_new_weights_and_scales_are_followed():
    model, other = (static(nn.Linear(8, 4), calls_of((5, 8)))[0] for _ in range(2))
    compiled = rushlight.script(model, X)
    compare(compiled, model, (X,))
    model.load_state_dict(other.state_dict())
    compare(compiled, other, (X,))
    model.module.scale *= 2
    with torch.no_grad():
        model.module.bias().add_(0.5)
    compare(compiled, model, (X,))


def test_casting_leaves_packed_weights_alone():
    model, calls = model_named("int8 by channel")
    compiled = rushlight.script(model, calls[0])
    for one in (reloaded(compiled), rushlight.freeze(compiled)):
        torch.testing.assert_close(one.half()(*calls[0]), model(*calls[0]))


def test_quantized_tensors_go_in_and_out_in_torchs_own_form():
    layer = static(nn.Linear(8, 4), [(X,)])[0].module

    def program(x):
        y = layer(x)
        return y, {"sorted": y.sort(1)[0].relu()}, y.is_quantized, y.dtype, y.q_zero_point()

    want = program(in_codes(X))
    got = rushlight.script(program, (in_codes(X),))(in_codes(X))
    assert got[0].equal(want[0]) and got[1]["sorted"].equal(want[1]["sorted"]) and got[2:] == want[2:]


def test_a_run_time_number_of_quantized_tensors():
    def program(x, count):
        rows = []
        for i in range(count):
            rows.append(in_codes(x)[i].relu())
        return torch.stack(rows, 1).transpose_(0, 1).dequantize(), torch.cat(rows).dequantize()

    compiled = rushlight.script(program, (X, 2))
    for count in (1, 3):
        torch.testing.assert_close(compiled(X, count), program(X, count))


def test_bad_inputs_raise():
    compiled = rushlight.script(dynamic(nn.Linear(8, 4)), X)
    for x in (X[0], X[:, :4], X.double()):
        with pytest.raises(RuntimeError):
            compiled(x)
    with torch.autocast("cpu"), pytest.raises(RuntimeError, match="autocast"):
        compiled(X)


def test_what_is_not_restated_is_refused():
    layer = ao.quantize_dynamic(nn.Sequential(nn.Linear(8, 4)))[0]
    packed = layer._packed_params._packed_params

    def write(x):
        return in_codes(x).fill_(1).dequantize()

    refused = {
        write: "writes to a quantized tensor",
        lambda x: x @ layer.weight().dequantize().t(): "packed",
        lambda x: torch.ops.quantized.linear_tanh(in_codes(x), packed, 0.1, 0).dequantize(): "packed",
    }
    for program, reason in refused.items():
        with pytest.raises(rushlight.CompileError, match=reason):
            rushlight.script(program, X)
