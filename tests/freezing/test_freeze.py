import copy
import io

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import rushlight
from machine_code import check, kernels


def prepared(module):
    torch.manual_seed(0)
    for norm in module.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            for tensor in [*norm.parameters(), *(b for b in norm.buffers() if b.is_floating_point())]:
                tensor.detach().uniform_(0.5, 2)
    return module.eval()


def freeze(module, *example, preserved=()):
    return rushlight.freeze(rushlight.script(prepared(module), example), preserved)


def count(frozen, kind):
    return len(frozen.graph.find_nodes(kind))


def operators_run(program, *arguments):
    with torch.profiler.profile() as profile:
        program(*arguments)
    return [event.name for event in profile.events()]


def assert_same(frozen, module, *arguments):
    torch.testing.assert_close(
        frozen(*arguments), module(*arguments), rtol=1e-4, atol=1e-4, check_stride=True
    )


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(True), nn.MaxPool2d(2))
        self.body = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=1, groups=2, bias=False), nn.BatchNorm2d(8, affine=False)
        )

    def forward(self, x):
        x = self.stem(x)
        y = self.body(x)
        y += x
        return F.relu(y)


@pytest.fixture(scope="module")
def residual():
    module = Residual()
    return freeze(module, torch.randn(1, 3, 16, 16)), module


def test_batch_norm_is_folded_and_convolutions_are_packed():
    module = prepared(Residual())
    frozen = check(module, (torch.randn(1, 3, 16, 16),), freeze=True, rtol=1e-4, atol=1e-4)
    assert (count(frozen, "aten::batch_norm"), count(frozen, "aten::conv2d")) == (0, 2)
    assert not list(frozen.parameters())
    assert [kernel.packed_weights for kernel in kernels(frozen)] == [2, 2]


@pytest.mark.parametrize(
    "x",
    [
        torch.randn(2, 3, 20, 12),
        torch.randn(2, 3, 4, 4),
        torch.randn(2, 3, 20, 12).contiguous(memory_format=torch.channels_last),
        torch.randn(2, 3, 20, 24)[..., ::2],
        torch.randn(0, 3, 8, 8),
    ],
    ids=["contiguous", "one pixel out", "channels last", "strided", "empty"],
)
def test_results_keep_eagers_strides(residual, x):
    for _ in range(3):
        assert_same(*residual, x)


def test_other_modes_fall_back(residual):
    frozen, module = residual
    x = torch.randn(1, 3, 16, 16, requires_grad=True)
    gradients = [torch.autograd.grad(program(x).square().sum(), x) for program in residual]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)
    with torch.autocast("cpu"):
        assert frozen(x.detach()).dtype == module(x).dtype == torch.bfloat16
    with torch.inference_mode():
        assert_same(frozen, module, torch.randn(1, 3, 16, 16))
    assert_same(copy.deepcopy(frozen).double(), copy.deepcopy(module).double(), x.detach().double())


def test_errors_are_eagers(residual):
    with pytest.raises(ValueError, match="expected 4D input"):
        residual[0](torch.randn(3, 16, 16))
    with pytest.raises(RuntimeError, match="channels"):
        residual[0](torch.randn(1, 4, 16, 16))


def test_a_frozen_model_saves_and_loads(residual):
    file = io.BytesIO()
    residual[0].save(file)
    assert_same(rushlight.load(io.BytesIO(file.getvalue())), residual[1], torch.randn(2, 3, 9, 9))


def test_a_convolution_with_another_reader_is_not_folded():
    class Tapped(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)

        def forward(self, x):
            y = self.conv(x)
            return self.norm(y), y.relu_().view(-1), y

    module, x = Tapped(), torch.randn(2, 2, 6, 6)
    frozen = freeze(module, x)
    assert_same(frozen, module, x)
    _, flat, whole = frozen(x)
    assert flat.data_ptr() == whole.data_ptr()


def test_batch_norm_after_linear_is_folded_only_where_it_acts_on_the_features():
    module = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    frozen = freeze(module, torch.randn(3, 4))
    assert "aten::batch_norm" not in operators_run(frozen, torch.randn(3, 4))
    assert_same(frozen, module, torch.randn(3, 4))
    assert_same(frozen, module, torch.randn(3, 4, 4))


def test_it_is_a_snapshot_in_eval_mode():
    module, x = nn.Sequential(nn.Linear(2, 2), nn.Dropout()), torch.ones(2)
    with pytest.raises(RuntimeError, match=r"call eval\(\)"):
        rushlight.freeze(rushlight.script(module, x))
    frozen, before = freeze(module, x), module(x)
    module[0].weight.detach().zero_()
    torch.testing.assert_close(frozen.eval()(x), before)
    with pytest.raises(AttributeError, match="training"):
        frozen.train()
    assert module[0].weight.requires_grad


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(2, 2))
        self.register_buffer("total", torch.zeros(2, 2))
        self.register_buffer("handed_out", torch.ones(2))
        self.first_row = self.total[0]
        self.calls, self.gain = 0, 2.0

    def forward(self, x):
        self.calls += 1
        self.total[0].add_(x)
        y = x @ (self.weight.t() * self.gain).tanh() + self.first_row * 2 + self.calls
        return y + self.handed_out * 3, self.handed_out.view(1, 2)


def test_what_changes_or_escapes_stays_state():
    module, x = Stateful(), torch.ones(2)
    frozen = freeze(module, x)
    assert count(frozen, "aten::tanh") == 0
    for _ in range(3):
        ours, eager = frozen(x), module(x)
        torch.testing.assert_close(ours, eager)
        ours[1].add_(1), eager[1].add_(1)
    assert frozen.calls == 3 and frozen.gain == 2.0
    with pytest.raises(AttributeError, match="preserved_attrs"):
        frozen.gain = 3.0


def test_preserved_attributes_can_be_set():
    module, x = Stateful(), torch.ones(2)
    frozen = freeze(module, x, preserved=["gain", "weight"])
    for owner in (module, frozen):
        owner.gain = 0.5
        owner.weight.detach().add_(1)
    torch.testing.assert_close(frozen(x), module(x))
    with pytest.raises(ValueError, match="'wieght'"):
        freeze(module, x, preserved=["wieght"])


class Mixed(nn.Module):
    """Casting it changes the dtype of `weight` alone."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.arange(4.0))
        self.register_buffer("positions", torch.arange(1000, 1004))
        self.plain = torch.arange(4) + 1 / 3

    def forward(self, x):
        from_integers = self.positions / 3, self.positions.sqrt(), self.positions * 0.5, self.positions + 1
        others = (
            self.weight.tanh(),
            self.plain,
            self.plain.sin(),
            self.plain + self.weight,
            self.weight * self.positions,
        )
        return [x + one for one in (*from_integers, *others)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_casting_changes_what_it_changes_in_eager(dtype):
    x = torch.zeros(4, dtype=dtype)
    frozen = freeze(Mixed(), x)
    assert (count(frozen, "aten::tanh"), count(frozen, "aten::sin")) == (0, 0)
    file = io.BytesIO()
    frozen.save(file)
    for one in (frozen, rushlight.load(io.BytesIO(file.getvalue()))):
        torch.testing.assert_close(one.to(dtype)(x), Mixed().to(dtype)(x))


def test_floats_from_integers_follow_the_default_dtype_of_the_call():
    module, x = Mixed(), torch.zeros(4)
    frozen = freeze(module, x)
    torch.set_default_dtype(torch.float64)
    try:
        torch.testing.assert_close(frozen(x), module(x))
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_second_tensor_that_an_operator_changes_in_place_stays_state():
    class Noisy(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("noise", torch.zeros(3))

        def forward(self, x):
            torch._C._nn.rrelu_with_noise_(x * 2, self.noise, 0.25, 0.25, True)
            return self.noise * 2

    module, x = Noisy(), torch.tensor([-1.0, 1.0, -2.0])
    assert_same(freeze(copy.deepcopy(module), x), module, x)
