"""Times rushlight beside eager PyTorch, TorchScript and Inductor, on the programs in programs.py."""

import argparse
import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.jit import _freeze, _script  # Newer versions of torch have dropped the public names.

import rushlight
from programs import BENCHMARKS, PRETRAINED, Benchmark
from timing import empty_caches, hold_on_to_memory, once, race

Program = Callable[..., Any]


def is_for_inference(case: Benchmark) -> bool:
    return isinstance(case.program, nn.Module) and not case.program.training


def by_rushlight(case: Benchmark) -> Any:
    compiled = rushlight.script(case.program, case.calls[0])
    return rushlight.freeze(compiled) if is_for_inference(case) else compiled


def by_torchscript(case: Benchmark) -> Any:
    scripted = _script.script(case.for_peers or case.program)
    return _freeze.optimize_for_inference(scripted) if is_for_inference(case) else scripted


def by_inductor(case: Benchmark) -> Any:
    torch.compiler.reset()
    return torch.compile(case.for_peers or case.program, options={"freezing": is_for_inference(case)})


COMPILERS: dict[str, Callable[[Benchmark], Program]] = {
    "eager": lambda case: case.for_peers or case.program,
    "torchscript": by_torchscript,
    "inductor": by_inductor,
    "rushlight": by_rushlight,
}


def run(program: Program, case: Benchmark) -> Any:
    with torch.set_grad_enabled(case.grad or case.trains):
        results = [program(*arguments) for arguments in case.calls]
    if not case.trains:
        return results
    assert isinstance(case.program, nn.Module)
    return torch.autograd.grad([result.mean() for result in results], list(case.program.parameters()))


def compare(title: str, case: Benchmark, names: list[str]) -> None:
    expected = run(case.program, case)
    jobs: dict[str, Callable[[], Any]] = {}
    first = {}

    def start(name: str) -> None:
        jobs[name] = functools.partial(run, COMPILERS[name](case), case)
        jobs[name]()

    for name in names:
        try:
            first[name] = once(functools.partial(start, name))
        except Exception as error:
            if name == "rushlight":
                raise
            jobs.pop(name, None)
            print(f"{title}: {name} cannot run it ({type(error).__name__})")
    seconds = race(jobs)
    for job in jobs.values():
        torch.testing.assert_close(job(), expected, rtol=1e-3, atol=1e-3)
    cells = [f"{name} {time * 1e6:.0f} us (first {first[name]:.2f} s)" for name, time in seconds.items()]
    ours = seconds.pop("rushlight")
    print(
        f"{title}: {min(seconds.values()) / ours:.2f} times the fastest peer\n  {', '.join(cells)}",
        flush=True,
    )


def main() -> None:
    peers = [name for name in COMPILERS if name != "rushlight"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=list(BENCHMARKS), help=f"any of {[*BENCHMARKS, *PRETRAINED]}"
    )
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    hold_on_to_memory()
    with empty_caches():
        for name in options.names:
            torch.manual_seed(0)
            case = BENCHMARKS[name](1) if name in BENCHMARKS else PRETRAINED[name]()
            compare(name, case, [*options.peers, "rushlight"])


if __name__ == "__main__":
    main()
