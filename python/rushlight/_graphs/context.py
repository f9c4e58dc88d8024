"""What the views of src/bindings/graph.cpp ask of Python."""

from __future__ import annotations

import os
import weakref
from typing import TYPE_CHECKING, Any

import torch

from .. import _core
from .._common.compilation import Compilation
from .._core import Graph, Node, Value

if TYPE_CHECKING:
    from .shapes import TensorType


_inlined: weakref.WeakKeyDictionary[_core.Program, _core.Program] = weakref.WeakKeyDictionary()


def inlined_copy(program: _core.Program) -> _core.Program:
    """The same one each time, so that its nodes compare equal."""
    if program not in _inlined:
        _inlined[program] = _core.inline(program)
    return _inlined[program]


def graph_for(compilation: Compilation, *, inlined: bool, method: str = "forward") -> Graph:
    return Context(compilation, inlined=inlined).graph(method)


class Context:
    """It imports `shapes` and `drawing` at first use, since fake tensors and Graphviz are slow to import."""

    def __init__(self, compilation: Compilation, *, inlined: bool) -> None:
        self.compilation = compilation
        self._inlined = inlined
        self._types: dict[int, TensorType] | None = None

    def graph(self, method: str = "forward") -> Graph:
        program = self.compilation.program
        return _core.graph(inlined_copy(program) if self._inlined else program, self, method)

    def _type_of(self, value: Value) -> TensorType:
        from .shapes import TensorType, infer

        if self._types is None:
            # By address, since a view as a key would keep this alive where the collector cannot see.
            self._types = {hash(one): found for one, found in infer(self.compilation, self.graph()).items()}
        return self._types.get(hash(value), TensorType())

    def dtype(self, value: Value) -> torch.dtype | None:
        return self._type_of(value).dtype

    def shape(self, value: Value) -> tuple[int | None, ...] | None:
        return self._type_of(value).shape

    def tensor_type(self, value: Value) -> str:
        return str(self._type_of(value))

    def settings(self, node: Node) -> dict[str, Any]:
        """Those of an opaque node, as they are now."""
        names, inputs = node._attributes()["keywords"], node._inputs()
        found = {
            name: self._present(value) for name, value in zip(names, inputs[-len(names) :], strict=False)
        }
        return {name: value for name, value in found.items() if isinstance(value, (int, float, complex, str))}

    def _present(self, value: Value) -> Any:
        maker = value.node()
        attributes = maker._attributes() if maker is not None else {}
        if "slot" in attributes:
            return self.compilation.slot(attributes["slot"], None)
        if maker is None or "class" not in attributes:
            return attributes.get("value")
        _, _, _, member = maker._class(attributes["class"])
        return member

    def draw(self, graph: Graph, path: str | os.PathLike[str]) -> None:
        from .drawing import draw

        draw(self.compilation, self._as_it_runs(graph), self._fused_regions(), path)

    def svg(self, graph: Graph) -> str | None:
        """None where Graphviz is not installed, so that a notebook shows the text."""
        from .drawing import svg

        return svg(self.compilation, self._as_it_runs(graph), self._fused_regions())

    def _fused_regions(self) -> list[list[Node]]:
        whole = self.compilation.whole()
        return _core.fused_regions(whole.program, Context(whole, inlined=True))

    def _as_it_runs(self, graph: Graph) -> Graph:
        inlined = (self if self._inlined else Context(self.compilation, inlined=True)).graph()
        return inlined._function(graph.name()) or graph
