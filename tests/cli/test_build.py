import json

import pytest
import torch
from torch import nn

import rushlight
from command_line import call
from standalone import Library


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x, gain: float):
        self.total += x.sum(0) * gain
        return self.total.clone()

    @rushlight.export
    def roots(self, x: torch.Tensor):
        return torch.linalg.eigvals(x)

    @rushlight.export
    def clear(self):
        self.total.zero_()


@pytest.fixture
def file(tmp_path):
    rushlight.script(Total(), (torch.ones(3, 2), 1.0)).save(tmp_path / "net.rush")
    return tmp_path / "net.rush"


def test_it_names_the_files_after_the_model(file, tmp_path):
    folder = tmp_path / "new" / "lib"
    assert call("build", file, "-o", folder, "--input", "float32[n<=8,2]", "--input", "float") == (0, "", "")
    assert {one.name for one in folder.iterdir()} == {
        "net.h",
        "libnet.a",
        "net.json",
        "CMakeLists.txt",
        "net_run.c",
    }
    assert Library(folder).run_host(torch.ones(4, 2), 0.5, options=["--repeat", 3]).tolist() == [6, 6]
    rushlight.build(rushlight.load(file), tmp_path / "again", ["float32[n<=8,2]", "float"])
    assert (tmp_path / "again" / "libnet.a").read_bytes() == (folder / "libnet.a").read_bytes()


def test_each_method_stands_before_its_inputs(file, tmp_path):
    words = ["--method", "forward", "--input", "float32[1,2]", "--input", "float", "--method", "clear"]
    assert call("build", file, "-o", tmp_path, "--name", "sum", *words).status == 0
    methods = json.loads((tmp_path / "sum.json").read_text())["methods"]
    assert [(one["function"], len(one["arguments"])) for one in methods] == [
        ("sum_forward", 2),
        ("sum_clear", 0),
    ]


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--input", "float32[2,2]", "--method", "roots"], "aten::linalg_eigvals: it has no decomposition ("),
        (["--method", "step"], "the file has no method 'step'"),
        (["--input", "float32[2,2]"], "needs an input for each argument"),
        (
            ["--input", "float", "--method", "clear", "--method", "forward"],
            "name each once, before its inputs",
        ),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(file, words, problem, tmp_path):
    status, out, err = call("build", file, "-o", tmp_path / "lib", *words)
    assert (status, out, err.count("\n")) == (1, "", 1) and problem in err
    assert not (tmp_path / "lib").exists()
