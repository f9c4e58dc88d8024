"""NAME_run.c, beside rushlight-run."""

import io
import re

import numpy as np
import pytest
import torch

import programs
import rushlight
from standalone import HOST, build, run


def mixed(x, pairs, mask, scale: float, count: int, flag: bool):
    picked = x[pairs[0]] * scale
    numbers = [scale, scale * 1e17, scale / 1e5, scale * 100, count, not flag]
    return {
        "picked": picked,
        "more": (mask & (x > 0), x.sum().double(), x.to(torch.bfloat16)),
        "numbers": numbers,
    }


X = np.arange(12, dtype=np.float32).reshape(4, 3) - 2.5
PAIRS = np.array([[3, 0], [1, 2]])
WORDS = ["x.npy", "pairs.npy", "mask.npy", "-0.1", "-7", "true"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    for name, array in {"x": X, "pairs": PAIRS, "mask": X < 5}.items():
        np.save(folder / f"{name}.npy", array)
    compiled = rushlight.script(
        mixed, (torch.tensor(X), torch.tensor(PAIRS), torch.tensor(X < 5), 0.5, 1, True)
    )
    rushlight.save(compiled, folder / "net.rush")
    inputs = ["float32[n<=8,3]", "int64[2,m]", "bool[n,3]", "float", "int", "bool"]
    library = build(compiled, inputs, folder)
    library.host = library.link(folder / "net_run.c", "-std=c99", "-O1", "-fsanitize=address,undefined")
    return library


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_writes_what_rushlight_run_does(library):
    theirs = programs.run("rushlight-run", "net.rush", *WORDS, "-o", "theirs", cwd=library.folder)
    ours = run(HOST, library.host, *WORDS, "-o", "ours/deeper/")
    assert (ours.returncode, ours.stdout) == (0, theirs.stdout), ours.stderr
    assert ours.stderr == theirs.stderr.replace("rushlight-run", "net_run")
    assert files_in(library.folder / "ours/deeper") == files_in(library.folder / "theirs")


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def zipped(array):
    file = io.BytesIO()
    np.savez(file, array)
    return file.getvalue()


def run_on(library, contents):
    (library.folder / "given").write_bytes(contents)
    return run(HOST, library.host, "given", *WORDS[1:], "-o", "out")


@pytest.mark.parametrize(
    "contents",
    [
        saved(np.asfortranarray(X)),
        saved(X.astype(">f4")),
        saved(np.asfortranarray(X.astype(">f4")), (2, 0)),
        saved(X, (3, 0)),
        saved(X).replace(b"(4, 3), }  ", b"(4L, 3L), }"),
        saved(X) + saved(X),
    ],
    ids=["fortran", "big-endian", "both", "version 3", "python 2", "two arrays"],
)
def test_arrays_as_people_save_them(library, contents):
    assert run_on(library, contents).returncode == 0
    np.testing.assert_allclose(np.load(library.folder / "out/0.npy"), X[PAIRS[0]] * -0.1, rtol=1e-6)


@pytest.mark.parametrize(
    ("contents", "problem"),
    [
        (b"", "it is empty"),
        (b"1,2,3\n", "it is not an .npy file"),
        (zipped(X), "an .npz archive"),
        (saved(X)[:-1], "truncated"),
        (saved(X)[:40], "truncated"),
        (saved(X)[:7], "truncated"),
        (saved(X.astype(float)), r"holds float64, but the library was built for float32; .*astype"),
        (saved(X.astype("U3")), "holds the dtype 'U3'"),
        (saved(np.zeros(2, "f4,f4")), "a structured dtype"),
        (saved(X[0]), "rank 1, but the library was built for rank 2"),
        (saved(X[:, :2]), "axis 1 has size 2, but the library was built for 3"),
        (saved(X).replace(b"(4, 3)", b"(-4,3)"), "malformed"),
        (saved(X).replace(b"(4, 3), }" + b" " * 20, b"(%d, 3), }" % 10**20), "too large"),
        (saved(X).replace(b"descr", b"\x1b[2J!"), "no descr"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_problem(library, contents, problem):
    result = run_on(library, contents)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(rf"net_run: argument 1 \('x'\): given: .*{problem}.*\n", result.stderr)


@pytest.mark.parametrize(
    ("words", "status", "problem"),
    [
        (WORDS, 2, "name a directory"),
        ([*WORDS, "-o"], 2, "-o needs a value"),
        ([*WORDS, "-o", "out", "--fast"], 2, "no option --fast"),
        ([*WORDS, "-o", "out", "--repeat", "0"], 2, "--repeat needs a whole number"),
        ([*WORDS, "-o", "out", "--threads", "-2"], 2, "--threads needs a whole number"),
        ([*WORDS, "-o", "out", "--method", "other"], 1, "no method 'other'"),
        ([*WORDS, "-o", "x.npy"], 1, "x.npy/0.npy: Not a directory"),
        ([*WORDS[:2], "-o", "out"], 1, "takes 6 arguments, but 2 were given"),
        (["absent.npy", *WORDS[1:], "-o", "out"], 1, "absent.npy: cannot read.*No such file"),
        ([".", *WORDS[1:], "-o", "out"], 1, "Is a directory"),
        ([*WORDS[:3], "0,5", "1", "true", "-o", "out"], 1, "'scale'.* must be a number"),
        ([*WORDS[:4], "1.5", "true", "-o", "out"], 1, "'count'.* must be an int"),
        ([*WORDS[:4], "9" * 20, "true", "-o", "out"], 1, "does not fit in 64 bits"),
        ([*WORDS[:5], "1", "-o", "out"], 1, "true or false"),
    ],
)
def test_a_wrong_command_line(library, words, status, problem):
    result = run(HOST, library.host, *words)
    assert result.returncode == status and re.search(problem, result.stderr), result.stderr


def test_sizes_with_one_name_must_agree(library):
    assert "axis 0 has size 4, but n is 5" in run_on(library, saved(np.ones((5, 3), "f4"))).stderr


def test_a_call_that_fails_writes_nothing(library):
    np.save(library.folder / "far.npy", PAIRS + 9)
    result = run(HOST, library.host, "x.npy", "far.npy", *WORDS[2:], "-o", "none")
    assert result.returncode == 1 and re.search(r"test_host.py:\d+", result.stderr)
    assert not (library.folder / "none").exists()


def test_help_and_times(library):
    assert "(x: float32[n<=8,3], pairs: int64[2,m]," in run(HOST, library.host, "--help").stdout
    result = run(HOST, library.host, *WORDS, "-o", "out", "--repeat", 50, "--time", "--threads", 2)
    assert re.search(r"median [\d.]+ us, 99.9th percentile [\d.]+ us", result.stderr)
