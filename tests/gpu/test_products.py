"""Large contractions, which go to libtorch."""

import pytest
import torch
import torch.nn.functional as F

from devices import DEVICE, needs_emulation
from gpu.emulation.records import counting
from machine_code import kernels, script


def on_device(*shapes, dtype=torch.float32):
    return tuple(torch.randn(shape).to(DEVICE, dtype) for shape in shapes)


@torch.no_grad()
def check_products(program, arguments, count=1, **tolerance):
    """Gives the compiled program."""
    compiled = script(program, arguments)
    want = program(*(one.cpu().double() for one in arguments))
    got = compiled(*arguments)
    torch.testing.assert_close(got.cpu().double(), want, **({"rtol": 1e-4, "atol": 2e-3} | tolerance))
    [kernel] = kernels(compiled)
    assert (kernel.runs, kernel.library_calls, kernel.waits) == (1, count, 0)
    return compiled


def heads(x):
    return x.unflatten(-1, (4, 64)).transpose(1, 2)


WITHOUT_COPIES = {
    "linear": (lambda x, w: F.linear(x, w).relu(), [(4, 64, 256), (384, 256)], {"aten::mm.out": 1}),
    "transposed": (lambda x, w: (x.T @ w).T.relu(), [(256, 192), (256, 320)], {"aten::mm.out": 1}),
    "sliced": (lambda x, w: (x[:, 3:259] @ w[1:]).relu(), [(192, 300), (257, 320)], {"aten::mm.out": 1}),
    "batched": (lambda x, w: (x @ w).relu(), [(3, 128, 160), (3, 160, 192)], {"aten::bmm.out": 1}),
    "heads": (lambda q, k: (heads(q) @ heads(k).mT).relu(), [(1, 192, 256)] * 2, {"aten::bmm.out": 1}),
    "batched heads": (
        lambda q, k: (heads(q) @ heads(k).mT).relu(),
        [(2, 192, 256)] * 2,
        {"aten::bmm.out": 2},
    ),
    "rows with gaps": (
        lambda x, w: (x[:, :100] @ w).relu(),
        [(3, 128, 256), (256, 192)],
        {"aten::bmm.out": 1},
    ),
}


@needs_emulation
@pytest.mark.parametrize("name", WITHOUT_COPIES)
def test_usual_products_copy_nothing(name):
    program, shapes, operators = WITHOUT_COPIES[name]
    arguments = on_device(*shapes)
    compiled = check_products(program, arguments)
    with torch.no_grad(), counting() as counts:
        compiled(*arguments)
    assert counts.operators == operators and counts.waits == 0


PRODUCTS = {
    "linear": WITHOUT_COPIES["linear"][:2],
    "many heads": (lambda q, k: (q.transpose(1, 2) @ k.permute(0, 2, 3, 1)).relu(), [(5, 96, 6, 64)] * 2),
    "two sums": (
        lambda a, b: torch.einsum("iajb,bkal->kijl", a, b).relu(),
        [(12, 16, 20, 16), (16, 14, 16, 18)],
    ),
    "reversed rows": (lambda x, w: (x.flip(0) @ w).relu(), [(192, 256), (256, 320)]),
    "reversed sum": (lambda x, w: (x @ w.flip(0, 1)).relu(), [(192, 256), (256, 320)]),
    "repeated": (lambda x, w: (x.expand(3, -1, -1) @ w).relu(), [(128, 160), (3, 160, 192)]),
    "convolution": (lambda x, w: F.conv2d(x, w, padding=1).relu(), [(2, 32, 24, 24), (48, 32, 3, 3)]),
    "strided": (
        lambda x, w: F.conv2d(x, w, None, (2, 1), 0, (1, 2)).relu(),
        [(2, 32, 40, 30), (48, 32, 3, 2)],
    ),
    "grouped": (lambda x, w: F.conv2d(x, w, groups=2).relu(), [(2, 64, 24, 24), (96, 32, 3, 3)]),
    "pointwise": (lambda x, w: F.conv2d(x, w, stride=2).relu(), [(2, 128, 40, 40), (192, 128, 1, 1)]),
    "one axis": (lambda x, w: F.conv1d(x, w).relu(), [(2, 64, 300), (96, 64, 5)]),
    "three axes": (lambda x, w: F.conv3d(x, w).relu(), [(1, 16, 12, 14, 16), (32, 16, 3, 2, 3)]),
    "reversed taps": (lambda x, w: F.conv2d(x.flip(2), w.flip(3)).relu(), [(2, 32, 24, 24), (48, 32, 3, 3)]),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_matches_eager(name):
    program, shapes = PRODUCTS[name]
    check_products(program, on_device(*shapes))


@pytest.mark.quick
def test_one_kernel_takes_fewer_rows_and_shorter_sums():
    program = lambda x, w: (x @ w).relu()  # noqa: E731
    compiled = check_products(program, on_device((256, 192), (192, 320)))
    for arguments in on_device((2, 192), (192, 320)), on_device((256, 2), (2, 3)):
        with torch.no_grad():
            torch.testing.assert_close(compiled(*arguments), program(*arguments), rtol=1e-4, atol=1e-3)
    assert [kernel.runs for kernel in kernels(compiled)] == [3]


def test_doubles_stay_doubles():
    program, shapes = PRODUCTS["linear"]
    check_products(program, on_device(*shapes, dtype=torch.float64), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["linear", "many heads", "convolution"])
def test_narrow_factors_are_summed_in_float32(name, dtype):
    product, shapes = PRODUCTS[name]
    arguments = tuple(100 * one for one in on_device(*shapes, dtype=dtype))
    # The sums are past the largest float16.
    with torch.no_grad():
        compiled = script(lambda a, b: product(a.float(), b.float()), arguments)
        want = product(*(one.cpu().double() for one in arguments))
        torch.testing.assert_close(compiled(*arguments).cpu().double(), want, rtol=1e-4, atol=5)
    assert [kernel.library_calls for kernel in kernels(compiled)] == [1]


@pytest.mark.parametrize("name", ["linear", "many heads"])
def test_gradients_match_eager(name):
    product, shapes = PRODUCTS[name]
    program = lambda x, w: (product(x.tanh(), w * 0.1).tanh() * 2 + 1).sin().exp()  # noqa: E731
    arguments = tuple(one.requires_grad_() for one in on_device(*shapes))
    compiled = script(program, arguments)
    got, want = (torch.autograd.grad(each(*arguments).sum(), arguments) for each in (compiled, program))
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-3)
    assert sum(one.library_calls for kernel in kernels(compiled) for one in (kernel, *kernel.backwards)) > 0
