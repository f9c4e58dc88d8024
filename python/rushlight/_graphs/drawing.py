"""Draws the flow of tensors with Graphviz. Numbers, sizes and checks are left out."""

from __future__ import annotations

import contextlib
import html
import itertools
import os
import pathlib
import re
import secrets
from collections.abc import Iterator
from typing import Any

import graphviz

from .._common.compilation import Compilation
from .._common.text import printable
from .._core import Block, Graph, Node, Value
from .exporter import nodes_reached
from .walker import nodes_under, place_of

_FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "11"}
_SHADES = ("#cfe8cf", "#cfe0f5", "#f5e6b8", "#e4d4f0", "#c8e8e8")
_ACCENT = "#c2410c"
_GREY = "#666666"
_PLUMBING = {"py::tuple", "py::list", "py::dict", "py::object", "py::unpack", "py::iterate", "py::slice"}
_ARMS = {"core::if": ("then", "else"), "core::loop": ("loop",), "core::try": ("try", "except")}
_MOST_LINES = 6
_LONGEST_TEXT = 200


def draw(
    compilation: Compilation, graph: Graph, regions: list[list[Node]], path: str | os.PathLike[str]
) -> None:
    target = pathlib.Path(path)
    form = target.suffix.removeprefix(".").lower()
    if form not in graphviz.FORMATS:
        raise ValueError(
            f"cannot tell a format from the name '{target.name}'; end it in .svg, .png, .pdf or .dot"
        )
    picture = _Picture(compilation, graph, regions).dot
    try:
        content = picture.source.encode() if form in ("dot", "gv") else picture.pipe(format=form, quiet=True)
    except graphviz.ExecutableNotFound:
        raise RuntimeError(
            "drawing needs Graphviz's `dot` program: install the package `graphviz` with apt, brew or conda, "
            "or draw to a .dot file"
        ) from None
    except (BrokenPipeError, graphviz.CalledProcessError) as error:
        said = getattr(error, "stderr", None) or b"it stopped early"
        raise RuntimeError(f"Graphviz failed: {printable(said.decode(errors='replace').strip())}") from None
    _replace_file(target, content)


def _replace_file(target: pathlib.Path, content: bytes) -> None:
    """Whole or not at all."""
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def svg(compilation: Compilation, graph: Graph, regions: list[list[Node]]) -> str | None:
    try:
        return str(_Picture(compilation, graph, regions).dot.pipe(format="svg", encoding="utf-8", quiet=True))
    except graphviz.ExecutableNotFound:
        return None


def _identity(node: Node) -> tuple[str, ...]:
    """What a node has in common with its copy in a trace."""
    return node.kind(), node.module_path(), node.source()


def _numbered(regions: list[list[Node]]) -> dict[tuple[str, ...], int]:
    numbers: dict[tuple[str, ...], int] = {}
    for region in regions:
        places = [_identity(node) for node in region]
        number = next((numbers[place] for place in places if place in numbers), len(set(numbers.values())))
        numbers.update(dict.fromkeys(places, number))
    return numbers


def _holds_tensors(value: Value) -> bool:
    return "Tensor" in value.type() or "Any" in value.type()


def _sizes(value: Value) -> str:
    shape = value.shape()
    return "" if shape is None else "×".join("?" if size is None else str(size) for size in shape) or "scalar"


def _literal(text: str) -> Any:
    """What Graphviz shows as it stands. It would expand `\\N`, and pass `&name;` on into an SVG."""
    text = printable(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "...")
    return graphviz.escape(re.sub(r"&(?=#?\w*;)", r"\\x26", text))


def _label(title: str, lines: list[str], colour: str = "black") -> str:
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES - 1], f"and {len(lines) - _MOST_LINES + 1} more"]
    small = "".join(
        f'<br/><font point-size="9" color="{_GREY}">{html.escape(_literal(line))}</font>' for line in lines
    )
    return f'<<font color="{colour}">{html.escape(_literal(title))}</font>{small}>'


class _Picture:
    def __init__(self, compilation: Compilation, graph: Graph, regions: list[list[Node]]) -> None:
        self.dot = graphviz.Digraph(
            graph_attr={**_FONT, "ranksep": "0.25", "nodesep": "0.3", "newrank": "true", "pad": "0.15"},
            node_attr={
                **_FONT,
                "shape": "box",
                "style": "rounded,filled",
                "fillcolor": "white",
                "height": "0.3",
            },
            edge_attr={**_FONT, "fontsize": "9", "color": _GREY, "fontcolor": _GREY, "arrowsize": "0.6"},
        )
        root = compilation.root
        modules = root.named_modules(remove_duplicate=False) if root is not None else ()
        self._classes = {path: module._get_name() for path, module in modules}
        self._regions = _numbered(regions)
        self._numbers = itertools.count()
        #: The shapes that a value comes from.
        self._sources: dict[Value, list[str]] = {}
        self._is_shaded = False
        #: The shape drawn last, and whether the next belongs under it.
        self._latest: str | None = None
        self._must_follow = False

        used = {value for node in nodes_under(graph.nodes()) for value in node.inputs()}
        for value in graph.inputs():
            if value in used and value.type() not in ("bool", "int", "float", "str", "None"):
                self._sources[value] = [self._end(value.name())]
        self._shown = {node for node in nodes_under(graph.nodes()) if self._computes(node)}
        self._draw_nodes(self.dot, graph.nodes(), "")
        if self._is_shaded:
            self.dot.attr(
                label="shaded: fused into machine code, one colour a region", fontsize="9", fontcolor=_GREY
            )

    @staticmethod
    def _computes(node: Node) -> bool:
        kind = node.kind()
        if kind.startswith("opaque::") or kind in ("core::call", "core::apply", "py::setitem"):
            return True
        if kind.startswith("core::") or kind in _PLUMBING:
            return kind == "core::store" and _holds_tensors(node.inputs()[0])
        if kind.startswith("py::") and not any(map(_holds_tensors, node.inputs())):
            return False
        groups = not kind.startswith("py::") and kind not in ("aten::size", "aten::stride")
        return any(
            _holds_tensors(one) or (groups and one.type() in ("tuple", "list")) for one in node.outputs()
        )

    def _name(self) -> str:
        return f"n{next(self._numbers)}"

    def _end(self, text: str) -> str:
        name = self._name()
        self.dot.node(name, _label(text, [], "white"), fillcolor="#444444", color="#444444")
        return name

    def _connect(self, value: Value, to: str, **style: str) -> None:
        for source in self._sources.get(value, ()):
            self.dot.edge(source, to, _literal(f" {_sizes(value)}"), **style)

    @contextlib.contextmanager
    def _box(self, parent: Any, title: str, **style: str) -> Iterator[Any]:
        with parent.subgraph(name=f"cluster_{self._name()}") as box:
            box.attr(label=_literal(title), labeljust="l", fontsize="10", margin="8", **style)
            yield box

    def _is_visible(self, node: Node) -> bool:
        return node in self._shown or any(
            not self._shown.isdisjoint(nodes_under(one.nodes())) for one in node.blocks()
        )

    def _draw_nodes(self, canvas: Any, nodes: list[Node], path: str) -> None:
        """Puts each run of nodes from one child of the module at `path` in a box."""
        child = None

        def child_of(node: Node) -> str | None:
            nonlocal child
            if self._is_visible(node):
                own = node.module_path()
                rest = own.removeprefix(f"{path}.") if own.startswith(f"{path}.") or not path else ""
                child = f"{path}.{rest.partition('.')[0]}".removeprefix(".") if rest else None
            return child

        for inner, run in itertools.groupby(nodes, child_of):
            group = list(run)
            if inner is None:
                for node in group:
                    self._draw_node(canvas, node, path)
                continue
            is_compound = sum(map(self._is_visible, group)) > 1
            name = inner.removeprefix(f"{path}.")
            title = f"{name}: {self._classes[inner]}" if inner in self._classes and is_compound else name
            with self._box(canvas, title, style="rounded", color="#aaaaaa", fontcolor="black") as box:
                self._draw_nodes(box, group, inner)

    def _draw_node(self, canvas: Any, node: Node, path: str) -> None:
        kind = node.kind()
        if node in self._shown:
            self._draw_operation(canvas, node)
        elif node.blocks():
            self._draw_control(canvas, node, path)
        elif kind == "core::return":
            end = self._end("return")
            for value in node.inputs():
                self._connect(value, end)
        elif (target := node._target()) is not None:
            receivers = target.outputs() if kind == "core::exit" else target.blocks()[0].inputs()
            for value, receiver in zip(node.inputs(), receivers, strict=True):
                if kind == "core::exit":
                    self._merge(receiver, [receiver, value])
                elif receiver in self._sources and self._sources.get(value) != self._sources[receiver]:
                    self._connect(value, self._sources[receiver][0], style="dashed", constraint="false")
        elif not _reads_metadata(node):
            for output in node.outputs():
                self._merge(output, node.inputs())
            if node._writes() and node.inputs():
                self._merge(node.inputs()[0], node.inputs())

    def _merge(self, value: Value, others: list[Value]) -> None:
        sources = (source for other in others for source in self._sources.get(other, ()))
        self._sources[value] = list(dict.fromkeys(sources))

    def _draw_operation(self, canvas: Any, node: Node) -> None:
        kind, name, path = node.kind(), self._name(), node.module_path()
        is_opaque = kind.startswith("opaque::")
        lines = [f"{key} = {value!r}" for key, value in node.attributes().items()] if is_opaque else []
        for value in dict.fromkeys(node.inputs()):
            maker = value.node()
            if maker is not None and maker.kind() == "core::load" and _holds_tensors(value):
                lines.append(
                    f"{maker.attributes()['name'].removeprefix(f'{path}.')} [{_sizes(value)}]".removesuffix(
                        " []"
                    )
                )
            self._connect(value, name)
        if self._latest is not None and (self._must_follow or not any(map(self._sources.get, node.inputs()))):
            # Otherwise it would float to the top, and stretch its box all the way there.
            self.dot.edge(self._latest, name, style="invis")
        self._latest, self._must_follow = name, False
        attributes = node._attributes()
        title = (
            kind if is_opaque else f"{kind} {attributes.get('name', attributes.get('callee', ''))}".rstrip()
        )
        style = {"color": _ACCENT, "penwidth": "2"} if is_opaque else {}
        places = map(_identity, nodes_reached([node]))
        if (region := next((self._regions[one] for one in places if one in self._regions), None)) is not None:
            style["fillcolor"] = _SHADES[region % len(_SHADES)]
            self._is_shaded = True
        tooltip = _literal("  ".join(place_of(node)))
        canvas.node(name, _label(title, lines, _ACCENT if is_opaque else "black"), tooltip=tooltip, **style)
        self._sources.update((output, [name]) for output in node.outputs())
        if kind == "py::setitem":
            self._sources[node.inputs()[0]] = [name]

    def _draw_control(self, canvas: Any, node: Node, path: str) -> None:
        titles = _ARMS.get(node.kind())
        if titles is None or not self._is_visible(node):
            for block in node.blocks():
                for parameter, value in zip(block.inputs(), node.inputs(), strict=False):
                    self._merge(parameter, [value])
                self._draw_nodes(canvas, block.nodes(), path)
            return
        for title, block in zip(titles, node.blocks(), strict=True):
            if self._shown.isdisjoint(nodes_under(block.nodes())):
                self._draw_nodes(canvas, block.nodes(), path)
                continue
            line = place_of(node)[1][:60] if node.kind() != "core::try" else ""
            heading = f"else of: {line}" if title == "else" else line or title
            with self._box(canvas, heading, style="dashed", color=_GREY, fontcolor=_GREY) as box:
                self._draw_block(box, node, block, path)

    def _draw_block(self, canvas: Any, node: Node, block: Block, path: str) -> None:
        tests = node.kind() == "core::if" and self._sources.get(node.inputs()[0])
        if tests and block == next(
            one for one in node.blocks() if not self._shown.isdisjoint(nodes_under(one.nodes()))
        ):
            name = self._name()
            canvas.node(name, "if", shape="diamond", style="filled", margin="0.02")
            self._connect(node.inputs()[0], name, style="dotted")
            self._latest, self._must_follow = name, True
        if node.kind() == "core::loop":
            for parameter, value in zip(block.inputs(), node.inputs(), strict=True):
                if _holds_tensors(parameter):
                    self._sources[parameter] = [self._name()]
                    canvas.node(
                        self._sources[parameter][0],
                        _label(parameter.name() or "carried", []),
                        shape="ellipse",
                    )
                    self._connect(value, self._sources[parameter][0])
        self._draw_nodes(canvas, block.nodes(), path)


def _reads_metadata(node: Node) -> bool:
    if node.kind() == "py::getattr":
        return node.attributes()["name"] in ("shape", "ndim", "dtype", "device")
    return node.kind() in ("aten::size", "aten::dim", "aten::numel", "aten::stride", "py::len", "py::is_kind")
