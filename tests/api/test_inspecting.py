import torch
from torch import nn

import rushlight
from handwritten import Handwritten


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(2, 2)

    def forward(self, x, h):
        return torch.tanh(self.mix(x) + h)


def test_module_calls_stay_calls_until_inlined():
    cell = rushlight.script(Cell(), (torch.ones(2), torch.ones(2)))
    (call,) = cell.graph.find_nodes("core::call")
    assert [value.name() for value in cell.graph.inputs()] == ["x", "h"]
    assert call.inputs() == cell.graph.inputs()[:1] and call.outputs()[0].node() == call
    assert "self.mix(x)" in call.source()
    assert "aten::linear" in str(call.callee()) and "aten::linear" not in str(cell.graph)

    (linear,) = cell.inlined_graph.find_nodes("aten::linear")
    assert linear.module_path() == "mix"
    assert linear.inputs()[1].node().attributes()["name"] == "mix.weight"
    assert "self.mix.weight" in cell.code


def test_a_modules_own_attributes_win():
    module = Cell()
    module.graph, module.code = nn.Identity(), "mine"
    cell = rushlight.script(module, (torch.ones(2), torch.ones(2)))
    assert (cell.graph, cell.code) == (module.graph, "mine")
    assert rushlight.graph_of(cell).nodes()[-1].kind() == "core::return"


LOOP = """
slot 0 "layers.0.weight"
location #0 "cell.py" 7 0 0 "forward" ""
method forward(x: Tensor, n: int = 3) = @f
function @f(%x: Tensor, %n: int) {
  %0 = core::constant[value=0]
  %1 = core::constant[value=1]
  %out = core::loop(%0, %x) ^loop { (%i: int, %h)
    %2 = py::lt(%i, %n)
    core::if(%2) ^test { core::exit ^test } { core::exit(%h) ^loop }
    %3 = py::gt(%i, %1)
    core::if(%3) ^odd { core::refuse[reason="it opens a file"] #0 } { core::exit ^odd }
    %4 = core::load[slot=0]
    %5 = py::add(%h, %x)
    %6 = py::mul(%5, %4)
    %7 = aten::sum[method=True, keywords=("dim",)](%6, %0)
    %8 = py::add(%i, %1)
    core::repeat(%8, %7) ^loop
  }
  %9 = core::constant[value=(Ellipsis, slice(1, None, None))]
  %10 = py::getitem(%out, %9)
  core::return(%10)
}"""


def looping():
    root = nn.Module()
    root.layers = nn.Sequential(nn.Linear(1, 1))
    return Handwritten(LOOP, root)


def test_code_reads_as_python():
    assert looping().code.splitlines() == [
        "def forward(self, x: Tensor, n: int = 3):",
        "    h = x",
        "    for i in range(n):",
        "        if i > 1:",
        '            raise rushlight.CompileError("it opens a file")',
        "        h = ((h + x) * self.layers[0].weight).sum(dim=0)",
        "    return h[..., 1:]",
    ]


def test_blocks_are_walked():
    (loop,) = looping().graph.find_nodes("core::loop")
    (body,) = loop.blocks()
    assert [value.name() for value in body.inputs()] == ["i", "h"]
    assert body.nodes()[-1].kind() == "core::repeat"


def test_explain_lists_the_assumptions():
    text = rushlight.explain(looping())
    assert "argument 'n' of forward is int" in text
    assert "cell.py:7 is not reached: it opens a file" in text
    assert repr(text) == text
