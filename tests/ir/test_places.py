"""`explain` and errors name a library's own lines, and the submodule that was running."""

import importlib
import os
import sys

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from command_line import call
from oracle import reloaded

LIBRARY = """import zlib, torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(3, 3)
        self.generated = torch.fx.symbolic_trace(nn.Softsign())

    def forward(self, x):
        y = self.mix(x).tanh() + 1
        y = self.generated(y) * 2
        if len(x) > 5:
            y = y + zlib.crc32(str(len(x)).encode())
        return torch.special.bessel_j0(y)
"""


class Model(nn.Module):
    def __init__(self, block):
        super().__init__()
        self.blocks = nn.ModuleList([block(), block()])

    def forward(self, x):
        return self.blocks[1](self.blocks[0](x).repeat(1, len(x) // 2))


@pytest.fixture(params=["compiled", "loaded"])
def model(request, tmp_path, monkeypatch):
    # An environment may be named after torch.
    package = tmp_path / "torch/lib/site-packages/shelf"
    package.mkdir(parents=True)
    (package / "layers.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    with torch.no_grad():
        compiled = rushlight.script(Model(importlib.import_module("shelf.layers").Block), torch.ones(2, 3))
        yield compiled if request.param == "compiled" else reloaded(compiled)
    del sys.modules["shelf"], sys.modules["shelf.layers"]


def test_explain(model):
    model(torch.ones(2, 3))
    text = rushlight.explain(model)
    assert "shelf/layers.py:14 in 'blocks.0' is not reached" in text
    assert " shelf/layers.py:11 in 'blocks.0.mix': aten::linear" in text
    assert " shelf/layers.py:12 in 'blocks.0.generated': " in text
    assert " shelf/layers.py:15 in 'blocks.1': aten::special_bessel_j0: it has no decomposition" in text
    assert "linear.py" not in text and "eval_with_key" not in text


def test_errors(model, tmp_path):
    with pytest.raises(RuntimeError) as raised:
        model(torch.ones(4, 3))
    assert "layers.py\", line 11, in forward of 'blocks.1'\n" in str(raised.value)
    assert "in forward of 'blocks.1.mix'\n" in str(raised.value)
    with pytest.raises((RuntimeError, rushlight.CompileError), match="line 14, in forward of 'blocks.0'"):
        model(torch.ones(6, 3))

    model.save(tmp_path / "model.rush")
    np.save(tmp_path / "x.npy", np.ones((2, 4), np.float32))
    failure = call("bench", tmp_path / "model.rush", tmp_path / "x.npy")
    assert failure.err.endswith(f"shelf{os.sep}layers.py:11 in 'blocks.0.mix')\n")
