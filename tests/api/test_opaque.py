import copy
import dataclasses
import pickle

import pytest
import torch
from torch import nn

import machine_code
import rushlight
from oracle import check, reloaded
from quantized import Quantizer, opaque_nodes


@rushlight.opaque
class Split(nn.Module):
    mode = "soft"

    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))
        self.inner = Quantizer()
        self.gain = nn.Parameter(torch.ones(3))
        self.calls, self._hidden, self.sizes = 0, 1, [1, 2]

    def forward(self, x, scale=2, *, shift=None):
        self.calls += 1
        self.seen += 1
        y = self.inner(x) * self.gain * scale + self.calls
        return (y if shift is None else y + shift), x.sum()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.coarse, self.fine, self.split = Quantizer(1), Quantizer(3, slope=9.0), Split()
        self.mix = nn.Linear(3, 3)

    def forward(self, x):
        y, total = self.split(shift=self.coarse(x), x=self.mix(x))
        return self.fine(y) + total + self.split.seen


X = torch.randn(2, 3)


def kinds(graph):
    return [node.kind() for node in opaque_nodes(graph)]


@pytest.mark.parametrize("compile_", [rushlight.script, rushlight.trace])
@pytest.mark.parametrize("step", [lambda m: m, reloaded, rushlight.freeze, copy.deepcopy])
def test_it_stays_one_node(compile_, step):
    eager = Model().eval()
    compiled = step(compile_(copy.deepcopy(eager), X, opaque=[Quantizer]))
    for graph in (compiled.graph, compiled.inlined_graph):
        assert kinds(graph) == ["opaque::Quantizer", "opaque::Split", "opaque::Quantizer"]
        assert not graph.find_nodes("aten::sigmoid") and "opaque::Split" in str(graph)
        coarse, split, fine = opaque_nodes(graph)
        assert (coarse.attributes(), fine.attributes()) == (
            {"bits": 1, "slope": 4.0},
            {"bits": 3, "slope": 9.0},
        )
        assert (len(split.inputs()), kinds(split.callee())) == (7, ["opaque::Quantizer"])
    for _ in range(2):
        torch.testing.assert_close(compiled(X), eager(X))


def test_what_a_node_knows():
    model = rushlight.script(Model(), X)
    (split,) = opaque_nodes(model.graph)
    x, scale, shift, *state = split.inputs()
    assert (x.node().attributes()["callee"], scale.node().attributes()["value"]) == ("mix", 2)
    assert shift.node().attributes()["callee"] == "coarse"
    names = [
        name for name, _ in (*model.split.named_parameters("split"), *model.split.named_buffers("split"))
    ]
    assert [value.node().attributes()["name"] for value in state] == names
    assert split.attributes() == {"mode": "soft", "calls": 0}
    assert split.module_path() == "split" and "self.split(shift=" in split.source().splitlines()[-2]
    model(X)
    assert split.attributes()["calls"] == 1


def test_results_state_and_gradients_match_eager():
    check(Model(), X, torch.randn(5, 3))


@dataclasses.dataclass
class Pair:
    left: torch.Tensor
    right: torch.Tensor


@rushlight.opaque
def combine(parts, named, pair, *more, log=None, **options):
    if log is not None:
        log.append(len(parts))
    return [parts[0] * parts[1][0] + named["k"] - pair.right + more[0] * options["gain"]]


@rushlight.opaque
def clip_(x):
    if x.sum() > 100:
        raise ValueError("too large")
    x.clamp_(min=0)


@rushlight.opaque
def countdown(x):
    return x if x.sum() < 1 else countdown(x / 2)


def test_structured_arguments_reach_the_body_through_its_inputs():
    def program(x, y):
        log = []
        (z,) = combine([x, (y + 1, 2)], {"k": x * y}, Pair(x, -y), y.sin(), gain=3, log=log)
        return z, log

    check(program, (X, X + 1))
    (node,) = opaque_nodes(rushlight.script(program, (X, X)).inlined_graph)
    assert len(node.inputs()) == len(node.callee().inputs()) == 6 and node.attributes() == {}


def test_effects_are_respected():
    def program(x):
        before = x * 2
        try:
            clip_(x)
        except ValueError:
            return before
        return before + x * 2 + countdown(x)

    check(program, X, X + 100, X.abs() * 4)
    assert kinds(rushlight.script(program, X).inlined_graph) == ["opaque::clip_", "opaque::countdown"]


def test_hooks_run_outside_the_node():
    model = nn.Sequential(Quantizer())
    model[0].register_forward_hook(lambda module, args, y: y.cos())
    compiled = rushlight.script(model, X, opaque=["0"])
    assert compiled.inlined_graph.find_nodes("aten::cos") and len(kinds(compiled.inlined_graph)) == 1
    torch.testing.assert_close(compiled(X), model(X))


@torch.no_grad()
def test_the_body_is_fused_inside_itself(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    model = nn.Sequential(Quantizer(), nn.Tanh())
    compiled = rushlight.script(model, X, opaque=[Quantizer])
    torch.testing.assert_close(compiled(X), model(X))
    fused = machine_code.explain(compiled).partition("Fused regions")[2].partition("Interpreted")[0]
    assert machine_code.kernel_runs(compiled) == 1 and "aten::sigmoid" in fused and "aten::tanh" not in fused


def test_freezing_makes_its_weights_constants():
    assert not list(
        rushlight.freeze(rushlight.script(Quantizer().eval(), X, opaque=[Quantizer])).parameters()
    )


def test_choosing_by_instance_and_by_path():
    model = Model()
    compiled = rushlight.script(model, X, opaque=[model.fine, "mix"])
    for one in (compiled, pickle.loads(pickle.dumps(compiled)), rushlight.script(nn.Sequential(compiled), X)):
        assert kinds(one.inlined_graph) == ["opaque::Linear", "opaque::Split", "opaque::Quantizer"]


def test_bad_choices_are_errors():
    with pytest.raises(ValueError, match="'split.iner'.*Close matches: 'split.inner'"):
        rushlight.script(Model(), opaque=["split.iner"])
    with pytest.raises(ValueError, match="not a submodule"):
        rushlight.script(Model(), opaque=[Quantizer()])
    with pytest.raises(TypeError, match="takes a list"):
        rushlight.script(Model(), opaque="mix")
    with pytest.raises(TypeError, match="module class or a Python function"):
        rushlight.opaque(Pair)
    twin = rushlight.opaque(type("Split", (nn.Identity,), {}))
    with pytest.raises(ValueError, match="both be opaque::Split"):
        rushlight.script(nn.Sequential(Model(), twin()), X)


def scaled(x, thresholds, step, *, bits, slope):
    return torch.from_numpy(x.detach().numpy() * bits * slope) + len(thresholds)


@pytest.mark.parametrize(
    "compile_", [rushlight.script, rushlight.trace, lambda *a, **k: reloaded(rushlight.script(*a, **k))]
)
def test_override(compile_):
    model = nn.Sequential(Quantizer(1), Quantizer(2)).eval()
    compiled = compile_(model, X, opaque=[Quantizer])
    rushlight.override(compiled, "Quantizer", scaled)
    torch.testing.assert_close(compiled(X), (X * 4 + 1) * 8 + 3)
    compiled[1].slope = 0.5
    for one in (compiled, rushlight.freeze(compiled), copy.deepcopy(compiled), rushlight.to_fx(compiled)):
        torch.testing.assert_close(one(X), X * 4 + 4)
    model[1].slope = 0.5
    torch.testing.assert_close(reloaded(compiled)(X), model(X))
    rushlight.override(compiled, "Quantizer", None)
    torch.testing.assert_close(compiled(X), model(X))


def test_an_override_outlasts_a_new_compilation_and_has_gradients():
    compiled = rushlight.script(nn.Sequential(Quantizer()), X, opaque=["0"])
    rushlight.override(compiled, "Quantizer", lambda x, thresholds, step, bits, slope: x * thresholds * bits)
    compiled[0].bits = 5
    compiled(X).sum().backward()
    torch.testing.assert_close(compiled[0].thresholds.grad, X.sum(0) * 5)


def test_bad_overrides_are_errors():
    compiled = rushlight.script(Model(), X)
    with pytest.raises(ValueError, match="no opaque node named 'Spilt'.*has Split"):
        rushlight.override(compiled, "Spilt", print)
    rushlight.override(compiled, "Split", lambda x, *rest, **settings: (x, 1))
    with pytest.raises(TypeError, match=r"returned \(Tensor, int\).*\(Tensor, Tensor\)"):
        compiled(X)
    rushlight.override(compiled, "Split", lambda *inputs, **settings: {}["key"])
    with pytest.raises(KeyError):
        compiled(X)


@rushlight.script
@rushlight.opaque
class Scaled(nn.Linear):
    def forward(self, x):
        return self.squash(super().forward(x))

    @rushlight.opaque
    def squash(self, y):
        return y.tanh() * self.out_features


class Wider(Scaled):
    def forward(self, x):
        return super().forward(x) * 2


def test_subclasses_methods_parametrizations_and_tied_weights():
    normed = nn.utils.parametrizations.weight_norm(nn.Linear(3, 3))
    model = nn.Sequential(Scaled(3, 3), Wider(3, 3), normed, normed)
    model[1].weight = model[0].weight
    graph = rushlight.script(model, X, opaque=[normed]).graph
    assert kinds(graph) == ["opaque::Scaled", "opaque::Wider", "opaque::Linear", "opaque::Linear"]
    assert kinds(opaque_nodes(graph)[1].callee()) == ["opaque::squash"]
    y = X
    for layer, gain in ((model[0], 3), (model[1], 6)):
        y = nn.functional.linear(y, layer.weight, layer.bias).tanh() * gain
    torch.testing.assert_close(reloaded(rushlight.trace(model, X, opaque=[normed]))(X), normed(normed(y)))


def test_derivatives_go_through_the_node_and_its_override(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    quantize = Quantizer()

    def curvature(x):
        return torch.autograd.functional.hessian(lambda y: quantize(y).sum(), x)

    compiled = rushlight.script(curvature, X[0], opaque=[Quantizer])
    torch.testing.assert_close(compiled(X[0]), curvature(X[0]))
    rushlight.override(compiled, "Quantizer", lambda x, *state, **settings: x * x)
    torch.testing.assert_close(compiled(X[0]), 2 * torch.eye(3))
