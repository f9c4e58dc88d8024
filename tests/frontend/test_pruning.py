"""A library with too many paths is compiled along those that eager takes."""

import copy
import importlib
import sys

import pytest
import torch

import rushlight
from oracle import reloaded
from rushlight import _pruning, _unit

LIBRARY = """import torch

class Solver(torch.nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        if x.ndim == 0:
            raise ValueError(str(x.ndim))
        y = self.rare(x) if x.ndim > 2 else x.sin()
        if x.ndim == 2:
            y = torch.cos(y)
        return -y if len(x) > 3 else y

    def rare(self, x):
        return x.flatten()
"""
X = torch.arange(3.0)


@pytest.fixture
def solver(tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/solving.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    yield importlib.import_module("solving").Solver()
    del sys.modules["solving"]


def out_of_time_for(monkeypatch, *attempts):
    """Says for each attempt in turn whether its time is up at once."""
    answers = iter(attempts)
    monkeypatch.setattr(
        _unit, "within", lambda seconds: _pruning.within(-1 if next(answers, False) else seconds)
    )


def test_every_path_is_kept_while_there_is_time(solver):
    assert "no example came" not in rushlight.explain(rushlight.script(solver, X))


def test_every_path_is_kept_if_fewer_take_too_long_as_well(solver, monkeypatch):
    out_of_time_for(monkeypatch, True, True)
    assert "no example came" not in rushlight.explain(rushlight.script(solver, X))


def test_calls_that_eager_does_not_reach_become_assumptions(solver, monkeypatch):
    out_of_time_for(monkeypatch, True)
    compiled = rushlight.script(solver, X)
    assert solver.calls == 0 and rushlight.explain(compiled).count("no example came to this line") == 2
    loaded = reloaded(compiled)
    assert loaded(torch.ones(5)).equal(copy.deepcopy(solver)(torch.ones(5)))
    with pytest.raises(ValueError, match="0"):
        loaded(X[0])
    with pytest.raises(RuntimeError, match="(?s)no example came.*line 12"):
        loaded(X[None])

    loaded = reloaded(rushlight.script(compiled, X[None]))
    assert loaded(X[None]).equal(X[None].sin().cos()) and loaded(X).equal(X.sin())


def test_the_users_own_paths_stay(solver, monkeypatch):
    out_of_time_for(monkeypatch, True)
    compiled = rushlight.script(lambda x: solver(x) if x.sum() > 0 else torch.exp(x), X)
    assert solver.calls == 0 and reloaded(compiled)(-X).equal(torch.exp(-X))


@pytest.mark.parametrize("still_too_long", [False, True])
def test_a_model_that_is_only_large_gets_more_time(solver, monkeypatch, still_too_long):
    monkeypatch.setattr(_unit, "_PATIENCE", 0)
    limits = iter([-1, 100, -1 if still_too_long else 100])
    monkeypatch.setattr(_unit, "within", lambda _: _pruning.within(next(limits)))
    assert ("no example came" in rushlight.explain(rushlight.script(solver, X))) == still_too_long
