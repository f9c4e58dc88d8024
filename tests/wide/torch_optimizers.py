"""The optimizers and schedules of torch.optim, stepped inside compiled code."""

import functools

import torch
import torch._dynamo  # Every optimizer imports it, which would take each entry seconds.
from torch import nn, optim
from torch.optim import lr_scheduler

TITLE = "torch.optim"
TARGET = 1.0

OPTIMIZERS = {
    "SGD": {"lr": 0.1, "momentum": 0.9, "nesterov": True},
    "Adam": {"lr": 0.1, "amsgrad": True},
    "AdamW": {"lr": 0.1, "fused": True},
    "LBFGS": {"max_iter": 3, "line_search_fn": "strong_wolfe"},
    **{
        name: {}
        for name in (
            "Adadelta",
            "Adafactor",
            "Adagrad",
            "Adamax",
            "ASGD",
            "NAdam",
            "RAdam",
            "RMSprop",
            "Rprop",
        )
    },
}
SCHEDULES = {
    "StepLR": (2, 0.5),
    "MultiStepLR": ([1, 3],),
    "ExponentialLR": (0.5,),
    "LinearLR": (),
    "CosineAnnealingLR": (5,),
    "LambdaLR": (lambda step: 1 / (1 + step),),
    "OneCycleLR": (0.3, 10),
}


def made(parameters, name):
    """An optimizer, and a schedule or None."""
    if name in OPTIMIZERS:
        return getattr(optim, name)(parameters, **OPTIMIZERS[name]), None
    optimizer = optim.SGD(parameters, 0.1, momentum=0.5)
    return optimizer, getattr(lr_scheduler, name)(optimizer, *SCHEDULES[name])


@torch.enable_grad()
def take_step(optimizer, schedule, loss_of):
    def closure():
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        return loss

    loss = optimizer.step(closure)
    if schedule is not None:
        schedule.step()
    return loss.detach()


def made_inside(name):
    def fit(target, steps: int):
        guess = torch.zeros_like(target, requires_grad=True)
        optimizer, schedule = made([guess], name)
        for _ in range(steps):
            take_step(optimizer, schedule, lambda: (guess.sinh() - target).square().sum())
        return guess.detach()

    return fit, [(torch.randn(3), 2), (torch.randn(2, 2), 4)]


class Learner(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.name, self.net = name, nn.Linear(3, 2)
        self.optimizer, self.schedule = made(self.net.parameters(), name)

    def __deepcopy__(self, memo):
        """A schedule puts a function on its optimizer that a copy would share."""
        twin = Learner(self.name)
        twin.load_state_dict(self.state_dict())
        return twin

    def forward(self, x):
        return take_step(self.optimizer, self.schedule, lambda: (self.net(x).tanh() - 0.5).square().mean())


def held(name):
    return Learner(name), [(torch.randn(n, 3),) for n in (4, 2, 5, 1)]


def entries():
    for name in (*OPTIMIZERS, *SCHEDULES):
        yield f"{name}, made inside", functools.partial(made_inside, name)
        yield f"{name}, held by a module", functools.partial(held, name)
