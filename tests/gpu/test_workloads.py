"""The programs that `make bench-gpu` times: their results, their launches and their spills."""

import sys

import pytest
import torch

from devices import DEVICE, IS_EMULATED
from gpu.emulation.library import uses_real_nvrtc
from gpu.emulation.records import ARCHITECTURES, counting
from gpu.harness import gpu_runs
from machine_code import REPEATS, kernel_runs, kernels, report, script, tensors_in
from programs import ROOT

sys.path.append(str(ROOT / "benchmarks"))
from workloads import WORKLOADS

#: For a call, in which libtorch may then do nothing.
MOST_LAUNCHES = {
    "adaptive_solver": 2,
    "cell": 1,
    "forces": 4,
    "laplacian_small": 2,
    "lstm_loop": 2,
    "map": 1,
    "quantizer": 2,
}
QUICK = ["adaptive_solver", "forces", "lstm_loop"]


def outcome(program, workload, arguments):
    with torch.set_grad_enabled(workload.needs_grad or workload.trains):
        results = tensors_in(program(*arguments))
    if workload.trains:
        results += torch.autograd.grad(results[0].sum(), list(program.parameters()))
    return results


def assert_close(got, want):
    for ours, eager in zip(got, want, strict=True):
        torch.testing.assert_close(ours, eager, rtol=1e-3, atol=1e-4 * float(eager.detach().abs().max()))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.quick] * (name in QUICK)) for name in WORKLOADS]
)
def test_a_workload(name, tally):
    with torch.device(DEVICE), counting() as whole:
        workload = WORKLOADS[name]()
        # `map_` is only for the CPU.
        program = workload.rewrite if name == "map" else workload.program
        # A loop over a thousand Hessians would take eager long.
        wanted = [outcome(workload.rewrite or program, workload, call) for call in workload.calls]
        compiled = script(program, workload.calls[0])
        # Then the first sizes get a kernel of their own, and a graph.
        for number in [*range(len(wanted)), *[0] * (REPEATS + 1)]:
            with counting() as counts:
                got = outcome(compiled, workload, workload.calls[number])
            assert_close(got, wanted[number])
            if name in MOST_LAUNCHES and IS_EMULATED:
                assert 0 < counts.launches <= MOST_LAUNCHES[name] and not counts.operators, counts

    assert tally("workloads", gpu_runs(compiled) > 0)
    if name in MOST_LAUNCHES:
        assert not report(compiled).interpreted
        assert kernel_runs(compiled, fixed_sizes=False) > 0 and kernel_runs(compiled, fixed_sizes=True) > 0
        assert all(
            one.launches <= MOST_LAUNCHES[name] and one.library_calls == 0 for one in kernels(compiled)
        )
    assert bool(whole.resources()) == uses_real_nvrtc()
    for kernel, used in whole.resources().items():
        assert [used[architecture].spilled for architecture in ARCHITECTURES] == [0, 0], (kernel, used)
