"""Builds C++ programs against the public header and the library, and runs them."""

import pytest
import torch
from torch import nn

import rushlight
from programs import build_host, run


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)
        self.gain, self.squash, self.calls = 1.0, "tanh", 0

    def forward(self, x, h):
        self.calls += 1
        y = self.mix(x) + h
        return self.gain * (y.tanh() if self.squash == "tanh" else y)


@pytest.fixture
def cell(tmp_path):
    module = Cell()
    rushlight.script(module, (torch.ones(2, 4), torch.ones(2, 4))).save(tmp_path / "cell.rush")
    return module


def build_and_run(source, folder, *arguments):
    result = run(build_host(source, folder), folder / "cell.rush", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_example_trains_as_eager_does(cell, tmp_path):
    def loss():
        h = torch.zeros(1, 4)
        for _ in range(3):
            h = cell(torch.ones(1, 4), h)
        return h.square().sum()

    before = loss()
    before.backward()
    torch.optim.SGD(cell.parameters(), lr=0.01).step()
    printed = build_and_run("examples/host/main.cpp", tmp_path, "4")
    assert [float(word) for word in printed.split()] == pytest.approx(
        [before.item(), loss().item()], rel=1e-4
    )


def test_the_module_interface(cell, tmp_path):
    rushlight.script(cell, opaque=[nn.Linear]).save(tmp_path / "opaque.rush")
    assert build_and_run("tests/api/module_test.cpp", tmp_path, tmp_path / "opaque.rush") == ""
