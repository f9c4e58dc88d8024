"""What the files in this folder were made from. Neither they nor these programs may ever change.

Each function gives a program, and the calls to make on it in order.
"""

import collections
import dataclasses
import enum
import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

import rushlight


def ramp(*shape):
    return torch.arange(math.prod(shape), dtype=torch.float64).mul(1.7).sin().view(shape).float()


def filled(module):
    """Weights that depend on no random generator."""
    with torch.no_grad():
        for number, parameter in enumerate(module.parameters()):
            parameter.copy_(ramp(*parameter.shape) / (number + 2))
    return module.eval()


class Stream(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head, self.tail = nn.GRUCell(3, 4), nn.Linear(4, 4), nn.Linear(4, 4, bias=False)
        self.tail.weight = self.head.weight
        self.register_buffer("frames", torch.tensor(0))
        self.register_buffer("window", ramp(2, 4).to(torch.bfloat16)[1], persistent=False)
        self.state, self.peaks, self.gain = None, collections.deque(maxlen=2), 0.5

    def forward(self, x, reset: bool = False):
        if reset or self.state is None:
            self.state = x.new_zeros(4)
        for frame in x:
            self.state = self.cell(frame, self.state)
            self.frames += 1
        self.peaks.append(self.state.max().item())
        return (
            self.tail(self.head(self.state)) * self.window * self.gain,
            sum(self.peaks),
            self.frames.clone(),
        )


def stream():
    return filled(Stream()), [(ramp(2, 3),), (ramp(5, 3),), (ramp(1, 3), True)]


def frozen():
    layers = [
        nn.Conv2d(2, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.Conv2d(4, 2, 3),
        nn.MaxPool2d(2),
    ]
    return filled(nn.Sequential(*layers)), [(ramp(1, 2, 6, 6),), (ramp(3, 2, 8, 10),)]


def opaque():
    return filled(nn.Sequential(nn.Linear(3, 3), nn.LayerNorm(3), nn.GELU())), [(ramp(2, 3),), (ramp(3),)]


class Rounding(enum.Enum):
    DOWN = "down"
    UP = "up"


class Span(NamedTuple):
    low: float
    high: float


@dataclasses.dataclass
class Tally:
    count: int


def _depth(n):
    return 0 if n <= 1 else 1 + _depth(n // 2)


def _summarize(x, words: list[str], limit: int | None):
    tallies = {}
    for word in words:
        tallies[word.lower()] = tallies.get(word.lower(), 0) + 1
    tally = Tally(0)
    while x.abs().sum() > 1:
        x, tally.count = x / 2, tally.count + 1
    try:
        share = 12 // limit if limit is not None else -1
    except ZeroDivisionError:
        share = 0
    rounding = Rounding.UP if share > 2 else Rounding.DOWN
    low, high = Span(x.min().item(), x.max().item())
    marks = x.clone().map_(x, lambda a, b: math.floor(10 * a) + b)[..., ::2]
    return (
        marks,
        tallies,
        f"{high - low:.2f} {rounding.value}",
        tally.count,
        _depth(len(words)),
        sorted(set(words)),
    )


def language():
    return _summarize, [(ramp(2, 3), ["a", "B", "b"], 3), (ramp(5), [], None), (ramp(1), ["C"], 0)]


class Potential(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 4)

    def energy(self, x):
        return F.softplus(self.layer(x)).sum()

    def forward(self, x):
        with torch.enable_grad():
            points = x.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(self.energy(points), points)
        hessian = torch.autograd.functional.hessian(self.energy, x[0])
        return gradient, hessian.trace(), torch.func.vmap(torch.func.jacfwd(self.energy))(x)


def derivatives():
    return filled(Potential()), [(ramp(2, 3),), (ramp(4, 3),)]


def _scale(x):
    return x / x.shape[0] if x.dim() == 2 else -x


def traced():
    return _scale, [(ramp(2, 3),), (ramp(5, 1),)]


#: How each was compiled, from the program and its first call.
ORIGINALS = {
    stream: rushlight.script,
    frozen: lambda *given: rushlight.freeze(rushlight.script(*given)),
    opaque: lambda *given: rushlight.script(*given, opaque=[nn.LayerNorm]),
    language: rushlight.script,
    derivatives: rushlight.script,
    traced: rushlight.trace,
}
