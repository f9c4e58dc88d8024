import copy

import pytest
import torch
from torch import nn

import rushlight
from oracle import Programs, check

program = Programs()


@program
def a_layer_is_made_for_the_size(x, n):
    layer = nn.Sequential(nn.Linear(n + 1, 2), nn.LayerNorm(2))
    return layer(torch.cat([x, torch.ones(1)])), [name for name, _ in layer.named_parameters()]


@program
def a_parameter_shares_its_data(x, n):
    weight = nn.Parameter(x, requires_grad=False)
    weight += 1
    fresh = nn.Parameter(x * 2)
    return x, isinstance(fresh, nn.Parameter), isinstance(fresh * 2, nn.Parameter), fresh.is_leaf


@program
def an_operator_may_return_its_parameter(x, n):
    holder, weight = nn.Module(), nn.Parameter(x.clone(), requires_grad=False)
    weight += 1
    holder.same, holder.other = weight.to(x.device).contiguous(), weight.double()
    return [name for name, _ in holder.named_parameters()]


@program
def a_copy_of_a_parameter_is_one(x, n):
    weight = nn.Parameter(x)
    return [isinstance(twin, nn.Parameter) for twin in (copy.copy(weight), copy.deepcopy(weight))]


@program
def either_parameter_is_registered(x, n):
    holder = nn.Module()
    holder.weight = nn.Parameter(x) if n > 1 else nn.Parameter(x * 2)
    return [weight.detach() for weight in holder.parameters()]


@program
def a_new_layer_is_fitted(x, n):
    layer = nn.Linear(1, 1).double()
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.01)
    with torch.enable_grad():
        for _ in range(n):
            optimizer.zero_grad()
            layer(x.double()[:, None]).square().sum().backward()
            optimizer.step()
    return layer.weight.detach()


@program
def a_run_time_number_of_layers(x, n):
    layers = [nn.PReLU(init=0.5) for _ in range(n)]
    for layer in layers:
        x = layer(x - 2)
    return x.detach()


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


class Follows(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(2).eval()

    def forward(self, x):
        return self.norm.to(x.device).to(x).to(dtype=x.dtype, non_blocking=True)(x)


def test_a_weight_that_needs_no_conversion_stays_a_parameter():
    layer = nn.Linear(1, 1)
    check(lambda x: isinstance(layer.weight.to(x.dtype), nn.Parameter), torch.ones(1), torch.ones(1).double())


def test_a_conversion_that_changes_nothing_compiles():
    check(Follows(), torch.randn(3, 2), torch.randn(1, 2))


def test_a_conversion_of_the_model_is_refused():
    model = Follows()
    with pytest.raises(rushlight.CompileError, match="changes the dtype or device"):
        rushlight.script(model)(torch.randn(3, 2).double())
    assert model.norm.weight.dtype == torch.float32


def test_a_parameter_on_one_path_only_is_not_guessed():
    def pick(x):
        return isinstance(nn.Parameter(x) if x.sum() > 0 else x + 1, nn.Parameter)

    with pytest.raises(rushlight.CompileError, match="whether a tensor is a Parameter"):
        rushlight.script(pick)(torch.ones(2))


def test_the_model_gets_no_new_parameter():
    class Grows(nn.Module):
        def forward(self, x):
            self.weight = nn.Parameter(x)
            return x

    with pytest.raises(rushlight.CompileError, match="rebinds the parameter"):
        rushlight.script(Grows())(torch.ones(2))


def test_the_model_gets_no_new_layer():
    class Grows(nn.Module):
        def forward(self, x):
            self.layer = nn.Linear(len(x), 1)
            return self.layer(x)

    with pytest.raises(rushlight.CompileError, match="new submodule 'layer'"):
        rushlight.script(Grows())(torch.ones(2))
