"""What only a library has machine code for: see docs/derivatives.md."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad, grad
from torch.nn.utils import parametrizations

import rushlight
from standalone import build, check


class Around(nn.Module):
    def __init__(self, function, inner):
        super().__init__()
        self.function, self.inner = function, inner

    def forward(self, x, count: int):
        return self.function(self.inner, x, count)


def check_around(function, folder, inner=None, counts=(2, 0, 1, 45)):
    """No count of turns is left out, as it would be if a loop were written out for each."""
    inner = inner or nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 3))
    calls = [(torch.randn(4, 3), count) for count in counts]
    library = check(Around(function, inner), ["float32[4,3]", "int"], calls, folder, grad=True)
    assert library.description["warnings"] == []
    return library


class Doubled(torch.autograd.Function):
    """An exponential whose gradient is twice the true one."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x):
        return x.exp()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0] * 2


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.scale = scale
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient * ctx.scale, None


class Several(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(weight)
        ctx.mark_dirty(x)
        places = x.argmax(1)
        ctx.mark_non_differentiable(places)
        return x.mul_(weight), weight + 1, places

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, first, second, _):
        # The second is larger than the weight, so autograd sums it.
        return first * ctx.saved_tensors[0] if ctx.needs_input_grad[0] else None, first + second


def test_custom_functions(tmp_path):
    def program(net, x, count):
        x = x.detach().requires_grad_()
        (slope,) = grad(Doubled.apply(Reversed.apply(x * x, count / 100) / 9).sum(), x, create_graph=True)
        changed, _, places = Several.apply(x + 1, net[2].bias)
        return slope, grad(slope.sum(), x), places, grad(changed.sin().sum(), [x, net[2].bias])

    check_around(program, tmp_path)


def test_custom_functions_under_transforms(tmp_path):
    def total(x):
        return Doubled.apply(x).sum()

    def program(net, x, count):
        return (
            torch.vmap(torch.func.grad(total))(x),
            torch.func.grad(lambda all_rows: torch.vmap(total)(all_rows).sum())(x),
            torch.autograd.functional.hessian(total, x[0]),
        )

    check_around(program, tmp_path)


def test_hooks_and_retained_gradients(tmp_path):
    def program(net, x, count):
        seen = []
        net.zero_grad()
        hidden = net[:2](x)
        hidden.retain_grad()
        hidden.register_hook(lambda gradient: seen.append(gradient))
        handle = hidden.register_hook(lambda gradient: gradient.clamp(min=0))
        total = net[2](hidden).square().sum()
        total.backward(retain_graph=True)
        handle.remove()
        total.backward()
        return seen, hidden.grad, net[0].weight.grad

    check_around(program, tmp_path)


def test_what_is_on_the_way_to_parameters_whose_gradients_are_not_read(tmp_path):
    def program(net, x, count):
        seen = []
        hidden = net[:2](x)
        hidden.retain_grad()
        hidden.register_hook(lambda gradient: seen.append(gradient))
        total = net[2](hidden).square().sum()
        grad(total, net[0].bias, retain_graph=True)
        total.backward()
        return seen, hidden.grad

    check_around(program, tmp_path)


@pytest.mark.parametrize("only_asks", [False, True])
def test_a_gradient_from_an_earlier_call_is_refused(only_asks, tmp_path):
    def program(net, x, count):
        is_first_call = only_asks and net.weight.grad is None
        net(x).sum().backward()
        return is_first_call if only_asks else net.weight.grad

    with pytest.raises(rushlight.CompileError, match="keeps no parameter's `grad`"):
        build(
            Around(program, nn.Linear(3, 2)), ["float32[4,3]", "int"], tmp_path, example=(torch.ones(4, 3), 1)
        )


def test_descent_in_a_loop(tmp_path):
    def program(net, x, count):
        point = x.clone()
        for _ in range(count):
            point.requires_grad_()
            (slope,) = grad(net(point).square().sum(), point)
            point = point.detach() - 0.01 * slope
        offset = torch.zeros(3, requires_grad=True)
        for _ in range(count):
            (x - offset).square().mean().backward()
            offset.data -= 0.1 * offset.grad
            offset.grad.zero_()
        return point, offset.detach()

    check_around(program, tmp_path)


def test_an_optimizer_in_a_loop(tmp_path):
    def program(net, x, count):
        guess = torch.zeros(3, requires_grad=True)
        optimizer = torch.optim.Adam([guess], lr=0.01)
        for _ in range(count):
            optimizer.zero_grad()
            (guess.sinh() - x).square().sum().backward()
            optimizer.step()
        return guess.detach()

    check_around(program, tmp_path)


def wander(x, count):
    x = x * 1.1
    for _ in range(count):
        x = x.sin() - 0.3 if x.sum() > 0 else x * 0.9 + x.flip(-1).cos() * 0.3
    return x


def test_both_modes_through_a_loop_and_its_branches(tmp_path):
    def program(net, x, count):
        return torch.func.jacrev(wander)(x[0], count), torch.func.jvp(lambda y: wander(y, count), (x,), (x,))

    assert check_around(program, tmp_path).is_bounded


def test_through_the_steps_of_a_descent(tmp_path):
    def program(net, x, count):
        weight = net.bias
        for _ in range(count):
            weight = weight - 0.02 * grad((x @ weight).tanh().square().sum(), weight, create_graph=True)[0]
        return grad(weight.square().sum(), net.bias)

    check_around(program, tmp_path, nn.Linear(3, 3))


def test_through_a_list_that_grows_and_a_recurrent_layer(tmp_path):
    def program(x):
        x = x.detach().requires_grad_()
        states = [x[0] * 2]
        for row in x:
            states.append((states[-1] + row).tanh())
        return grad(layer(torch.stack(states))[0].square().sum(), x)

    layer = nn.GRU(3, 4)
    calls = [(torch.randn(length, 3),) for length in (5, 70, 1)]
    assert check(program, ["float32[n,3]"], calls, tmp_path, grad=True).description["warnings"] == []


def test_a_path_that_does_not_use_a_variable_gives_none(tmp_path):
    def program(net, x, count):
        x, scale = x.detach().requires_grad_(), torch.ones((), requires_grad=True)
        y = x * 2
        for _ in range(count):
            y = y.sin() * scale
        return grad(y.sum(), [x, scale], allow_unused=True)

    assert check_around(program, tmp_path).seen[1][1] is None


def test_by_a_tensor_that_a_branch_both_gives_and_uses(tmp_path):
    def program(net, x, count):
        x = x.detach().requires_grad_()
        if x[0, 0] > 0:
            inner = x * 2
            outer = inner.sin()
        else:
            inner, outer = x * 3, x * 4
        return grad((inner * outer).sum(), inner)

    check_around(program, tmp_path, counts=range(8))


def test_by_views_and_by_dual_tensors(tmp_path):
    def program(net, x, count):
        first, rest = x.detach().requires_grad_().split([1, 2], 1)
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(net(forward_ad.make_dual(x, x.cos()))).tangent
        return grad(net(torch.cat([first, rest], 1)).sum(), [first, rest]), tangent

    check_around(program, tmp_path)


def test_a_loop_under_vmap(tmp_path):
    def turn(row, count):
        for _ in range(count):
            row = row + 0.1 * row.flip(0).sin()
        return row

    check_around(lambda net, x, count: torch.vmap(lambda row: turn(row, count))(x), tmp_path)


def test_layers_in_training(tmp_path):
    def program(net, x, count):
        x = x.detach().requires_grad_()
        return grad(net(net(x)).sin().sum(), x), net[1].running_var.clone()

    layers = parametrizations.spectral_norm(nn.Linear(3, 3)), nn.BatchNorm1d(3), nn.Dropout(0.2)
    check_around(program, tmp_path, nn.Sequential(*layers))


def test_writes_in_place_after_layers_and_through_data(tmp_path):
    def program(net, x, count):
        net[0].weight.data = torch.renorm(net[0].weight.data, 2, 0, 0.4) * 1.1
        x = x.detach().requires_grad_()
        y = net(x)
        y += x
        return grad(y.square().sum(), x)

    check_around(program, tmp_path, nn.Sequential(nn.Conv1d(4, 4, 1), nn.ReLU(True), nn.Conv1d(4, 4, 1)))


def test_a_write_to_what_autograd_saved_is_refused(tmp_path):
    def program(x):
        x = x.detach().requires_grad_()
        y = x.exp()
        y.data += 1
        return grad(y.sum(), x)

    with pytest.raises(rushlight.CompileError, match="autograd saved has been written"):
        build(program, ["float32[3]"], tmp_path, example=(torch.ones(3),))


def test_autocast_and_inference_mode(tmp_path):
    def program(net, x, count):
        # Small whole numbers, so that bfloat16 rounds nothing.
        x = (x * 2).round()
        with torch.inference_mode(), torch.autocast("cpu"):
            narrow = x @ x.T
            with torch.autocast("cpu", enabled=False):
                wide = net(x)
            return narrow, wide, F.mse_loss(narrow, narrow.T * 2), torch.is_autocast_enabled("cpu")

    narrow, wide, loss, _ = check_around(program, tmp_path).seen[0]
    assert (narrow.dtype, wide.dtype, loss.dtype) == (torch.bfloat16, torch.float32, torch.float32)


def test_a_laplacian_for_any_number_of_electrons(tmp_path):
    def log_psi(flat):
        x = flat.view(-1, 3)
        gaps = (x[:, None] - x[None]).square().sum(-1).add(1).sqrt()
        h = torch.cat([x, gaps.mean(1, keepdim=True)], 1).sin()
        return torch.linalg.slogdet(h @ (h + h.mean(0)).T / 9 + torch.eye(len(x))).logabsdet

    def program(x):
        return torch.autograd.functional.hessian(log_psi, x.flatten()).trace()

    calls = [(torch.randn(n, 3, dtype=torch.float64),) for n in (5, 2, 3, 9)]
    check(program, ["float64[n<=9,3]"], calls, tmp_path)
