"""Times workloads on CUDA beside eager, TorchScript and Inductor with CUDA graphs, for `make bench-gpu`."""

import argparse
import contextlib
import dataclasses
import multiprocessing
import os
import signal
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

import rushlight
from contenders import Program, by_eager, by_rushlight, by_torchscript, is_for_inference, run
from programs import Benchmark
from timing import Job, empty_caches, race
from workloads import WORKLOADS

#: For one peer to compile and warm up. All rows do that at once, and are then timed in turn.
BUDGET_SECONDS = 90
#: Enough for kernels for fixed sizes, and then for graphs.
WARM_UP_PASSES = 12
COPY = "copy"
#: The same as "map", on so many elements that no card's L2 cache holds them. It is in no mean.
LARGE_MAP, LARGE_SIZE = "map_past_cache", 1 << 27
MAPS = ("map", LARGE_MAP)


def case_for(title: str) -> Benchmark:
    work = WORKLOADS["map" if title == LARGE_MAP else title]()
    if title == LARGE_MAP:
        work.calls = [tuple(torch.randn(LARGE_SIZE) for _ in work.calls[0])]
    # `map_` is only for the CPU.
    program = work.rewrite if title in MAPS and work.rewrite else work.program
    return Benchmark(program, work.calls, work.rewrite, work.needs_grad, work.trains)


def by_inductor(case: Benchmark) -> Any:
    from torch._inductor import config

    torch.compiler.reset()
    config.freezing = is_for_inference(case)
    return torch.compile(case.for_peers or case.program, mode="reduce-overhead")


PEERS: dict[str, Callable[[Benchmark], Program]] = {
    "eager": by_eager,
    "TorchScript": by_torchscript,
    "Inductor": by_inductor,
}


class OverBudget(BaseException):
    """It is no Exception, since compilers catch those."""


@contextlib.contextmanager
def budget(seconds: int) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise OverBudget

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def start(name: str, case: Benchmark, device: torch.device, expected: Any, *, by_default: bool) -> Job:
    """Compiles, warms up and checks. `by_default` makes the device the default, which slows eager down."""
    scope: Callable[[], contextlib.AbstractContextManager[Any]] = (
        (lambda: device) if by_default else contextlib.nullcontext
    )
    with scope(), torch.set_grad_enabled(case.grad or case.trains):
        program = PEERS.get(name, by_rushlight)(case)

    def job() -> Any:
        if name == "Inductor":
            torch.compiler.cudagraph_mark_step_begin()
        with scope():
            results = run(program, case)
        wait_for(device)
        return results

    for _ in range(WARM_UP_PASSES):
        torch.testing.assert_close(job(), expected, rtol=1e-3, atol=1e-3)
    if name == "rushlight" and device.type != "cpu":
        # Or the interpreter would be timed, as where NVRTC is missing.
        explanation = rushlight.explain(program)
        assert "the last with" in explanation and "could not be compiled" not in explanation, explanation
    return job


def copying(case: Benchmark, device: torch.device) -> Job:
    """It moves as many bytes as a map does."""
    source = torch.rand(case.calls[0][0].numel() * 3 // 2, device=device)
    target = torch.empty_like(source)

    def job() -> None:
        target.copy_(source)
        wait_for(device)

    return job


#: Those of the one row that this process is for.
_jobs: dict[str, Job] = {}
_caches = contextlib.ExitStack()


def prepare(title: str, options: argparse.Namespace) -> dict[str, str]:
    """Gives the reason for each peer that takes no part."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    _caches.enter_context(empty_caches())
    device = torch.device(options.device)
    with device:
        case = case_for(title)
        expected = run(by_eager(case), case)
    absent = {}
    for name in ["rushlight", *options.peers]:
        try:
            with budget(0 if name == "rushlight" else options.budget):
                try:
                    _jobs[name] = start(name, case, device, expected, by_default=False)
                except RuntimeError:
                    # The program makes a tensor, and names no device for it.
                    _jobs[name] = start(name, case, device, expected, by_default=True)
        except OverBudget:
            absent[name] = f"took over {options.budget} s to compile"
        except Exception as error:
            if name == "rushlight":
                raise
            absent[name] = f"cannot run it ({type(error).__name__})"
    if title in MAPS:
        _jobs[COPY] = copying(case, device)
    return absent


def measure() -> dict[str, float]:
    with _caches:
        return race(_jobs)


@dataclasses.dataclass
class Row:
    title: str
    seconds: dict[str, float]
    absent: dict[str, str]

    @property
    def ratio(self) -> float:
        return min(time for name, time in self.seconds.items() if name in PEERS) / self.seconds["rushlight"]


def print_rows(rows: list[Row], peers: list[str]) -> None:
    names = [*peers, "rushlight"]
    print(f"{'microseconds a pass':22}", *(f"{name:>12}" for name in [*names, "ratio"]))
    for row in rows:
        times = (
            f"{row.seconds[name] * 1e6:12.1f}" if name in row.seconds else f"{'-':>12}" for name in names
        )
        print(f"{row.title:22}", *times, f"{row.ratio:12.2f}")
    if ratios := [row.ratio for row in rows if row.title != LARGE_MAP]:
        mean = statistics.geometric_mean(ratios)
        print(
            f"\nThe fastest peer's time over rushlight's: geometric mean {mean:.2f}, least {min(ratios):.2f}"
        )
    for row in rows:
        if COPY in row.seconds:
            share = row.seconds[COPY] / row.seconds["rushlight"]
            print(f"{row.title}: {share:.0%} of the bandwidth of a copy within the GPU")
        for name, reason in row.absent.items():
            print(f"{row.title}: {name} {reason}")


def main() -> int:
    known = [*WORKLOADS, LARGE_MAP]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {known}")
    parser.add_argument(
        "--peers", nargs="*", choices=[*PEERS][1:], default=[*PEERS][1:], help="besides eager"
    )
    parser.add_argument("--budget", type=int, default=BUDGET_SECONDS, help="seconds for a peer to compile")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    options.peers = ["eager", *options.peers]
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no workload {unknown[0]}; there are {', '.join(known)}")
    is_cuda = torch.device(options.device).type == "cuda"
    if is_cuda and not torch.cuda.is_available():
        print("bench-gpu: skipped, since torch finds no CUDA device")
        return 0

    os.environ.update(RUSHLIGHT_GPU="fuse", TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1")
    titles = options.names or known
    rows = []
    with contextlib.ExitStack() as stack:
        spawning = multiprocessing.get_context("spawn")
        processes = {title: stack.enter_context(ProcessPoolExecutor(1, spawning)) for title in titles}
        started = {title: process.submit(prepare, title, options) for title, process in processes.items()}
        errors = {title: future.exception() for title, future in started.items()}
        for title, process in processes.items():
            if errors[title] is None:
                rows.append(Row(title, process.submit(measure).result(), started[title].result()))
            else:
                print(f"{title} failed: {errors[title]!r}")
    print(
        f"{torch.cuda.get_device_name(options.device) if is_cuda else 'No GPU'}, torch {torch.__version__}\n"
    )
    print_rows(rows, options.peers)
    return int(len(rows) < len(titles))


if __name__ == "__main__":
    sys.exit(main())
