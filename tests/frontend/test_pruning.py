"""A library with too many paths is compiled along those that eager takes."""

import copy
import importlib
import sys

import pytest
import torch

import rushlight
from oracle import reloaded
from rushlight import _core
from rushlight._api import unit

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
    """Says for each hurried attempt in turn whether it gives up at once."""
    answers, compile_all = iter(attempts), _core.compile

    def give_up(*arguments):
        if arguments[-1] and next(answers, False):
            raise rushlight.CompileError(unit._OUT_OF_PATIENCE)
        return compile_all(*arguments)

    monkeypatch.setattr(_core, "compile", give_up)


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


def test_defaults_are_fixed_before_any_path_is_dropped(solver, monkeypatch):
    def scaled(x, factor: float | None = None):
        return solver(x) * (factor or 1)

    out_of_time_for(monkeypatch, True)
    compiled = rushlight.script(scaled, X)
    assert "no example came" not in rushlight.explain(compiled)
    with pytest.raises(TypeError):
        reloaded(compiled)(X, 2.0)
    assert compiled(X, 2.0).equal(X.sin() * 2)
