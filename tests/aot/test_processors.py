"""A library takes a processor's dot products if it has them, and gives the same answers if not."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from torch import nn

import rushlight
from quantizing.layers import quantized
from standalone import HOST, Library, build, llvm_tool

needs_x86 = pytest.mark.skipif(HOST != "x86_64-linux", reason="it runs code for x86")
FLAGS = set(Path("/proc/cpuinfo").read_text().split())
#: Each as objdump lists it.
VNNI_512, VNNI_256 = r"vpdp\w+d\t.*%zmm", r"\{vex\}\s+vpdp"
BFLOAT16_DOTS, ARM_DOTS = r"vdpbf16ps", r"sdot"


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(32, 48, 3, bias=False), nn.Linear(64, 150, bias=False)

    def forward(self, image, rows):
        return self.first(image.relu()), self.second(rows)


def arguments():
    return torch.randn(1, 32, 9, 9), torch.randn(7, 64)


def int8_library(folder, target):
    """It comes with a call, and with the interpreter's results."""
    given = arguments()
    small = quantized(Network(), given, "int8", calibration=[given])
    rushlight.build(small, folder, ["float32[1,32,9,9]", "float32[7,64]"], target=target, name="net")
    library = Library(folder)
    assert library.description["weights_bytes"] < 1.5 * sum(one.numel() for one in Network().parameters())
    return library, given, list(small(*given))


def results_of(library, given, **options):
    with library.start(**options) as model:
        return model(*given)


def codes_of(library, pattern):
    """The bytes of each such instruction in its host."""
    listing = subprocess.check_output([llvm_tool("llvm-objdump"), "-d", library.archive], text=True)
    lines = re.findall(rf"(?m)^ *\w+: ([\da-f ]+?)\s+{pattern}", listing)
    return {b"".join(bytes.fromhex(word)[::-1] for word in line.split()) for line in lines}


def runs(library, pattern, given, under=(), **options):
    """Whether a call comes to such an instruction, which it does if it dies once they are all undefined."""
    spoilt = Library(library.folder)
    spoilt.driver = Path(shutil.copy(library.driver, library.folder / "spoilt"))
    program = spoilt.driver.read_bytes()
    undefined = b"\x0f\x0b" if library.target.startswith("x86") else bytes(4)
    for code in codes_of(library, pattern):
        program = program.replace(code, undefined + code[len(undefined) :])
    spoilt.driver.write_bytes(program)
    try:
        results_of(spoilt, given, under=["prlimit", "--core=0", *under], **options)
    except AssertionError as error:
        assert "status -4" in str(error)
        return True
    return False


def emulating(cpu):
    return ["env", f"QEMU_CPU={cpu}"]


@needs_x86
def test_vnni(tmp_path):
    library, given, want = int8_library(tmp_path, HOST)
    assert codes_of(library, VNNI_512) and codes_of(library, VNNI_256)
    got = results_of(library, given)
    torch.testing.assert_close(got, want)
    others = [{"vector_bits": 128}, {"vector_bits": 256}]
    others += [{"under": [*emulating(cpu), "qemu-x86_64"]} for cpu in ("Haswell", "Nehalem")]
    for options in others:
        torch.testing.assert_close(results_of(library, given, **options), got, rtol=0, atol=0)
    assert runs(library, VNNI_512, given) == ("avx512_vnni" in FLAGS)
    assert runs(library, VNNI_256, given, vector_bits=256) == ("avx_vnni" in FLAGS)


@pytest.mark.skipif(HOST == "aarch64-linux", reason="only an emulator can be told what to lack")
def test_arms_dot_products(tmp_path):
    library, given, want = int8_library(tmp_path, "aarch64-linux")
    old, new = (results_of(library, given, under=emulating(cpu)) for cpu in ("cortex-a53", "neoverse-n1"))
    torch.testing.assert_close(new, want)
    torch.testing.assert_close(new, old, rtol=0, atol=0)
    assert runs(library, ARM_DOTS, given, under=emulating("neoverse-n1"))


@pytest.mark.skipif(HOST == "aarch64-linux", reason="only an emulator can be told what to lack")
@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_arm_multiplies_rows_of_16_bits_as_bytes(precision, tmp_path):
    x = torch.randn(7, 1024)
    x[1], x[2] = 1, -1
    small = quantized(nn.Linear(1024, 39), (x,), precision)
    rushlight.build(small, tmp_path, ["float32[n<=7,1024]"], target="aarch64-linux", name="net")
    library = Library(tmp_path)
    old, new = (results_of(library, (x,), under=emulating(cpu)) for cpu in ("cortex-a53", "neoverse-n1"))
    torch.testing.assert_close(new, small(x))
    torch.testing.assert_close(new, old)
    assert runs(library, ARM_DOTS, (x,), under=emulating("neoverse-n1"))


def test_apples_processors_all_have_them(tmp_path):
    assert codes_of(int8_library(tmp_path, "aarch64-macos")[0], ARM_DOTS)


@needs_x86
@torch.no_grad()
def test_bfloat16_is_multiplied_in_pairs_from_one_copy_of_the_weights(tmp_path):
    """Sums of small whole numbers are exact in any order."""
    model = Network().eval()
    for weight in model.parameters():
        weight.copy_(torch.randint_like(weight, -9, 10))
    given = tuple((9 * one).round() for one in arguments())
    want = [one.bfloat16() for one in model(*given)]
    given = tuple(one.bfloat16() for one in given)
    library = build(model.bfloat16(), ["bfloat16[1,32,9,9]", "bfloat16[7,64]"], tmp_path, example=given)
    assert library.description["weights_bytes"] < 3 * sum(one.numel() for one in model.parameters())
    for bits in (128, 256, 512):
        torch.testing.assert_close(results_of(library, given, vector_bits=bits), want, rtol=0, atol=0)
    assert codes_of(library, BFLOAT16_DOTS)
    assert runs(library, BFLOAT16_DOTS, given) == ({"avx512_bf16", "AuthenticAMD"} <= FLAGS)
