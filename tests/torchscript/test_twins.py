"""What TorchScript has compiled in this process, inside a model given to `rushlight.script`."""

import copy
import io

import pytest
import torch
from torch import Tensor, nn

import rushlight
from torchscript import peer
from torchscript.peer import assert_same, pytestmark, reloaded, script  # noqa: F401
from torchscript.test_language import Holder

X = torch.tensor([[1.0, -2.0], [3.0, 4.0], [0.5, 0.0]])


class Inner(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
        self.gain, self.repeats, self.calls = 2.0, 1, 0
        self.seen = [0]

    def forward(self, x: Tensor, shift: float = 0.5):
        self.calls += 1
        for _ in range(self.repeats):
            x = self.layers(x) * self.gain
        return x + shift, x.size() + [self.calls]

    @torch.jit.export
    def note(self, n: int):
        self.seen.append(n)
        return len(self.seen)


class Outer(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner, self.head = inner, nn.Linear(2, 1)

    def forward(self, x):
        y, sizes = self.inner(x, shift=1)
        return self.head(y + self.inner.layers(x)) * self.inner.gain, sizes, self.inner.note(len(x))


@pytest.fixture
def models():
    eager, source = Outer(script(Inner())), Outer(script(Inner()))
    source.load_state_dict(eager.state_dict())
    return eager, source


def test_a_scripted_submodule_shares_its_state(models):
    eager, source = models
    compiled = rushlight.script(source, X)
    changes = [
        lambda m: None,
        lambda m: m.eval(),
        lambda m: setattr(m.inner, "gain", 3.0),
        lambda m: setattr(m.inner, "repeats", 2),
        lambda m: setattr(m.inner, "calls", 10),
        lambda m: next(m.inner.parameters()).data.add_(1),
        lambda m: setattr(m.inner, "layers", copy.deepcopy(m.inner.layers).train()),
        lambda m: m.train().double(),
    ]
    for change in changes:
        change(eager), change(source)
        x = X.to(eager.head.weight.dtype)
        assert_same(compiled(x), eager(x))
        assert source.inner.calls == eager.inner.calls
        assert_same(dict(source.state_dict()), dict(eager.state_dict()))


def test_it_trains_saves_and_freezes(models):
    eager, source = models
    compiled = rushlight.script(source)
    for model in (eager, compiled):
        model(X)[0].square().sum().backward()
    assert_same([p.grad for p in source.parameters()], [p.grad for p in eager.parameters()])
    loaded = reloaded(compiled)
    assert list(loaded.state_dict()) == list(eager.state_dict())
    frozen = rushlight.freeze(compiled.eval())
    want = eager.eval()(X)
    assert_same(loaded.eval()(X), want)
    assert_same(frozen(X), want)


def test_scripted_and_traced_helpers():
    @script
    def halve(x: Tensor, n: int = 3) -> Tensor:
        # Only TorchScript takes this branch, and divides by zero without raising.
        return x * min(n / 0, 0.5) if torch.jit.is_scripting() else x

    squash = peer.trace(lambda x: x.tanh().view(x.size(0), -1) * 2, X)
    layer = peer.trace(nn.Linear(2, 2), X)

    def f(x):
        return layer(squash(halve(x))), halve(x, n=1), layer.forward(x)

    compiled = rushlight.script(f, X)
    for module in (compiled, reloaded(compiled)):
        assert_same(module(X[:2]), f(X[:2]))
    for alone in (halve, squash, layer, layer.forward):
        assert_same(reloaded(rushlight.script(alone, X))(X), alone(X))


def test_a_converted_submodule(models):
    eager, source = models
    source.inner = rushlight.convert(peer.saved(source.inner))
    compiled = rushlight.script(source, X)
    assert_same(compiled(X), eager(X))
    assert (source.inner.calls, source.inner.seen) == (1, [0, 3])
    file = io.BytesIO()
    compiled.save(file)
    assert_same(rushlight.load(io.BytesIO(file.getvalue()))(X), eager(X))


def test_a_converted_submodule_with_objects_in_its_state():
    original, converted = peer.both(peer.saved(script(Holder())))
    compiled = rushlight.script(lambda x, fail: converted(x, fail), (X, False))
    peer.compare(compiled, original, (X, False), (X, True), (X, False))


def test_what_torchscript_cannot_save_is_a_compile_error():
    class CallsPython(nn.Module):
        @torch.jit.ignore
        def helper(self, x: Tensor) -> Tensor:
            return x

        def forward(self, x: Tensor):
            return self.helper(x)

    with pytest.raises(rushlight.CompileError, match=r"(?s)compiled by TorchScript.*helper"):
        rushlight.script(nn.Sequential(script(CallsPython())), X)
