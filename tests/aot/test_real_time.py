import runpy
import signal
import subprocess

import pytest
import torch
from torch import nn

from programs import ROOT
from standalone import HOST, SOURCES, build, check, run


@pytest.fixture(scope="module")
def amplifier(tmp_path_factory):
    model = runpy.run_path(str(ROOT / "examples/puredata/amplifier.py"))["Amplifier"](4, 3).eval()
    calls = [(torch.randn(n), 0.5) for n in (16, 3, 1, 16)]
    return check(model, ["float32[n<=16]", "float"], calls, tmp_path_factory.mktemp("amplifier"))


def test_it_has_no_way_to_allocate(amplifier):
    needed = subprocess.check_output(
        ["nm", "--undefined-only", "--just-symbols", amplifier.archive], text=True
    )
    assert set(needed.split()) <= {"memcpy", "memmove", "memset", "net_rushlight_weights"}


def test_a_million_calls_make_no_system_call(amplifier):
    host = amplifier.link(SOURCES / "real_time.c", "-O1", "-static")
    assert run(HOST, host, 1_000_000, "sealed").returncode == 0
    assert run(HOST, host, 1, "tempted").returncode == -signal.SIGSYS


def test_calls_are_clean_under_asan(amplifier):
    result = run(HOST, amplifier.link(SOURCES / "real_time.c", "-fsanitize=address,undefined"), 10_000)
    assert (result.returncode, result.stderr) == (0, "")


def test_calls_are_clean_under_valgrind(amplifier):
    valgrind = ["valgrind", "--quiet", "--error-exitcode=9", "--leak-check=full"]
    result = run(HOST, amplifier.link(SOURCES / "real_time.c"), 200, under=valgrind)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_small_network_makes_a_small_library(tmp_path):
    layers = [nn.Linear(40, 400), nn.ELU(), nn.Linear(400, 200), nn.ELU(), nn.Linear(200, 12)]
    model = nn.Sequential(*layers).eval()
    library = build(model, ["float32[1,40]"], tmp_path, example=(torch.ones(1, 40),))
    assert library.archive.stat().st_size - sum(4 * one.numel() for one in model.parameters()) < 100_000
