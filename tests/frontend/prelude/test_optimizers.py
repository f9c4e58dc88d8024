"""tests/wide/torch_optimizers.py has every optimizer and schedule."""

import collections

import torch
from torch import nn, optim

from oracle import check_built


def test_an_optimizer_that_is_made_inside_with_kernels_for_many_tensors():
    def fit(target, steps: int):
        guesses = [torch.zeros_like(target, requires_grad=True), torch.ones(2).double().requires_grad_()]
        optimizer = optim.SGD(guesses, 0.1, momentum=0.9, foreach=True)
        schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        for _ in range(steps):
            optimizer.zero_grad()
            ((guesses[0] - target).square().sum() * guesses[1].sum()).backward()
            nn.utils.clip_grad_norm_(guesses, 0.5)
            optimizer.step()
            schedule.step()
        return [guess.detach() for guess in guesses]

    check_built(lambda: (fit, [(torch.randn(3), 2), (torch.randn(2, 2), 3)]), modes=(False,))


class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(3, 2)
        self.optimizer = optim.AdamW(self.net.parameters(), 0.1)
        self.schedule = optim.lr_scheduler.StepLR(self.optimizer, 2, 0.5)

    def forward(self, x):
        self.optimizer.zero_grad()
        loss = (self.net(x).tanh() - 0.5).square().mean()
        loss.backward()
        self.optimizer.step()
        self.schedule.step()
        return loss.detach()


def test_an_optimizer_and_a_schedule_of_a_module_keep_their_state():
    check_built(lambda: (Learner(), [(torch.randn(n, 3),) for n in (4, 2, 5, 1)]), modes=(False,))


def test_a_defaultdict_from_python_keeps_its_factory():
    def note(table, key: int):
        missing = table[key]
        return missing, len(table)

    calls = [(collections.defaultdict(factory, {1: 5}), 2) for factory in (list, float, dict)]
    check_built(lambda: (note, calls), modes=(None,))
