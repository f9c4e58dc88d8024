"""These tests need a GPU, real or emulated: see devices.py. Without one, only the quick selection runs."""

import os
from collections import Counter
from pathlib import Path

import pytest
import torch

from devices import DEVICE, IS_EMULATED, IS_GPU
from gpu.emulation.records import ARCHITECTURES, counting, reset

_STARTER = "test_quick_selection.py"
_FILES = [path.name for path in Path(__file__).parent.glob("test_*.py")]
collect_ignore = [_STARTER] if IS_GPU else [name for name in _FILES if name != _STARTER]


# What tests count goes into their reports, which also come from other processes.
@pytest.fixture(autouse=IS_EMULATED)
def _nothing_that_cuda_forbids(record_property):
    with counting() as counts:
        yield
        error = reset()
    record_property("launches", counts.launches)
    for (source, name), used in counts.resources().items():
        each = [used[architecture] for architecture in ARCHITECTURES]
        record_property(
            "kernel", (source + name, max(one.registers for one in each), max(one.spilled for one in each))
        )
    assert not counts.mistakes, "\n".join(counts.mistakes)
    assert not error, counts.assertions


@pytest.fixture(autouse=DEVICE.type == "cuda")
def _a_fault_fails_only_its_own_test(request):
    """After one, CUDA does nothing more for the process. So a worker of xdist's ends, and is replaced."""
    yield
    try:
        torch.accelerator.synchronize()
    except torch.AcceleratorError:
        if hasattr(request.config, "workerinput"):
            os._exit(1)
        raise


@pytest.fixture
def tally(record_property):
    """Counts a program of that kind for the summary, and gives back whether it ran kernels on the GPU."""

    def count(kind, ran_kernels):
        record_property("program", (kind, ran_kernels))
        return ran_kernels

    return count


def _summary(stats):
    reports = [one for each in stats.values() for one in each if getattr(one, "when", "") == "teardown"]

    def all_of(wanted):
        return [value for report in reports for name, value in report.user_properties if name == wanted]

    yield ", ".join(f"{len(stats.get(word, []))} {word}" for word in ("passed", "failed", "error", "skipped"))
    programs = Counter(map(tuple, all_of("program")))
    for kind in sorted({kind for kind, _ in programs}):
        total = programs[kind, True] + programs[kind, False]
        yield f"{total} {kind} matched eager, and {programs[kind, True]} of them ran GPU kernels"
    if not IS_EMULATED:
        yield f"This ran on hardware: {torch.cuda.get_device_name(DEVICE)}."
        return
    yield f"{sum(all_of('launches'))} launches"
    kernels = {name: (registers, spilled) for name, registers, spilled in all_of("kernel")}
    registers, spilled = zip((0, 0), *kernels.values(), strict=True)
    yield (
        f"{len(kernels)} kernels compiled by NVRTC for {' and '.join(ARCHITECTURES)}: "
        f"at most {max(registers)} registers, and {sum(map(bool, spilled))} with spills"
    )
    yield "This was emulated. Nothing ran on a GPU."


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    yield
    if IS_GPU:
        terminalreporter.section("GPU")
        for line in _summary(terminalreporter.stats):
            terminalreporter.line(line)
