"""Times rushlight beside eager, TorchScript, Inductor, ONNX Runtime and OpenVINO, for `make bench`."""

import argparse
import dataclasses
import functools
import json
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

import rushlight
from contenders import COMPILERS, Program, exported, run
from limits import least_seconds, processor
from networks import NETWORKS
from programs import BENCHMARKS, PRETRAINED, Benchmark
from reporting import Figures, Row, draw_chart, tables, write_section
from simulations import SIMULATIONS
from timing import Job, added_megabytes, empty_caches, hold_on_to_memory, once, race

SMALL = BENCHMARKS | SIMULATIONS
FIRST_CALLS = 100
#: A peer compiles nothing after its first few calls, so it makes no more once they have taken this long.
PEER_SECONDS = 2
RECORD = Path(__file__).parents[1] / "build" / "bench.json"


def is_compiling(compiled: Program) -> bool:
    return "being compiled" in rushlight.explain(compiled)


def start(name: str, case: Benchmark) -> tuple[Job, Figures] | None:
    """Compiles the program and makes its first calls, as a user would: rushlight is in its default mode."""
    programs: list[Program | None] = []
    calls: list[float] = []
    seconds = 0.0

    def warm_up() -> None:
        nonlocal seconds
        seconds = once(lambda: programs.append(COMPILERS[name](case)))
        while (
            programs[0]
            and len(calls) < FIRST_CALLS
            and (name == "rushlight" or sum(calls[1:]) < PEER_SECONDS)
        ):
            calls.append(once(functools.partial(run, programs[0], case)))

    megabytes = added_megabytes(warm_up)
    if (program := programs[0]) is None:
        return None
    job = functools.partial(run, program, case)
    # The general kernel, and then those for the sizes seen.
    for _ in range(3 if name == "rushlight" else 0):
        while is_compiling(program):
            time.sleep(0.05)
        for _ in range(5):
            job()
    return job, Figures(first=seconds + calls[0], slowest=max(calls), megabytes=megabytes)


def measure(title: str, names: list[str]) -> Row:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    case = PRETRAINED[title]() if title in PRETRAINED else (SMALL | NETWORKS)[title](1)
    expected = run(case.program, case)
    jobs: dict[str, Job] = {}
    figures: dict[str, Figures] = {}
    export_seconds = once(lambda: exported(case)) if {"ONNX Runtime", "OpenVINO"} & {*names} else 0
    for name in names:
        try:
            with empty_caches("background"), torch.set_grad_enabled(case.grad or case.trains):
                if started := start(name, case):
                    torch.testing.assert_close(started[0](), expected, rtol=1e-3, atol=1e-3)
                    jobs[name], figures[name] = started
                    figures[name].first += export_seconds if name in ("ONNX Runtime", "OpenVINO") else 0
        except Exception as error:
            if name == "rushlight":
                raise
            print(f"{title}: {name} cannot run it ({type(error).__name__})", flush=True)
    hold_on_to_memory()
    for name, seconds in race(jobs).items():
        figures[name].steady = seconds
    return Row(title, title not in SMALL, figures, least_seconds(case))


def main() -> None:
    peers = [name for name in COMPILERS if name != "rushlight"]
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [*NETWORKS, *SMALL]
    parser.add_argument("names", nargs="*", default=usual, help=f"any of {[*usual, *PRETRAINED]}")
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--write", action="store_true", help="draw docs/speed.svg, and fill in docs/speed.md")
    options = parser.parse_args()
    rows = []
    # Each row has a new process, so that none finds another's code or memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for title in options.names:
            rows.append(pool.submit(measure, title, [*options.peers, "rushlight"]).result())
            print(f"{title}: {rows[-1].ratio:.2f} times {rows[-1].fastest_peer}", flush=True)
            RECORD.parent.mkdir(exist_ok=True)
            RECORD.write_text(json.dumps([dataclasses.asdict(row) for row in rows], indent=1))
    print(f"\n{tables(rows, processor())}")
    if options.write:
        write_section("bench", tables(rows, processor()))
        draw_chart(rows, processor())


if __name__ == "__main__":
    main()
