"""A region on a GPU places, waits and asserts as eager does, and heeds its modes."""

import contextlib
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from devices import DEVICE, IS_EMULATED, needs_emulation
from gpu.emulation.records import counting
from gpu.harness import gpu_runs, has_asserted
from machine_code import assert_same, backward_runs, function_from, kernels, reasons, script


def ramp(*sizes, dtype=torch.float32):
    return torch.linspace(-2, 3, torch.Size(sizes).numel()).view(sizes).to(DEVICE, dtype)


def ints(*values):
    return torch.tensor(values, device=DEVICE)


def program_of(expression, folder, parameters="x"):
    return function_from(f"def program({parameters}):\n    return {expression}\n", folder)


def run_beside_eager(program, *arguments):
    """Devices are compared too."""
    compiled = script(program, arguments)
    assert_same(compiled(*arguments), program(*arguments))
    return compiled


def assert_one_kernel(compiled):
    assert not reasons(compiled) and gpu_runs(compiled) == 1


def says(compiled, words):
    return any(words in reason for reason in reasons(compiled))


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


FACTORIES = """
    torch.zeros(3{}); torch.ones(3{}); torch.full((3,), 2.0{}); torch.arange(3.0{}); torch.eye(3{})
    torch.tensor([1.0, 2.0]{}); torch.as_tensor([1.0]{}); torch.scalar_tensor(1.0{})
    torch.linspace(0, 1, 3{}); torch.logspace(0, 1, 3{}); torch.tril_indices(3, 3{})
    torch.full((2,), x[0]{}); torch.tensor([x[0], x[1]]{}); torch.as_tensor(x{})
    torch.zeros_like(x{}); torch.full_like(x, 2.0{}); x.new_ones(3{}); x.new_full((3,), 2.0{})
    x.new_tensor([1.0]{}); x.to(dtype=torch.float64{})
"""


def factories(folder, device=""):
    calls = [call.strip() for line in FACTORIES.strip().splitlines() for call in line.split(";")]
    keyword = device and f", device={device}"
    return program_of(", ".join(f"({call.format(keyword)} + 1).exp()" for call in calls), folder)


@pytest.mark.quick
@pytest.mark.parametrize("device", ["x.device", repr(DEVICE.type)])
def test_factories_for_the_device_fuse(device, tmp_path):
    assert_one_kernel(run_beside_eager(factories(tmp_path, device), ramp(4)))


def test_factories_follow_the_default_device(tmp_path):
    with DEVICE:
        assert_one_kernel(run_beside_eager(factories(tmp_path), ramp(4)))


@pytest.mark.parametrize("device", ["", "'cpu'"])
def test_other_factories_make_cpu_tensors(device, tmp_path):
    program = factories(tmp_path, device)
    assert run_beside_eager(program, ramp(4))(ramp(4))[0].is_cpu
    with DEVICE:
        assert run_beside_eager(program, ramp(4))(ramp(4))[0].is_cpu == bool(device)


@pytest.mark.skipif(torch.get_device_module(DEVICE).device_count() < 2, reason="it takes two devices")
def test_a_name_with_no_index_means_the_current_device():
    def program(x):
        return (x.sin() + 1).to(DEVICE.type) * 2 - 1

    compiled = run_beside_eager(program, ramp(4))
    assert_one_kernel(compiled)
    with torch.accelerator.device_index(1):
        assert_same(compiled(ramp(4)), program(ramp(4)))
        assert compiled(ramp(4)).device.index == 1


@pytest.mark.parametrize(
    "expression",
    ["y.cpu()", "y.to('cpu')", "y.to(s)", "y.type_as(s)", "y * s", "torch.where(y > 0, y, s)", "s * 2"],
)
def test_a_cpu_tensor_ends_the_region(expression, tmp_path):
    program = program_of(f"(y := x.sin() + 1), ({expression}).cos() + 1", tmp_path, "x, s")
    assert gpu_runs(run_beside_eager(program, ramp(4), torch.tensor(0.5))) > 0


def test_questions_about_the_device_have_eagers_answers():
    def program(x):
        return x.sin() + 1, x.device, x.device.type, x.device.index, x.is_cuda, x.is_cpu

    assert_one_kernel(run_beside_eager(program, ramp(4)))


def test_map_raises_as_it_does_in_eager():
    def program(x):
        return (x.sin() + 1).map_(x, lambda a, b: a + b)

    compiled = script(program, (ramp(4).cpu(),))
    for function in (program, compiled):
        with pytest.raises(TypeError, match="only implemented on CPU"):
            function(ramp(4))


def test_random_numbers_come_from_the_devices_generator():
    def program(x):
        return F.dropout(x.sin() + 1, 0.5).cos() * torch.rand_like(x) + 1

    compiled = script(program, (ramp(64),))
    results = []
    for function in (compiled, program):
        torch.manual_seed(1)
        results.append(function(ramp(64)))
    assert_same(*results)
    assert says(compiled, "random numbers") and gpu_runs(compiled) > 0


def test_a_size_that_the_data_give_ends_the_region():
    def program(x, i):
        y = x.sin() + 1
        kept = i[y > 1]
        return torch.zeros_like(x).index_add(0, kept, y[kept] * 2)

    assert says(run_beside_eager(program, ramp(4), ints(3, 2, 1, 0)), "depends on the data")


INDEXING = [
    "x[i]",
    "x.index_select(0, i)",
    "F.embedding(i, x.view(-1, 1))",
    "x.gather(0, i)",
    "x.take(i)",
    "F.one_hot(i, 4)",
    "x.index_add(0, i, x)",
    "x.index_copy(0, i, x)",
    "x.index_fill(0, i, 1.0)",
    "x.index_put((i,), x)",
    "x.scatter(0, i, x)",
    "x.scatter_reduce(0, i, x, 'amax')",
    "F.cross_entropy(x.expand(4, 4), i)",
    "F.binary_cross_entropy(i / 4, x.sigmoid())",
]


@needs_emulation
@pytest.mark.parametrize("expression", [pytest.param(INDEXING[0], marks=pytest.mark.quick), *INDEXING[1:]])
def test_a_bad_index_is_an_assertion_for_which_nobody_waits(expression, tmp_path):
    good, bad = ints(3, 0, 2, 1), ints(3, 0, 5, 1)
    x = ramp(4)
    compiled = run_beside_eager(program_of(f"{expression} * 2", tmp_path, "x, i"), x, good)
    assert_one_kernel(compiled)
    with counting() as counts:
        compiled(x, bad)
    assert counts.waits == 0 and has_asserted()


@pytest.mark.parametrize("index", ["t", "int(t)", "t.item()"])
def test_a_lone_index_raises(index, tmp_path):
    program = program_of(f"x[{index}][i] * 2", tmp_path, "x, t, i")
    compiled = run_beside_eager(program, ramp(4, 4), ints(1)[0], ints(3, 0))
    assert_one_kernel(compiled)
    with pytest.raises(IndexError):
        compiled(ramp(4, 4), ints(4)[0], ints(3, 0))
    assert not has_asserted()


def test_an_index_that_eager_wraps_around_is_no_assertion():
    def program(x, i):
        return (x.sin() + 1).take_along_dim(i, 0) * 2 + 1

    compiled = run_beside_eager(program, ramp(4), ints(3, -1))
    assert says(compiled, "left to the library") and not has_asserted()


@needs_emulation
@pytest.mark.parametrize("expression", ["i // j", "i % j", "i ** j", "torch.matrix_exp(i.view(2, 2) / 4)"])
def test_no_other_check_makes_the_host_wait(expression, tmp_path):
    program = program_of(f"(lambda i: ({expression}) * 2 + 1)(i * 2 + 1)", tmp_path, "i, j")
    arguments = ints(3, 0, 2, 1), ints(1, 2, 3, 4)
    compiled = run_beside_eager(program, *arguments)
    with counting() as ours:
        compiled(*arguments)
    with counting() as eagers:
        program(*arguments)
    assert ours.launches > 0 and ours.waits <= eagers.waits


@pytest.mark.parametrize("test", ["not (~(x > 0).any())", "int(x.sum()) % 2 == 0", "torch.equal(x, -x)"])
def test_a_branch_for_which_eager_waits_fuses(test, tmp_path):
    assert_one_kernel(run_beside_eager(program_of(f"x.sin() if {test} else x.cos()", tmp_path), ramp(4)))


def gradient_of(program, *arguments):
    x = ramp(4).requires_grad_()
    result = program(x, *arguments)
    with counting() if IS_EMULATED else contextlib.nullcontext() as counts:
        result.sum().backward()
    assert counts is None or counts.waits == 0
    return x.grad


def test_a_backward_pass_adds_at_indices_without_waiting():
    def program(x, i):
        return (x.sin() * x)[i].cos() * 2

    compiled = script(program, (ramp(4), ints(0)))
    assert_same(gradient_of(compiled, ints(1, 1, 3)), gradient_of(program, ints(1, 1, 3)))
    assert backward_runs(compiled) == 1


def test_a_backward_pass_does_not_wait_to_check_a_number_again():
    def program(x):
        y = (x.sin() * x).cos() * 2
        return (y * (1 / x.detach().sum().item())).tanh().exp()

    compiled = script(program, (ramp(4),))
    assert_same(gradient_of(compiled), gradient_of(program))
    assert says(compiled, "backward pass would wait") and backward_runs(compiled) > 0


@pytest.mark.parametrize("expression", ["y.cumprod(0)", "y.prod()"])
def test_a_derivative_that_a_gpu_has_no_kernel_for_is_left_to_libtorch(expression, tmp_path):
    program = program_of(f"(lambda y: {expression})((x.sin() * x).cos() * 2)", tmp_path)
    compiled, x = script(program, (ramp(4),)), ramp(4).requires_grad_()
    assert_same(*[torch.autograd.grad(function(x).sum(), x) for function in (compiled, program)])
    assert says(compiled, "only the library has") and backward_runs(compiled) == 1


def has_atomic_floats(compiled):
    """Whether one of its kernels adds floats at indices."""
    programs = [one.program() for kernel in kernels(compiled) for one in (kernel, *kernel.backwards)]
    return any(re.search(r"float32\S* = scatter\(.*add", text) for text in programs)


@pytest.mark.parametrize(
    "expression",
    [
        "y[i]",
        "y.index_add(0, i, y)",
        "y.index_put((i,), y, accumulate=True)",
        "torch.func.grad(lambda z: z[i].sin().sum())(y)",
        "y.unfold(0, 2, 1).sin()",
    ],
)
def test_deterministic_algorithms_leave_sums_at_indices_to_libtorch(expression, tmp_path):
    program = program_of(f"(lambda y: {expression})((x.sin() * x).cos() * 2).cos()", tmp_path, "x, i")
    i = ints(1, 1, 3, 1)
    with deterministic():
        compiled, x = script(program, (ramp(4), i)), ramp(4).requires_grad_()
        assert_same(*[torch.autograd.grad(function(x, i).sum(), x) for function in (compiled, program)])
    assert gpu_runs(compiled) > 0 and not has_atomic_floats(compiled)


def test_a_kernel_with_atomics_is_not_used_once_algorithms_are_deterministic():
    def program(x, i):
        return x.index_add(0, i, x.sin())

    arguments = ramp(4), ints(1, 1, 3, 1)
    compiled = run_beside_eager(program, *arguments)
    assert has_atomic_floats(compiled)
    with deterministic():
        assert_same(compiled(*arguments), program(*arguments))
    assert gpu_runs(compiled) == 1


@pytest.mark.parametrize(
    "expression", ["F.adaptive_avg_pool2d(x, 3)", "F.pad(x, (1, 1, 1, 1), 'reflect')", "x.cumsum(-1)"]
)
def test_deterministic_algorithms_leave_to_libtorch_what_cuda_may_refuse(expression, tmp_path):
    program = program_of(f"({expression}).sin().cos() * 2", tmp_path)
    with deterministic():
        compiled = run_beside_eager(program, ramp(1, 2, 4, 4).requires_grad_())
        assert says(compiled, "deterministic algorithms")


def test_a_quotient_by_a_number_is_the_product_that_cuda_takes():
    def program(x):
        return (x / 49).floor()

    x = torch.tensor([49.0, 98.0, 100.0], dtype=torch.float64, device=DEVICE)
    compiled = script(program, (x,))
    assert_same(compiled(x), (x * (1 / 49)).floor())
    assert_one_kernel(compiled)


@pytest.mark.parametrize("expression", ["i * x", "i < x", "torch.where(i > 0, i, x)", "i.atan2(x)"])
def test_an_operand_of_another_dtype_has_eagers_say_in_the_strides(expression, tmp_path):
    program = program_of(expression, tmp_path, "i, x")
    arguments = ints(1, 2, 3).expand(3, 3), ramp(3, 3).t()
    compiled = run_beside_eager(program, *arguments)
    assert_one_kernel(compiled)
    assert compiled(*arguments).stride() == program(*arguments).stride()


def test_cells_and_small_attention_fuse():
    class Layers(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.gru, self.plain = (
                kind(8, 8) for kind in (torch.nn.LSTMCell, torch.nn.GRUCell, torch.nn.RNNCell)
            )

        def forward(self, x):
            heads = self.plain(self.gru(x, self.lstm(x)[0])).view(1, 2, 3, 8)
            return F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)

    with torch.no_grad():
        assert_one_kernel(run_beside_eager(Layers().to(DEVICE), ramp(6, 8)))


def under_autocast(expression, folder):
    program = program_of(f"({expression} * 2).tanh()", folder, "x, half")
    with torch.autocast(DEVICE.type, torch.float16):
        compiled, arguments = script(program, (ramp(4, 4),) * 2), (ramp(4, 4), ramp(4, 4).half())
        assert_same(compiled(*arguments), program(*arguments), rtol=1e-2, atol=1e-3)
    return compiled


@pytest.mark.parametrize(
    "expression", ["F.gelu(half).mul_(3) / 4", "x + half.t()", "F.layer_norm(x, (4,)).softmax(0) ** 2"]
)
def test_what_autocast_leaves_alone_fuses(expression, tmp_path):
    assert_one_kernel(under_autocast(expression, tmp_path))


@pytest.mark.parametrize(
    "expression", ["x @ x", "F.linear(half, x)", "half.softmax(0)", "half.sum()", "half ** 2", "3 / half"]
)
def test_what_autocast_changes_is_left_to_libtorch(expression, tmp_path):
    compiled = under_autocast(expression, tmp_path)
    assert says(compiled, "autocast is on") and gpu_runs(compiled) == 1


def test_a_model_trains_under_autocast():
    model = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Tanh(), nn.SiLU(), nn.Linear(8, 2)).to(DEVICE)
    compiled, gradients = script(model, (ramp(3, 4),)), []
    for function in (compiled, model):
        with torch.autocast(DEVICE.type, torch.float16):
            loss = function(ramp(3, 4)).sum()
        gradients.append(torch.autograd.grad(loss, list(model.parameters())))
    assert_same(*gradients, rtol=1e-2, atol=1e-2)
    assert backward_runs(compiled) == 1


def test_no_index_into_an_empty_tensor_is_bad():
    def program(x, count, i):
        return x.exp().sin()[: int(count) % 3, i].sum() + 1

    compiled = run_beside_eager(program, ramp(4, 3), ints(2)[0], ints(1, 2))
    assert says(compiled, "may be empty")
    assert compiled(ramp(4, 3), ints(0)[0], ints(1, 7)).item() == 1 and not has_asserted()
