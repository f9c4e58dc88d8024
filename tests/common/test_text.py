"""Names and strings from a file stay text: in terminals, in drawings and in paths."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from torch import nn

import rushlight
from command_line import call
from rushlight import _core
from rushlight._files.model import gather

X = torch.ones(2, 3)
NAMES = {
    "terminal": "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e\x7f",
    "line": "\nforged line",
    "markup": '<script>alert(1)</script><a href="x">&bad;&#27;&lt;]]>-->',
    "dot": '"] forged [image="/x" URL="x"]; \\"\\N\\G {|}\\',
    "path": "/../../escaped",
    "long": "long" * 5000,
}


@rushlight.opaque
class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.MARK_setting = "MARK_value"

    def forward(self, x):
        return x.relu()


class MARK_Block(nn.Module):  # noqa: N801
    def __init__(self):
        super().__init__()
        self.MARK_weight, self.gate = nn.Parameter(torch.ones(3)), Gate()

    def forward(self, x, label):
        MARK_local = self.gate(x * self.MARK_weight)  # noqa: N806
        while MARK_local.max() > 0.5:  # MARK_comment
            MARK_local = (MARK_local / 2).tanh()  # noqa: N806
        if label == "MARK_string":
            raise ValueError("MARK_error")
        return MARK_local.sort().values


class MARK_Model(nn.Module):  # noqa: N801
    def __init__(self):
        super().__init__()
        self.MARK_child = MARK_Block()

    def forward(self, MARK_input, MARK_label: str = "MARK_default"):  # noqa: N803
        return self.MARK_child(MARK_input, MARK_label)

    @rushlight.export
    def MARK_method(self):  # noqa: N802
        return 1


def hostile_model(name):
    """Every name and string that has the mark, and every source file's name, has `name` in it."""
    escaped = "".join(
        chr(byte) if chr(byte).isalnum() and byte < 128 else f"\\x{byte:02x}" for byte in name.encode()
    )

    def respell(token):
        word = token[0] if token[0].startswith('"') else f'"{token[0]}"'
        return word.replace("MARK", f"MARK{escaped}") if "MARK" in word else token[0]

    def rename(text):
        return text.replace("MARK", f"MARK{name}")

    compilation = rushlight.script(MARK_Model(), X)._compilation()
    text = compilation.program.text().replace("test_text.py", "MARK.py")
    compilation.program = _core.Program.parse(re.sub(r'"(?:[^"\\]|\\.)*"|\w+', respell, text))
    model = gather(compilation, "")
    modules = [
        _core.SavedModule(
            rename(one.class_name),
            [_core.SavedAttribute(rename(a.name), a.role, a.value) for a in one.attributes],
            [(rename(child), number) for child, number in one.children],
        )
        for one in model.modules
    ]
    hostile = _core.Model(model.program, model.state({}), {}, modules, [rename("MARK")])
    hostile.add_extra_file(rename("MARK"), "content")
    return hostile


@pytest.fixture(params=NAMES)
def name(request, tmp_path, monkeypatch):
    folder = tmp_path / "a" / "b"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("RUSHLIGHT_NATIVE", "always")
    hostile_model(NAMES[request.param]).save("model.rush")
    np.save("x.npy", X.numpy())
    yield NAMES[request.param]
    assert {path.name for path in tmp_path.rglob("*")} <= {"a", "b", "model.rush", "x.npy", "graph.svg"}


def assert_only_text(text):
    assert "MARK" in text
    assert text.replace("\n", "").isprintable()
    assert not re.search(r"^\s*forged", text, re.MULTILINE)


def assert_only_shapes_and_text(path):
    elements = list(ElementTree.parse(path).iter())
    drawn = {"svg", "g", "title", "text", "a", "path", "polygon", "ellipse"}
    assert {one.tag.rpartition("}")[2] for one in elements} <= drawn
    assert not any("href" in attribute for one in elements for attribute in one.attrib)
    assert not any("forged" in one.text for one in elements if one.tag.endswith("title"))
    return [one.text for one in elements if one.tag.endswith("text")]


def test_the_command_line(name):
    assert_only_text(call("inspect", "model.rush").out)
    report = call("inspect", "model.rush", "--json").out
    assert_only_text(report)
    assert json.loads(report)["class"] == f"MARK{name}_Model"
    assert_only_text(call("bench", "model.rush", "x.npy", "--seconds", "0.001", "--explain").out)
    for words in (["--method", "absent"], ["x.npy", json.dumps(f"MARK{name}_string")], []):
        failure = call("bench", "model.rush", *words)
        assert (failure.status, failure.err.count("\n")) == (1, 1)
        assert_only_text(failure.err)
    assert call("draw", "model.rush", "-o", "graph.svg") == (0, "", "")
    assert_only_shapes_and_text("graph.svg")


def test_the_python_interface(name):
    loaded = rushlight.load("model.rush")
    loaded(X)
    graph = loaded.inlined_graph
    parts = [*graph.find_nodes(), *graph.inputs()]
    for shown in (
        loaded,
        "MARK".join(map(str, loaded.modules())),
        loaded.code,
        rushlight.explain(loaded),
        loaded.graph,
        graph,
        parts,
    ):
        assert_only_text(str(shown))
    graph.draw("graph.svg")
    texts = assert_only_shapes_and_text("graph.svg")
    if name.isprintable() and len(name) < 100:
        shown = name.replace("&", "\\x26")
        assert f"MARK{shown}_input" in texts
        assert "." in name or f"MARK{shown}_child: MARK{shown}_Block" in texts
