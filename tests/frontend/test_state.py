"""A change to an attribute, global, hook or weight is seen by the next call, and state outlives a call."""

import copy
import sys
import types

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrize

import rushlight
from oracle import check, reloaded

X = torch.linspace(-1, 1, 8).view(2, 4)
OFFSET = 1
TABLE = {"gain": [2]}


def helper(x, power=1, *, shift=0):
    return x**power + shift


class Model(nn.Module):
    bias = 0

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        self.activation = F.relu
        self.config = types.SimpleNamespace(scale=2.0, mode="sum")
        self.repeats = 1
        self.mask = None
        self.dims = [1]

    def finish(self, x):
        return x.sum(self.dims) if self.config.mode == "sum" else x

    def forward(self, x):
        for _ in range(self.repeats):
            x = self.activation(self.layers(x)) * self.config.scale
        if self.mask is not None:
            x = x * self.mask
        return self.finish(helper(x) * TABLE["gain"][0] + OFFSET + self.bias + getattr(self, "extra", 0))


class Squared(nn.Module):
    def forward(self, weight):
        return weight**2


HERE = sys.modules[__name__]
CHANGES = {
    "int": lambda m, patch: setattr(m, "repeats", 2),
    "float": lambda m, patch: setattr(m.config, "scale", 0.5),
    "float becomes a tensor": lambda m, patch: setattr(m.config, "scale", torch.arange(4.0)),
    "str": lambda m, patch: setattr(m.config, "mode", "none"),
    "none becomes a tensor": lambda m, patch: setattr(m, "mask", torch.arange(4.0)),
    "new attribute": lambda m, patch: setattr(m, "extra", 3),
    "list item": lambda m, patch: m.dims.append(0),
    "function": lambda m, patch: setattr(m, "activation", torch.tanh),
    "method on the instance": lambda m, patch: setattr(m, "finish", torch.neg),
    "method on the class": lambda m, patch: patch.setattr(Model, "finish", lambda self, x: x),
    "class attribute": lambda m, patch: patch.setattr(Model, "bias", 4),
    "forward of a submodule": lambda m, patch: setattr(m.layers[0], "forward", torch.exp),
    "global": lambda m, patch: patch.setattr(HERE, "OFFSET", 1.5),
    "inside a global": lambda m, patch: patch.setitem(TABLE, "gain", [3]),
    "global function": lambda m, patch: patch.setattr(HERE, "helper", torch.sin),
    "default": lambda m, patch: patch.setattr(helper, "__defaults__", (2,)),
    "keyword default": lambda m, patch: patch.setattr(helper, "__kwdefaults__", {"shift": 2}),
    "library function": lambda m, patch: patch.setattr(F, "linear", lambda x, weight, bias: x * 7),
    "weight in place": lambda m, patch: m.layers[0].weight.data.mul_(3),
    "weight's data": lambda m, patch: setattr(m.layers[0].weight, "data", torch.eye(4)),
    "weight rebound": lambda m, patch: setattr(m.layers[0], "weight", nn.Parameter(torch.eye(4))),
    "weight removed": lambda m, patch: setattr(m.layers[1], "bias", None),
    "submodule replaced": lambda m, patch: m.layers.__setitem__(1, nn.Tanh()),
    "submodule added": lambda m, patch: m.layers.append(nn.Sigmoid()),
    "mode": lambda m, patch: m.layers[1].train(),
    "hook": lambda m, patch: m.layers[0].register_forward_hook(lambda module, inputs, output: -output),
    "hook on the root": lambda m, patch: m.register_forward_pre_hook(lambda module, args: args[0] + 1),
    "parametrization": lambda m, patch: parametrize.register_parametrization(
        m.layers[0], "weight", Squared()
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_the_next_call_sees_a_change(name, monkeypatch):
    torch.manual_seed(0)
    model = Model().eval()
    nn.init.ones_(model.layers[1].bias)
    compiled = rushlight.script(model, X)
    before = compiled(X)
    CHANGES[name](model, monkeypatch)
    want = model(X)
    assert want.shape != before.shape or not torch.allclose(want, before)
    torch.testing.assert_close(reloaded(compiled)(X), want)
    torch.testing.assert_close(compiled(X), want)


def test_closures_and_globals_are_written():
    calls, seen = 0, []

    @rushlight.script
    def record(x):
        nonlocal calls
        global OFFSET
        calls += 1
        OFFSET += 1
        seen.append(x.sum())
        OFFSET -= 1
        return len(seen)

    assert (record(X), record(X + 1), calls, OFFSET) == (1, 2, 2, 1)
    seen.clear()
    assert (record(X), calls) == (1, 3)


def test_compiling_has_no_effect():
    model, example = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(inplace=True)), X.clone()
    state, generator = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    rushlight.script(model, example)
    torch.testing.assert_close((model.state_dict(), torch.get_rng_state(), example), (state, generator, X))


def test_train_and_eval_work_on_a_loaded_file():
    model = Model().eval()
    loaded = reloaded(rushlight.script(model, X))
    for training in (True, False):
        torch.testing.assert_close(loaded.train(training)(X), model.train(training)(X))
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())


def test_a_loaded_file_lets_only_run_time_attributes_change():
    class Repeat(nn.Module):
        def __init__(self):
            super().__init__()
            self.marked, self.plain = rushlight.Attribute(2), 3

        def forward(self, x):
            return x.repeat(self.marked, self.plain)

    loaded = reloaded(rushlight.script(Repeat()))
    loaded.marked = 1
    assert loaded(X).shape == (2, 12)
    with pytest.raises(AttributeError, match="Attribute"):
        loaded.plain = 1


def test_state_of_every_sort_outlives_a_call_and_an_error():
    class Memory(nn.Module):
        def __init__(self):
            super().__init__()
            self.history, self.index, self.previous = [], {}, None

        def forward(self, x):
            self.history.append(x.sum())
            self.index[len(x)] = self.index.get(len(x), 0) + 1
            if not hasattr(self, "first"):
                self.first = x
            change = x[1] - (0 if self.previous is None else self.previous)
            self.previous = x[1]
            return change, torch.stack(self.history), dict(self.index), self.first.shape[0]

    check(Memory(), X, X[:1], X * 2, X[:1], X + 1)


def test_modes_are_restored_after_an_error():
    @rushlight.script
    def failing(x):
        with torch.no_grad(), torch.autocast("cpu"):
            return x[9]

    with pytest.raises(IndexError):
        failing(X)
    assert torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def test_modes_are_restored_after_a_refusal():
    def refused(x):
        with torch.no_grad(), torch.autocast(x.device.type, dtype=torch.float16), torch.inference_mode():
            return x.numpy().tobytes()

    with pytest.raises(rushlight.CompileError, match="NumPy"):
        rushlight.script(refused, X)
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    assert not torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") is torch.bfloat16


def test_inference_mode_and_mode_decorators():
    @torch.no_grad()
    def detached(x):
        return x * 2

    def both(x):
        with torch.inference_mode():
            inside = x + 1
        return detached(x).requires_grad, inside.is_inference(), (x * 2).requires_grad

    assert rushlight.script(both)(X.clone().requires_grad_()) == (False, True, True)


def test_custom_operators():
    @torch.library.custom_op("rushlight_tests::shifted", mutates_args=())
    def shifted(x: torch.Tensor, by: float) -> torch.Tensor:
        return x + by

    check(
        lambda x: (
            shifted(x, 2.0) * torch.ops.rushlight_tests.shifted(x, 1.0) + torch.ops.aten.relu.default(x)
        ),
        X,
    )


def test_an_operator_that_eager_has_never_looked_up():
    compiled = rushlight.script(lambda x: torch.ops.aten.special_xlog1py.other_scalar(x, 2.0), X)
    torch.testing.assert_close(compiled(X), torch.special.xlog1py(X, 2.0))


def test_a_module_is_made_after_torch_compile_has_patched_its_constructor(monkeypatch):
    for name in ("__init__", "__setstate__"):
        monkeypatch.setattr(nn.Module, name, getattr(nn.Module, name))
    layers, x = nn.ModuleList([nn.Tanh(), nn.ReLU()]), torch.randn(3)
    torch.compile(layers[0], backend="eager")(x)
    assert nn.Module.__init__.__module__.startswith("torch._dynamo")

    def program(x):
        return [layer(x) for layer in layers[:1]]

    torch.testing.assert_close(rushlight.script(program, (x,))(x), program(x))


def test_functions_marked_for_torch_compile():
    skipped = torch.compiler.disable(helper)
    check(lambda x: skipped(x, 2), X)


def test_attributes_that_a_caller_put_on_a_tensor_are_never_missed():
    compiled = rushlight.script(lambda x: x * getattr(x, "scale", 1), X)
    tagged = X.clone()
    tagged.scale = 3
    assert torch.equal(compiled(X), X)
    with pytest.raises(rushlight.CompileError, match="scale"):
        compiled(tagged)


def test_a_submodule_takes_the_place_of_an_attribute():
    class Switch(nn.Module):
        def __init__(self):
            super().__init__()
            self.active, self.choices = None, nn.ModuleList([nn.Tanh(), nn.Sigmoid()])

        def forward(self, x, index):
            self.active = self.choices[index]
            return self.active(x)

    check(Switch(), (X, 0), (X, 1), saved=False)
