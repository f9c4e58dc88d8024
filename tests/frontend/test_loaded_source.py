"""Loaded and frozen modules, compiled again inside another model."""

import collections
import dataclasses
import io

import pytest
import torch
from torch import nn

import rushlight

Found = collections.namedtuple("Found", "row total")
X = torch.tensor([[1.0, -2.0], [3.0, 4.0], [0.5, 0.0]])


def reloaded(compiled):
    file = io.BytesIO()
    rushlight.save(compiled, file)
    return rushlight.load(io.BytesIO(file.getvalue()))


@dataclasses.dataclass
class Tally:
    total: float


class Search(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(2, 2)
        self.calls = 0

    def find(self, x, limit):
        tally = Tally(0.0)
        for i, row in enumerate(x):
            for item in row:
                if item < 0:
                    break
                tally.total += float(item)
                if tally.total > limit:
                    return Found(i, tally.total)
        raise KeyError(limit)

    def forward(self, x, limit=2.0, *, mask=None):
        self.calls += 1
        try:
            found = self.find(x, limit)
        except LookupError:
            found = Found(-1, 0.0)
        with torch.no_grad():
            scale = self.mix(x).abs().max()
        first, *rest = x.shape
        return self.mix(x if mask is None else x * mask) / scale, found, {"calls": self.calls, "rest": rest}


class Around(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x, limit):
        y, found, notes = self.inner(x, limit, mask=x > 0)
        return y + self.inner.forward(x)[0], found.row, found.total, notes["calls"], notes["rest"]


@pytest.mark.parametrize("finish", [reloaded, rushlight.freeze])
def test_it_gives_what_it_gives_by_itself(finish):
    original = Search().eval()
    inner = finish(rushlight.script(original, X))
    compiled, eager = rushlight.script(Around(inner), (X, 2.0)), Around(original)
    for limit in (2.0, 0.5, 100.0):
        torch.testing.assert_close(compiled(X, limit), eager(X, limit))
    assert inner.calls == 6
    torch.testing.assert_close(reloaded(compiled)(X, 5.0), eager(X, 5.0))


def test_gradients_and_new_weights_reach_it():
    inner = reloaded(rushlight.script(nn.Linear(2, 1), X))
    compiled = rushlight.script(nn.Sequential(inner, nn.Tanh()), X)
    inner.weight = nn.Parameter(torch.zeros(1, 2))
    compiled(X).sum().backward()
    torch.testing.assert_close(inner.weight.grad, (1 - inner.bias.tanh() ** 2) * X.sum(0, keepdim=True))


def test_its_contract_still_holds():
    inner = reloaded(rushlight.script(lambda x: 0 if x is None else x + 1, X))

    def f(x):
        return inner("text") if x.sum() < 0 else inner(x)

    compiled = rushlight.script(f, X)
    with pytest.raises(TypeError, match="argument 'x'"):
        compiled(-X)
