"""The emulated streams, memory and graphs, and the rules of the double of the driver."""

import functools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from devices import DEVICE, needs_emulation
from gpu.emulation.direct import DriverError, capturing, cubin, launch, load, made_by
from gpu.emulation.records import counting, reset

pytestmark = [needs_emulation, pytest.mark.quick]

SOURCE = """extern "C" __global__ void __launch_bounds__(4) increment(float* x) { x[threadIdx.x] += 1; }"""


@functools.cache
def kernel():
    return made_by("cuModuleGetFunction", load(SOURCE), b"increment")


def increment(x, blocks=1, threads=4):
    launch(kernel(), blocks, x, threads=threads)
    return x


def zeros():
    return torch.zeros(4, device=DEVICE)


def mistake_of(action):
    kernel()
    with counting(alone=True) as counts:
        with pytest.raises((DriverError, torch.AcceleratorError)):
            action()
        reset()
    return counts.mistakes[0]


def test_work_on_another_stream_is_not_done_until_it_is_waited_for():
    x, side = zeros(), torch.Stream(DEVICE)
    with side:
        increment(x)
    assert x.tolist() == [0] * 4
    torch.accelerator.current_stream().wait_stream(side)
    assert x.tolist() == [1] * 4


def test_memory_that_is_freed_belongs_to_its_stream_at_once():
    side = torch.Stream(DEVICE)

    def use_on_the_side(*, recorded):
        x = zeros()
        with side:
            increment(x)
        if recorded:
            x.record_stream(side)
        del x
        side.synchronize()

    use_on_the_side(recorded=True)
    assert "outside" in mistake_of(lambda: use_on_the_side(recorded=False))
    assert len({increment(zeros()).data_ptr() for _ in range(3)}) == 1


def test_waits_operators_and_allocations_are_counted():
    x = increment(zeros())
    with counting() as counts:
        increment(x).view(2, 2).T.neg()
    assert (counts.launches, counts.waits, counts.allocations) == (1, 0, 1)
    assert counts.operators == {"aten::neg.out": 1}
    with counting() as counts:
        x[0].item(), x.cpu(), x.nonzero(), torch.accelerator.synchronize()
    assert counts.waits == 4


def test_a_graph_holds_kernels_and_operators():
    x, square = increment(zeros()), torch.ones(2, 2, device=DEVICE)
    with counting() as counts, capturing(torch.Stream(DEVICE)) as replay:
        y = increment(x.mul_(2)).view(2, 2).flip(0) @ square
    assert (counts.launches, counts.operators, x.tolist()) == (0, {}, [1] * 4)
    with counting() as counts:
        replay(), replay()
    assert (counts.launches, counts.replays, y.tolist()) == (2, 2, [[14, 14], [14, 14]])
    del square
    assert "aten::mm.out has a tensor outside" in mistake_of(lambda: (replay(), y.cpu()))


@pytest.mark.parametrize("action", [torch.Tensor.cpu, lambda x: x[0].item(), lambda x: load(SOURCE)])
def test_what_a_capture_forbids(action):
    def capture():
        with capturing(torch.Stream(DEVICE)):
            action(x)

    x = zeros()
    assert "while a stream is captured" in mistake_of(capture)


def test_the_limits_of_a_launch():
    assert "blocks >= 1" in mistake_of(lambda: increment(zeros(), blocks=0))
    assert "blocks >= 1" in mistake_of(lambda: increment(zeros(), blocks=2**31))
    assert "most_threads" in mistake_of(lambda: increment(zeros(), threads=5))
    assert "contains(function)" in mistake_of(lambda: launch(None, 1))


def test_a_kernel_needs_its_own_device():
    x = zeros()
    with ThreadPoolExecutor() as pool:
        assert "current_context() != nullptr" in mistake_of(lambda: pool.submit(increment, x).result())
    for elsewhere in (torch.zeros(4), torch.zeros(4, device="hostmem:1")):
        assert "outside" in mistake_of(lambda elsewhere=elsewhere: (increment(elsewhere), x.cpu()))
    with torch.accelerator.device_index(1):
        assert "function->context" in mistake_of(lambda: increment(x))
        assert "architecture" in mistake_of(lambda: made_by("cuModuleLoadData", cubin(SOURCE, "sm_90")))


def test_a_bad_index_in_an_operator_is_an_assertion():
    with pytest.raises(IndexError, match="Dimension"):
        zeros().gather(3, torch.tensor([0], device=DEVICE))
    with pytest.raises(torch.AcceleratorError, match="device-side assert"):
        zeros()[torch.tensor([4], device=DEVICE)]
    with pytest.raises(torch.AcceleratorError):
        zeros()
    assert reset() == 710


def test_products_may_be_wider_than_their_factors():
    a = torch.full((1, 1, 2), 1 + 2**-7, dtype=torch.bfloat16, device=DEVICE)
    want = 2 * (1 + 2**-7) ** 2
    assert torch.bmm(a, a.mT, torch.float32).item() == torch.mm(a[0], a[0].T, torch.float32).item() == want


def test_autocast_is_that_of_cuda():
    x = torch.ones(2, 2, device=DEVICE)
    with torch.autocast(DEVICE.type, torch.float16):
        y = x @ x
        results = [
            y,
            y.tanh(),
            y.exp(),
            y.sum(),
            y.softmax(0),
            y.atan2(y),
            y.atan2(x),
            x.double() @ x.double(),
        ]
    assert [one.itemsize for one in results] == [2, 2, 4, 4, 4, 2, 4, 8]
