"""The per-row Laplacian: its first call, its growth with the problem, and its time beside JAX with folx."""

import argparse
import importlib.util
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import rushlight
from programs import row_by_row, tanh_network, vectorised
from timing import added_megabytes, empty_caches, hold_on_to_memory, once, race

SMALL = (1000, 3, 16)
WIDE = (128, 32, 128, 128, 128)
GROWING = {
    "base": (2000, 10, 64, 64),
    "10x points": (20000, 10, 64, 64),
    "10x dimension": (2000, 100, 64, 64),
}


def problem(count: int, *widths: int) -> tuple[nn.Sequential, Tensor]:
    torch.manual_seed(0)
    return tanh_network(*widths), torch.randn(count, widths[0])


def with_folx(network: nn.Sequential, points: Tensor) -> Callable[[], Any]:
    import folx
    import jax

    layers = [[jax.numpy.asarray(p.detach().numpy()) for p in layer.parameters()] for layer in network[::2]]

    def field(x: Any) -> Any:
        for weight, bias in layers[:-1]:
            x = jax.numpy.tanh(weight @ x + bias)
        return (layers[-1][0] @ x + layers[-1][1])[0]

    laplacians = jax.jit(jax.vmap(lambda x: folx.forward_laplacian(field)(x).laplacian))
    given = jax.numpy.asarray(points.numpy())
    return lambda: laplacians(given).block_until_ready()


def beside_peers(sizes: tuple[int, ...]) -> None:
    network, points = problem(*sizes)
    ours, expert = rushlight.script(row_by_row(network)), vectorised(network)
    jobs: dict[str, Callable[[], Any]] = {
        "rushlight": lambda: ours(points),
        "torch.func": lambda: expert(points),
    }
    if importlib.util.find_spec("folx"):
        jobs["JAX with folx"] = with_folx(network, points)
    seconds = race(jobs)
    for name, job in jobs.items():
        torch.testing.assert_close(torch.tensor(job().tolist()), expert(points), rtol=1e-3, atol=1e-4)
        print(f"  {name:14} {seconds[name] * 1e6:9.0f} us   {seconds[name] / seconds['rushlight']:6.1f} x")


def report_growth(name: str) -> None:
    network, points = problem(*GROWING[name])
    compiled = rushlight.script(row_by_row(network))
    compiled(points[:2])  # Loads the code generator, which would count as memory.
    megabytes = added_megabytes(lambda: compiled(points))
    seconds = race({name: lambda: compiled(points)})[name]
    print(f"  {name:14} {seconds * 1e3:9.2f} ms {megabytes:8.1f} MB")


def report_first_call(name: str) -> None:
    network, points = problem(*SMALL)
    prepare: Callable[[Any], Any] = rushlight.script if name == "rushlight" else lambda function: function
    print(f"  {name:14} {once(lambda: prepare(row_by_row(network))(points)) * 1e3:9.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", choices=["eager", "rushlight"], help="only this first call")
    parser.add_argument("--growth", choices=list(GROWING), help="only this size")
    options = parser.parse_args()
    if options.first:
        with empty_caches("background"):
            return report_first_call(options.first)
    with empty_caches(), torch.no_grad():
        if options.growth:
            return report_growth(options.growth)
        for title, option, names in (
            ("The first call in a process, compilation included", "--first", ["eager", "rushlight"]),
            (
                f"Time and added memory, from (points, widths...) = {GROWING['base']}",
                "--growth",
                list(GROWING),
            ),
        ):
            print(title, flush=True)
            for name in names:
                subprocess.run([sys.executable, __file__, option, name], check=True)
        hold_on_to_memory()
        for sizes in (SMALL, WIDE):
            print(f"Later calls, with (points, widths...) = {sizes}")
            beside_peers(sizes)


if __name__ == "__main__":
    main()
