"""The threads that share one call of a kernel."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

from machine_code import REPEATS, check, kernels


@pytest.fixture(autouse=True)
def restore_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 32, 3), nn.GroupNorm(4, 32), nn.Conv2d(32, 32, 3), nn.SiLU(), nn.Flatten(2)]
    module = nn.Sequential(*layers, nn.TransformerEncoderLayer(36 * 36, 4, 64, batch_first=True)).eval()
    x = torch.randn(2, 3, 40, 40)
    return check(module, (x,), freeze=True, rtol=1e-4, atol=1e-4), x


def test_a_call_enters_the_pool_once(network):
    compiled, x = network
    torch.set_num_threads(2)
    with torch.no_grad():
        for _ in range(REPEATS):
            compiled(x)
    assert [kernel.pool_entries for kernel in kernels(compiled) if kernel.has_fixed_sizes] == [1]


@torch.no_grad()
def test_results_do_not_depend_on_the_number_of_threads(network):
    compiled, x = network
    want = compiled(x)
    for threads in (1, 2, 3, 7, 1):
        torch.set_num_threads(threads)
        assert torch.equal(compiled(x), want)


def test_several_callers_have_teams_of_their_own(network):
    compiled, x = network
    call = torch.no_grad()(lambda scale: compiled(x * scale))
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(call, range(24)))
    assert all(torch.equal(one, call(scale)) for scale, one in enumerate(got))
