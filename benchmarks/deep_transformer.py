"""Times how long transformers of 12 and 48 layers take to reach machine code, with an empty kernel cache.

Each is timed in a process of its own, from the call of `script` to the end of the first call that runs as
machine code. The weights are not frozen, so none is packed ahead, and one later call is taken off.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time

import torch
import torch.nn.functional as F
from torch import nn

import rushlight

WIDTH, HEADS, TOKENS, ROUNDS = 256, 4, 32, 5


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.before, self.after = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.mix, self.project = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, tokens, _ = x.shape
        q, k, v = self.mix(self.before(x)).view(batch, tokens, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.project(attended.transpose(1, 2).reshape(batch, tokens, WIDTH))
        result: torch.Tensor = x + self.feed(self.after(x))
        return result


@torch.no_grad()
def measure(layers: int) -> tuple[float, float]:
    """The seconds in `script`, and from there to machine code."""
    model, x = nn.Sequential(*[Layer() for _ in range(layers)]).eval(), torch.randn(2, TOKENS, WIDTH)
    want = model(x)
    marks = [time.perf_counter()]
    compiled = rushlight.script(model, x)
    for _ in range(2):
        marks.append(time.perf_counter())
        got = compiled(x)
    start, scripted, first, second = *marks, time.perf_counter()
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-3)
    assert "Interpreted tensor operations: none" in rushlight.explain(compiled)
    return scripted - start, (first - scripted) - (second - first)


def main() -> None:
    environment = {**os.environ, "RUSHLIGHT_NATIVE": "always", "RUSHLIGHT_CACHE_DIR": ""}
    rounds: dict[int, list[list[float]]] = {12: [], 48: []}
    for _ in range(ROUNDS):
        for layers, times in rounds.items():
            printed = subprocess.check_output([sys.executable, __file__, str(layers)], env=environment)
            times.append([float(number) for number in printed.split()])
    print("layers   script   to machine code    both")
    rows = {
        layers: [statistics.median(column) for column in zip(*times, strict=True)]
        for layers, times in rounds.items()
    }
    for layers, (scripting, compiling) in rows.items():
        print(f"{layers:6} {scripting:6.2f} s {compiling:15.2f} s {scripting + compiling:5.2f} s")
    shallow, deep = rows.values()
    print(f" ratio {deep[0] / shallow[0]:8.2f} {deep[1] / shallow[1]:17.2f} {sum(deep) / sum(shallow):7.2f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(*measure(int(sys.argv[1])))
    else:
        main()
