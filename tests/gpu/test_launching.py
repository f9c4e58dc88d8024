"""A region on a GPU behaves as libtorch's operators do there."""

import copy
import os
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest
import torch
from torch import nn

import rushlight
from devices import CPU, DEVICE, IS_EMULATED, LIBRARY, needs_emulation
from gpu.emulation.records import counting, reset
from machine_code import backward_runs, failures, is_compiling, kernel_runs, kernels, reasons, report, script
from rushlight import _core

SECOND = torch.device(DEVICE.type, 1)
needs_two = pytest.mark.skipif(
    not IS_EMULATED and torch.cuda.device_count() < 2, reason="there is only one GPU"
)


def gate(x, y):
    return (x * 2 + y).relu()


def pair(device=DEVICE, size=100):
    return torch.randn(size).to(device), torch.randn(size).to(device)


def check_call(compiled, program, *arguments):
    torch.testing.assert_close(compiled(*arguments), program(*arguments))


def runs_by_device(compiled):
    runs = {}
    for kernel in kernels(compiled):
        runs[kernel.device] = runs.get(kernel.device, 0) + kernel.runs
    return runs


def has_llvm():
    return not report(script(gate, pair(CPU))).disabled


def in_new_process(folder, body, **environment):
    """Gives what it prints. It has `gate`, `x` and `compiled`."""
    start = """
        import os, torch, rushlight
        from devices import DEVICE
        from machine_code import kernels
        def gate(x):
            return (x * 2 + 1).relu()
        x = torch.ones(100, device=DEVICE)
        compiled = rushlight.script(gate, (x,))
    """
    (folder / "alone.py").write_text(textwrap.dedent(start) + textwrap.dedent(body))
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    usual = {"PYTHONPATH": path, "RUSHLIGHT_NATIVE": "always", "RUSHLIGHT_CACHE_DIR": str(folder / "cache")}
    result = subprocess.run(
        [sys.executable, folder / "alone.py"],
        env=os.environ | usual | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.quick
def test_a_call_is_one_launch_and_is_reported():
    compiled = script(gate, pair())
    check_call(compiled, gate, *pair())
    [kernel] = kernels(compiled)
    assert (kernel.device, kernel.launches, kernel.library_calls, kernel.waits) == (str(DEVICE), 1, 0, 0)
    assert "__global__" in kernel.source()
    assert f"on {DEVICE}, the last with 1 launch, 0 library calls and 0 waits" in rushlight.explain(compiled)


@pytest.mark.quick
def test_it_is_off_by_default_and_explain_says_so(monkeypatch):
    monkeypatch.delenv("RUSHLIGHT_GPU")
    compiled = script(gate, pair())
    check_call(compiled, gate, *pair())
    assert not kernels(compiled)
    assert "RUSHLIGHT_GPU=fuse" in rushlight.explain(compiled) or report(compiled).disabled


def test_a_bad_setting_is_an_error(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_GPU", "on")
    with pytest.raises(ValueError, match="RUSHLIGHT_GPU is 'on', but must be 'off' or 'fuse'"):
        script(gate, pair())(*pair())


@needs_emulation
@pytest.mark.parametrize(
    ("library", "reason"),
    [("absent.so", "absent.so: cannot open"), ("libm.so.6", "cuGetErrorString was not found")],
)
def test_without_its_libraries_a_gpu_is_interpreted(library, reason):
    _core.pretend_gpu(DEVICE.type, library)
    try:
        compiled = script(gate, pair())
        check_call(compiled, gate, *pair())
        check_call(compiled, gate, *pair(CPU))
    finally:
        _core.pretend_gpu(DEVICE.type, LIBRARY)
    assert f"the CUDA driver cannot be loaded: {reason}" in rushlight.explain(compiled)
    assert runs_by_device(compiled) == ({"cpu": 1} if has_llvm() else {})


def test_each_device_has_its_kernels():
    compiled = script(gate, pair())
    for device in (DEVICE, CPU, DEVICE, CPU):
        check_call(compiled, gate, *pair(device))
    assert runs_by_device(compiled) == {str(DEVICE): 2} | ({"cpu": 2} if has_llvm() else {})


def test_a_program_keeps_its_kernels_for_the_cpu():
    def program(on_gpu, x, count: int):
        for _ in range(count):
            x = (x * 0.5 + 1).tanh()
        return (x.to(on_gpu.device) * on_gpu + 1).relu()

    arguments = (pair()[0], torch.randn(100), 3)
    compiled = script(program, arguments)
    check_call(compiled, program, *arguments)
    assert runs_by_device(compiled) == {str(DEVICE): 1} | ({"cpu": 1} if has_llvm() else {})


def test_a_factory_says_where_a_region_is():
    def named(count: int):
        return (torch.arange(count, device=DEVICE.type) * 2 + 1).sin()

    def by_default(count: int):
        return (torch.arange(count) * 2 + 1).sin()

    for program in (named, by_default):
        with DEVICE:
            compiled = script(program, (5,))
            check_call(compiled, program, 5)
        assert runs_by_device(compiled) == {str(DEVICE): 1}
        check_call(compiled, program, 5)


@needs_two
def test_a_kernel_runs_where_its_tensors_are():
    compiled = script(gate, pair())
    for device in (DEVICE, SECOND, DEVICE, SECOND):
        check_call(compiled, gate, *pair(device))
        assert torch.accelerator.current_device_index() == 0
    assert runs_by_device(compiled) == {str(DEVICE): 2, str(SECOND): 2}
    with pytest.raises(RuntimeError, match="device"):
        compiled(pair()[0], pair(SECOND)[0])


@needs_two
@pytest.mark.parametrize("default", [CPU, torch.device(DEVICE.type)])
def test_a_device_with_no_index_is_the_current_one(default):
    def program(x):
        return x * 2 + 1, torch.ones(3, device=DEVICE.type if default == CPU else None) * 2 + 1

    x = pair()[0]
    with default:
        compiled = script(program, (x,))
        for index in (0, 1, 0):
            with torch.accelerator.device_index(index):
                check_call(compiled, program, x)
    assert runs_by_device(compiled)[str(DEVICE)] >= 3


def test_work_goes_on_the_current_stream():
    compiled = script(gate, pair())
    x, y = pair()
    want = gate(gate(x, y), y).cpu()
    with torch.Stream(DEVICE):
        got = compiled(compiled(x, y), y).cpu()
    torch.testing.assert_close(got, want)
    assert kernel_runs(compiled) == 2


def test_a_thread_with_no_context_may_call():
    arguments, results = pair(), []
    compiled = script(gate, arguments)
    # The first builds the kernel, and the second finds it built.
    for _ in range(2):
        thread = threading.Thread(target=lambda: results.append(compiled(*arguments)))
        thread.start()
        thread.join()
    torch.testing.assert_close(results, 2 * [gate(*arguments)])
    assert kernel_runs(compiled) == 2


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(100))
        self.register_buffer("table", torch.eye(100)[3])

    def forward(self, x, index):
        y = (x * self.weight + self.table).tanh().sin() * x
        return (y[index].exp() + y.sum()).cos() * 2


@pytest.fixture
def no_waits():
    """Runs a function, and fails if that waits for the GPU."""

    def run(function):
        if IS_EMULATED:
            with counting() as counts:
                result = function()
            assert not counts.reasons_to_wait
            return result
        torch.cuda.set_sync_debug_mode("error")
        try:
            return function()
        finally:
            torch.cuda.set_sync_debug_mode("default")

    return run


@pytest.mark.parametrize("freeze", [False, True])
def test_no_call_waits(no_waits, freeze):
    module, arguments = Scaled().to(DEVICE).eval(), (pair()[0], torch.tensor([3, 1], device=DEVICE))
    with torch.no_grad():
        compiled = script(module, arguments, freeze=freeze)
        results = no_waits(lambda: [compiled(*arguments) for _ in range(6)])
        torch.testing.assert_close(results, 6 * [module(*arguments)])
    assert (kernel_runs(compiled), kernel_runs(compiled, fixed_sizes=True)) == (6, 2)


def test_no_backward_pass_waits(no_waits):
    module, x = Scaled().to(DEVICE), pair()[0].requires_grad_()
    arguments = (x, torch.tensor([3, 1], device=DEVICE))
    compiled = script(module, arguments)
    got = no_waits(lambda: torch.autograd.grad(compiled(*arguments).sum(), [x, module.weight]))
    torch.testing.assert_close(got, torch.autograd.grad(module(*arguments).sum(), [x, module.weight]))
    assert backward_runs(compiled) == 1


@needs_emulation
def test_the_inputs_of_a_backward_pass_are_copied_in_one_launch():
    module = nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.Tanh(), nn.Linear(5, 2)).to(DEVICE)
    x = torch.randn(3, 4, device=DEVICE).t()
    compiled = script(module, (x,))
    with counting() as counts:
        result = compiled(x)
    assert (counts.launches, counts.operators) == (1, {"aten::_foreach_copy_": 1})
    weights = list(module.parameters())
    torch.testing.assert_close(
        torch.autograd.grad(result.sum(), weights), torch.autograd.grad(module(x).sum(), weights)
    )
    assert backward_runs(compiled) == 1


def test_a_call_waits_once_for_an_item():
    program = lambda x: (x * 2).sum().item() + 1  # noqa: E731
    compiled = script(program, pair()[:1])
    x = pair()[0]
    assert compiled(x) == pytest.approx(program(x), abs=1e-4)
    assert [kernel.waits for kernel in kernels(compiled)] == [1]


def chain(x, w):
    return (((x * w).tanh() * 2 + 1).sin().exp() * 3).cos()


def gradient_after_write(program, x, w, **options):
    x, w = x.clone().requires_grad_(), w.clone()
    total = program(x, w).sum()
    w.data.add_(1)
    return torch.autograd.grad(total, x, **options)[0].cpu()


def test_an_interpreted_backward_pass_sees_a_write_through_data():
    x, w = pair()
    compiled = script(chain, (x.clone().requires_grad_(), w))
    got, want = (gradient_after_write(each, x, w, create_graph=True) for each in (compiled, chain))
    torch.testing.assert_close(got, want)
    assert kernel_runs(compiled) == 1


class Decaying(nn.Linear):
    def forward(self, x):
        self.weight.data.mul_(0.9)
        return chain(super().forward(x), self.bias)


@pytest.mark.parametrize("make", [lambda: Decaying(4, 4), lambda: nn.BatchNorm1d(4)], ids=["data", "norm"])
def test_a_backward_pass_sees_the_writes_of_a_later_call(make):
    def gradients(module):
        total = module.eval()(x).sum()
        module.train()(x)
        return [one.cpu() for one in torch.autograd.grad(total, list(module.parameters()))]

    module = nn.Sequential(nn.Linear(4, 4), make(), nn.Tanh(), nn.Linear(4, 2)).to(DEVICE).eval()
    x = torch.randn(5, 4, device=DEVICE)
    compiled = script(copy.deepcopy(module), (x,))
    torch.testing.assert_close(gradients(compiled), gradients(module))
    assert kernel_runs(compiled) > 0


@needs_emulation
@pytest.mark.parametrize(("changed", "place"), [(0, 0), (0, 100), (1, 100), (2, 50), (9, 7)])
def test_a_fused_backward_pass_refuses_a_write_through_data(changed, place):
    def program(x, weights):
        for weight in weights:
            x = chain(x, weight)
        return x

    weights = [torch.randn(101).to(DEVICE) for _ in range(10)]
    # One is not aligned to a word, and one has gaps and a NaN.
    weights[1] = torch.randn(102).to(DEVICE)[1:]
    weights[2] = torch.randn(202).index_fill(0, torch.tensor(4), torch.nan).to(DEVICE)[::2]
    x = pair(size=101)[0].requires_grad_()
    compiled = script(program, (x, weights))
    total = compiled(x, weights).sum()
    torch.autograd.grad(total, x, retain_graph=True)[0].cpu()
    weights[changed].data[place] += 1
    with counting() as counts:
        with pytest.raises(torch.AcceleratorError):
            torch.autograd.grad(total, x)[0].cpu()
        reset()
    assert "modified through .data" in counts.assertions[0] and backward_runs(compiled) == 2


def test_a_bad_index_is_a_failed_assertion_at_the_next_wait(tmp_path):
    body = """
        def pick(x, index):
            return x[index] * 2 + 1
        compiled = rushlight.script(pick, (x, torch.tensor([1, 2], device=DEVICE)))
        result = compiled(x, torch.tensor([1, 100], device=DEVICE))
        print([(one.runs, one.waits, "alone.py:" in one.source()) for one in kernels(compiled)])
        try:
            result.cpu()
        except torch.AcceleratorError as error:
            print(str(error).splitlines()[0])
    """
    assert in_new_process(tmp_path, body).splitlines()[:2] == [
        "[(1, 0, True)]",
        "CUDA error: device-side assert triggered",
    ]


@needs_emulation
def test_a_failed_assertion_comes_out_of_a_call_that_waits():
    program = lambda x, index: (x[index] * 2).sum().item()  # noqa: E731
    x = pair()[0]
    compiled = script(program, (x, torch.tensor([1, 2], device=DEVICE)))
    with pytest.raises(torch.AcceleratorError, match="device-side assert"):
        compiled(x, torch.tensor([1, 100], device=DEVICE))
    assert reset() == 710


def test_without_memory_the_interpreter_has_its_own_try():
    program = lambda x: x[:, None] * x + 1  # noqa: E731
    x = torch.ones(1, device=DEVICE).expand(1 << 22)
    compiled = script(program, (x[:8],))
    with pytest.raises(RuntimeError, match="memory"):
        compiled(x)
    assert failures(compiled) == 1
    check_call(compiled, program, x[:8])


@pytest.mark.skipif(IS_EMULATED, reason="only CUDA's allocator keeps statistics")
def test_memory_is_the_caching_allocators_and_scratch_is_given_back():
    program = lambda x: (x - x.mean(0)).square().sum(1)  # noqa: E731
    x = torch.randn(1024, 1024, device=DEVICE)
    compiled = script(program, (x,))
    before = torch.cuda.memory_allocated()
    result = compiled(x)
    assert torch.cuda.memory_allocated() == before + result.nbytes and kernel_runs(compiled) == 1


def test_a_much_larger_call_gets_a_kernel_of_its_own():
    compiled = script(gate, pair())
    for size in (100, 7, 800, 801):
        check_call(compiled, gate, *pair(size=size))
    assert [kernel.runs for kernel in kernels(compiled)] == [3, 1]


def test_deterministic_algorithms_get_no_atomic_sums():
    def program(x, index):
        return torch.zeros_like(x).index_add(0, index, x * 2 + 1).tanh() * 2

    arguments = (pair()[0], torch.randint(10, (100,)).to(DEVICE))
    compiled = script(program, arguments)
    check_call(compiled, program, *arguments)
    [usual] = kernels(compiled)
    torch.use_deterministic_algorithms(True)
    try:
        check_call(compiled, program, *arguments)
    finally:
        torch.use_deterministic_algorithms(False)
    assert [kernel.runs for kernel in kernels(compiled) if kernel.program() == usual.program()] == [1]
    assert "aten::index_add" in {one.kind for one in report(compiled).interpreted}


def test_only_large_products_follow_tf32():
    program = lambda x, w: (x @ w).relu()  # noqa: E731
    small, large = ([torch.randn(size, size).to(DEVICE) for _ in range(2)] for size in (8, 512))
    compiled = script(program, tuple(small))
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        torch.testing.assert_close(compiled(*small).cpu(), program(*(one.cpu() for one in small)))
        torch.testing.assert_close(compiled(*large), program(*large), rtol=1e-4, atol=1e-3)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    assert [kernel.library_calls for kernel in kernels(compiled)] == [0, 1]


def test_autocast_on_the_gpu_leaves_the_cpu_its_kernels():
    program = lambda x: (x @ x).relu()  # noqa: E731
    x = torch.randn(8, 8).to(DEVICE)
    compiled = script(program, (x,))
    check_call(compiled, program, x)
    with torch.autocast(DEVICE.type, torch.float16):
        check_call(compiled, program, x)
        assert any("autocast is on" in reason for reason in reasons(compiled)) and kernel_runs(compiled) == 1
        check_call(compiled, program, x.cpu())
    assert runs_by_device(compiled) == {str(DEVICE): 1} | ({"cpu": 1} if has_llvm() else {})


@pytest.mark.parametrize("steps", [1, 20])
def test_kernels_are_built_in_the_background(steps):
    layers = nn.Sequential(*(layer for _ in range(steps) for layer in (nn.Softsign(), nn.Tanh())))
    x = pair()[0]
    compiled = script(layers, (x,), mode="background")
    check_call(compiled, layers, x)
    assert kernel_runs(compiled) == 0
    while is_compiling(compiled):
        time.sleep(0.02)
    check_call(compiled, layers, x)
    assert runs_by_device(compiled) == {str(DEVICE): 1}


def test_a_second_process_finds_the_kernel_on_disk(tmp_path):
    body = "print(compiled(x).sum().item(), [one.is_from_cache for one in kernels(compiled)])"
    assert [in_new_process(tmp_path, body) for _ in range(2)] == ["300.0 [False]\n", "300.0 [True]\n"]


def test_a_process_may_fork_and_end_while_a_kernel_is_built(tmp_path):
    body = """
        compiled(x)
        if (child := os.fork()) == 0:
            os._exit(int(compiled(torch.ones(2)).sum()))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        compiled(x.double())
    """
    assert in_new_process(tmp_path, body, RUSHLIGHT_NATIVE="background") == "6\n"


@pytest.mark.skipif(IS_EMULATED, reason="the emulated GPU needs no initialising")
def test_a_call_on_the_cpu_does_not_initialise_cuda(tmp_path):
    body = """
        import torch, rushlight
        def program(x, elsewhere: bool):
            y = torch.ones(2, device="cuda") if elsewhere else x
            return y * 2 + 1
        rushlight.script(program)(torch.ones(2), False)
        assert not torch.cuda.is_initialized() and not torch._C._cuda_hasPrimaryContext(0)
    """
    (tmp_path / "alone.py").write_text(textwrap.dedent(body))
    subprocess.run(
        [sys.executable, tmp_path / "alone.py"], env=os.environ | {"RUSHLIGHT_NATIVE": "always"}, check=True
    )
