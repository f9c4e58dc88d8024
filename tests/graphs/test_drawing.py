from xml.etree import ElementTree

import pytest
import torch
from torch import nn

import rushlight
from quantized import Quantizer

X = torch.randn(2, 3)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.quantize, self.mix = Quantizer(), nn.Linear(3, 4)

    def forward(self, x):
        y = (self.mix(self.quantize(x)) * 2).tanh()
        while y.max() > 0.5:
            y = y / 2
        return torch.special.bessel_j0(y)


def groups(svg, sort):
    """The text and the fill colour of each node, edge or cluster."""
    found = []
    for group in ElementTree.fromstring(svg).iterfind(f".//{{*}}g[@class='{sort}']"):
        fills = [one.get("fill") for one in group.iter() if one.tag.endswith(("path", "polygon"))]
        found.append((" ".join(one.text.strip() for one in group.iterfind(".//{*}text")), fills[:1]))
    return found


@pytest.mark.parametrize("compile_", [rushlight.script, rushlight.trace])
@torch.no_grad()
def test_modules_are_boxes_and_fused_regions_are_shaded(compile_, tmp_path, monkeypatch):
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    model = compile_(nn.Sequential(Block()), X, opaque=[Quantizer])
    model(X)
    model.graph.draw(tmp_path / "model.svg")
    svg = (tmp_path / "model.svg").read_text()
    assert svg == model.graph._repr_svg_()
    boxes = [text for text, _ in groups(svg, "cluster")]
    assert {"0: Block", "quantize", "mix"} <= set(boxes)
    assert ("while y.max() > 0.5:" in boxes) == (compile_ is rushlight.script)
    fills = {text.split()[0]: fill for text, fill in groups(svg, "node")}
    assert fills["aten::linear"] == fills["aten::tanh"] != fills["aten::special_bessel_j0"] == ["white"]
    assert "bits = 2" in svg and "aten::sigmoid" not in fills
    assert {"2×3", "2×4"} <= {text for text, _ in groups(svg, "edge")}
    assert "aten::sigmoid" in model.inlined_graph.find_nodes("opaque::Quantizer")[0].callee()._repr_svg_()


def test_without_graphviz(tmp_path, monkeypatch):
    graph = rushlight.script(Block(), X).graph
    with pytest.raises(ValueError, match=r"end it in \.svg"):
        graph.draw(tmp_path / "model")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RuntimeError, match="needs Graphviz"):
        graph.draw(tmp_path / "model.svg")
    graph.draw(tmp_path / "model.dot")
    assert graph._repr_svg_() is None and [path.name for path in tmp_path.iterdir()] == ["model.dot"]
