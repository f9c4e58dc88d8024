"""How a GPU's steps are merged into launches. tests/gpu/random_control.py runs such programs."""

import re

import pytest

from programs import opt, opt_error
from stages import stage

HALVING = """
    %y = core::block ^done {
      core::loop(%x) ^turn { (%now)
        %size = aten::amax(%now)
        %large = aten::gt(%size, {1})
        %goes_on = py::truth(%large)
        core::if(%goes_on) ^test {
          core::exit ^test
        } {
          core::exit(%now) ^done
        }
        %next = aten::mul(%now, {0.5})
        core::repeat(%next) ^turn
      }
      %nothing = core::undefined
      core::raise(%nothing)
    }
    %z = aten::neg(%y)
    core::return(%z)
"""


def loops_of(body, **signature):
    text = stage("loops", body, "--gpu", "--fix-sizes", **signature)
    assert opt(text) == text
    return text


def parts_of(loops):
    """The host's lines, and those of each launch."""
    launch = re.compile(r"^( *)launch .*?^\1}\n", re.M | re.S)
    return launch.sub("", loops), [found[0] for found in launch.finditer(loops)]


def test_loop_over_small_tensors_is_one_launch_in_shared_memory():
    loops = loops_of(HALVING, x="float32[100]")
    host, (launch,) = parts_of(loops)
    assert "repeat" in launch and "barrier 512" in launch and "stack 100" in loops
    assert "repeat" not in host and "load" not in host


def test_host_drives_a_loop_over_large_tensors_and_loads_only_its_condition():
    host, launches = parts_of(loops_of(HALVING, x="float32[1000000]"))
    assert "repeat" in host and host.count("load") == 1
    assert not any("repeat" in launch for launch in launches)


def test_large_launch_computes_the_scalars_before_it():
    body = "%gain = aten::exp(%g)\n%y = aten::mul(%x, %gain)\ncore::return(%y)"
    _, (launch,) = parts_of(loops_of(body, x="float32[1000000]", g="float32[]"))
    assert "exp" in launch and "block_number" in launch


def test_bad_index_is_an_assertion_that_nobody_waits_for():
    loops = loops_of(
        "%y = aten::index_select(%x, {0}, %i)\ncore::return(%y)", x="float32[9,4]", i="int64[50]"
    )
    host, (launch,) = parts_of(loops)
    assert "return bad_index" in launch and "load" not in host
    assert "__assertfail(" in opt(loops, "--stop-after", "cuda")


def test_equal_launches_share_a_kernel():
    body = """
        %a = aten::softmax(%x, {1})
        %b = aten::matmul(%a, %w)
        %c = aten::softmax(%b, {1})
        %y = aten::matmul(%c, %w)
        core::return(%y)
    """
    loops = loops_of(body, x="float32[512,512]", w="float32[512,512]")
    assert len(parts_of(loops)[1]) == 2 and loops.count("multiply float32") == 2
    assert opt(loops, "--stop-after", "cuda").count("__global__") == 1


@pytest.mark.parametrize(
    ("head", "body", "problem"),
    [
        ("", "launch 512 () { }", "it is for a GPU"),
        ("block_threads=512", "barrier 32 ()", "it must stand in a launch"),
        ("block_threads=512", "launch 512 () { barrier 64 () }", "there is no such team"),
        ("block_threads=512", "launch 512 () { launch 512 () { } }", "it cannot stand in a launch"),
        (
            "block_threads=512",
            "%v: int64 = declare (0) launch 512 () { assign (%v, 1) }",
            "outside its launch",
        ),
    ],
)
def test_verifier_keeps_host_and_gpu_apart(head, body, problem):
    assert problem in opt_error(f"loops vector_bytes=0 {head} kernel words=0 {{ {body} return done () }}")
