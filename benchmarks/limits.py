"""The least time that this machine could take over a benchmark, by its measured arithmetic and memory."""

import ctypes
import functools
import mmap
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode
from torch.utils.module_tracker import ModuleTracker

from contenders import run
from programs import Benchmark
from timing import once

_OPERATIONS = 4 * 10**9
_BYTES = 5 * 10**8
_TRIES = 5
_PAGE = 4096


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    vectors = torch.backends.cpu.get_cpu_capability().replace("AVX512", "AVX-512")
    model = f"family {fields['cpu family']}, model {fields['model']}"
    return f"{torch.get_num_threads()} threads of an {fields['model name']} ({model}, {vectors})"


@functools.cache
def _loops() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "limits.so"), Path(__file__).with_suffix(".c")
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def _best_on_all_threads(job: Callable[[int], object]) -> float:
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        return min(once(lambda: list(pool.map(job, range(threads)))) for _ in range(_TRIES))


def _seconds_to_multiply(operations: int) -> float:
    loops = _loops()
    seconds = _best_on_all_threads(
        lambda _: loops.multiply(ctypes.c_size_t(_OPERATIONS), ctypes.c_float(0.5))
    )
    return seconds * operations / (_OPERATIONS * torch.get_num_threads())


def seconds_to_read(size: int) -> float:
    """Over and over, so from whichever cache holds that much."""
    loops = _loops()
    share = max(size // torch.get_num_threads() // _PAGE, 1) * _PAGE
    memory = mmap.mmap(-1, share * torch.get_num_threads(), flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    start = torch.frombuffer(memory, dtype=torch.float32).fill_(1).data_ptr()
    times = _BYTES // share + 1
    seconds = _best_on_all_threads(
        lambda part: loops.read_through(*map(ctypes.c_size_t, (start + part * share, share, times)))
    )
    return seconds * size / (times * share * torch.get_num_threads())


class _NoModules(ModuleTracker):
    """The hooks with which torch counts by module fail where a program takes a gradient by its input."""

    def __enter__(self) -> "_NoModules":
        return self

    def __exit__(self, *unused: object) -> None:
        pass


def _operations(case: Benchmark) -> int:
    """Those of eager's products and convolutions. torch cannot count inside its fused layers."""
    counter = FlopCounterMode(display=False)
    counter.mod_tracker = _NoModules()
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False), counter:
        run(case.program, case)
    return int(counter.get_total_flops())


def _bytes(case: Benchmark) -> int:
    """The arguments, the results and the weights, but for tables of which a call reads a few rows."""
    tensors = tree_leaves([case.calls, run(case.program, case)])
    for module in case.program.modules() if isinstance(case.program, nn.Module) else ():
        tensors += [] if isinstance(module, nn.Embedding) else module.parameters(recurse=False)
    return sum(tensor.nbytes for tensor in tensors)


def least_seconds(case: Benchmark) -> dict[str, float]:
    # Eager's count is not the least for a program that experts would write another way.
    operations = 0 if case.for_peers or case.grad else _operations(case)
    return {
        "arithmetic": _seconds_to_multiply(operations),
        "memory": seconds_to_read(_bytes(case)),
    }
