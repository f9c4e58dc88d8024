"""Trains a network to solve a Poisson problem on the unit square, and plots its error.

The problem is: the Laplacian of u is -2 pi^2 sin(pi x) sin(pi y), and u is 0 on the edges.
"""

import argparse
import math
import time
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

import rushlight

GRID = 65


def solution(points: Tensor) -> Tensor:
    return torch.sin(math.pi * points).prod(-1)


class Field(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
        )

    def forward(self, point: Tensor) -> Tensor:
        # The factor is 0 on the edges, so the loss needs no term for them.
        inside = 4 * point * (1 - point)
        value: Tensor = self.network(2 * point - 1)[..., 0]
        return inside[..., 0] * inside[..., 1] * value


def plot(history: list[tuple[int, float]], errors: Tensor, path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    curve, square = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    curve.semilogy(*zip(*history, strict=True))
    curve.set(xlabel="step", ylabel="largest error", title="Training")
    limit = float(errors.abs().max())
    image = square.imshow(
        errors.T, origin="lower", extent=(0, 1, 0, 1), cmap="RdBu_r", vmin=-limit, vmax=limit
    )
    square.set(xlabel="x", ylabel="y", title="Network minus exact solution")
    figure.colorbar(image)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--plot", type=Path, default=Path("poisson.png"))
    options = parser.parse_args()
    torch.manual_seed(0)
    field = Field()
    laplacian = rushlight.laplacian(field)
    optimizer = torch.optim.Adam(field.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)
    grid = torch.cartesian_prod(torch.linspace(0, 1, GRID), torch.linspace(0, 1, GRID))

    def errors() -> Tensor:
        difference: Tensor = field(grid).detach() - solution(grid)
        return difference.view(GRID, GRID)

    history = []
    start = time.perf_counter()
    for step in range(1, options.steps + 1):
        points = torch.rand(256, 2)
        loss = (laplacian(points) + 2 * math.pi**2 * solution(points)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 25 == 0:
            history.append((step, float(errors().abs().max())))
    print(f"{options.steps} steps in {time.perf_counter() - start:.1f} s")
    print(f"largest error: {float(errors().abs().max()):.1e}")
    plot(history, errors(), options.plot)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
