"""Regions that replay as CUDA graphs."""

import gc

import pytest
import torch
import torch.nn.functional as F

import rushlight
from devices import DEVICE, IS_EMULATED, needs_emulation
from gpu.emulation.direct import capturing
from gpu.emulation.records import counting
from machine_code import kernels, script

#: Enough for a kernel for fixed sizes, and then for its graphs.
CALLS = 12


@pytest.fixture(autouse=True)
def _no_grad():
    with torch.no_grad():
        yield


def normalise(x):
    """Each sum is a launch of its own."""
    x = x - x.mean(0)
    x = x / x.square().sum(1, keepdim=True).sqrt()
    return x - x.amax(0)


def perceptron(x, first, second):
    return ((x @ first).tanh() @ second).tanh()


def network(x, first, second):
    return F.conv2d(F.conv2d(x, first).tanh(), second).tanh()


SHAPES = {
    normalise: [(300, 400)],
    perceptron: [(192, 256), (256, 256), (256, 256)],
    network: [(2, 32, 24, 24), (48, 32, 3, 3), (48, 48, 3, 3)],
}


def arguments_for(program):
    return tuple(0.1 * torch.randn(shape, device=DEVICE) for shape in SHAPES[program])


def replays(compiled):
    return sum(kernel.replays for kernel in kernels(compiled))


def check_call(compiled, program, arguments):
    torch.testing.assert_close(
        compiled(*arguments).cpu(), program(*(one.cpu() for one in arguments)), rtol=1e-4, atol=1e-4
    )


def replaying(program):
    arguments = arguments_for(program)
    compiled = script(program, arguments)
    for _ in range(CALLS):
        compiled(*arguments)
    assert replays(compiled) > 0, rushlight.explain(compiled)
    return compiled, arguments


@pytest.mark.parametrize("program", [normalise, pytest.param(perceptron, marks=pytest.mark.quick), network])
def test_a_replay_reads_what_its_inputs_hold_now(program):
    compiled, arguments = replaying(program)
    before = replays(compiled)
    for _ in range(3):
        for one in arguments:
            one.copy_(0.1 * torch.randn(one.shape))
        check_call(compiled, program, arguments)
    assert replays(compiled) > before
    assert "as a CUDA graph" in rushlight.explain(compiled)


def test_results_that_are_kept_are_not_overwritten():
    compiled, (x,) = replaying(normalise)
    results = []
    for _ in range(4):
        x.copy_(torch.randn(x.shape))
        results.append((compiled(x), normalise(x.cpu())))
    for got, want in results:
        torch.testing.assert_close(got.cpu(), want)


def test_inputs_at_other_addresses_get_graphs_of_their_own():
    compiled, _ = replaying(perceptron)
    calls = [arguments_for(perceptron) for _ in range(2)]
    before = replays(compiled)
    for arguments in 4 * calls:
        check_call(compiled, perceptron, arguments)
    assert replays(compiled) > before


def test_a_number_is_not_baked_in():
    program = lambda x, scale: normalise(x) * scale  # noqa: E731
    (x,) = arguments_for(normalise)
    compiled = script(program, (x, 2.0))
    for scale in [2.0] * CALLS + [3.0, 2.0]:
        torch.testing.assert_close(compiled(x, scale).cpu(), program(x.cpu(), scale))
    assert replays(compiled) > 0


@needs_emulation
def test_steps_that_keep_changing_are_not_captured_for_ever():
    program = lambda x, w, scale: perceptron(x, w, w) * scale  # noqa: E731
    x, w, _ = arguments_for(perceptron)
    compiled = script(program, (x, w, 0.0))
    with counting() as counts:
        for scale in range(24):
            compiled(x, w, float(scale))
            compiled(x, w, float(scale))
    assert 0 < counts.captures <= 8


def test_a_graph_is_for_one_stream():
    compiled, arguments = replaying(perceptron)
    torch.accelerator.synchronize()
    before = replays(compiled)
    with torch.Stream(DEVICE):
        check_call(compiled, perceptron, arguments)
        assert replays(compiled) == before
        for _ in range(4):
            check_call(compiled, perceptron, arguments)
    assert replays(compiled) > before


def test_a_graph_is_for_one_setting_of_tf32():
    torch.backends.cuda.matmul.allow_tf32 = False
    compiled, arguments = replaying(perceptron)
    before = replays(compiled)
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        compiled(*arguments)
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    assert replays(compiled) == before
    compiled(*arguments)
    assert replays(compiled) == before + 1


def test_a_graph_outlives_torchs_caches_and_its_program_may_go_while_it_runs():
    compiled, arguments = replaying(perceptron)
    if not IS_EMULATED:
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
    for _ in range(4):
        compiled(*arguments)
    got = compiled(*arguments)
    del compiled
    gc.collect()
    torch.testing.assert_close(got, perceptron(*arguments), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("program", "waits"), [(lambda x: x * 2 + 1, 0), (lambda x: normalise(x).sum().item(), 1)]
)
def test_one_launch_or_a_wait_makes_no_graph(program, waits):
    arguments = arguments_for(normalise)
    compiled = script(program, arguments)
    for _ in range(CALLS):
        compiled(*arguments)
    [fixed] = [kernel for kernel in kernels(compiled) if kernel.has_fixed_sizes]
    assert fixed.runs > 4 and (fixed.waits, fixed.replays) == (waits, 0)
    assert fixed.launches >= 3 if waits else fixed.launches == 1


def test_graphs_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_CUDA_GRAPHS", "off")
    arguments = arguments_for(perceptron)
    compiled = script(perceptron, arguments)
    for _ in range(CALLS):
        compiled(*arguments)
    assert replays(compiled) == 0 and sum(kernel.runs for kernel in kernels(compiled)) == CALLS


@pytest.mark.parametrize("program", [normalise, perceptron])
def test_a_call_goes_into_the_users_own_graph(program):
    compiled, arguments = replaying(program)
    torch.accelerator.synchronize()
    before = replays(compiled)
    if IS_EMULATED:
        with capturing(torch.Stream(DEVICE)) as replay:
            results = [compiled(*arguments) for _ in range(2)]
    else:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            results = [compiled(*arguments) for _ in range(2)]
        replay = graph.replay
    arguments[0].copy_(0.1 * torch.randn(arguments[0].shape))
    replay()
    for result in results:
        torch.testing.assert_close(result, program(*arguments), rtol=1e-4, atol=1e-4)
    assert replays(compiled) == before
