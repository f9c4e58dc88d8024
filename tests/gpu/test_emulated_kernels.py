"""The emulator itself, with handwritten kernels: good ones, and some with each fault that it finds."""

import functools
import re

import pytest
import torch

from devices import DEVICE, needs_emulation
from gpu.emulation.direct import DriverError, cubin, launch, load, made_by
from gpu.emulation.library import uses_real_nvrtc
from gpu.emulation.records import ARCHITECTURES, counting, reset

pytestmark = [needs_emulation, pytest.mark.quick]

GOOD = {
    "scale": "if (i < n) y[i] = x[i] * (float)gain;",
    "total": """
        __shared__ float sums[16];
        float sum = i < n ? x[i] : 0;
        for (int step = 16; step > 0; step /= 2) sum += __shfl_sync(~0u, sum, t ^ step, 32);
        if (t % 32 == 0) sums[t / 32] = sum;
        __syncthreads();
        if (t < 16) atomicAdd(y, sums[t]);""",
    "groups": """
        __shared__ float row[512];
        const unsigned mask = 0xFu << (t & 28);
        row[t] = x[t];
        for (int turn = 0; turn <= t / 4 % 3; ++turn) __syncwarp(mask);
        y[t] = __shfl_sync(mask, row[t ^ 1], 2, 4);""",
    "agreeing": "__shared__ float one; one = x[3]; __syncwarp(); y[t] = one;",
    "turns": "y[(int)atomicAdd(x, 1.0f)] = i;",
    "unwritten": "__shared__ float row[512]; y[i] = row[t]; row[t] = 1;",
    "asserting": 'if (i == n) __assertfail("i != n", "model.py", 7, "forward", 1);',
}
SHARED = "__shared__ float row[512]; row[t] = x[t];"
BAD = {
    "no_barrier": (SHARED + "y[i] = row[511 - t];", "shared memory .* races"),
    "no_second_barrier": (SHARED + "__syncthreads(); y[i] = row[511 - t]; row[t] = 0;", "races with the"),
    "shuffle_for_barrier": (SHARED + "__shfl_sync(~0u, 0, 0); y[i] = row[t ^ 1];", "races with the write"),
    "narrow_barrier": (SHARED + "__syncwarp(3u << (t & 30)); y[i] = row[t ^ 2];", "races"),
    "blocks_collide": ("y[t] = i;", "global memory .* races with the write .* another block"),
    "plain_sum": ("if (t < 2 && i < 512) *y = t + x[1];", "races"),
    "reads_a_running_sum": ("atomicAdd(x, 1.0f); y[i] = *x;", "races"),
    "partial_barrier": ("if (t < 500) __syncthreads();", "only 500 threads reach the barrier"),
    "two_barriers": ("if (t < 32) __syncthreads();\nelse __syncthreads();", "others at that of line"),
    "partial_shuffle": ("if (t != 7) __shfl_sync(~0u, t, 0);", "never come"),
    "unlike_masks": ("__syncwarp(t % 32 < 16 ? ~0u : 0xFFFF00FFu);", "never come"),
    "outside_its_mask": ("__syncwarp(0xFFFF);", "not in its own mask"),
    "source_outside_the_mask": ("__shfl_sync(3u << (t & 30), t, 0, 32);", "not in its mask"),
    "past_the_end": ("y[i] = x[i + 1];", "read of 4 bytes .* outside"),
    "before_the_start": ("y[i - 1] = 0;", "write of 4 bytes .* outside"),
    "past_shared_memory": (SHARED + "row[n * 64] = 0;", "outside"),
    "misaligned": ("y[i] = *(double*)(x + 1);", "misaligned"),
}


def source_of(bodies):
    return "".join(
        f"""extern "C" __global__ void __launch_bounds__(512) {name}(float* __restrict__ x, float* y,
        long long n, double gain) {{ const int t = threadIdx.x, i = blockIdx.x * 512 + t; {body} }}\n"""
        for name, body in bodies.items()
    )


@functools.cache
def module():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_TEST_NVRTC", "off")
        return load(source_of(GOOD | {name: body for name, (body, _) in BAD.items()}))


def kernel(name):
    return made_by("cuModuleGetFunction", module(), name.encode())


def run(name, x, n=None):
    x, y = x.to(DEVICE), torch.zeros(len(x), device=DEVICE)
    launch(kernel(name), -(-len(x) // 512), x, y, len(x) if n is None else n, 0.5)
    return y.cpu()


def test_a_million_threads():
    x = torch.randn(1_000_001)
    assert run("scale", x).equal(x / 2)


def test_shuffles_barriers_and_atomics_make_a_sum():
    assert run("total", torch.arange(5000.0))[0] == 4999 * 2500


def test_the_groups_of_a_warp_go_their_own_ways():
    assert run("groups", torch.arange(512.0)).tolist() == [t | 3 for t in range(512)]


def test_threads_may_store_one_value_together():
    assert run("agreeing", torch.arange(512.0)).tolist() == [3] * 512


def test_threads_and_blocks_run_in_changing_orders():
    orders = [run("turns", torch.zeros(8 * 512)) for _ in range(4)]
    assert all(order.sort().values.equal(torch.arange(8 * 512.0)) for order in orders)
    assert len({tuple((order[:512] % 512).tolist()) for order in orders}) == 4
    assert len({tuple((order[::512] // 512).tolist()) for order in orders}) > 1


def test_new_memory_is_garbage():
    assert run("unwritten", torch.zeros(1024)).isnan().all()
    torch.ones(100, device=DEVICE)
    assert torch.empty(100, device=DEVICE).isnan().all()


def test_a_failed_assertion_fails_all_that_follows():
    with counting(alone=True) as counts:
        with pytest.raises(torch.AcceleratorError, match="device-side assert"):
            run("asserting", torch.zeros(1024), 600)
        with pytest.raises(DriverError, match="710"):
            kernel("scale")
        assert reset() == 710
    assert counts.assertions == [
        "asserting, block 1, thread 88: model.py:7: forward: Assertion `i != n` failed."
    ]
    assert run("scale", torch.ones(1)) == 0.5


@pytest.mark.parametrize("name", BAD)
def test_a_fault_is_found(name):
    with counting(alone=True) as counts:
        with pytest.raises(torch.AcceleratorError):
            run(name, torch.arange(1.0, 1025))
        reset()
    assert len(counts.mistakes) == 1 and re.search(BAD[name][1], counts.mistakes[0]), counts.mistakes


def test_memory_that_is_given_as_const_may_not_change():
    source = 'extern "C" __global__ void negate(const float* __restrict__ x, float* y) { *y = -*x; }'
    negate, x = made_by("cuModuleGetFunction", load(source), b"negate"), torch.ones(2, device=DEVICE)
    launch(negate, 1, x, x[1], threads=1)
    assert x.tolist() == [1, -1]
    with counting(alone=True) as counts:
        launch(negate, 1, x, x, threads=1)
        reset()
    assert "written through another" in counts.mistakes[0]


needs_nvrtc = pytest.mark.skipif(not uses_real_nvrtc(), reason="it needs the real NVRTC")


@needs_nvrtc
def test_registers_and_spills_are_read():
    values = range(160)
    crowded = "".join(f"float v{k} = ((volatile float*)x)[t + {k}];" for k in values)
    crowded += "__syncthreads();" + "".join(f"((volatile float*)y)[t + {k}] = v{k};" for k in values)
    with counting(alone=True) as counts:
        cubin(source_of({"total": GOOD["total"], "crowded": crowded}))
    used = {name: resources for (_, name), resources in counts.resources().items()}
    for architecture in ARCHITECTURES:
        total, crowded = used["total"][architecture], used["crowded"][architecture]
        assert (total.spilled, total.stack, total.shared) == (0, 0, 64) and 0 < total.registers < 32
        assert crowded.spilled > 0 and crowded.stack > 0


@needs_nvrtc
def test_what_only_the_host_can_compile_is_refused():
    with counting(alone=True) as counts, pytest.raises(DriverError):
        cubin(source_of({"large": "__shared__ float row[99999]; row[t] = *x; *y = row[n];"}))
    assert "NVRTC refuses" in counts.mistakes[0] and "399996 bytes smem" in counts.mistakes[0]
