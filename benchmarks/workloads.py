"""Small programs, whose time on a GPU goes to launches. They make their tensors on the default device."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass
class Workload:
    program: Callable[..., Any]
    calls: list[tuple[Any, ...]]
    #: The same computation as an expert would put it.
    rewrite: Callable[..., Any] | None = None
    #: The program differentiates inside.
    needs_grad: bool = False
    #: A pass includes `backward`.
    trains: bool = False


WORKLOADS: dict[str, Callable[[], Workload]] = {}


def workload(make: Callable[[], Workload]) -> Callable[[], Workload]:
    WORKLOADS[make.__name__.removeprefix("work_")] = make
    return make


class Cell(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.tanh(self.mix(x) + state)
        return state, state


@workload
def work_cell() -> Workload:
    return Workload(Cell(), [(torch.rand(3, 4), torch.rand(3, 4))])


class Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(2 * width, 4 * width)
        self.norm = nn.LayerNorm(4 * width)

    def forward(self, xs: Tensor) -> Tensor:
        h = torch.zeros_like(xs[0])
        c = torch.zeros_like(xs[0])
        for t in range(xs.shape[0]):
            i, f, g, o = self.norm(self.gates(torch.cat([xs[t], h], 1))).chunk(4, 1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            h = torch.sigmoid(o) * torch.tanh(c)
        return h


@workload
def work_lstm_loop() -> Workload:
    return Workload(Recurrent(64), [(torch.randn(50, 1, 64),)])


@workload
def work_map() -> Workload:
    def combine(a: float, b: float) -> float:
        return (a - b) * (a + b) if a > b else b

    def program(x: Tensor, y: Tensor) -> Tensor:
        return x.clone().map_(y, combine)

    def rewrite(x: Tensor, y: Tensor) -> Tensor:
        return torch.where(x > y, (x - y) * (x + y), y)

    return Workload(program, [(torch.randn(1_000_000), torch.randn(1_000_000))], rewrite)


def laplacian_workload(field: nn.Module, batch: int, dim: int) -> Workload:
    def program(points: Tensor) -> Tensor:
        out = torch.zeros(points.shape[0])
        for i, point in enumerate(points):
            h = torch.autograd.functional.hessian(field, point.unsqueeze(0))
            out[i] = torch.diagonal(h.view(dim, dim)).sum()
        return out

    def rewrite(points: Tensor) -> Tensor:
        hessians: Tensor = torch.func.vmap(torch.func.hessian(lambda p: field(p).sum()))(points)
        return hessians.diagonal(dim1=1, dim2=2).sum(1)

    return Workload(program, [(torch.randn(batch, dim),)], rewrite)


@workload
def work_laplacian_small() -> Workload:
    return laplacian_workload(nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1)), 1000, 3)


@workload
def work_laplacian_wide() -> Workload:
    layers = [nn.Linear(32, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh()]
    return laplacian_workload(nn.Sequential(*layers, nn.Linear(128, 1)), 128, 32)


class StepQuantizer(nn.Module):
    def __init__(self, bits: int) -> None:
        super().__init__()
        self.steps = 2**bits - 1
        self.height = 2.0 / self.steps
        self.origin = nn.Parameter(torch.zeros(1))
        self.widths = nn.Parameter(torch.full((self.steps,), self.height))
        self.gain = nn.Parameter(torch.ones(1))

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.gain
        hard = torch.zeros_like(x)
        soft = torch.zeros_like(x)
        edge = self.origin + 0.0
        for i in range(self.steps):
            width = self.widths[i].clamp_min(1e-3)
            hard = torch.where(x > edge + width / 2, self.height * (i + 1), hard)
            soft = torch.where(x > edge, self.height * (i + (x - edge) / width), soft)
            edge = edge + width
        return hard.detach() + soft - soft.detach()


@workload
def work_quantizer() -> Workload:
    return Workload(StepQuantizer(3), [(torch.randn(8, 64, 32, 32),)])


@workload
def work_quantizer_training() -> Workload:
    return Workload(StepQuantizer(3), [(torch.randn(8, 64, 32, 32),)], trains=True)


class PairPotential(nn.Module):
    centres: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centres", torch.linspace(0.5, 5.0, 16))
        self.net = nn.Sequential(nn.Linear(16, 32), nn.SiLU(), nn.Linear(32, 1))

    def forward(self, positions: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        positions = positions.detach().requires_grad_(True)
        r = (positions[pairs[0]] - positions[pairs[1]]).square().sum(-1, keepdim=True).sqrt()
        basis = torch.exp(-4.0 * (r - self.centres) ** 2) * (torch.cos(r * 0.628) + 1)
        energy = self.net(basis).sum()
        slope = torch.autograd.grad([energy], [positions])[0]
        assert slope is not None
        return energy.detach(), -slope


@workload
def work_forces() -> Workload:
    """The number of pairs changes on every call, as it does in a simulation."""
    calls = []
    for _ in range(8):
        positions = torch.rand(128, 3) * 12
        near = (torch.cdist(positions, positions) < 5).triu(1)
        calls.append((positions, near.nonzero().T.contiguous()))
    return Workload(PairPotential(), calls, needs_grad=True)


@workload
def work_adaptive_solver() -> Workload:
    def slope(y: Tensor) -> Tensor:
        return torch.stack([y[1], 2.0 * (1 - y[0] * y[0]) * y[1] - y[0]])

    def program(y: Tensor) -> Tensor:
        t, step = 0.0, 0.1
        while t < 5.0:
            step = min(step, 5.0 - t)
            first = slope(y)
            second = slope(y + step * first)
            if float((second - first).abs().max()) * step > 1e-2:
                step *= 0.5
                continue
            y = y + step * 0.5 * (first + second)
            t += step
            step *= 1.25
        return y

    return Workload(program, [(torch.randn(2, 16, dtype=torch.float64),)])


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        batch, length, width = x.shape
        qkv = self.qkv(self.norm1(x)).view(batch, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(qkv[0], qkv[1], qkv[2])
        x = x + self.out(mixed.transpose(1, 2).reshape(batch, length, width))
        return torch.add(x, self.down(F.gelu(self.up(self.norm2(x)))))


@workload
def work_encoder() -> Workload:
    model = nn.Sequential(*[Block(384, 6) for _ in range(6)]).eval()
    return Workload(model, [(torch.randn(1, length, 384),) for length in (12, 31, 64)])


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.body(x))


@workload
def work_convnet() -> Workload:
    layers = [nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(2), Residual(64), Residual(64)]
    layers += [nn.Conv2d(64, 128, 3, 2, 1), Residual(128), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return Workload(nn.Sequential(*layers, nn.Linear(128, 10)).eval(), [(torch.randn(1, 3, 224, 224),)])
