"""Archives of models that `torch.ao` has quantized."""

import pytest
import torch
from torch import Tensor, nn

import rushlight
from ao_models import NAMES, calls_of, dynamic, first_engine, model_named, static, ways_of  # noqa: F401
from machine_code import assert_wholly_native
from torchscript import peer

pytestmark = pytest.mark.filterwarnings("ignore::Warning")


def archived(name, how):
    model, calls = model_named(name)
    made = peer.trace(model, calls[0], check_trace=False) if how == "traced" else peer.script(model)
    return peer.freeze(made) if how == "frozen" else made, calls


@pytest.mark.parametrize(
    ("name", "how"),
    [
        # TorchScript cannot run a quantized batch norm that it has scripted.
        *((name, "traced" if name == "branches" else "scripted") for name in NAMES),
        *((name, how) for name in ("int8", "lstm", "residual") for how in ("traced", "frozen")),
    ],
)
def test_models(name, how, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "off")
    made, calls = archived(name, how)
    peer.check(made, *calls)


@pytest.mark.parametrize(
    ("name", "ways"), [("int8 by channel", {"dots"}), ("gru", {"dots"}), ("residual", {"dots", "widens"})]
)
@torch.no_grad()
def test_weights_stay_narrow_in_machine_code(name, ways, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    made, calls = archived(name, "scripted")
    original, converted = peer.both(peer.saved(made))
    peer.compare(converted, original, calls[0])
    assert_wholly_native(converted, 1)
    assert ways_of(converted) == ways


def test_a_submodule_takes_and_gives_torchs_quantized_tensors():
    model, calls = static(nn.Linear(8, 4), calls_of((5, 8)))
    converted = peer.convert(peer.saved(peer.script(model)))
    codes = model.quant(*calls[0])
    assert converted.quant(*calls[0]).equal(codes) and converted.module(codes).equal(model.module(codes))


class Unpacks(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = dynamic(nn.Linear(8, 4))[0]

    def forward(self, x: Tensor):
        return x @ self.layer._packed_params._weight_bias()[0].dequantize().t()


class Holds(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.quint8)

    def forward(self, x: Tensor):
        return x + self.table.dequantize()


@pytest.mark.parametrize(("model", "reason"), [(Unpacks, "no longer packed"), (Holds, "a quantized tensor")])
def test_what_cannot_be_converted_is_named(model, reason):
    with pytest.raises(rushlight.ArchiveError, match=reason):
        peer.convert(peer.saved(peer.script(model())))
