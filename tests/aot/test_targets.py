"""The same cases on each target. Each library has several methods, since linking takes most of the time."""

import re
import subprocess

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import rushlight
from oracle import assert_same
from standalone import LibraryError, build, check, compare, llvm_tool, plain


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 32, 3, padding=1), nn.Conv2d(32, 32, 3, padding=1)
        self.norm, self.mix, self.head = nn.LayerNorm(32), nn.Linear(32, 96), nn.Linear(32, 10)

    def forward(self, image):
        features = self.second(self.first(image).relu())
        tokens = self.norm(F.max_pool2d(features, 4).flatten(2).transpose(1, 2))
        attended = F.scaled_dot_product_attention(*self.mix(tokens)[:, None].chunk(3, -1))
        return {"features": features, "chances": self.head(F.gelu(attended).mean(2)).softmax(-1)}


def test_a_network_and_values_that_winograd_would_spread(target, tmp_path):
    model, image = Network().eval(), torch.randn(1, 3, 24, 24)
    spoilt = image.clone()
    spoilt[0, 0, 5, 5] = torch.nan
    library = check(model, ["float32[1,3,24,24]"], [(image,), (spoilt,), (image,)], tmp_path, target=target)
    assert 0 < library.seen[1]["features"].isnan().float().mean() < 0.05
    assert library.description["weights_bytes"] < 1.1 * sum(4 * one.numel() for one in model.parameters())
    with library.start(threads=4) as running:
        assert_same(running(image), library.seen[0])
        assert (running.parallel_steps > 0) == (target != "wasm32")
        # The spoilt image takes two kernels, of which the first gives up.
        steps = []
        for given in (image, spoilt):
            before = running.parallel_steps
            running(given)
            steps.append(running.parallel_steps - before)
        assert target == "wasm32" or steps[1] > steps[0]
        assert running.allocations == 0
    assert_same(library.run_host(image, options=["--threads", 3, "--repeat", 3]), library.seen[0])


class Ledger(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.ones(2, 3))
        self.register_buffer("total", torch.zeros(3))
        self.calls = 0

    def forward(self, rows, pick: int, scale: float, flip: bool):
        self.calls += 1
        self.total += rows.sum(0)
        self.rows = torch.cat([self.rows, rows * scale])
        if scale < 0:
            raise ValueError("the scale is negative")
        return self.rows[pick], self.total.clone(), self.calls, 12 // (pick - 1), scale / 3, not flip

    @rushlight.export
    def positives(self, x):
        x.mul_(2)
        return x[:, x[0] > 0], None, "text"

    @rushlight.export
    def noise(self, x):
        return x + torch.rand(700)[-3:]


LEDGER = {
    "forward": ["float32[n<=4,3]", "int", "float", "bool"],
    "positives": ["float64[2,m]"],
    "noise": ["float32[3]"],
}


@pytest.fixture(scope="module")
def ledger(target, tmp_path_factory):
    compiled = rushlight.script(Ledger(), (torch.ones(2, 3), 0, 1.0, True))
    return build(compiled, LEDGER, tmp_path_factory.mktemp("ledger"), target=target, weights="outside")


def test_a_state_that_grows(ledger):
    calls = [(torch.randn(n, 3), -1, 0.5, n > 2) for n in (3, 1, 0, 4, 4, 2)]
    with ledger.start() as model:
        first = compare(model, Ledger(), calls)
        model.reset()
        assert_same(model(*calls[0]), first[0])
    assert not ledger.is_bounded


def test_a_call_that_fails_leaves_the_state(ledger):
    rows, eager = torch.randn(2, 3), Ledger()
    failures = [
        ((rows, 99, 1.0, True), "BAD_INDEX", r"test_targets.py:\d+"),
        ((rows, 0, -1.0, True), "RAISED", "the scale is negative"),
        ((rows, 1, 1.0, True), "DIVISION_BY_ZERO", r"test_targets.py:\d+"),
        ((torch.ones(5, 3), 0, 1.0, True), "PAST_BOUND", "size n of argument 'rows' is past its bound of 4"),
    ]
    with ledger.start() as model:
        for arguments, status, message in failures:
            with pytest.raises(LibraryError, match=f"(?s){status}: .*{message}"):
                model(*arguments)
            compare(model, eager, [(rows, -1, 2.0, False)])


def test_results_whose_sizes_depend_on_the_data(ledger):
    calls = [(torch.randn(2, m, dtype=torch.float64),) for m in (9, 1, 0, 40)]
    with ledger.start() as model:
        compare(model, Ledger().positives, [*calls, (-torch.ones(2, 3).double(),)], method="positives")


@pytest.mark.parametrize("seed", [None, 0, 2**40 + 7])
def test_random_numbers_follow_the_seed(ledger, seed):
    x = torch.zeros(3)
    with ledger.start() as model:
        if seed is not None:
            model.seed(seed)
        torch.manual_seed(torch.Generator().initial_seed() if seed is None else seed)
        for _ in range(3):
            assert torch.equal(model.call("noise", x), Ledger().noise(x))


def test_the_host_repeats_over_one_state(ledger):
    arguments, eager = (torch.randn(3, 3), -2, 0.25, True), Ledger()
    wanted = [plain(eager(*arguments)) for _ in range(3)][-1]
    assert_same(ledger.run_host(*arguments, options=["--repeat", 3]), wanted)
    torch.manual_seed(5)
    wanted = eager.noise(torch.ones(3))
    assert_same(ledger.run_host(torch.ones(3), options=["--method", "noise", "--seed", 5]), wanted)


def test_weights_outside_are_checked(ledger):
    weights = (ledger.folder / "net.weights").read_bytes()
    with ledger.start(loads_weights=False) as model:
        for given, problem in [
            (b"", "not the weights"),
            (bytes(len(weights)), "not the weights"),
            (weights[:-8], "cut short"),
            (weights[:-1] + b"\x80", "damaged"),
        ]:
            with pytest.raises(LibraryError, match=f"MISUSE: .*{problem}"):
                model.use_weights(given)
        with pytest.raises(LibraryError, match="MISUSE: .*has not been given"):
            model.call("noise", torch.ones(3))
        model.use_weights(weights)
        assert model.call("noise", torch.ones(3)).shape == (3,)


def symbols_of(library):
    listing = subprocess.check_output([llvm_tool("llvm-nm"), "--extern-only", library.archive], text=True)
    found = [(kind, name.lstrip("_")) for kind, name in re.findall(r"(?m) (\w) (\S+)$", listing)]
    defined = {name for kind, name in found if kind != "U"}
    return defined, {name for kind, name in found} - defined


#: WebAssembly's linker defines the last two.
C_LIBRARY = {
    "malloc",
    "free",
    "memcpy",
    "memmove",
    "memset",
    "bzero",
    "stack_pointer",
    "indirect_function_table",
}


def test_it_exports_its_prefix_and_needs_only_the_c_library(ledger):
    defined, needed = symbols_of(ledger)
    assert {"net_forward", "net_noise"} < defined
    assert [name for name in defined if not name.startswith("net_")] == []
    assert needed <= C_LIBRARY


def test_the_objects_for_macos_link(tmp_path):
    """Nothing here can run them."""
    example = (torch.ones(2, 3), 0, 1.0, True)
    library = build(Ledger(), LEDGER, tmp_path, example=example, target="aarch64-macos")
    defined, needed = symbols_of(library)
    assert all(name.startswith("net_") for name in defined) and needed <= C_LIBRARY
    (tmp_path / "user.c").write_text(
        '#include "net.h"\nint go(net_context* c, float* x) { return net_noise(c, x, 0); }\n'
    )
    compiler = [
        llvm_tool("clang"),
        "--target=arm64-apple-macos11",
        "-ffreestanding",
        "-nostdlibinc",
        "-Werror",
    ]
    subprocess.run([*compiler, "-c", "user.c"], cwd=tmp_path, check=True)
    linker = [llvm_tool("ld64.lld"), "-arch", "arm64", "-platform_version", "macos", "11", "11", "-dylib"]
    linker += ["-fatal_warnings", *(word for name in needed for word in ("-U", f"_{name}"))]
    subprocess.run(
        [*linker, "-fixup_chains", "user.o", "libnet.a", "-o", "user.dylib"], cwd=tmp_path, check=True
    )
    assert "T _net_noise" in subprocess.check_output(
        [llvm_tool("llvm-nm"), tmp_path / "user.dylib"], text=True
    )
