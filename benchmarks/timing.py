"""What the benchmarks share."""

import ctypes
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

Job = Callable[[], object]

_ROUNDS = 7
_SLICE_SECONDS = 0.05
#: Until the threads of the job before have stopped spinning.
SETTLE_SECONDS = 0.05
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@contextmanager
def empty_caches(native: str = "always") -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(RUSHLIGHT_CACHE_DIR=folder, TORCHINDUCTOR_CACHE_DIR=folder, RUSHLIGHT_NATIVE=native)
        yield


def hold_on_to_memory() -> None:
    """Otherwise glibc hands large blocks back after each call, and the time goes in page faults."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    mallopt(_M_MMAP_MAX, 0)


def once(job: Job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _average(job: Job) -> float:
    time.sleep(SETTLE_SECONDS)
    job()
    times = [once(job)]
    deadline = time.perf_counter() + _SLICE_SECONDS
    while time.perf_counter() < deadline:
        times.append(once(job))
    return statistics.fmean(times)


def race(jobs: Mapping[str, Job]) -> dict[str, float]:
    """The median seconds of each job. They take turns, so that a noisy spell falls on them all."""
    for job in jobs.values():
        for _ in range(5):
            job()
    rounds = [[_average(job) for job in jobs.values()] for _ in range(_ROUNDS)]
    return dict(zip(jobs, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def _status_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def resident_megabytes() -> float:
    return _status_megabytes("VmRSS")


def peak_megabytes() -> float:
    return _status_megabytes("VmHWM")


def added_megabytes(job: Job) -> float:
    """How far the job raises the process's resident memory."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_megabytes()
    job()
    return peak_megabytes() - before
