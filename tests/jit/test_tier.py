"""Modes, guards, variants, effects and the compiler's thread."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad

import rushlight
from machine_code import (
    assert_wholly_native,
    backward_runs,
    check,
    compare,
    is_compiling,
    kernel_runs,
    kernels,
    reasons,
    script,
)


def gate(x, y):
    return torch.tanh(x * 2 + y)


def pair(*shape, **options):
    return torch.randn(shape, **options), torch.randn(shape, **options)


def test_off_interprets_everything():
    compiled = script(gate, pair(3), mode="off")
    compare(compiled, gate, pair(3))
    assert "Everything is interpreted: RUSHLIGHT_NATIVE is off" in rushlight.explain(compiled)


@pytest.mark.parametrize("setting", [{"mode": "sometimes"}, {"vectors": "sse"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=r"RUSHLIGHT_\w+ is '(sometimes|sse)', but must be '"):
        script(gate, pair(3), **setting)


def test_background_interprets_first_and_then_swaps_in():
    def program(x, y):
        return (x * 0.123 + y).erf().softmax(0)

    compiled = script(program, pair(3), mode="background")
    compare(compiled, program, pair(3), repeats=1)
    assert kernel_runs(compiled) == 0
    while is_compiling(compiled):
        time.sleep(0.01)
    compare(compiled, program, pair(3), repeats=1)
    assert kernel_runs(compiled) == 1


def test_the_first_call_of_a_long_method_gets_kernels_for_its_loop():
    def program(x, turns):
        for scale in (1, 2, 3, 4, 5, 6):
            x = (x * scale + 1).tanh()
        for _ in range(turns):
            x = (x * 0.5 + len(str(x.shape))).tanh()
        return x

    def has_run_kernels(turns):
        compiled = script(program, (torch.ones(3), 2), mode="background")
        compiled(torch.ones(3), turns)
        return kernel_runs(compiled) > 0

    assert any(map(has_run_kernels, (10**4, 10**5, 10**6)))


def test_a_turn_that_is_interpreted_hides_no_branch_from_the_next():
    def program(x, names):
        for name in names:
            x = x + 1 if name.upper() == "A" else (x * 2).tanh()
        return x

    arguments = (torch.ones(3), ["a", "b", "a", "b"])
    compiled = script(program, arguments)
    compare(compiled, program, arguments, repeats=1)
    assert kernel_runs(compiled) == 2, rushlight.explain(compiled)


def test_new_sizes_run_the_general_kernel_and_at_most_four_get_their_own():
    compiled = check(gate, *[pair(n, n + 3) for n in range(2, 12)])
    assert [kernel.has_fixed_sizes for kernel in kernels(compiled)] == [False, True, True, True, True]


def test_each_sort_of_call_gets_a_variant_until_there_are_too_many():
    x, y = pair(4, 4)
    calls = [
        (x, y),
        (x.double(), y),
        (x.T, y),
        (x[:1], y),
        (x, y[0]),
        (x[:, ::2], y[:, :2]),
        (x.long(), y),
        (x, 2),
    ]
    compiled = script(gate, (x, y))
    for arguments in calls[:-1]:
        compare(compiled, gate, arguments, repeats=1)
    assert_wholly_native(compiled, 7)
    for rank in range(3, 8):
        compare(compiled, gate, pair(*[2] * rank), repeats=1)
    assert "it is called in too many different ways" in reasons(compiled)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (tuple(x.to(torch.uint16) for x in pair(3)), "its dtype has no machine code"),
        (pair(0, 2), "a tensor is empty"),
        ((torch.randn(3), torch.randn(4)), "eager raises an error here"),
        ((torch._neg_view(torch.randn(3)), torch.randn(3)), None),
    ],
)
def test_other_calls_are_interpreted(arguments, reason):
    compiled = check(gate, pair(3))
    if reason is None:
        torch.testing.assert_close(compiled(*arguments), gate(*arguments))
    else:
        compare(compiled, gate, arguments)
    assert reason is None or any(reason in one or "too little to fuse" in one for one in reasons(compiled))


def test_gradients_still_flow():
    compiled = check(gate, pair(3))
    x, y = pair(3, requires_grad=True)
    torch.testing.assert_close(*(torch.autograd.grad(f(x, y).sum(), [x, y]) for f in (compiled, gate)))
    assert backward_runs(compiled) == 1
    before = kernel_runs(compiled)
    with torch.no_grad():
        assert not compiled(x, y).requires_grad
    assert kernel_runs(compiled) == before + 1


def test_forward_gradients_vmap_and_autocast_are_respected():
    def program(x, y):
        return (x @ y).tanh()

    x, y = pair(3, 3)
    compiled = check(program, (x, y))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, y)
        torch.testing.assert_close(*(forward_ad.unpack_dual(f(dual, y)).tangent for f in (compiled, program)))
    torch.testing.assert_close(*(torch.vmap(f, (0, None))(x, y) for f in (compiled, program)))
    with torch.autocast("cpu"):
        assert compiled(x, y).dtype == torch.bfloat16
    assert "autocast is on" in reasons(compiled)


def test_inference_mode_and_the_default_dtype():
    def program(n):
        return n * 0.5 + 1

    compiled = check(program, (torch.arange(4),))
    with torch.inference_mode():
        assert compiled(torch.arange(4)).is_inference()
    torch.set_default_dtype(torch.float64)
    try:
        assert compiled(torch.arange(4)).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert_wholly_native(compiled, 7)


def test_outputs_alias_as_in_eager():
    def program(x, y):
        z = x + y
        return x, z, z, z[1], z.T, x[:, 1:], y.detach(), (z * 2).view(-1), [z]

    check(program, pair(3, 4))


def test_writes_to_inputs():
    def program(x, y):
        old = x * 1
        x.mul_(2).add_(y)
        y[1:3] = old[:2]
        y[0] += x.sum(0)
        return x, old

    compiled = check(program, pair(4, 5), (torch.randn(5, 4).T, torch.randn(4, 10)[:, ::2]))
    x, y = pair(4, 5)
    compiled(x, y)
    assert x._version > 0 and y._version > 0
    shared = torch.randn(5, 5)
    compare(compiled, program, (x, x))
    compare(compiled, program, (shared[:4], shared[1:]))


def test_a_write_that_overlaps_its_source_raises_as_in_eager():
    def program(x):
        y = x * 2
        y[1:] += y[:-1]
        return y

    compare(script(program, (torch.randn(1),)), program, (torch.randn(9),))


def test_without_the_plugin_all_is_interpreted(tmp_path):
    maps = Path("/proc/self/maps").read_text().split()
    library = shutil.copy(next(word for word in maps if word.endswith("/librushlight.so")), tmp_path)
    body = f"""
        import ctypes, torch
        ctypes.CDLL({library!r})
        import rushlight
        def gate(x):
            return x * 2 + 1
        compiled = rushlight.script(gate, torch.ones(2))
        print(compiled(torch.ones(2)), rushlight.explain(compiled))
    """
    (tmp_path / "alone.py").write_text(textwrap.dedent(body))
    environment = os.environ | {"RUSHLIGHT_NATIVE": "always"}
    result = subprocess.run(
        [sys.executable, tmp_path / "alone.py"], env=environment, capture_output=True, text=True
    )
    assert "tensor([3., 3.])" in result.stdout, result.stderr
    assert "Everything is interpreted: the code generator" in result.stdout


def test_explain_shows_lines_operators_and_reasons():
    def program(x):
        y = torch.relu(x + 1)
        return torch.special.bessel_j0(y) * 2

    text = rushlight.explain(check(program, (torch.randn(4),), whole=False))
    line = program.__code__.co_firstlineno
    assert f"test_tier.py:{line + 1}: aten::add, aten::relu" in text
    assert f"test_tier.py:{line + 2}: aten::special_bessel_j0: it has no decomposition" in text
    assert "mul: there is too little to fuse it with" in text
