"""Programs to time, written the obvious way. `scale` multiplies the batch or the length."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass
class Benchmark:
    program: Callable[..., Any]
    calls: list[tuple[Any, ...]]
    #: The same computation as an expert would put it. Only the peers get it.
    for_peers: Callable[..., Any] | None = None
    grad: bool = False
    trains: bool = False


BENCHMARKS: dict[str, Callable[[int], Benchmark]] = {}


def benchmark(make: Callable[[int], Benchmark]) -> Callable[[int], Benchmark]:
    BENCHMARKS[make.__name__] = make
    return make


class Gated(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_input, self.from_state = nn.Linear(width, 3 * width), nn.Linear(width, 3 * width)

    def forward(self, steps: Tensor) -> Tensor:
        state = torch.zeros_like(steps[0])
        states = []
        for step in steps:
            a, b = self.from_input(step).chunk(3, -1), self.from_state(state).chunk(3, -1)
            reset, keep = torch.sigmoid(a[0] + b[0]), torch.sigmoid(a[1] + b[1])
            state = keep * state + (1 - keep) * torch.tanh(a[2] + reset * b[2])
            states.append(state)
        return torch.stack(states)


@benchmark
def recurrent(scale: int) -> Benchmark:
    return Benchmark(Gated(32).eval(), [(torch.randn(40 * scale, 2, 32),)])


def viterbi(emissions: Tensor, transitions: Tensor) -> Tensor:
    length = emissions.shape[0]
    came_from = torch.zeros(emissions.shape, dtype=torch.long)
    score = emissions[0]
    for t in range(1, length):
        score, best = (score.unsqueeze(1) + transitions).max(0)
        score = score + emissions[t]
        came_from[t] = best
    path = torch.zeros(length, dtype=torch.long)
    path[length - 1] = score.argmax()
    for t in range(length - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


@benchmark
def dynamic_program(scale: int) -> Benchmark:
    return Benchmark(viterbi, [(torch.randn(40 * scale, 24), torch.randn(24, 24))])


def conjugate_gradients(matrix: Tensor, target: Tensor) -> Tensor:
    x = torch.zeros_like(target)
    residual = direction = target
    error = residual.dot(residual)
    while error > 1e-16:
        pushed = matrix @ direction
        step = error / direction.dot(pushed)
        x = x + step * direction
        residual = residual - step * pushed
        before, error = error, residual.dot(residual)
        direction = residual + error / before * direction
    return x


@benchmark
def solver(scale: int) -> Benchmark:
    size = 48 * scale
    root = torch.randn(size, size, dtype=torch.float64)
    matrix = root @ root.T / size + torch.eye(size)
    return Benchmark(conjugate_gradients, [(matrix, torch.randn(size, dtype=torch.float64))])


def overlaps(a: Tensor, b: Tensor) -> Tensor:
    low, high = torch.max(a[:, None, :2], b[:, :2]), torch.min(a[:, None, 2:], b[:, 2:])
    sides = (high - low).clamp(min=0)
    shared = sides[..., 0] * sides[..., 1]
    area_a, area_b = (a[:, 2] - a[:, 0]) * (a[:, 3] - a[:, 1]), (b[:, 2] - b[:, 0]) * (b[:, 3] - b[:, 1])
    return torch.div(shared, area_a[:, None] + area_b - shared)


@benchmark
def boxes(scale: int) -> Benchmark:
    def some(count: int) -> Tensor:
        corner = torch.rand(count, 2)
        return torch.cat([corner, corner + 0.1 + torch.rand(count, 2)], 1)

    return Benchmark(overlaps, [(some(count * scale), some(400)) for count in (90, 300, 700)])


class Decoder(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before_attention, self.before_mlp = nn.RMSNorm(width), nn.RMSNorm(width)
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.gate, self.up = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, 3 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(self.before_attention(x)).unflatten(-1, (3 * self.heads, -1)).transpose(1, 2)
        q, k, v = parts.chunk(3, 1)
        x = x + self.merge(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        normed = self.before_mlp(x)
        return torch.add(x, self.down(F.silu(self.gate(normed)) * self.up(normed)))


@benchmark
def transformer(scale: int) -> Benchmark:
    model = nn.Sequential(*(Decoder(256, 4) for _ in range(4))).eval()
    return Benchmark(model, [(torch.randn(1, length * scale, 256),) for length in (1, 9, 48)])


@benchmark
def convolutions(scale: int) -> Benchmark:
    layers: list[nn.Module] = []
    for before, after in ((3, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
        layers += [nn.Conv2d(after, after, 3, 1, 1), nn.BatchNorm2d(after), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)).eval()
    return Benchmark(model, [(torch.randn(scale, 3, 128, 128),)])


def tanh_network(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in zip(widths, widths[1:], strict=False):
        layers += [nn.Linear(before, after), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1))


def row_by_row(network: nn.Module) -> Callable[[Tensor], Tensor]:
    def laplacians(points: Tensor) -> Tensor:
        out = torch.empty(len(points))
        for i, point in enumerate(points):
            out[i] = torch.autograd.functional.hessian(network, point).trace()
        return out

    return laplacians


def vectorised(network: nn.Module) -> Callable[[Tensor], Tensor]:
    trace = torch.func.vmap(lambda point: torch.func.hessian(network)(point)[0].diagonal().sum())
    return lambda points: trace(points)


@benchmark
def laplacian(scale: int) -> Benchmark:
    network = tanh_network(6, 48, 48)
    return Benchmark(row_by_row(network), [(torch.randn(250 * scale, 6),)], vectorised(network))


def morse_forces(positions: Tensor, first: Tensor, second: Tensor) -> Tensor:
    positions = positions.detach().requires_grad_()
    distance = (positions[first] - positions[second]).norm(dim=1)
    energy = (1 - torch.exp(1.5 * (1 - distance))).square().sum()
    gradient = torch.autograd.grad([energy], [positions])[0]
    assert gradient is not None
    return -gradient


@benchmark
def forces(scale: int) -> Benchmark:
    atoms = 200 * scale
    calls = []
    for count in (9 * atoms, 10 * atoms + 7, 11 * atoms + 3):
        first = torch.randint(atoms, (count,))
        calls.append((5 * torch.rand(atoms, 3), first, (first + torch.randint(1, 20, (count,))) % atoms))
    return Benchmark(morse_forces, calls, grad=True)


class Rational(nn.Module):
    """An activation that is the quotient of two learnt polynomials."""

    def __init__(self) -> None:
        super().__init__()
        self.above, self.below = nn.Parameter(torch.rand(6)), nn.Parameter(torch.rand(4))

    def forward(self, x: Tensor) -> Tensor:
        above, below = torch.zeros_like(x), torch.zeros_like(x)
        for i in range(6):
            above = above * x + self.above[i]
        for i in range(4):
            below = (below + self.below[i]) * x
        return above / (1 + below.abs())


@benchmark
def training(scale: int) -> Benchmark:
    return Benchmark(Rational(), [(torch.randn(256 * scale, 1024),)], trains=True)


class GatedMlp(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gate, self.up, self.down = (
            nn.Linear(width, 3 * width),
            nn.Linear(width, 3 * width),
            nn.Linear(3 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        return torch.add(x, self.down(F.silu(self.gate(normed)) * self.up(normed)))


@benchmark
def mlp_training(scale: int) -> Benchmark:
    return Benchmark(
        nn.Sequential(GatedMlp(128), GatedMlp(128)), [(torch.randn(64 * scale, 128),)], trains=True
    )


def resnet18() -> Benchmark:
    import timm

    return Benchmark(
        timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), [(torch.randn(1, 3, 224, 224),)]
    )


class LastHiddenState(nn.Module):
    def __init__(self, name: str) -> None:
        from transformers import AutoModel

        super().__init__()
        self.model = AutoModel.from_pretrained(name, use_cache=False)

    def forward(self, tokens: Tensor) -> Any:
        return self.model(tokens).last_hidden_state


def text_model(name: str) -> Callable[[], Benchmark]:
    return lambda: Benchmark(LastHiddenState(name).eval(), [(torch.randint(1000, (1, 32)),)])


#: These are downloaded.
PRETRAINED: dict[str, Callable[[], Benchmark]] = {
    "resnet18": resnet18,
    "minilm": text_model("sentence-transformers/all-MiniLM-L6-v2"),
    "distilgpt2": text_model("distilbert/distilgpt2"),
}
