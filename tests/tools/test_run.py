import json
import subprocess

import numpy as np
import pytest
import torch

import rushlight
from foreign_arguments import write_arguments_of_other_kinds
from handwritten import Handwritten
from programs import find, run

PROGRAM = """
method forward(x) = @echo
method scale(x: Tensor, by: float = 2.0) = @scale
method cast(x: Tensor, dtype: dtype) = @cast
method first(pair: tuple) = @first
function @echo(%x) { core::return(%x) }
function @scale(%x, %by) { %0 = py::builtin[name="print"](%by) %y = py::mul(%x, %by) core::return(%y) }
function @cast(%x, %dtype) { %y = aten::to[method=True](%x, %dtype) core::return(%y) }
function @first(%pair) { %a, %b = py::unpack(%pair) core::return(%a) }
"""


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rushlight.save(Handwritten(PROGRAM), "model.rush")
    np.save("x.npy", np.arange(3, dtype=np.float32))
    return lambda *arguments: run("rushlight-run", "model.rush", *arguments, "-o", "out")


def test_arrays_as_numpy_writes_them(launch):
    block = np.arange(24).reshape(2, 3, 4)
    codes = ["b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]
    arrays = [block.astype(order + code) for code in codes for order in "<>"]
    arrays += [np.asfortranarray(block), np.array(2.5), np.empty((3, 0, 2)), (block * 1j).astype(">c8")]
    for number, array in enumerate(arrays):
        with open(f"in{number}.npy", "wb") as file:
            np.lib.format.write_array(file, array, version=(number % 3 + 1, 0))
    result = launch(json.dumps([f"in{number}.npy" for number in range(len(arrays))]))
    for name, array in zip(json.loads(result.stdout), arrays, strict=True):
        np.testing.assert_array_equal(
            np.load(f"out/{name}"), array.astype(array.dtype.newbyteorder("=")), strict=True
        )


def test_the_result_is_json_with_tensors_depth_first(launch):
    result = launch('{"b": ["x.npy", null, 1.0, -2], "a": {"é": "x.npy", "ok": true}, "s": "text"}')
    assert result.stdout == '{"b": ["0.npy", null, 1.0, -2], "a": {"é": "1.npy", "ok": true}, "s": "text"}\n'


def test_methods_defaults_and_printing(launch):
    result = launch("x.npy", "--method", "scale")
    assert (result.returncode, result.stdout, result.stderr) == (0, '"0.npy"\n', "2.0\n")
    assert launch("x.npy", "-1.5", "--method", "scale").returncode == 0
    assert np.load("out/0.npy").tolist() == [0, -1.5, -3]
    assert launch("[4, 5]", "--method", "first").stdout == "4\n"


def test_a_seed_gives_the_numbers_of_manual_seed(launch):
    def noise(x):
        return torch.rand_like(x)

    rushlight.save(rushlight.script(noise, torch.ones(3)), "model.rush")
    assert launch("x.npy", "--seed", 7).returncode == 0
    assert np.load("out/0.npy").tolist() == torch.rand(3, generator=torch.Generator().manual_seed(7)).tolist()
    assert "--seed needs a whole number" in launch("x.npy", "--seed", "1.5").stderr


def test_bfloat16_is_written_as_float32_with_a_notice(launch):
    assert "float32" in launch("x.npy", '"bfloat16"', "--method", "cast").stderr
    assert np.load("out/0.npy").dtype == np.float32


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["3", "--method", "scale"], "'x'"),
        ([], "'x'"),
        (["absent.npy"], "argument 1 ('x'): cannot read absent.npy: No such file"),
        (["short.npy"], "truncated"),
        (["vast.npy"], "its shape is too large"),
        (["text.npy"], "which torch lacks"),
        (["word"], "neither an .npy file nor a JSON literal"),
        (["99999999999999999999"], "64 bits"),
        (["--method", "nothing"], "it has forward, scale"),
        (["[1]", "--method", "first"], "ValueError"),
    ],
)
def test_a_failure_is_named_and_writes_nothing(launch, tmp_path, arguments, message):
    (tmp_path / "short.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    with open("vast.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (2**40, 2**40, 0)}
        )
    np.save("text.npy", np.array(["a"]))
    result = launch(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_file_of_another_kind_is_named(launch):
    for word, cause in write_arguments_of_other_kinds().items():
        result = launch(word, "--method", "scale")
        assert result.returncode == 1 and cause in result.stderr and "quotes" not in result.stderr, word
    assert "a string needs its quotes" in launch("x.npy", "float16", "--method", "cast").stderr


def test_an_array_is_known_by_its_content(launch, tmp_path):
    for name, word in (("X.NPY", "X.NPY"), ("array", "array"), ("Y.Npy", '["Y.Npy"]')):
        (tmp_path / name).write_bytes((tmp_path / "x.npy").read_bytes())
        assert "0.npy" in launch(word, "--mmap").stdout
        assert np.load("out/0.npy").tolist() == [0, 1, 2]


def test_the_command_line(launch):
    assert "--method" in run("rushlight-run", "--help").stdout
    assert rushlight.__version__ in run("rushlight-run", "--version").stdout
    assert run("rushlight-run", "model.rush").returncode == 2
    assert launch("--nothing").returncode == 2
    foreign = run("rushlight-run", "x.npy", "-o", "out")
    assert foreign.returncode == 1 and "not a rushlight file" in foreign.stderr


def test_it_loads_no_python():
    libraries = subprocess.check_output(["ldd", find("rushlight-run")], text=True)
    names = [line.split()[0] for line in libraries.splitlines()]
    assert "librushlight.so" in names
    assert not [name for name in names if "python" in name]


def test_text_from_a_file_cannot_drive_the_terminal(tmp_path):
    trick = r"\x1b]0;title\x07\xc2\x9b\x7f"
    program = f"""
        method "{trick}"() = @f  method forward() = @f
        location #0 "{trick}" 1 0 1 "{trick}" "{trick}"
        function @f() {{
          %s = core::constant[value="{trick}"]  %0 = py::builtin[name="print"](%s) #0
          %d = py::dict(%s, %s)  core::return(%d)
        }}"""
    rushlight.save(Handwritten(program), tmp_path / "model.rush")
    for options in (["--explain"], ["--method", "absent"]):
        result = run("rushlight-run", tmp_path / "model.rush", "-o", tmp_path, *options)
        assert "title" in result.stderr and (result.stdout + result.stderr).replace("\n", "").isprintable()
        assert result.returncode == 1 or "\x1b]0;title\x07\x9b\x7f" in json.loads(result.stdout)
