"""Every way of taking a derivative gives eager's result and gradients, compiled and from a file."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import functional
from torch.func import functional_call, grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap

import machine_code
import rushlight
from oracle import check_built


class Takes(nn.Module):
    def __init__(self, take):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))
        self.take = take

    def forward(self, x):
        return self.take(self.net, x)


def energy(net):
    return lambda x: (net(x) * net(x.sin())).sum()


def variable(x):
    return x.detach().requires_grad_()


def with_grad(take):
    def enabled(net, x):
        with torch.enable_grad():
            return take(net, x)

    return enabled


def forces(net, x):
    x = variable(x)
    total = energy(net)(x)
    return total.detach(), torch.autograd.grad(total, x, create_graph=True)[0]


def third_order(net, x):
    x = y = variable(x)
    y = energy(net)(x)
    for _ in range(3):
        y = torch.autograd.grad(y.sum(), x, create_graph=True)[0]
    return y


def by_coordinate(net, x):
    x = variable(x)
    (slope,) = torch.autograd.grad(energy(net)(x), x, create_graph=True)
    total = 0
    for k in range(x.shape[1]):
        total = total + torch.autograd.grad(slope[:, k].sum(), x, create_graph=True)[0][:, k]
    return total


def unused(net, x):
    x, spare = variable(x), variable(x)
    left = torch.autograd.grad(energy(net)(x), [x, spare], allow_unused=True)
    return left, torch.autograd.grad(energy(net)(x), [spare], materialize_grads=True)


def batched(net, x):
    x = variable(x[0])
    return torch.autograd.grad(net(x), x, torch.eye(2), is_grads_batched=True)


def of_an_intermediate(net, x):
    hidden, twin = variable(x) * 2, variable(x) * 2
    return torch.autograd.grad(energy(net)(hidden) + twin.square().sum(), hidden)


def per_sample(net, x):
    weights = {name: p.detach() for name, p in net.named_parameters()}
    return list(
        vmap(grad(lambda w, row: functional_call(net, w, row).square().sum()), (None, 0))(weights, x).values()
    )


def pulled(net, x):
    y, pull = vjp(net, x)
    return y, pull(y * 2), pull(y.cos())


def stopped(net, x):
    def loss(x):
        with torch.no_grad():
            scale = x.exp()
        return (net(x * scale).sum() * x.detach()).sum()

    return grad(loss)(x)


FUSED = {
    "forces": with_grad(forces),
    "third order": with_grad(third_order),
    "by coordinate": with_grad(by_coordinate),
    "unused": with_grad(unused),
    "batched": with_grad(batched),
    "of an intermediate": with_grad(of_an_intermediate),
    "per sample": per_sample,
    "vjp": pulled,
    "stopped": stopped,
    "jacobian": lambda net, x: functional.jacobian(net, x),
    "jacobian of two": lambda net, x: functional.jacobian(
        lambda a, b: (net(a), a * b), (x[0], x[1]), create_graph=True
    ),
    "hessian": lambda net, x: functional.hessian(energy(net), x, create_graph=True),
    "hessian of two": lambda net, x: functional.hessian(lambda a, b: energy(net)(a * b), (x[0], x[1])),
    "hessian of a line": lambda net, x: functional.hessian(lambda a: (a * 2).sum(), x),
    "functional.vjp": lambda net, x: functional.vjp(net, x, x[:, :2]),
    "functional.jvp": lambda net, x: functional.jvp(net, x, x.cos()),
    "vhp": lambda net, x: functional.vhp(energy(net), x, x.cos()),
    "hvp": lambda net, x: functional.hvp(energy(net), x, x.cos()),
    "grad": lambda net, x: grad(lambda a, b: (energy(net)(a * b), a + 1), (1, 0), has_aux=True)(x, x.cos()),
    "grad_and_value": lambda net, x: grad_and_value(energy(net))(x),
    "grad of grad": lambda net, x: grad(lambda a: grad(energy(net))(a).square().sum())(x),
    "grad of a tree": lambda net, x: grad(lambda t: energy(net)(t["a"] * t["b"][0]))(
        {"a": x, "b": [x.cos()]}
    ),
    "jvp": lambda net, x: jvp(net, (x,), (x.cos(),)),
    "jvp of jvp": lambda net, x: jvp(lambda a: jvp(net, (a,), (a,))[1], (x,), (x.cos(),)),
    "jvp of grad": lambda net, x: jvp(grad(energy(net)), (x,), (x.cos(),)),
    "jacrev": lambda net, x: jacrev(lambda a, b: net(a) * b.sum(), (0, 1))(x[0], x[1]),
    "jacfwd": lambda net, x: jacfwd(lambda a, b: net(a) * b.sum(), (0, 1))(x[0], x[1]),
    "jacfwd of jacrev": lambda net, x: jacfwd(jacrev(energy(net)))(x[0]),
    "func.hessian": lambda net, x: hessian(energy(net))(x),
    "func.hessian of a vector": lambda net, x: hessian(net)(x[0]),
    "vmap": lambda net, x: vmap(lambda a, b: net(a * b.sum()), (0, None), 1)(x, x),
    "vmap of vmap": lambda net, x: vmap(vmap(lambda a, b: net(a - b), (0, None)), (None, 0))(x, x),
    "vmap of hessian": lambda net, x: vmap(hessian(energy(net)))(x).diagonal(dim1=1, dim2=2).sum(1),
    "grad of vmap": lambda net, x: grad(lambda a: vmap(energy(net))(a).square().sum())(x),
}


def through_a_loop(net, x):
    def settle(y):
        while y.abs().max() > 0.3:
            y = 0.5 * y.sin()
        return energy(net)(y)

    return hessian(settle)(x[0]), functional.jacobian(settle, x)


class Cube(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x, scale=2.0):
        return scale * x**3, x > 0

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0], output[0])
        ctx.scale = inputs[1]
        ctx.mark_non_differentiable(output[1])

    @staticmethod
    def backward(ctx, gradient, _):
        x, y = ctx.saved_tensors
        return gradient * (ctx.scale * x + y), None  # Not the true one.


def cubed(net):
    return lambda x: Cube.apply(net(x), 3.0)[0].sum()


def hooked(net, x):
    x = variable(x)
    hidden = net(x)
    scale = 2.0
    hidden.register_hook(lambda gradient: gradient * scale * net[2].bias.detach())
    hidden.register_hook(lambda gradient: gradient * 100).remove()
    scale = 3.0
    return torch.autograd.grad(hidden.square().sum(), x)


OTHERS = {
    "through a loop": through_a_loop,
    "chunks": lambda net, x: vmap(net, chunk_size=2)(x),
    "custom": lambda net, x: cubed(net)(x),
    "custom twice": lambda net, x: functional.hessian(cubed(net), x[0]),
    "custom grad of grad": lambda net, x: grad(lambda a: grad(cubed(net))(a).square().sum())(x),
    "custom vmap of grad": lambda net, x: vmap(grad(cubed(net)))(x),
    "custom grad of vmap": lambda net, x: grad(lambda a: vmap(cubed(net))(a).sum())(x),
    "hook": with_grad(hooked),
}


@pytest.mark.parametrize("native", ["off", "always"])
@pytest.mark.parametrize("name", [*FUSED, *OTHERS])
def test_matches_eager(name, native, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    take = {**FUSED, **OTHERS}[name]
    calls = [(torch.randn(size, 3),) for size in (3, 5)[: 2 if native == "off" else 1]]
    check_built(lambda: (Takes(take), calls), saved=native == "off", modes=(None, True))


@pytest.mark.parametrize("name", FUSED)
def test_is_one_kernel(name):
    compiled = machine_code.script(Takes(FUSED[name]), (torch.randn(3, 3),))
    with torch.set_grad_enabled(
        name in ("forces", "third order", "by coordinate", "jacobian of two", "hessian")
    ):
        compiled(torch.randn(3, 3))
    machine_code.assert_wholly_native(compiled, 1)


def twice(net, x):
    x = variable(x)
    y = energy(net)(x)
    return torch.autograd.grad(y, x), torch.autograd.grad(y, x)


def overwritten(net, x):
    x = variable(x)
    y = x.exp()
    y.add_(1)
    return torch.autograd.grad(y.sum(), x)


@pytest.mark.parametrize("native", ["off", "always"])
@pytest.mark.parametrize(
    "take",
    [
        twice,
        overwritten,
        lambda net, x: torch.autograd.grad(net(variable(x)), x),
        lambda net, x: torch.autograd.grad(energy(net)(x), variable(x)),
        lambda net, x: grad(net)(x),
        lambda net, x: vmap(lambda a: a * 2 if a.sum() > 0 else a)(x),
        lambda net, x: functional.jacobian(lambda a: net(x), x, strict=True),
    ],
)
def test_raises_what_eager_raises_and_leaves_no_level_open(take, native, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    module = Takes(take)
    for program in (module, rushlight.script(module)):
        with pytest.raises(RuntimeError):
            program(torch.randn(3, 3))
        assert torch._C._functorch.peek_interpreter_stack() is None


def test_transforms_that_were_made_outside_compile():
    net = Takes(None).net
    made = [grad(energy(net)), vmap(net), jacrev(net), jacfwd(net), hessian(energy(net))]
    x = torch.randn(2, 3)
    torch.testing.assert_close(
        rushlight.script(lambda x: [one(x) for one in made])(x), [one(x) for one in made]
    )


def test_transforms_work_in_inference_mode(monkeypatch):
    compiled = rushlight.script(lambda x: grad(lambda a: (a * a).sum())(x))
    x = torch.randn(3)
    with torch.inference_mode():
        torch.testing.assert_close(compiled(x), 2 * x)


@rushlight.script
def curvature(points):
    result = torch.zeros(len(points))
    for i, point in enumerate(points):
        result[i] = functional.hessian(LATER, point).trace() * LATER.in_features
    return result


class Bowl(nn.Linear):
    def forward(self, x):
        return super().forward(x * x)


LATER = Bowl(3, 1)


def test_a_global_network_is_read_at_each_call():
    for _ in range(2):
        torch.testing.assert_close(curvature(torch.randn(4, 3)), 6 * LATER.weight.detach().sum().expand(4))
        nn.init.normal_(LATER.weight)


class Learner(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = Takes(None).net

    def forward(self, x):
        return self.net(x)

    @rushlight.export
    def step(self, x, y):
        loss = F.mse_loss(self(x), y)
        loss.backward()
        with torch.no_grad():
            for parameter in self.parameters():
                parameter -= 0.1 * parameter.grad
                parameter.grad = None
        return loss.detach()


@pytest.mark.parametrize("native", ["off", "always"])
def test_a_whole_step_is_one_saved_method(native, tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", native)
    eager = Learner()
    rushlight.script(copy.deepcopy(eager)).save(tmp_path / "learner.rush")
    loaded = rushlight.load(tmp_path / "learner.rush")
    x, y = torch.randn(8, 3), torch.randn(8, 2)
    torch.testing.assert_close([loaded.step(x, y) for _ in range(6)], [eager.step(x, y) for _ in range(6)])
    torch.testing.assert_close(loaded.state_dict(), eager.state_dict())


def test_a_leaf_takes_several_hooks():
    def program(x):
        x = x.clone().requires_grad_()
        x.register_hook(lambda gradient: gradient * 2)
        x.register_hook(lambda gradient: gradient + 1)
        x.sin().sum().backward()
        return x.grad

    x = torch.randn(3)
    torch.testing.assert_close(rushlight.script(program, (x,))(x), program(x))
