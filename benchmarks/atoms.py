"""Times the energy, forces and stress of MACE and NequIP, beside the ways that they compile themselves.

Each contender has a process of its own, so that its memory is its own.
"""

import argparse
import ctypes
import functools
import multiprocessing
import os
import statistics
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.jit import _script, _trace

import rushlight
from potentials import POTENTIALS
from timing import added_megabytes, hold_on_to_memory, once, resident_megabytes

Program = Callable[..., Any]
Arguments = tuple[Tensor, ...]

GROWTH = 10
#: By then rushlight has its kernel for these sizes, and TorchScript has fused what it profiled.
WARM_UP_CALLS = 5
LEAST_CALLS = 3
LEAST_SECONDS = 2


def by_torchscript(module: Any, arguments: Arguments) -> Program:
    from e3nn.util import jit

    # Newer versions of torch have dropped the public names.
    for name, function in (
        ("script", _script.script),
        ("trace", _trace.trace),
        ("trace_module", _trace.trace_module),
    ):
        vars(torch.jit).setdefault(name, function)
    module.model = jit.compile(module.model)
    return module  # type: ignore[no-any-return]


def by_make_fx(module: Any, arguments: Arguments) -> Program:
    """As nequip-compile does it, with the backward pass in the graph and all of it in C++, at fixed sizes."""
    from torch._decomp import core_aten_decompositions
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(module, decomposition_table=dict(core_aten_decompositions().items()))(*arguments)
    return torch.no_grad()(
        torch.compile(graph, dynamic=False, options={"freezing": True, "cpp_wrapper": True})
    )


def by_dynamo(module: Any, arguments: Arguments) -> Program | None:
    """As MACE's calculator does it."""
    if type(module).__name__ != "Mace":
        return None
    from mace.tools import compile as mace_compile

    mace_compile.configure_autograd_for_compile()
    compiled = torch.compile(mace_compile.simplify(module.model), fullgraph=True)

    def call(data: dict[str, Tensor], **options: bool) -> Any:
        data["positions"].requires_grad_(True)
        return compiled(data, training=True, **options)

    del module.model
    module.model = call
    return module  # type: ignore[no-any-return]


def by_rushlight(module: Any, arguments: Arguments) -> Program:
    return rushlight.freeze(rushlight.script(module, arguments))


CONTENDERS: dict[str, Callable[[Any, Arguments], Program | None]] = {
    "eager": lambda module, arguments: module,
    "TorchScript": by_torchscript,
    "Inductor": by_make_fx,
    "torch.compile": by_dynamo,
    "rushlight": by_rushlight,
}
#: MACE's own way adds minutes of compiling, so it runs only when it is asked for.
USUAL = [name for name in CONTENDERS if name != "torch.compile"]


@dataclass
class Figures:
    first: float
    #: Seconds for a call, and the peak of memory above that of the model alone, by the number of atoms.
    steady: dict[int, float]
    megabytes: dict[int, float]


def steady_seconds(job: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < LEAST_CALLS or sum(times) < LEAST_SECONDS:
        times.append(once(job))
    return statistics.median(times)


def measure(title: str, name: str, sizes: list[int]) -> Figures | None:
    warnings.simplefilter("ignore")
    make_module, make_inputs = POTENTIALS[title]
    module = make_module().requires_grad_(False)
    calls = {atoms: tuple(make_inputs(atoms).values()) for atoms in sizes}
    arguments = calls[sizes[0]]
    expected = module(*arguments)
    ctypes.CDLL(None).malloc_trim(0)
    model_alone = resident_megabytes()

    programs: list[Program | None] = []
    first = once(lambda: programs.append(CONTENDERS[name](module, arguments)))
    if (program := programs[0]) is None:
        return None
    figures = Figures(first + once(lambda: program(*arguments)), {}, {})
    torch.testing.assert_close(program(*arguments), expected, rtol=1e-3, atol=1e-4)
    for atoms, given in calls.items():
        job = functools.partial(program, *given)
        for _ in range(0 if name == "eager" else WARM_UP_CALLS):
            job()
        # What a contender keeps between calls counts too.
        ctypes.CDLL(None).malloc_trim(0)
        figures.megabytes[atoms] = resident_megabytes() - model_alone + added_megabytes(job)
    hold_on_to_memory()
    for atoms, given in calls.items():
        job = functools.partial(program, *given)
        job()
        figures.steady[atoms] = steady_seconds(job)
    if name == "rushlight":
        assert rushlight.explain(program).rstrip().endswith("Interpreted tensor operations: none")
    return figures


def summary(title: str, row: dict[str, Figures], atoms: int) -> str:
    ours = row["rushlight"]
    peer = min((name for name in row if name != "rushlight"), key=lambda name: row[name].steady[atoms])
    parts = [f"{row[peer].steady[atoms] / ours.steady[atoms]:.2f} times as fast as {peer}"]
    if atoms * GROWTH in ours.steady:
        growth = ours.steady[atoms * GROWTH] / ours.steady[atoms]
        parts.append(f"{growth:.1f} times as long for {GROWTH} times the atoms")
    for size, megabytes in row["eager"].megabytes.items() if "eager" in row else ():
        if size in ours.megabytes:
            parts.append(f"{ours.megabytes[size] / megabytes:.0%} of eager's memory at {size} atoms")
    return f"{title}: {', '.join(parts)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(POTENTIALS), help=f"any of {list(POTENTIALS)}")
    parser.add_argument("--only", nargs="+", choices=list(CONTENDERS), default=USUAL)
    parser.add_argument("--atoms", type=int, default=256)
    parser.add_argument(
        "--grow",
        nargs="*",
        choices=list(CONTENDERS),
        default=["rushlight"],
        help=f"those that also get {GROWTH} times the atoms; eager MACE then needs about 20 GB",
    )
    parser.add_argument("--cache", help="a folder that keeps compiled kernels between runs")
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as empty,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        cache = options.cache or empty
        os.environ.update(RUSHLIGHT_CACHE_DIR=cache, TORCHINDUCTOR_CACHE_DIR=cache, RUSHLIGHT_NATIVE="always")
        for title in options.names:
            row: dict[str, Figures] = {}
            for name in options.only:
                sizes = [options.atoms, options.atoms * GROWTH][: 1 + (name in options.grow)]
                try:
                    figures = pool.submit(measure, title, name, sizes).result()
                except Exception as error:
                    if name == "rushlight":
                        raise
                    print(f"{title}: {name} cannot run it ({' '.join(str(error).split())[:200]})", flush=True)
                    continue
                if figures is None:
                    continue
                row[name] = figures
                cells = [
                    f"{n} atoms {figures.steady[n] * 1e3:.1f} ms, {figures.megabytes[n]:.0f} MB"
                    for n in sizes
                ]
                print(f"{title}: {name:14} first {figures.first:5.1f} s; {'; '.join(cells)}", flush=True)
            if "rushlight" in row and len(row) > 1:
                print(summary(title, row, options.atoms), flush=True)


if __name__ == "__main__":
    main()
