import copy
import pickle

import pytest
import torch
from torch import nn

import rushlight
from oracle import reloaded

X = torch.rand(2, 3) + 1


def assert_flat(graph):
    assert not [node for node in graph.nodes() if node.blocks() or node.kind() == "core::call"], graph


def shrink(x):
    if x.sum() < 0:
        return -x
    while x.max() > 1:
        x = x / 4
    return x.reshape(x.shape[0], -1, 1)


def test_branches_become_assumptions_and_sizes_stay_symbolic():
    traced = rushlight.trace(shrink, X)
    assert_flat(traced.graph)
    assert [node.attributes()["is"] for node in traced.graph.find_nodes("core::assume")] == [
        False,
        True,
        False,
    ]
    assert "`if x.sum() < 0:` goes the way" in rushlight.explain(traced)
    loaded, larger = reloaded(traced), torch.rand(7, 2, 2) + 1
    assert_flat(loaded.inlined_graph)
    torch.testing.assert_close(loaded(larger), shrink(larger))
    for other, line in ((-X, "if x.sum"), (X * 9, "while x.max")):
        torch.testing.assert_close(traced(other), shrink(other))
        with pytest.raises(RuntimeError, match=f"assumption.*{line}"):
            loaded(other)


def test_tracing_has_no_effect_and_the_graph_follows_the_mode():
    model = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(3), nn.Dropout())
    x, state, generator = X - 1.5, copy.deepcopy(model.state_dict()), torch.get_rng_state()
    traced = rushlight.trace(model, x)
    torch.testing.assert_close((x, model.state_dict(), torch.get_rng_state()), (X - 1.5, state, generator))
    assert traced.graph.find_nodes("aten::add_")
    with pytest.raises(RuntimeError, match="assumption.*self.training"):
        reloaded(traced).eval()(X)
    for one in (traced.eval(), pickle.loads(pickle.dumps(traced))):
        assert_flat(one.graph)
        assert not one.graph.find_nodes("aten::add_")
        torch.testing.assert_close(reloaded(one)(X), model(X))


def test_it_takes_the_arguments_of_torch_jit_trace():
    def add(x, y=None):
        return {"sum": x if y is None else x + y}

    for traced in (
        rushlight.trace(add, [X, X], strict=False, check_inputs=[(X[:1], X[:1])]),
        rushlight.trace(add, example_kwarg_inputs={"y": X, "x": X}, check_trace=False),
    ):
        torch.testing.assert_close(reloaded(traced)(X, y=X), {"sum": X * 2})
    with pytest.raises(rushlight.CompileError, match="does not hold.*if x.sum"):
        rushlight.trace(shrink, X, check_inputs=[-X])
    with pytest.raises(TypeError, match="needs example_inputs"):
        rushlight.trace(add)
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        rushlight.trace(nn.Linear(2, 2), X)


def halve(x, depth):
    if x.sum() < 1:
        raise ArithmeticError(depth)
    return halve(x / 2, depth + 1)


def test_recursion_and_exceptions():
    def program(x):
        try:
            halve(x, 0)
        except ArithmeticError as error:
            x = x + error.args[0]
        try:
            return x.view(4)
        except RuntimeError:
            return x

    loaded = reloaded(rushlight.trace(program, torch.ones(5)))
    torch.testing.assert_close(loaded(torch.ones(6)), program(torch.ones(6)))
    with pytest.raises(RuntimeError, match="assumption.*raises, as it did"):
        loaded(torch.ones(4))


def test_a_broken_assumption_leaves_the_grad_mode_as_it_was():
    def program(x):
        with torch.no_grad():
            return x if x.sum() > 0 else -x

    loaded = reloaded(rushlight.trace(program, X))
    assert_flat(loaded.graph)
    with pytest.raises(RuntimeError, match="assumption"):
        loaded(-X)
    assert torch.is_grad_enabled()


@rushlight.script
class Decorated(nn.Module):
    def forward(self, x):
        return shrink(x)


@pytest.mark.parametrize(
    "make", [Decorated, lambda: rushlight.script(shrink, X), lambda: reloaded(rushlight.script(shrink, X))]
)
def test_tracing_what_is_compiled_leaves_that_whole(make):
    compiled = make()
    traced = rushlight.trace(compiled, X)
    assert_flat(traced.graph)
    torch.testing.assert_close(traced(X), shrink(X))
    assert compiled.inlined_graph.find_nodes("core::loop")
