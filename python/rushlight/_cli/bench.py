"""time the calls of a file's method"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import os
import statistics
import time
from collections.abc import Callable, Iterator

import torch

from .. import _core
from .._api.inspecting import explain
from .._common.progress import progress
from .arguments import read_arguments
from .files import load_model, require_method
from .terminal import show, show_table

#: Sizes that keep coming get a kernel of their own, which the timed calls should find ready.
_WARMING_SHARE = 0.2
_FEWEST_CALLS = 3


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def parse(word: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 < kind(word) < math.inf:
                return kind(word)
        raise argparse.ArgumentTypeError(f"{word.strip()} is not a positive {kind.__name__}")

    return parse


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "arguments",
        nargs="*",
        default=[],
        metavar="ARG",
        help="an .npy file or a JSON literal, in which a string that ends in .npy is a tensor too",
    )
    parser.add_argument("--method", default="forward", metavar="NAME", help="(default: forward)")
    parser.add_argument("--device", help="where to put the model and the arguments' tensors")
    parser.add_argument("--mmap", action="store_true", help="map the weights instead of reading them")
    parser.add_argument("--seconds", type=_positive(float), default=1.0, help="how long to time (default: 1)")
    parser.add_argument("--threads", type=_positive(int), help="(default: torch's)")
    parser.add_argument(
        "--grad",
        action="store_true",
        help="record gradients (default: only if the method fails without)",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--explain", action="store_true", help="also show what ran as machine code")
    output.add_argument("--json", action="store_true", help="print one JSON object, with times in seconds")


def run(options: argparse.Namespace) -> None:
    if options.threads:
        torch.set_num_threads(options.threads)
    start = time.perf_counter()
    with _machine_code_at_once() as mode:
        model = load_model(options.file, options.device, mmap=options.mmap)
    loading = time.perf_counter() - start
    require_method(model, options.method)
    parameters = _core.signatures(model._compilation().program)[options.method]
    arguments = read_arguments(options.arguments, parameters, options.device)
    method = model._entry(options.method)
    on_accelerator = torch.accelerator.is_available()

    def timed_call() -> float:
        start = time.perf_counter()
        method(*arguments)
        if on_accelerator:
            torch.accelerator.synchronize()
        return time.perf_counter() - start

    # What the program prints would be repeated for each call.
    with open(os.devnull, "w", errors="ignore") as nowhere, contextlib.redirect_stdout(nowhere):
        with progress("the first call"):
            first, grad = _first_call(timed_call, options.grad)
        with progress("timing"), torch.set_grad_enabled(grad):
            _repeat(timed_call, options.seconds * _WARMING_SHARE)
            times = sorted(_repeat(timed_call, options.seconds))

    durations = {
        "load": loading,
        "first_call": first,
        "median": statistics.median(times),
        "fastest": times[0],
        "slowest": times[-1],
    }
    conditions = {"calls": len(times), "threads": torch.get_num_threads(), "grad": grad, "native": mode}
    if options.json:
        print(json.dumps({**durations, **conditions}, indent=2))
        return
    rows = [[name.replace("_", " "), _spell(seconds)] for name, seconds in durations.items()]
    show_table(rows + [[name, str(value)] for name, value in conditions.items()])
    if options.explain:
        for line in ["", *explain(model).splitlines()]:
            show(line)


@contextlib.contextmanager
def _machine_code_at_once() -> Iterator[str]:
    """Unless the user has chosen a mode. In the default one, some of the timed calls would be interpreted."""
    chosen = os.environ.get("RUSHLIGHT_NATIVE")
    try:
        yield os.environ.setdefault("RUSHLIGHT_NATIVE", "always")
    finally:
        if chosen is None:
            del os.environ["RUSHLIGHT_NATIVE"]


def _first_call(timed_call: Callable[[], float], grad: bool) -> tuple[float, bool]:
    """Its time, and whether gradients are recorded, which a method that takes derivatives needs."""
    if not grad:
        with contextlib.suppress(RuntimeError), torch.no_grad():
            return timed_call(), False
    with torch.enable_grad():
        return timed_call(), True


def _repeat(timed_call: Callable[[], float], seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < _FEWEST_CALLS or time.perf_counter() < end:
        times.append(timed_call())
    return times


def _spell(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.2f} {unit}"
