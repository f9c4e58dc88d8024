"""Builds the example hosts with CMake, as their users would, and compares them with eager."""

import importlib.util
import sys

import pytest
import torch

from programs import ROOT, build_project, run

HOSTS = ROOT / "examples" / "hosts"


@pytest.fixture
def cell(tmp_path):
    spec = importlib.util.spec_from_file_location("example_cell", HOSTS / "cell.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.save(tmp_path / "cell.rush")


def three_steps(cell, x):
    h = torch.zeros_like(x)
    for _ in range(3):
        h = cell(x, h)
    return h


def printed_by(language, folder):
    host = build_project(HOSTS / language, folder / "build")
    missing = run(host, "absent.rush")
    assert missing.returncode == 1 and "absent.rush" in missing.stderr
    assert "libpython" not in run("ldd", host).stdout
    result = run(host, folder / "cell.rush")
    assert result.returncode == 0, result.stderr
    return pytest.approx([float(word) for word in result.stdout.split()], rel=1e-4, abs=1e-5)


def test_the_cpp_host_trains_as_eager_does(cell, tmp_path):
    optimizer = torch.optim.SGD(cell.parameters(), lr=0.01, momentum=0.9)
    losses = []
    for _ in range(11):
        optimizer.zero_grad()
        loss = three_steps(cell, torch.ones(1, 4)).square().sum()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert [losses[0], losses[10]] == printed_by("cpp", tmp_path)


def test_the_c_host(cell, tmp_path):
    assert three_steps(cell, torch.arange(1.0, 5)).tolist() == printed_by("c", tmp_path)


def test_the_fortran_host(cell, tmp_path):
    columns = 0.1 * torch.arange(1.0, 13).view(3, 4)
    assert three_steps(cell, columns).flatten().tolist() == printed_by("fortran", tmp_path)


def test_cmake_names_a_torch_that_does_not_fit(tmp_path):
    header = tmp_path / "torch/include/torch/headeronly/version.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 3\n")
    with pytest.raises(AssertionError, match=r"(?s)built against torch.*'2\.3'"):
        build_project(HOSTS / "c", tmp_path / "build", f"-DTORCH_ROOT={tmp_path / 'torch'}")
