"""torchdiffeq's solvers, with gradients through them and by the adjoint method."""

import functools

import torch
import torchdiffeq
from torch import nn

TITLE = "torchdiffeq"
TARGET = 1.0

ADAPTIVE = ("dopri5", "dopri8", "bosh3", "fehlberg2", "adaptive_heun")
FIXED = ("euler", "midpoint", "rk4", "explicit_adams", "implicit_adams")


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 3))

    def forward(self, t, y):
        return self.net(y) * t.cos()


class Flow(nn.Module):
    def __init__(self, method, solve=torchdiffeq.odeint):
        super().__init__()
        self.field, self.method, self.solve = Field().double(), method, solve

    def forward(self, start, times):
        options = {"step_size": 0.05} if self.method in FIXED else None
        return self.solve(self.field, start, times, rtol=1e-6, atol=1e-8, method=self.method, options=options)


class Gradient(Flow):
    def forward(self, start, times):
        with torch.enable_grad():
            start = start.detach().requires_grad_()
            path = super().forward(start, times)
            return path.detach(), torch.autograd.grad(path.square().sum(), [start, *self.parameters()])


class Pair(Flow):
    """Its state is a tuple."""

    def forward(self, start, times):
        def field(t, state):
            return self.field(t, state[0]), state[0].square().sum()

        return self.solve(field, (start, start.new_zeros(())), times, method=self.method)


def built(cls, *args):
    calls = [
        (torch.randn(2, 3).double(), torch.linspace(0, 1, 3).double()),
        (torch.randn(5, 3).double(), torch.linspace(1, -0.5, 6).double()),
    ]
    return cls(*args), calls


def entries():
    for method in (*ADAPTIVE, *FIXED):
        yield method, functools.partial(built, Flow, method)
    yield "dopri5 on a tuple", functools.partial(built, Pair, "dopri5")
    yield "dopri5, gradient", functools.partial(built, Gradient, "dopri5")
    yield "dopri5, adjoint", functools.partial(built, Flow, "dopri5", torchdiffeq.odeint_adjoint)
    for method in ("dopri5", "rk4"):
        yield (
            f"{method}, adjoint's gradient",
            functools.partial(built, Gradient, method, torchdiffeq.odeint_adjoint),
        )
