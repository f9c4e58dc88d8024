"""Shapes that take the loop nests, threads, products and the memory plan down each of their paths."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from machine_code import VECTORS, check, kernels

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@pytest.mark.parametrize("shape", [(700, 1000), (3, 200_000), (200_000, 3), (2, 5, 300, 301)])
def test_large_tensors_are_shared_among_threads(shape):
    def program(x, bias):
        y = torch.tanh(x + bias)
        return y, y * 2, y.mean(0), y.mean(-1), y.amax(), y.mean()

    check(program, (torch.randn(shape), torch.randn(shape[-1])), **CLOSE)


def test_long_sums_keep_their_accuracy():
    x = torch.rand(3_000_000) + 1000
    compiled = check(lambda x: (x.sum(), x.view(-1, 2).sum(0), x.view(2, -1).sum(1)), (x,), rtol=1e-5, atol=0)
    torch.testing.assert_close(compiled(x)[0].double(), x.double().sum(), rtol=1e-7, atol=0)


@pytest.mark.parametrize("vectors", VECTORS)
def test_rows_pass_through_norms_and_softmax_together(vectors):
    def program(x, residual, weight):
        y = x + residual
        return y, F.layer_norm(y, weight.shape, weight).softmax(-1)

    calls = [
        (torch.randn(shape), torch.randn(shape), torch.randn(shape[-1]))
        for shape in ((8, 90, 200), (3, 5, 5000))
    ]
    check(program, *calls, vectors=vectors, **CLOSE)


def test_channels_last_stays_so():
    x = torch.randn(2, 19, 6, 5).contiguous(memory_format=torch.channels_last)
    check(
        lambda x, s: (F.silu(x * s[:, None, None]), torch.cat([x, x + 1], 1), x.mean((2, 3))),
        (x, torch.randn(19)),
    )


SIZES = [(1, 128, 256), (3, 4, 4), (2, 33, 7), (7, 5, 100), (50, 70, 130), (13, 300, 1), (100, 1, 9)]


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize(("rows", "terms", "columns"), SIZES)
def test_products(rows, terms, columns, vectors):
    def program(x, w, batch):
        return x @ w, F.linear(x, w.T.contiguous()), batch @ w, batch @ batch.mT, x.double() @ w.double()

    arguments = torch.randn(rows, terms), torch.randn(terms, columns), torch.randn(2, rows, terms)
    check(program, arguments, vectors=vectors, **CLOSE)


def test_frozen_weights_are_packed_ahead():
    model = nn.Sequential(nn.Linear(70, 130), nn.GELU(), nn.Linear(130, 9)).eval()
    compiled = check(model, (torch.randn(1, 70),), (torch.randn(2, 20, 70),), freeze=True, **CLOSE)
    assert any(kernel.packed_weights == 2 for kernel in kernels(compiled))


def test_a_slice_read_before_an_update_keeps_its_old_values():
    def program(x):
        x = x.clone()
        for i in range(1, x.shape[0]):
            old = x[i] * 2
            x[i] = x[i - 1].flip(0) + 1
            x[0] += old
        return x

    check(program, (torch.randn(6, 40),))


def test_values_that_trade_places_between_turns():
    def program(a, b, c, n: int):
        a, b, c = a + 0, b + 0, c + 0
        for _ in range(n):
            a, b, c = b, c, a
        return a * 1, b * 2, c * 3

    check(program, *[(torch.randn(700), torch.randn(700), torch.randn(700), n) for n in (0, 1, 5)])


def test_buffers_are_reused_only_once_they_are_dead():
    def program(x, n: int):
        kept = x.cumsum(0)
        for _ in range(n):
            x = (x.cumsum(1) / 50).sin().cumsum(0) / 50 + kept.T.cumsum(1) / 50
        return x.cumsum(1) + kept

    check(program, (torch.randn(40, 40).double(), 3))


def test_a_large_right_operand_is_packed_by_rows():
    calls = [(torch.randn(rows, 300), torch.randn(300, columns)) for rows, columns in ((50, 333), (7, 70))]
    check(lambda a, b: (a @ b).relu(), *calls, rtol=1e-4, atol=1e-3)


def test_sizes_and_offsets_that_come_from_tensors():
    def program(x, length, flags):
        start = flags.sum().item()
        return x.narrow(0, 1, length.item()).sum(), x[start : start + 2].exp(), x[length.item()] * 2

    flags = torch.tensor([1, 0, 1, 1, 0, 0])
    check(
        program, (torch.randn(9), torch.tensor(3), flags), (torch.randn(12), torch.tensor(7), 1 - flags[1:])
    )
