"""Packed weights' first copies are given back, and a steady call allocates only its result."""

import copy
import io
import os
import pickle
import time

import pytest
import torch
from torch import nn

import rushlight
from machine_code import REPEATS, is_compiling, kernel_runs, kernels, script
from programs import build_host, run


class Tagger(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1d(4, width, 3), nn.GELU(), nn.Conv1d(width, width, 3))
        self.memory, self.head = nn.LSTM(width, width, batch_first=True), nn.Linear(width, 4 * width)

    def forward(self, x):
        return self.head(self.memory(self.stem(x).mT)[0]).softmax(-1)


def assert_close(got, want):
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-7)


def saved_and_loaded(frozen):
    file = io.BytesIO()
    frozen.save(file)
    return rushlight.load(io.BytesIO(file.getvalue()))


USES = {
    "saving": lambda frozen, x: saved_and_loaded(frozen)(x),
    "copying": lambda frozen, x: copy.deepcopy(frozen)(x),
    "pickling": lambda frozen, x: pickle.loads(pickle.dumps(frozen))(x),
    "freezing again": lambda frozen, x: rushlight.freeze(frozen)(x),
    "casting": lambda frozen, x: frozen.double()(x.double()).float(),
    "sharing": lambda frozen, x: frozen.share_memory()(x),
    "printing": lambda frozen, x: "float32[512, 128]" in str(frozen.inlined_graph) and frozen(x),
    "FX": lambda frozen, x: rushlight.to_fx(frozen)(x),
    "another rank": lambda frozen, x: frozen(x[0])[None],
    "the interpreter": lambda frozen, x: torch.enable_grad()(frozen)(x.requires_grad_()),
}


@pytest.mark.parametrize("use", USES)
@torch.no_grad()
def test_a_weight_comes_back_for_any_other_use(use):
    module, x = Tagger(128).eval(), torch.randn(1, 4, 20)
    frozen = script(module, (x,), freeze=True)
    for _ in range(REPEATS):
        assert_close(frozen(x), module(x))
    assert all(kernel.packed_weights == 5 for kernel in kernels(frozen))
    assert_close(USES[use](frozen, x), module(x))


@torch.no_grad()
def test_a_weight_that_is_read_unpacked_may_move():
    module, x = nn.Sequential(nn.Embedding(2000, 64), nn.Tanh()).eval(), torch.arange(0, 2000, 7)
    frozen = script(module, (x,), freeze=True)
    frozen(x)
    frozen.share_memory()
    others = [torch.full((2000, 64), 7.0) for _ in range(8)]
    torch.testing.assert_close(frozen(x), module(x))
    assert kernel_runs(frozen) == 2 and others


@torch.no_grad()
def test_in_the_background_no_call_lowers_or_packs():
    module = nn.Sequential(*[layer for _ in range(12) for layer in (nn.Linear(128, 128), nn.Tanh())]).eval()
    x = torch.randn(8, 128)
    frozen = script(module, (x,), mode="background", freeze=True)
    torch.testing.assert_close(frozen(x), module(x))
    while is_compiling(frozen):
        time.sleep(0.01)
    assert [(kernel.runs, kernel.packed_weights) for kernel in kernels(frozen)] == [(0, 12)], (
        rushlight.explain(frozen)
    )
    torch.testing.assert_close(frozen(x), module(x))
    assert kernel_runs(frozen) == 1


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    host = build_host("tests/jit/memory_host.cpp", folder)

    def measure(width):
        file = folder / f"{width}.rush"
        script(Tagger(width).eval(), (torch.randn(1, 4, 20),), mode="off", freeze=True).save(file)
        result = run(host, file, 1, 4, 20, env=os.environ | {"RUSHLIGHT_NATIVE": "always"})
        assert result.returncode == 0, result.stderr
        return *map(int, result.stdout.split()), file.stat().st_size

    return measure(32), measure(1024)


def test_a_steady_call_allocates_only_its_result(measured):
    for for_calls, for_tensors, *_ in measured:
        assert for_calls == for_tensors > 0


def test_a_process_holds_the_weights_once(measured):
    (*_, overhead, _), (*_, resident, weights) = measured
    assert weights > 50 << 20
    assert 0.9 * weights < resident - overhead < 1.2 * weights
