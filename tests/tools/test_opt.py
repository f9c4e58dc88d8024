"""The options of `rushlight-opt`, and what it is made of."""

import subprocess

import pytest

from programs import find, opt, opt_error, run
from stages import ir_of

IR = ir_of(["x"], "%y = aten::tanh(%x)\n%z = aten::sum(%y)\ncore::return(%z)")
SIGNATURE = ("--input", "float32[n]")


def test_it_links_neither_the_run_time_nor_libtorch():
    program = find("rushlight-opt")
    assert not any(
        name in subprocess.check_output(["ldd", program], text=True) for name in ("libtorch", "librushlight")
    )
    with open(program, "rb") as file:
        assert b"9rushlight7runtime" not in file.read()


def test_stopping_and_going_on_gives_what_one_run_does():
    primitives = opt(IR, *SIGNATURE)
    loops = opt(primitives, "--stop-after", "loops")
    assert primitives.startswith("primitives") and loops == opt(IR, *SIGNATURE, "--stop-after", "loops")
    assert opt(loops) == loops
    assert "kernel:" in opt(loops, "--stop-after", "assembly")


def test_it_lowers_the_function_that_is_named():
    text = IR + ir_of(["x"], "%y = aten::cos(%x)\ncore::return(%y)").replace("@f", "@g")
    assert "tanh" in opt(text, *SIGNATURE) and "cos" in opt(text, *SIGNATURE, "--function", "g")
    assert "there is no function @h" in opt_error(text, *SIGNATURE, "--function", "h")


def test_a_signature_must_fit():
    assert "@f has 1 parameter, but the signature has 0" in opt_error(IR, "--stop-after", "loops")
    assert "the code takes Tensor" in opt_error(IR.replace("(%x) {", "(%x: Tensor) {"), "--input", "int")


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--stop-after"], "--stop-after needs a value"),
        (["--stop-after", "lunch"], "--stop-after cannot be 'lunch'"),
        (["--vectors", "neon"], "--vectors cannot be 'neon'"),
        (["--processor", "neon"], "--processor needs a --target"),
        (["--target", "wasm32", "--processor", "neon"], "--processor cannot be 'neon'"),
        (["--stop-after", "ir"], "already past that stage"),
        (["--dce"], "passes and signatures are for IR"),
    ],
)
def test_misuse(flags, problem):
    result = run("rushlight-opt", *flags, input=opt(IR, *SIGNATURE))
    assert (result.returncode, result.stdout) == (2, "") and problem in result.stderr
