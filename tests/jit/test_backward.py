"""A fused region is one node of autograd's, and must behave as eager's many do."""

import copy
import os
import subprocess
import sys

import pytest
import torch
import torch.utils.checkpoint
from torch import nn

import rushlight
from machine_code import backward_runs, kernel_runs, reasons, script
from oracle import reloaded
from programs import ROOT


def wave(x, y):
    return ((x + y).tanh() * 2 + 1).sin().exp() * y / 3 - x


def leaves(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True), torch.randn(
        shape, dtype=torch.float64, requires_grad=True
    )


def test_backward_is_a_kernel_and_double_backward_is_right():
    x, y = leaves(2, 3)
    compiled = script(wave, (x, y))
    assert compiled(x, y).grad_fn.name() == "FusedRegionBackward"
    assert torch.autograd.gradcheck(compiled, (x, y), check_batched_grad=True)
    assert backward_runs(compiled) > 0
    assert torch.autograd.gradgradcheck(compiled, (x, y))


def test_one_input_may_depend_on_another():
    x, _ = leaves(3)
    compiled = script(wave, (x, x))
    assert torch.autograd.gradgradcheck(lambda x: compiled(x, x.cos()) + compiled(x, x), (x,))


def test_an_unused_result_gives_no_gradient_and_no_nan():
    def both(x, y):
        shared = x.sin() * 2
        return shared.cos() + 1, (shared * 0).sqrt() * y

    x, y = leaves(3)
    compiled = script(both, (x, y))
    got, want = (torch.autograd.grad(f(x, y)[0].sum(), (x, y), allow_unused=True) for f in (compiled, both))
    torch.testing.assert_close(got, want)
    assert backward_runs(compiled) == 1


def test_separate_results_go_backwards_separately():
    x, y = leaves(3)
    first, second = script(lambda x, y: (x.sin() * x, y.cos() * y), (x, y))(x, y)
    assert first.grad_fn.name() == second.grad_fn.name() == "FusedRegionBackward"
    first.sum().backward()
    assert y.grad is None
    second.sum().backward()
    with pytest.raises(RuntimeError, match="second time"):
        second.sum().backward()


def test_a_result_can_be_differentiated_by_an_earlier_one():
    def features_and_score(x, y):
        features = wave(x, y)
        return features, wave(features, y).sum()

    x, y = leaves(3)
    compiled = script(features_and_score, (x, y))
    got, want = (torch.autograd.grad(*reversed(f(x, y))) for f in (compiled, features_and_score))
    torch.testing.assert_close(got, want)
    assert backward_runs(compiled) == 1


def test_an_input_may_change_later_unless_eager_saved_it():
    _, y = leaves(3)
    x = torch.randn(3, dtype=torch.float64)
    want = torch.autograd.grad(wave(x, y).sum(), y)
    compiled = script(wave, (x, y))
    result = compiled(x, y)
    x.add_(1)
    torch.testing.assert_close(torch.autograd.grad(result.sum(), y), want)
    assert backward_runs(compiled) == 1

    result = script(lambda x, y: wave(x * y, y), (x, y))(x, y)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


class Gates(nn.Module):
    """Eager saves `inner` for the backward pass, and neither `weight` nor `bias`."""

    def __init__(self):
        super().__init__()
        self.weight, self.bias = (nn.Parameter(torch.linspace(low, 1, 4)) for low in (-1, 0))
        self.inner = nn.Parameter(torch.linspace(-1, 1, 16).view(4, 4))

    def forward(self, x):
        hidden = torch.sigmoid(x * self.weight + self.bias)
        return (torch.tanh(hidden @ self.inner.T * 2 - 1) * self.inner[0]).exp() @ self.inner


CHANGES = {
    "data": lambda tensor: tensor.data.mul_(2),
    "numpy": lambda tensor: tensor.detach().numpy().fill(0.5),
    "step": lambda tensor: tensor.detach().add_(1),
    "new memory": lambda tensor: setattr(tensor, "data", tensor.data * 2),
    "frozen": lambda tensor: tensor.requires_grad_(False),
}


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", ["weight", "bias", "inner", "x", "sliced x"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_later_change_shows_in_gradients_only_as_it_does_in_eager(change, name, create_graph):
    def gradients(model, is_fused):
        x = torch.linspace(-1, 1, 24).view(3, 8)[:, ::2]
        x = x if name == "sliced x" else x.contiguous()
        result = model(x)
        assert (result.grad_fn.name() == "FusedRegionBackward") == is_fused
        CHANGES[change](getattr(model, name, x))
        try:
            result.sum().backward(create_graph=create_graph)
        except RuntimeError as error:
            assert "modified by an inplace operation" in str(error)
            return None
        return [parameter.grad for parameter in model.parameters()]

    compiled = script(Gates(), (torch.ones(3, 4),))
    torch.testing.assert_close(gradients(compiled, True), gradients(Gates(), False))
    if name in ("weight", "bias") and not create_graph:
        assert backward_runs(compiled) == 1


def test_a_large_table_is_not_copied_for_the_backward_pass():
    model = nn.Sequential(nn.Embedding(10_000, 8), nn.LayerNorm(8), nn.Tanh(), nn.Softmax(1))
    tokens = torch.tensor([3, 5])
    compiled = script(model, (tokens,))
    result = compiled(tokens)
    assert result.grad_fn.name() == "FusedRegionBackward"
    assert result.grad_fn.next_functions[0][0].name() != "torch::autograd::AccumulateGrad"
    assert "its backward pass would need a copy of a large input" in reasons(compiled)


@pytest.mark.parametrize("x", [torch.randn(4).expand(3, 4), torch.randn(6).unfold(0, 3, 1)])
def test_gradient_through_a_view_of_an_input_that_overlaps_itself(x):
    def program(x):
        return (x * 2 + 1).sin().cos() * 3, x[0]

    compiled = script(program, (x.requires_grad_(),))
    got, want = (torch.autograd.grad(sum(part.sum() for part in f(x)), x) for f in (compiled, program))
    torch.testing.assert_close(got, want)
    assert backward_runs(compiled) == 1


@pytest.mark.parametrize("mode", ["off", "always"])
@pytest.mark.parametrize("grad", [False, True])
def test_no_weight_is_held_after_a_call(mode, grad):
    model, x = network(), torch.randn(3, 4)
    compiled = script(model, (x,), mode=mode)
    with torch.set_grad_enabled(grad):
        result = compiled(x)
    if grad:
        result.sum().backward()
    for tensor in (x, *model.parameters()):
        torch.utils.swap_tensors(tensor, nn.Parameter(torch.rand_like(tensor)))
    torch.testing.assert_close(compiled(x), model(x))


def test_a_module_converts_and_loads_by_swapping_after_a_call():
    model, x = network(), torch.randn(3, 4)
    compiled = script(model, (x,))
    compiled(x)
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        model.double().load_state_dict({name: one * 2 for name, one in model.state_dict().items()})
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)
    torch.testing.assert_close(compiled(x.double()), model(x.double()))


def test_checkpointing_sees_eagers_tensors():
    x, y = leaves(3)
    compiled = script(wave, (x, y))
    result = torch.utils.checkpoint.checkpoint(compiled, x, y, use_reentrant=False)
    torch.testing.assert_close(torch.autograd.grad(result.sum(), x), torch.autograd.grad(wave(x, y).sum(), x))


def test_a_derivative_by_an_argument_sees_hooks_and_outside_paths():
    def slope(x, y):
        return torch.autograd.grad(wave(x, y).sum(), x, retain_graph=True)[0]

    x, y = leaves(3)
    compiled = script(slope, (x, y))
    for other in (y, x.cos(), x):
        torch.testing.assert_close(compiled(x, other), slope(x, other))
    x.register_hook(lambda gradient: gradient * 2)
    torch.testing.assert_close(compiled(x, y), slope(x, y))


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 1))


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for x in batches:
        optimizer.zero_grad()
        (model(x) - x.sum(1, keepdim=True)).square().mean().backward()
        optimizer.step()
    return list(model.parameters())


def test_a_loaded_file_trains(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    eager, batches = network(), torch.randn(8, 6, 4)
    loaded = reloaded(rushlight.script(copy.deepcopy(eager)))
    torch.testing.assert_close(train(loaded, batches), train(eager, batches), rtol=1e-3, atol=1e-4)
    assert backward_runs(loaded) == len(batches)


DISTRIBUTED = """
import sys, torch, rushlight
sys.path[:0] = sys.argv[3:]
from test_backward import backward_runs, network, train
rank = int(sys.argv[1])
torch.distributed.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=rank, world_size=2)
compiled, eager, batches = rushlight.script(network()), network(), torch.randn(4, 6, 4)
got = train(torch.nn.parallel.DistributedDataParallel(compiled), batches[:, rank::2])
torch.testing.assert_close(got, train(eager, batches), rtol=1e-3, atol=1e-4)
assert backward_runs(compiled) == len(batches)
torch.distributed.destroy_process_group()
"""


def test_two_processes_train_as_one(tmp_path):
    environment = os.environ | {"RUSHLIGHT_NATIVE": "always", "GLOO_SOCKET_IFNAME": "lo"}
    folders = [ROOT / "tests", os.path.dirname(__file__)]
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", DISTRIBUTED, str(rank), tmp_path / "meeting", *folders], env=environment
        )
        for rank in range(2)
    ]
    assert [worker.wait(timeout=300) for worker in workers] == [0, 0]


@pytest.mark.parametrize("trains_first", [True, False])
def test_a_norm_that_updates_its_statistics_leaves_earlier_graphs_usable(trains_first):
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh())
    twin, x = copy.deepcopy(model), torch.randn(8, 4)
    compiled = script(twin, (x,))
    for program in (model, compiled):
        total = program.train(trains_first)(x).sum()
        with torch.no_grad():
            program.train()(x * 2)
        total.backward()
    assert kernel_runs(compiled) > 0
    torch.testing.assert_close(twin[0].weight.grad, model[0].weight.grad)
    torch.testing.assert_close(twin.state_dict(), model.state_dict())
