"""The default device, the current one, and what a device needs before its first use."""

import copy
import os
import subprocess

import numpy as np
import pytest
import torch

import rushlight
from devices import DEVICE, HAS_DATA, LIBRARY, needs_data
from oracle import reloaded
from programs import build_host

X = torch.arange(4.0)


@needs_data
def test_the_default_device():
    def program(x):
        twin, tail = copy.deepcopy([x, x[2:]])
        twin += torch.arange(4) + torch.tensor([1.0])
        return tail, torch.get_default_device()

    loaded, x = reloaded(rushlight.script(program, X)), X.to(DEVICE)
    with torch.device(DEVICE.type):
        (got, device), (want, _) = loaded(x), program(x)
    assert device == DEVICE
    torch.testing.assert_close(got, want)


@needs_data
def test_the_current_device_is_restored():
    def program(x, index):
        with torch.accelerator.device_index(index):
            return torch.accelerator.current_device_index() if len(x) else np.sinc(x)

    last = torch.accelerator.device_count() - 1
    compiled = rushlight.script(program, (X, 0))
    assert compiled(X, last) == last
    with pytest.raises(rushlight.CompileError):
        compiled(X[:0], last)
    assert torch.accelerator.current_device_index() == 0


@pytest.mark.skipif(DEVICE.type != "cuda", reason="it needs CUDA")
def test_cuda_device_blocks():
    def program(x):
        with torch.cuda.device_of(x), torch.cuda.device(x.device):
            return torch.cuda.current_device(), torch.ones(1, device="cuda").device

    x = X.to(f"cuda:{torch.cuda.device_count() - 1}")
    assert reloaded(rushlight.script(program, x))(x) == program(x)


@pytest.mark.skipif(not LIBRARY, reason="a real fault would end the use of the device")
def test_an_accelerator_error_keeps_its_class_and_code():
    def catching(x):
        try:
            return torch.ops.hostmem.fault(x)
        except torch.AcceleratorError:
            return None

    assert rushlight.script(catching, X)(X) is None
    with pytest.raises(torch.AcceleratorError, match="device-side assert") as raised:
        rushlight.script(lambda x: torch.ops.hostmem.fault(x), X)(X)
    assert raised.value.error_code == 710


@pytest.mark.skipif(bool(LIBRARY) or not torch.backends.cuda.is_built(), reason="it needs torch's CUDA build")
def test_a_host_that_works_on_the_cpu_first_has_the_hooks_of_cuda(tmp_path):
    host = build_host("tests/placement/late_cuda_host.cpp", tmp_path)
    rushlight.save(rushlight.script(torch.nn.Linear(4, 1), X), tmp_path / "model.rush")

    def run(**environment):
        command = [host, tmp_path / "model.rush"]
        return subprocess.run(
            command, env={**os.environ, **environment}, capture_output=True, text=True
        ).stdout

    hidden = run(CUDA_VISIBLE_DEVICES="")
    assert hidden.startswith("stub hooks") and "when the process began" in hidden
    if HAS_DATA:
        assert run() == "real hooks\nloaded\n"
    else:
        # An empty library will do for a driver, until it is called.
        subprocess.run(["cc", "-shared", "-xc", os.devnull, "-o", tmp_path / "libcuda.so.1"], check=True)
        assert run(LD_LIBRARY_PATH=str(tmp_path), CUDA_VISIBLE_DEVICES="0").startswith("real hooks")
