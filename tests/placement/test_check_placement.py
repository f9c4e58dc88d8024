import inspect

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import rushlight
from devices import DEVICE, HAS_DATA, needs_data
from oracle import reloaded
from rushlight import PlacementError, check_placement

pytestmark = pytest.mark.filterwarnings("error:check_placement")


def there(*size):
    return torch.ones(size, device=DEVICE)


def complaint(action, *arguments):
    with pytest.raises(PlacementError) as caught:
        action(*arguments)
    return str(caught.value)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


class Stacked(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(2, 2)
        self.extra = nn.LayerNorm(2)

    def forward(self, x):
        hidden = self.base(x)
        return hidden * self.extra.weight


@pytest.mark.parametrize("form", [lambda m: m, reloaded])
def test_the_message_is_that_of_a_real_mismatch(form):
    m = form(rushlight.script(Stacked(), torch.ones(1, 2)))
    m.base.to(DEVICE)
    message = complaint(check_placement, m, there(1, 2))
    assert message.splitlines()[:3] == [
        f"`mul` cannot mix tensors on {DEVICE} and cpu:",
        f"  on {DEVICE}: the result of `linear` in 'base' at test_check_placement.py:"
        f"{line_of(Stacked, 'self.base(x)')}, which comes from argument 'x'",
        "  on cpu: attribute 'extra.weight'",
    ]
    assert f"line {line_of(Stacked, 'return')}, in forward\n    return hidden * self.extra.weight" in message
    assert complaint(m, there(1, 2)) == message
    check_placement(rushlight.colocate(m), there(1, 2))


def appended(x, y):
    parts = [x]
    for _ in range(x.shape[0]):
        parts.append(y)
    return torch.cat(parts)


def accumulated(x, y):
    total = torch.tensor(0.0)
    total += x.sum()
    return total


def assigned(x, y, index):
    x[index] = y
    return x


# Each takes a tensor on the device, then one on the CPU.
MIXED = [
    (lambda x, y: x + torch.zeros(x.shape), "cpu: the result of `zeros` at .*, which was given no device"),
    (lambda x, y: x - torch.tensor([1.0, 2.0]), "cpu: the result of `tensor`"),
    (lambda x, y: x / x.cpu().exp(), "cpu: the result of `exp` .* from the result of `cpu`"),
    (lambda x, y: y.to(x.device) > y, f"{DEVICE}: the result of `to`"),
    (lambda x, y: torch.cat([x.sin(), y]), "`sin`.*argument 'x'\n  on cpu: argument 'y'"),
    (lambda x, y: torch.einsum("ij,jk", *(x, y)), "cpu: argument 'y'"),
    (lambda x, y: F.linear(x, y), "`linear` cannot"),
    (lambda x, y: F.conv1d(x, y[..., None]), "`conv1d` cannot"),
    (lambda x, y: F.embedding(y.long(), x), "`embedding` cannot"),
    (lambda x, y: F.embedding(torch.tensor(1), x), "`embedding` cannot"),
    (lambda x, y: torch.stack([x.sum(), y.sum()]), "`stack` cannot"),
    (lambda x, y: y[x.long()], "`getitem` cannot"),
    (lambda x, y: y * x.sum(), "`mul` cannot"),
    (lambda x, y: x.masked_fill(y > 0, 0), "`masked_fill` cannot"),
    (lambda x, y: assigned(x, y, torch.arange(2)), "`setitem` cannot"),
    (appended, "cpu: argument 'y'"),
    (accumulated, "cpu: the result of `tensor`"),
]
UNMIXED = [
    lambda x, y: x * y.sum() + torch.tensor(2.0),
    lambda x, y: x + y.to(x) + y.type_as(x) + y.to(x.device) + x.new_tensor([1, 2]),
    lambda x, y: x + torch.zeros(2, device=x.device) + torch.ones_like(x),
    lambda x, y: x.cpu() + y,
    lambda x, y: x.clone().copy_(y).view_as(y).expand_as(y),
    lambda x, y: x[y.long()] + x[[0, 1]],
    lambda x, y: assigned(x, y, slice(None)),
    lambda x, y: y[x.argmax() * 0] + y.narrow(0, x.argmax() * 0, 1),
    lambda x, y: y * x.sum().item() + torch.tensor(x.tolist()),
    lambda x, y: x[x > 0].sum() + x.nonzero().sum() + x.unique().sum(),
    lambda x, y: x + y.to(x.device) if x.device != y.device else x + y,
]


@pytest.mark.parametrize(("function", "pattern"), MIXED)
def test_what_mixes_devices(function, pattern):
    with pytest.raises(PlacementError, match=pattern) as caught:
        check_placement(function, (there(2, 2), torch.ones(2, 2)))
    if HAS_DATA:
        with pytest.raises(RuntimeError, match=r"device|should be the same"):
            function(there(2, 2), torch.ones(2, 2))
        assert complaint(rushlight.script(function), there(2, 2), torch.ones(2, 2)) == str(caught.value)


@pytest.mark.parametrize("function", UNMIXED)
def test_what_does_not(function):
    check_placement(function, (there(2, 2), torch.ones(2, 2)))
    if HAS_DATA:
        got, want = (f(there(2, 2), torch.ones(2, 2)) for f in (rushlight.script(function), function))
        torch.testing.assert_close(got, want)


@needs_data
def test_a_run_time_mismatch_can_be_caught_and_other_errors_stay_themselves():
    def forgiving(x, y):
        try:
            return x + y
        except rushlight.PlacementError:
            return x + y.to(x.device)

    assert rushlight.script(forgiving)(there(2), torch.ones(2)).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="must match") as caught:
        rushlight.script(lambda x, y: x + x[:2] * y)(there(3), torch.tensor(1.0))
    assert type(caught.value) is RuntimeError


def in_the_first_arm(x, y):
    return x + y if x.sum() > 0 else x


def in_the_second_arm(x, y):
    return x if x.sum().item() > 0 else x + y


def only_on_one_path(x, y):
    if x.sum() > 0:
        y = y.to(x.device)
    return x + y if x.max() > 1 else x


def on_the_second_turn(x, y):
    state = x
    while state.sum() < 100:
        state = (state + x).cpu()
    return state


def after_a_counted_loop(x, y):
    for _ in range(int(x.sum())):
        x = x * 2
    return x + y


def when_nothing_is_picked(x, y):
    return x + y if x[x > 0].numel() == 0 else x


def for_one_listed_value(x, y):
    for value in x.tolist():
        if value == 7:
            return x + y
    return x


def at_the_bottom_of_a_recursion(x, y):
    return at_the_bottom_of_a_recursion(x / 2, y) if x.sum() > 1 else x + y


def when_they_differ(x, y):
    return x if torch.equal(x, x * 2) else x + y


def after_many_assertions(x, y):
    for _ in range(x.shape[0] * 5):
        assert not x.isnan().any()
        assert x.isfinite().all()
    return x + y


@pytest.mark.parametrize(
    "function",
    [
        when_they_differ,
        after_many_assertions,
        in_the_first_arm,
        in_the_second_arm,
        only_on_one_path,
        on_the_second_turn,
        after_a_counted_loop,
        when_nothing_is_picked,
        for_one_listed_value,
        at_the_bottom_of_a_recursion,
    ],
)
def test_every_path_is_examined(function):
    assert "`add` cannot mix" in complaint(check_placement, function, (there(2), torch.ones(2)))
    check_placement(function, (torch.ones(2), torch.ones(2)))


def test_the_first_mismatch_is_reported():
    def twice(x, y):
        z = x if x.sum() > 0 else x - y
        return z * y

    assert complaint(check_placement, twice, (there(2), torch.ones(2))).startswith("`sub`")


def test_branches_on_one_flag_agree_and_many_branches_are_no_burden():
    def careful(x, y, fast=False):
        on_host = bool(x.sum() > 0)
        if on_host:
            x = x.cpu()
        for step in range(40):
            if x.mean() > step:
                x = x - 1
            assert x.isfinite().all()
        return x + y if on_host or fast else x

    check_placement(careful, (there(2), torch.ones(2)))
    with pytest.raises(PlacementError):
        check_placement(careful, (there(2), torch.ones(2)), example_kwargs={"fast": True})


def test_it_runs_no_kernel_and_has_no_effect(capfd):
    class Busy(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.calls, self.log = nn.BatchNorm1d(2), 0, []

        def forward(self, x):
            self.calls += 1
            self.log.append(x.add_(1))
            print(x)
            torch.manual_seed(5)
            x.apply_(lambda element: element + 1)
            with torch.no_grad():
                if x.sum() > 0:
                    raise ValueError
            return self.norm(x) + torch.rand(2**20, 2**20).sum()

    m, x, generator = Busy(), torch.zeros(3, 2), torch.get_rng_state()
    check_placement(m, x)
    assert not (m.calls or m.log or x.any() or m.norm.num_batches_tracked or any(capfd.readouterr()))
    assert torch.equal(generator, torch.get_rng_state()) and torch.is_grad_enabled()


def test_it_says_what_it_could_not_examine():
    with pytest.raises(RuntimeError, match=r"broadcast|must match"):
        check_placement(lambda x: x + x[:2], there(3))
    with pytest.warns(UserWarning, match=r"(?s)did not examine.*x\.view\(7\)"):
        check_placement(lambda x: x[x > 0].view(7) + x.view(7), there(7))
    with pytest.raises(TypeError, match="module or a function"):
        check_placement(Stacked, there(2))


def test_each_module_that_a_tensor_may_pick():
    class Routed(nn.Module):
        def __init__(self):
            super().__init__()
            self.experts = nn.ModuleList(nn.Linear(2, 2, device=DEVICE) for _ in range(4))

        def forward(self, x):
            return self.experts[int(x.argmax())](x).relu()

    m = Routed()
    check_placement(m, there(2))
    m.experts[2].to_empty(device="cpu")
    assert "attribute 'experts.2.weight'" in complaint(check_placement, m, there(2))


def test_code_that_takes_derivatives():
    def forces(x, y):
        x = x.detach().requires_grad_()
        return torch.autograd.grad((x * x).sum(), x)[0] + y

    def slopes(x, y):
        return torch.func.jvp(lambda point: point * y, (x,), (x,))[1]

    for function in (forces, slopes):
        assert "argument 'y'" in complaint(check_placement, function, (there(2), torch.ones(2)))
        check_placement(function, (there(2), there(2)))
    assert slopes(torch.ones(1), 3) == 3


def test_another_entry_point():
    class Codec(nn.Linear):
        @rushlight.export
        def shift(self, x):
            return x - self.bias

    compiled = rushlight.script(Codec(2, 2))
    for m in (Codec(2, 2), compiled, reloaded(compiled)):
        with pytest.raises(PlacementError, match="`sub` cannot"):
            check_placement(m, there(2), method="shift")


def test_whole_models_and_callable_arguments():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).to(DEVICE)
    check_placement(layer, there(1, 3, 4))
    layer.norm2.to_empty(device="cpu")
    assert "attribute 'norm2.weight'" in complaint(check_placement, layer, there(1, 3, 4))
    assert "`linear`" in complaint(check_placement, lambda f, x: f(x), (nn.Linear(2, 2), there(2)))
