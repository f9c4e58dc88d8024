"""Files that ask for too much are refused quickly, under a cap on memory and processor time."""

import io
import json
import struct

import pytest

import rushlight
from files import OPENING, with_parts
from handwritten import Handwritten
from programs import find, run

CAPS = ["prlimit", f"--data={1 << 30}", "--cpu=30", f"--stack={8 << 20}"]
ENTRY = "method forward() = @f\n"
RETURN = "%r = core::constant[value=1] core::return(%r)"


def body(text):
    return {"program": f"{ENTRY} function @f() {{ {text} {RETURN} }}"}


def doubling_calls(depth):
    call = 'core::call[callee="g{}"]'.format
    functions = "".join(
        f"function @g{n}() {{ %a = {call(n + 1)} %b = {call(n + 1)} core::return(%b) }}" for n in range(depth)
    )
    return f"method unused() = @g0 {functions} function @g{depth}() {{ {RETURN} }}" + body("")["program"]


def tuples(count, width):
    """Each holds the one before it."""
    return ["1", *({"kind": "tuple", "items": [index] * width} for index in range(count))]


def modules(count, width, last=()):
    def module(children):
        return {
            "class": "M",
            "attributes": [],
            "children": [[f"m{n}", child] for n, child in enumerate(children)],
        }

    return {"modules": [*(module([index + 1] * width) for index in range(count)), module(last)]}


TOO_MUCH = {
    "nodes": (lambda: body("a::b " * 2_000_001), "more than 2000000 nodes"),
    "regions": (lambda: body("core::block {" * 100_000), "nest deeper than 2000"),
    "literals": (lambda: body("core::constant[value=" + "(" * 100_000), "nest deeper than 2000"),
    "locations": (
        lambda: {
            "program": 'location #0 "" 1 1 1 "" ""'
            + "".join(f'location #{n + 1} "" 1 1 1 "" "" from #{n} ' for n in range(3000))
        },
        "nest deeper than 2000",
    ),
    "functions": (
        lambda: {"program": "".join(f"function @f{n}() {{ core::return }}" for n in range(50_001))},
        "more than 50000 functions",
    ),
    "json": (lambda: {"assumptions": json.loads("[" * 99 + "]" * 99)}, "too deep"),
    "deep values": (lambda: {"values": tuples(3000, 1)}, "too deep"),
    "doubling values": (
        lambda: {"values": [*tuples(100, 2), {"kind": "set", "items": [100]}]},
        "more than 100000000 values",
    ),
    "deep modules": (lambda: modules(100_000, 1), "nest deeper than 2000"),
    "doubling modules": (lambda: modules(100, 2), "more than 1000000 modules"),
    "circular modules": (lambda: modules(3, 1, last=[1]), "contains itself"),
}

WITHIN_LIMITS = {
    "nodes": lambda: body("".join(f"%{n} = core::constant[value={n}] " for n in range(300_000))),
    "regions": lambda: body(
        "".join(f"core::block ^b{n} {{" for n in range(1990))
        + "".join(f"core::exit ^b{n} }}" for n in reversed(range(1990)))
    ),
    "doubling calls": lambda: {"program": doubling_calls(60)},
    "huge constants": lambda: body(
        '%a = core::constant[value="ab"] %n = core::constant[value=1000000000000]'
        "%never: bool = py::is(%a, %n) core::if(%never) ^i { %b = py::mul(%a, %n) %c = py::pow(%n, %n) "
        "core::return(%b) } { core::exit ^i }"
    ),
}


@pytest.fixture(scope="module")
def good():
    file = io.BytesIO()
    rushlight.save(Handwritten(body("")["program"]), file)
    return file.getvalue()


def run_capped(path):
    return run(*CAPS, find("rushlight-run"), path, "-o", path.parent, timeout=300)


@pytest.mark.parametrize("name", TOO_MUCH)
def test_past_a_limit(good, tmp_path, name):
    parts, message = TOO_MUCH[name]
    (tmp_path / "model.rush").write_bytes(with_parts(good, **parts()))
    result = run_capped(tmp_path / "model.rush")
    assert result.returncode == 1 and message in result.stderr, result.stderr


@pytest.mark.parametrize("name", WITHIN_LIMITS)
def test_within_the_limits(good, tmp_path, name):
    (tmp_path / "model.rush").write_bytes(with_parts(good, **WITHIN_LIMITS[name]()))
    result = run_capped(tmp_path / "model.rush")
    assert (result.returncode, result.stdout) == (0, "1\n"), result.stderr


def test_a_header_past_its_limit(tmp_path):
    with open(tmp_path / "model.rush", "wb") as file:
        file.write(struct.pack("<Q", 200_000_056) + OPENING)
        file.truncate(200_000_064)
    assert "may take 100000000" in run_capped(tmp_path / "model.rush").stderr


def test_what_could_not_be_loaded_is_not_saved():
    functions = "".join(f"function @g{n}() {{ core::return }}" for n in range(50_001))
    with pytest.raises(rushlight.ArchiveError, match="cannot save.*50000 functions"):
        rushlight.save(Handwritten(body("")["program"] + functions), io.BytesIO())
