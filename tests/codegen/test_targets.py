"""Code for each target gives the same answers, whatever its processor would do by itself."""

import math
import re
import subprocess

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from codegen.functions import BINARY, UNITS_IN_LAST_PLACE, exact_cases, samples, worst_error
from standalone import HOST, TARGETS, build, check, compare, llvm_tool

DTYPES = {"float32": torch.float32, "float64": torch.float64}
FUNCTIONS = [(getattr(torch, name), name in BINARY) for name in UNITS_IN_LAST_PLACE]
OTHER_TARGETS = [target for target in TARGETS if target != HOST]


def all_functions(x, y):
    return [function(x, y) if is_binary else function(x) for function, is_binary in FUNCTIONS]


def widths_of(target):
    return [128, 256, 512] if target.startswith("x86_64") else [0]


def needed_by(library):
    listing = subprocess.check_output([llvm_tool("llvm-nm"), "--undefined-only", library.archive], text=True)
    return {name.lstrip("_") for name in re.findall(r" U (\S+)", listing)}


# test_maths.py has the host's, by way of the JIT.
@pytest.mark.parametrize("target", OTHER_TARGETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_error_bounds(dtype, target, tmp_path):
    x = torch.ones(9, dtype=DTYPES[dtype])
    library = build(all_functions, [f"{dtype}[n]"] * 2, tmp_path, example=(x, x + 1), target=target)
    places = {name: place for place, name in enumerate(UNITS_IN_LAST_PLACE)}
    with library.start() as model:
        for bits in widths_of(target):
            model.configure(1, bits)
            for names in BINARY, places.keys() - BINARY:
                operands = samples(min(names), x.dtype, 1000)
                results = model(operands[0], operands[-1])
                for name in names:
                    assert worst_error(name, operands, results[places[name]]) <= UNITS_IN_LAST_PLACE[name], (
                        name
                    )
            for name, (*operands, want) in exact_cases(x.dtype).items():
                assert torch.equal(model(operands[0], operands[-1])[places[name]], want), name


@pytest.mark.parametrize("target", TARGETS)
def test_functions_of_python_floats(target, tmp_path):
    def program(x, angle: float):
        return (
            x + 1,
            math.sin(angle),
            math.cos(angle),
            math.log10(angle),
            angle**0.3,
            angle % 0.7,
            round(angle % 9),
        )

    library = build(program, ["float32[1]", "float"], tmp_path, example=(torch.ones(1), 1.0), target=target)
    with library.start() as model:
        for angle in math.pi, 2.5, 1000.0, 1e15, 1e22:
            assert model(torch.ones(1), angle)[1:] == pytest.approx(program(0, angle)[1:], rel=1e-15, abs=0)


def edge_cases(x, y, a, b):
    """Of float64s and int64s."""
    results = [
        a.float(),
        a.double(),
        a.bfloat16(),
        a.half(),
        a.int(),
        a.byte(),
        a.int().float(),
        a.byte().float(),
        a.char().half(),
        a.short().bfloat16(),
        a.char() + a.byte(),
    ]
    for p, q in (x, y), (x.float(), y.float()), (x.bfloat16(), y.bfloat16()), (x.half(), y.half()):
        results += [p, p.long(), p.int(), p.bool(), torch.maximum(p, q), torch.minimum(p, q), p < q, p != q]
        results += [p.short(), p.char(), p.byte(), p.half(), p.bfloat16(), p * q]
    for p, q in (
        (a, b),
        (a.int(), b.int()),
        (a.short(), b.short()),
        (a.char(), b.char()),
        (a.byte(), b.byte()),
    ):
        divisor = torch.where((q == 0) | (q.long() == -1), 1, q)
        results += [p << q, p >> q, p * q, p.abs(), p // divisor, p % divisor, torch.maximum(p, q), p < q]
    # The product is rounded before it is added, even where there is an instruction for both.
    return [*results, x * y + x]


def edge_operands():
    reals = [0, 1e-310, 1e-40, 0.5, 1.00390625, 1.01171875, 255.9, 256, 2.0**31 - 0.5, 2.0**31, 2.0**32 + 512]
    reals += [2.0**63, 2.0**64, 3.4e38, 1e300, math.inf, math.nan]
    # By way of a float, these would be rounded twice.
    reals += [1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 65520 - 2**-20, 2**-25 + 2**-60, 2**-134 + 2**-170]
    # The first two of the large ones round wrongly if they go by way of a double.
    wholes = [0, 1, 7, 8, 15, 16, 31, 32, 63, 64, 128, 255, 2**15, 65520, 2**24 + 1, 2**31, 2**53 + 1]
    wholes += [2**60 + 2**36 + 1, 2**60 + 3 * 2**36 - 1, 2**60 + 2**36, 2**63 - 1]
    x = torch.tensor([sign * one for one in reals for sign in (1.0, -1.0)], dtype=torch.float64)
    a = torch.tensor([-(2**63), -(2**31) - 1, *(sign * one for one in wholes for sign in (1, -1))])
    return (*torch.cartesian_prod(x, x).T.contiguous(), *torch.cartesian_prod(a, a).T.contiguous())


EDGE_FORMS = ["float64[n]", "float64[n]", "int64[n]", "int64[n]"]


@pytest.mark.parametrize("target", TARGETS)
def test_casts_shifts_and_quotients_are_eagers_on_x86(target, tmp_path):
    operands = edge_operands()
    library = build(edge_cases, EDGE_FORMS, tmp_path, example=operands, target=target)
    with library.start() as model:
        for bits in widths_of(target):
            model.configure(1, bits)
            torch.testing.assert_close(
                model(*operands), edge_cases(*operands), rtol=0, atol=0, equal_nan=True
            )


def conversions(x, narrow):
    return x.to(narrow.dtype), x.to(narrow.dtype).float(), narrow.float(), narrow.flip(0)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_float_of_16_bits_and_the_floats_half_way_between(dtype, target, tmp_path):
    every = torch.arange(-(2**15), 2**15).short().view(getattr(torch, dtype))
    ties = (every.double() / 2 + every.roll(1).double() / 2).float()
    x = torch.cat([every.float(), ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0)])
    library = build(conversions, ["float32[n]", f"{dtype}[m]"], tmp_path, example=(x, every), target=target)
    with library.start() as model:
        for bits in widths_of(target):
            model.configure(1, bits)
            for got, want in zip(model(x, every), conversions(x, every), strict=True):
                assert got.isnan().equal(want.isnan())
                assert got.nan_to_num().view(torch.uint8).equal(want.nan_to_num().view(torch.uint8))
                assert got.isinf().equal(want.isinf())


def tails(x, index):
    return (
        x[:, 0] * 2,
        (x > 0).T.contiguous(),
        x.bfloat16() + 1,
        x.half()[:, 1] + 1,
        (x * 9).char().T.contiguous(),
        x[index, 1],
        x.cumsum(0),
        x.T @ x,
        x @ x.T,
    )


@pytest.mark.parametrize("target", TARGETS)
def test_every_length_of_a_last_vector(target, tmp_path):
    calls = [(torch.randn(n, 7), torch.randint(n, (n,))) for n in (*range(2, 20), 1, 31, 33, 67)]
    check(tails, ["float32[n,7]", "int64[n]"], calls, tmp_path, target=target)


class Ragged(nn.Module):
    """Its widths fill neither a panel nor a tile."""

    def __init__(self):
        super().__init__()
        self.wide, self.deep = nn.Conv2d(32, 48, 3, padding=1), nn.Conv2d(48, 48, 3, groups=48)
        self.grouped, self.long = nn.Conv2d(48, 24, 1, groups=2), nn.Linear(1296, 90)
        self.last = nn.Linear(90, 13)

    def forward(self, image):
        rows = self.grouped(self.deep(self.wide(image))).reshape(-1, 1296)
        return self.last(F.relu(self.long(rows)).mean(0))


@pytest.mark.parametrize("target", TARGETS)
def test_one_copy_of_the_weights_serves_every_processor(target, tmp_path):
    model = Ragged().eval()
    library = check(model, ["float32[2,32,20,20]"], [(torch.randn(2, 32, 20, 20),)], tmp_path, target=target)
    assert library.description["weights_bytes"] < 1.07 * sum(4 * one.numel() for one in model.parameters())


def everything(x, y, a, b, count: int):
    return all_functions(x.float(), y.float()), all_functions(x, y), edge_cases(x, y, a, b), count * count


@pytest.mark.parametrize("target", [*OTHER_TARGETS, "aarch64-macos"])
def test_nothing_needs_a_compilers_support_library(target, tmp_path):
    library = build(everything, [*EDGE_FORMS, "int"], tmp_path, example=(*edge_operands(), 3), target=target)
    of_linker = {"stack_pointer", "indirect_function_table", "net_rushlight_weights"}
    of_lone_doubles = {name for name, bound in UNITS_IN_LAST_PLACE.items() if bound > 0}
    of_memory = {"malloc", "free", "memcpy", "memmove", "memset", "bzero"}
    assert needed_by(library) - of_linker - of_lone_doubles - of_memory == set()


class Tall(nn.Module):
    """Each of its steps has rows or sums of its own."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4000 - n, 8) for n in range(6))

    def forward(self, x):
        rows = [(x[:, n:].exp().softmax(-1) * x[:, n:]).sin().log_softmax(-1) for n in range(6)]
        return sum(layer(row) for layer, row in zip(self.layers, rows, strict=True))


def test_frames_are_small_and_microsofts_linker_takes_the_archive(tmp_path):
    x = torch.randn(16, 4000)
    library = build(Tall().eval(), ["float32[16,4000]"], tmp_path, example=(x,), target="x86_64-windows")
    code = subprocess.check_output([llvm_tool("llvm-objdump"), "-d", library.archive], text=True)
    code = "".join(part for part in code.split("\n\n") if re.match(r"\w+ <(kernel|task|subroutine)", part))
    frames = re.findall(r"subq\t\$(0x\w+), %rsp|movl\t\$(0x\w+), %eax.*\n.*<rushlight_probe_stack>", code)
    assert 1000 < max(int(small or probed, 16) for small, probed in frames) < 16 << 10

    stubs = "".join(f"void {name}(void) {{}}\n" for name in needed_by(library) - {"net_rushlight_weights"})
    (tmp_path / "c.c").write_text(stubs)
    compiler = [llvm_tool("clang"), "--target=x86_64-pc-windows-msvc", "-ffreestanding", "-c", "c.c"]
    subprocess.run([*compiler, "-o", "c.obj"], cwd=tmp_path, check=True)
    linker = [llvm_tool("lld-link"), "/WX", "/dll", "/noentry", "/nodefaultlib", "/export:net_forward"]
    subprocess.run([*linker, "c.obj", "libnet.a", "/out:net.dll"], cwd=tmp_path, check=True)
    assert (tmp_path / "net.dll").stat().st_size > library.description["weights_bytes"]


@pytest.mark.parametrize("target", TARGETS)
def test_products_of_ints_that_overflow(target, tmp_path):
    def product(x, a: int, b: int):
        return x + 1, a * b

    library = build(
        product, ["float32[1]", "int", "int"], tmp_path, example=(torch.ones(1), 2, 3), target=target
    )
    factors = [0, 1, -1, 2, -2, 3037000499, 3037000500, -3037000500, 2**62, -(2**62), 2**63 - 1, -(2**63)]

    def in_64_bits(x, a, b):
        return x + 1, torch.tensor(a * b).item()

    with library.start() as model:
        compare(model, in_64_bits, [(torch.ones(1), a, b) for a in factors for b in factors])


def test_a_library_is_the_same_each_time(tmp_path):
    model, example = Ragged().eval(), (torch.randn(2, 32, 20, 20),)
    first, second = (
        build(model, ["float32[2,32,20,20]"], tmp_path / name, example=example, target="aarch64-linux")
        for name in "ab"
    )
    assert first.archive.read_bytes() == second.archive.read_bytes()
