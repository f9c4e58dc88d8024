"""Blocks that choose a back end or a device take effect at run time, and are undone however they end."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import machine_code
import programs
import rushlight
from oracle import reloaded

pytestmark = pytest.mark.filterwarnings("ignore")
backends = torch.backends
#: Only the fused kernel lays its result out like this.
Q = torch.linspace(-1, 1, 48).view(1, 3, 2, 8).transpose(1, 2)


def flags():
    cuda, cudnn = backends.cuda, backends.cudnn
    return (
        (cuda.flash_sdp_enabled(), cuda.math_sdp_enabled(), cuda.mem_efficient_sdp_enabled()),
        (cuda.cudnn_sdp_enabled(), torch._C._get_sdp_priority_order(), torch.is_anomaly_enabled()),
        (cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.conv.fp32_precision),
        (backends.mkldnn.enabled, backends.mkldnn.deterministic, torch._C._get_nnpack_enabled()),
        (cuda.matmul.fp32_precision, backends.fp32_precision),
    )


BLOCKS = {
    "sdpa": lambda: sdpa_kernel(SDPBackend.MATH),
    "sdpa_list": lambda: sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH, SDPBackend.MATH]),
    "sdpa_priority": lambda: sdpa_kernel([SDPBackend.MATH, SDPBackend.FLASH_ATTENTION], set_priority=True),
    "sdp_kernel": lambda: backends.cuda.sdp_kernel(enable_flash=False),
    "cudnn": lambda: backends.cudnn.flags(enabled=False, benchmark=True, allow_tf32=False),
    "mkldnn": lambda: backends.mkldnn.flags(enabled=False, deterministic=True),
    "nnpack": lambda: backends.nnpack.flags(enabled=False),
    "precision": lambda: backends.flags(fp32_precision="tf32"),
    "anomaly": lambda: torch.autograd.set_detect_anomaly(True),
    "cuda_device": lambda: torch.cuda.device(-1),
    "cuda_device_of": lambda: torch.cuda.device_of(Q),
    "accelerator": lambda: torch.accelerator.device_index(None),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_block(name, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    block = BLOCKS[name]

    def program(x, row):
        with block():
            result = F.scaled_dot_product_attention(x, x, x)
            if row < 0:
                return np.sinc(x)
            return result[row], result.stride(), flags()

    before = flags()
    compiled = rushlight.script(program, (Q, 0))
    for subject in (compiled, reloaded(compiled)):
        machine_code.assert_same(subject(Q, 0), program(Q, 0))
        assert flags() == before
        for row, error in ((5, IndexError), (-1, (rushlight.CompileError, RuntimeError))):
            with pytest.raises(error, match="out of bounds|NumPy"):
                subject(Q, row)
            assert flags() == before


def attend(x):
    return F.scaled_dot_product_attention(x, x, x)


def test_sdpa_kernel_as_a_decorator():
    program = sdpa_kernel(SDPBackend.MATH)(attend)
    assert rushlight.script(program, Q)(Q).stride() == program(Q).stride() != attend(Q).stride()


def test_machine_code_follows_a_block_around_the_call():
    compiled = machine_code.script(attend, (Q,))
    assert compiled(Q).stride() == attend(Q).stride()
    with sdpa_kernel(SDPBackend.MATH):
        assert compiled(Q).stride() == attend(Q).stride()
    with sdpa_kernel([]), pytest.raises(RuntimeError, match="backend|kernel"):
        compiled(Q)
    assert machine_code.kernel_runs(compiled) == 2


def test_flags_that_are_set_and_restored_by_hand():
    def program(x):
        matmul = backends.cuda.matmul
        old = backends.cudnn.enabled, matmul.allow_tf32
        backends.cudnn.enabled, matmul.allow_tf32 = bool(x.sum() > 5), True
        try:
            return backends.cudnn.enabled, torch.get_float32_matmul_precision()
        finally:
            backends.cudnn.enabled, matmul.allow_tf32 = old

    compiled, precision = rushlight.script(program, Q), backends.cuda.matmul.fp32_precision
    assert [compiled(Q), compiled(Q + 1)] == [program(Q), program(Q + 1)] == [(False, "high"), (True, "high")]
    backends.cuda.matmul.fp32_precision = precision


def test_blocks_in_a_process_with_no_python(tmp_path):
    def program(x):
        with (
            sdpa_kernel(SDPBackend.MATH),
            backends.cudnn.flags(),
            torch.device("meta"),
            torch.cuda.device_of(x),
        ):
            inside = backends.cuda.flash_sdp_enabled(), backends.cudnn.enabled, torch.zeros(2).is_cpu
        return inside, (backends.cuda.flash_sdp_enabled(), backends.cudnn.enabled, torch.zeros(2).is_cpu)

    rushlight.save(rushlight.script(program, Q), tmp_path / "f.rush")
    np.save(tmp_path / "x.npy", Q.contiguous().numpy())
    result = programs.run("rushlight-run", "f.rush", "x.npy", "-o", "out", cwd=tmp_path)
    assert result.stdout == "[[false, false, false], [true, true, true]]\n", result.stderr
