"""Calls that take forces, and give back results that still require grad."""

import gc
import weakref

import pytest
import torch
from torch import nn

from machine_code import assert_wholly_native, script


class Potential(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.kinds, self.hidden, self.bias = nn.Embedding(3, 4), nn.Linear(3, 4), nn.Parameter(torch.ones(()))

    def forward(self, data):
        data["positions"].requires_grad_(True)
        given = data["positions"]
        data["strain"] = torch.zeros(3, 3).requires_grad_()
        data["positions"] = given + given @ data["strain"]
        kinds = self.kinds(data["kinds"]) * 2
        inner = (self.hidden(data["positions"]).tanh() * kinds).sum()
        forces, virial = torch.autograd.grad(inner, [given, data["strain"]])
        return {
            "kinds": kinds,
            "inner": inner,
            "energy": inner + self.bias,
            "forces": -forces,
            "virial": virial,
        }


def inputs():
    return {"positions": torch.linspace(-1, 1, 15).view(5, 3).clone(), "kinds": torch.tensor([0, 2, 1, 2, 0])}


def run(program):
    data = inputs()
    given = data["positions"]
    return {**program(data), "strain": data["strain"], "strained": data["positions"], "given": given}


@pytest.fixture(scope="module")
def pair():
    model = Potential()
    compiled = script(model, (inputs(),))
    run(compiled)
    assert_wholly_native(compiled, 1)
    return model, compiled


def test_results_require_grad_as_eagers_do(pair):
    want, got = map(run, pair)
    torch.testing.assert_close(got, want)
    for name, tensor in want.items():
        assert (got[name].requires_grad, got[name].is_leaf) == (tensor.requires_grad, tensor.is_leaf), name


@pytest.mark.parametrize(
    ("result", "by"),
    [
        ("energy", "bias"),
        ("energy", "inner"),
        ("kinds", "kinds.weight"),
        ("kinds", "given"),
        ("energy", "hidden.weight"),
        ("energy", "given"),
        ("inner", "kinds"),
        ("strained", "strain"),
    ],
)
def test_a_later_derivative_gives_or_raises_what_eager_does(pair, result, by):
    def outcome(program):
        made = run(program)
        try:
            return torch.autograd.grad(
                made[result].sum(), (dict(pair[0].named_parameters()) | made)[by], allow_unused=True
            )
        except RuntimeError as error:
            return str(error)[:50]

    want, got = map(outcome, pair)
    assert got == want if isinstance(want, str) else torch.testing.assert_close(got, want) is None


def test_a_weight_that_has_changed_since_is_an_error(pair):
    model, compiled = pair
    made = run(compiled)
    with torch.no_grad():
        model.bias.mul_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        made["kinds"].sum().backward()


def test_the_history_does_not_keep_the_dict_that_holds_it(pair):
    kept = weakref.ref(run(pair[1])["strained"])
    gc.collect()
    assert kept() is None


def test_a_gradient_goes_through_an_earlier_result_once():
    def program(x, weight):
        root = weight.sqrt()
        total = (x.requires_grad_() * 2).sin().sum()
        return root, root * 3 + weight, total, torch.autograd.grad(total, x)[0]

    weight = torch.tensor([0.0, 4.0], requires_grad=True)
    compiled = script(program, (torch.ones(3), weight))
    compiled(torch.ones(3), weight)[1].sum().backward()
    assert_wholly_native(compiled, 1)
    assert weight.grad.tolist() == [float("inf"), 1.75]
    root, later, *_ = compiled(torch.ones(3), weight)
    root.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        later.sum().backward()


def test_forces_are_taken_where_grad_is_off():
    def program(x, weight):
        scale = weight.exp() * 2
        with torch.enable_grad():
            total = (x.requires_grad_() * scale).sin().sum() + weight.sum()
            return total.view(1), torch.autograd.grad(total, x)[0]

    weight = torch.ones(3, requires_grad=True)
    compiled = script(program, (torch.ones(3), weight))
    with torch.no_grad():
        got, want = compiled(torch.ones(3), weight), program(torch.ones(3), weight)
    assert_wholly_native(compiled, 1)
    torch.testing.assert_close(got, want)
    torch.testing.assert_close(torch.autograd.grad(got[0], weight), torch.autograd.grad(want[0], weight))


def test_an_input_may_require_grad_only_during_the_call():
    def program(x):
        had = x.requires_grad
        slope = torch.autograd.grad(x.requires_grad_().sin().sum(), x)[0]
        if not had:
            x.requires_grad_(False)
        return slope

    compiled = script(program, (torch.ones(3),))
    for had in (False, True):
        x = torch.randn(3, requires_grad=had)
        torch.testing.assert_close(compiled(x), x.detach().cos())
        assert x.requires_grad == had
    assert_wholly_native(compiled, 2)


def test_what_came_before_requires_grad_is_not_differentiated():
    def program(x):
        before = x.sin() * 2
        return (x.requires_grad_().exp() * before).tanh().sum()

    compiled = script(program, (torch.ones(3),))
    ours, eagers = torch.ones(3) / 9, torch.ones(3) / 9
    compiled(ours).backward()
    program(eagers).backward()
    torch.testing.assert_close(ours.grad, eagers.grad)
