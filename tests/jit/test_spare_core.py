import os
import time

import pytest
import torch
from torch import nn

import rushlight
from machine_code import is_compiling, script

CORES = len(os.sched_getaffinity(0))


@rushlight.opaque
class Probe(nn.Module):
    def forward(self, x):
        return x + 1


@pytest.fixture
def all_cores():
    before = torch.get_num_threads()
    torch.set_num_threads(CORES)
    yield
    torch.set_num_threads(before)


@pytest.mark.skipif(CORES == 1, reason="there is no core to spare")
@torch.no_grad()
def test_a_call_leaves_a_core_to_the_compiler_only_while_that_is_at_work(all_cores, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CACHE_DIR", "")
    layers = [layer for width in range(20, 60) for layer in (nn.Linear(width, width + 1), nn.Mish())]
    x, seen = torch.ones(3, 20), []
    compiled = script(nn.Sequential(*layers, Probe()), (x,), mode="background")
    rushlight.override(compiled, "Probe", lambda y: seen.append(torch.get_num_threads()) or y)
    compiled(x)
    assert seen == [CORES - 1] and torch.get_num_threads() == CORES
    while is_compiling(compiled) or seen[-1] != CORES:
        time.sleep(0.05)
        compiled(x)
        assert len(seen) < 2000
