"""Builds C and C++ test programs against the public headers and the library, and runs them."""

import os
from collections.abc import Callable

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import rushlight
from decoders import Streaming
from programs import build_host, run
from torchscript.archives import archive_with_helpers

MODES = ["off", "background", "always"]


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(4, 4)
        self.gain, self.squash, self.calls = 1.0, "tanh", 0
        self.tied, self.plain = self.mix.weight, torch.ones(2)
        self.register_buffer("steps", torch.tensor(3))

    def forward(self, x, h):
        self.calls += 1
        y = self.mix(x) + h
        return self.gain * (y.tanh() if self.squash == "tanh" else y)

    @rushlight.export
    def describe(self, x: Tensor | None = None, *, scale: float = 2.0) -> tuple[bool, float]:
        return x is None, scale * self.gain


def descend(n):
    return 0 if n == 0 else descend(n - 1) + 1


class Tools(nn.Module):
    def forward(self, x, y, functor: Callable):
        return x.map_(y, functor)

    @rushlight.export
    def twice(self, x, f: Callable):
        return f(f(x))

    @rushlight.export
    def by_keyword(self, x, f: Callable):
        return f(x, by=7)

    @rushlight.export
    def attempt(self, x, f: Callable):
        try:
            return f(x)
        except ValueError:
            return -x

    @rushlight.export
    def shifter(self, by: float):
        return lambda x: x + by

    @rushlight.export
    def gate(self, x):
        return (x * 2 + 1).tanh()

    @rushlight.export
    def slope(self, x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(self.gate(x).sum(), x)[0]

    @rushlight.export
    def spin(self, x, limit: float):
        try:
            while x.sum() < limit:
                x = x.sin() + 1
        except BaseException:
            return -x
        return x

    @rushlight.export
    def pick(self, x, indices, divisor: int):
        return x[indices] * 2 + indices // divisor

    @rushlight.export
    def descend(self, n: int):
        return descend(n)

    @rushlight.export
    def echo(self, value: dict[str, tuple | list]):
        return value


class Balanced(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = 3.0

    def forward(self, x):
        return torch.ops.workshop.load_balance(x, self.gain)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    cell = Cell()
    rushlight.save(rushlight.script(cell), folder / "cell.rush", {"unit": "metres"})
    rushlight.save(rushlight.script(cell, opaque=[nn.Linear]), folder / "opaque.rush")
    rushlight.save(rushlight.script(Tools()), folder / "tools.rush")
    return folder


def passes(host, *arguments, mode):
    result = run(host, *arguments, env=os.environ | {"RUSHLIGHT_NATIVE": mode}, timeout=600)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def negate(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return -output


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_module_interface(files, tmp_path):
    hooked = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    hooked.register_forward_hook(negate)
    torch.jit._script.script(hooked).save(tmp_path / "old.pt")
    rushlight.convert(tmp_path / "old.pt").save(tmp_path / "converted.rush")
    with pytest.warns(UserWarning, match="these methods"):
        rushlight.convert(archive_with_helpers()).save(tmp_path / "helpers.rush")
    host = build_host("tests/api/module_test.cpp", tmp_path)
    converted = [tmp_path / "converted.rush", tmp_path / "helpers.rush"]
    for mode in MODES:
        passes(host, files / "cell.rush", files / "opaque.rush", *converted, mode=mode)


def test_callables_cancellation_and_threads(files, tmp_path):
    host = build_host("tests/api/calls_test.cpp", tmp_path)
    torch.manual_seed(0)
    decoder, prompt, wanted, got = Streaming(layers=1).eval(), torch.arange(4)[None], [], []
    decoder(prompt, 5, lambda token: wanted.append(token) is None)
    rushlight.script(decoder, (prompt, 1, lambda _: True)).save(tmp_path / "decoder.rush")
    rushlight.load(tmp_path / "decoder.rush")(prompt, 5, lambda token: got.append(token) is None)
    assert got == wanted
    for mode in MODES:
        printed = passes(host, files / "tools.rush", mode, tmp_path / "decoder.rush", mode=mode)
        assert list(map(int, printed.split())) == wanted


def test_the_c_interface(files, tmp_path):
    host = build_host("tests/api/c_api_test.c", tmp_path)
    for mode in MODES:
        printed = passes(host, files / "cell.rush", files / "tools.rush", tmp_path / "saved.rush", mode=mode)
        assert printed == rushlight.__version__


@pytest.fixture(scope="module")
def library(files):
    path = build_host("tests/api/custom_operator.cpp", files, "-shared", "-fPIC").rename(
        files / "workshop.so"
    )
    torch.ops.load_library(path)
    rushlight.save(rushlight.script(Balanced()), files / "balanced.rush")
    return path


def test_beside_torchscript_with_a_custom_operator(files, library, tmp_path):
    passes(
        build_host("tests/api/torchscript_test.cpp", tmp_path),
        files / "balanced.rush",
        library,
        mode="always",
    )


def test_the_runner_loads_a_library(files, library, tmp_path):
    np.save(tmp_path / "x.npy", np.array([1.0, 3.0]))
    command = ["rushlight-run", files / "balanced.rush", tmp_path / "x.npy", "-o", tmp_path]
    assert "not registered: workshop::load_balance" in run(*command).stderr
    assert run(*command, "--library", library).returncode == 0
    assert np.load(tmp_path / "0.npy").tolist() == [-3, 3]
