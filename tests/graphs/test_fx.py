import collections
import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import rushlight
from oracle import reloaded
from quantized import Quantizer

X = torch.randn(2, 3)
Stats = collections.namedtuple("Stats", "low high")


@rushlight.opaque
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x, *, floor=0.0):
        self.calls += 1
        return (x * self.calls, x.min()) if x.sum() > floor else (-x, x.max())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.quantize, self.gate = Quantizer(), Gate()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(inplace=True))

    def forward(self, x):
        y, extreme = self.gate(self.quantize(self.quantize(x)) - 0.5, floor=0.1)
        return self.body(y) + extreme


@pytest.mark.parametrize(
    "compile_", [rushlight.script, rushlight.trace, lambda *a, **k: reloaded(rushlight.script(*a, **k))]
)
def test_an_opaque_module_is_one_call_module(compile_):
    eager = Model()
    module = rushlight.to_fx(compile_(copy.deepcopy(eager), X, opaque=[Quantizer]))
    module.graph.lint()
    assert [node.target for node in module.graph.nodes if node.op == "call_module"] == [
        "quantize",
        "quantize",
        "gate",
    ]
    assert (
        module.quantize.bits == 2
        and dict(module.named_parameters()).keys() == dict(eager.named_parameters()).keys()
    )
    module = copy.deepcopy(module).double()
    eager.double()
    for x in (X.double() + 3, torch.randn(5, 3).double() - 3, X.double() + 3):
        got, want = module(x), eager(x)
        torch.testing.assert_close(got, want)
    gradients = [
        torch.autograd.grad(y[0].sum(), m.quantize.thresholds) for y, m in ((got, module), (want, eager))
    ]
    torch.testing.assert_close(*gradients)


def test_python_around_the_operators():
    def program(x, scale: float = 2.0, mask=None):
        if mask is not None:
            x = x * mask
        *leading, last = x.shape
        y = torch.zeros(*leading, last + 1)
        y[..., 1:] = torch.einsum("...i,...i->...i", x, F.gelu(x)) * scale
        first, second = y.split([1, last], dim=-1)
        with torch.no_grad():
            noise = torch.rand(len(x))
        return {"stats": Stats(first.min(), second.max(-1).values), "rest": [noise, x.norm(), max(last, 4)]}

    module = rushlight.to_fx(rushlight.script(program, X))
    for arguments in ((X,), (torch.randn(3, 2, 5), 0.5)):
        results = [(torch.manual_seed(0), one(*arguments))[1] for one in (module, program)]
        torch.testing.assert_close(*results)
    with pytest.raises(AssertionError, match="if mask is not None"):
        module(X, 1.0, X)


def test_library_layers_and_frozen_models():
    layer = nn.TransformerEncoderLayer(4, 2, 8).eval()
    torch.testing.assert_close(
        rushlight.to_fx(rushlight.script(layer, torch.ones(3, 2, 4)))(x := torch.randn(5, 1, 4)), layer(x)
    )
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU()).eval()
    frozen = rushlight.freeze(rushlight.script(model, torch.ones(1, 1, 4, 4)))
    torch.testing.assert_close(rushlight.to_fx(frozen)(x := torch.randn(2, 1, 5, 5)), model(x))


def test_what_fx_cannot_express_names_the_line():
    def program(x):
        return x if x.sum() > 0 else -x

    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    with pytest.raises(rushlight.CompileError, match=r"(?s)FX cannot express a branch.*x if x.sum\(\) > 0"):
        rushlight.to_fx(rushlight.script(program, X))
    with pytest.raises(rushlight.CompileError, match=r"(?s)assignment to 'calls'.*self.calls \+= 1"):
        rushlight.to_fx(rushlight.script(Counter(), X))
    module = rushlight.to_fx(rushlight.trace(program, X.abs()))
    torch.testing.assert_close(module(X.abs()), X.abs())
    with pytest.raises(AssertionError, match="x if x.sum"):
        module(-X.abs())
