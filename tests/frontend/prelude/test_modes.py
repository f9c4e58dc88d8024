"""The state of the thread and the process: compiled code obeys it, and compiling leaves it alone."""

import contextlib

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import machine_code
import rushlight
from oracle import check, reloaded

X = torch.arange(12.0).view(3, 4)


@pytest.fixture(params=["off", "always"])
def either_tier(monkeypatch, request):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", request.param)


@contextlib.contextmanager
def default_device(device):
    torch.set_default_device(device)
    try:
        yield
    finally:
        torch.set_default_device(None)


def factories(x):
    n = x.shape[0]
    made = [torch.zeros(x.shape) + 1, torch.ones(n, device=None) * 2, torch.full((n,), 2.0), torch.eye(n)]
    made += [torch.arange(n) + 1, torch.empty(n), torch.rand(n), torch.randint(3, (n,)), torch.randperm(n)]
    made += [torch.tensor([n, 1]) * 2, torch.as_tensor(x), torch.asarray([n]), torch.scalar_tensor(n)]
    made += [torch.linspace(0, 1, n), torch.fft.fftfreq(n), torch.hann_window(n), torch.tril_indices(n, n)]
    unmoved = [torch.zeros(n, device="cpu") + 1, torch.zeros_like(x), x.new_ones(n), x.new_tensor([1])]
    unmoved += [x[[0, 1]], x + 1, torch.normal(0.0, 1.0, (n,)), torch.ops.aten.zeros([n])]
    return [one.device for one in made + unmoved], torch.get_default_device()


@pytest.mark.parametrize("setting", [default_device, torch.device])
def test_factories_follow_the_default_device(setting, either_tier):
    compiled = rushlight.script(factories, X)
    for subject in (compiled, reloaded(compiled)):
        for device in ("cpu", "meta", "cpu"):
            with setting(device):
                assert subject(X) == factories(X)
        assert subject(X) == factories(X)


def test_machine_code_runs_under_a_default_device():
    def program(x):
        return (x * 2 + torch.ones(4, device=x.device)).tanh()

    compiled = machine_code.script(program, (X,))
    with torch.device("meta"):
        torch.testing.assert_close(compiled(X), program(X))
    machine_code.assert_wholly_native(compiled, 1)


def test_device_blocks_in_compiled_code(either_tier):
    def program(x):
        with torch.device("meta") as outer:
            first = torch.zeros(x.shape) + 1
            with x.device:
                second = torch.zeros(x.shape) + 1
            third = torch.ones(2) * 2
        try:
            with outer:
                x[7]
        except IndexError:
            pass
        return [one.is_meta for one in (first, second, third, torch.zeros(x.shape) + 1)]

    check(program, X)


def test_a_function_that_is_passed_in_sees_the_device_block():
    def program(x, make):
        with torch.device("meta"):
            return make(x).is_meta

    def make(x):
        return torch.zeros(x.shape)

    assert rushlight.script(program, (X, make))(X, make)


class CosineForSine(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return (torch.cos if func is torch.sin else func)(*args, **(kwargs or {}))


def test_another_function_mode_is_refused():
    compiled = rushlight.script(lambda x: torch.sin(x), X)
    loaded = reloaded(compiled)
    with CosineForSine(), torch.device("cpu"):
        with pytest.raises(rushlight.CompileError, match="under CosineForSine"):
            compiled(X)
        with pytest.raises(RuntimeError, match="under CosineForSine"):
            loaded(X)
        assert torch._C._len_torch_function_stack() == 2
    torch.testing.assert_close(compiled(X), X.sin())

    def entering(x):
        with CosineForSine():
            return torch.sin(x)

    with pytest.raises(rushlight.CompileError, match="enters a mode"):
        rushlight.script(entering, X)


def waves(x):
    return (x.sin() * 2 + 1).tanh()


def test_a_dispatch_mode_is_obeyed(either_tier):
    class Swapping(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            swapped = torch.ops.aten.cos.default if func is torch.ops.aten.sin.default else func
            return swapped(*args, **(kwargs or {}))

    compiled = rushlight.script(waves, X)
    torch.testing.assert_close(compiled(X), waves(X))
    with Swapping():
        got, want = compiled(X), waves(X)
    torch.testing.assert_close(got, want)


@pytest.mark.filterwarnings("ignore")
def test_a_kernel_of_torchs_that_python_replaced_is_used():
    compiled = machine_code.script(waves, (X,))
    before = compiled(X)
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("sin", torch.cos, "CPU")
        torch.testing.assert_close(compiled(X), (X.cos() * 2 + 1).tanh())
    torch.testing.assert_close(compiled(X), before)
    assert machine_code.kernel_runs(compiled) == 2


def test_deterministic_algorithms_fill_empty_tensors():
    compiled = machine_code.script(lambda x: torch.empty_like(x) * 2 + x, (X,))
    compiled(X)
    torch._C._set_deterministic_algorithms(True)
    try:
        assert compiled(X).isnan().all()
    finally:
        torch._C._set_deterministic_algorithms(False)


@pytest.mark.filterwarnings("ignore")
def test_anomaly_mode_sees_each_step_of_the_backward_pass():
    def program(x):
        return (x.relu().sqrt() * 0 + 1).sum()

    x = -torch.ones(4, requires_grad=True)
    compiled = machine_code.script(program, (x.detach(),))
    for subject in (program, compiled):
        with torch.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="SqrtBackward"):
            subject(x).backward()


def test_the_default_dtype_is_read_on_each_call(either_tier):
    def program(x):
        return torch.ones(4) * 2 + 1, torch.tensor([0.5]), x.long() / 3 + 1, torch.get_default_dtype()

    compiled = rushlight.script(program, X)
    compiled(X)
    torch.set_default_dtype(torch.float64)
    try:
        machine_code.assert_same(compiled(X), program(X))
    finally:
        torch.set_default_dtype(torch.float32)


def state():
    modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch._C._len_torch_function_stack()
    flags = torch.backends.cudnn.enabled, torch.get_float32_matmul_precision(), torch.is_anomaly_enabled()
    return modes, flags, torch.get_rng_state().tolist(), torch.empty(0).device


@pytest.mark.parametrize("fails", [False, True])
def test_compiling_changes_nothing_in_the_process(fails):
    def program(x, fails):
        torch.set_grad_enabled(False)
        torch.set_autocast_enabled("cpu", True)
        torch.backends.cudnn.enabled = False
        torch.set_float32_matmul_precision("medium")
        torch.manual_seed(5)
        torch.device("meta").__enter__()
        return np.sinc(x) if fails else x

    before = state()
    with pytest.raises(rushlight.CompileError, match="NumPy") if fails else contextlib.nullcontext():
        rushlight.script(program, (X, fails))
    assert state() == before
    assert not rushlight.script(lambda: torch.zeros(1).is_meta)()


def test_python_initialises_a_device_before_compiled_code_uses_it(monkeypatch, tmp_path):
    if torch.cuda.is_initialized():
        pytest.skip("CUDA is in use already")

    def fail():
        raise LookupError("asked to initialise")

    monkeypatch.setattr(torch.cuda, "_lazy_init", fail)
    for program in (
        lambda x: torch.zeros(2, device="cuda"),
        lambda x: torch.tensor([1], device="cuda"),
        lambda x: x.cuda(),
        lambda x: x.to("cuda"),
    ):
        for subject in (program, rushlight.script(program, X)):
            with pytest.raises(LookupError, match="asked to initialise"):
                subject(X)
    if torch.backends.cuda.is_built():
        rushlight.save(rushlight.script(torch.nn.Linear(4, 1), X), tmp_path / "model.rush")
        with pytest.raises(rushlight.ArchiveError, match="asked to initialise"):
            rushlight.load(tmp_path / "model.rush", map_location="cuda")


def test_nested_functions_with_the_decorators_of_grad_mode():
    def force(x):
        @torch.enable_grad()
        def slope(at, *, power):
            at = at.detach().requires_grad_()
            return torch.autograd.grad(at.pow(power).sum(), at)[0]

        @torch.no_grad
        def mode():
            return torch.is_grad_enabled()

        return slope(x, power=3), mode(), slope.__name__, torch.is_grad_enabled()

    check(force, torch.randn(3), torch.randn(2, 2))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_older_names_of_autocast():
    def settings(x):
        before = torch.get_autocast_cpu_dtype(), torch.is_autocast_cpu_enabled()
        torch.set_autocast_cpu_dtype(torch.float16)
        torch.set_autocast_cpu_enabled(True)
        product = x @ x
        torch.set_autocast_cpu_dtype(before[0])
        torch.set_autocast_cpu_enabled(before[1])
        return product, before, torch.get_autocast_gpu_dtype()

    check(settings, torch.eye(2), torch.eye(3))


def test_the_mode_that_lets_vmap_index():
    from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex

    def look_up(table):
        with TransformGetItemToIndex():
            return torch.vmap(lambda place: table[place] + place)(torch.arange(len(table)).flip(0))

    compiled = rushlight.script(look_up, torch.randn(3))
    table = torch.randn(5)
    torch.testing.assert_close(compiled(table), look_up(table))
