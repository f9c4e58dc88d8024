"""`graph_of` and `explain`."""

from __future__ import annotations

from .. import _core
from .._common.text import Text, printable_lines
from .._files.compiled import compilation_of
from .._graphs.context import graph_for
from .function_values import explain_callees


def graph_of(compiled: object) -> _core.Graph:
    """`compiled.graph`, even where the module has a `graph` of its own."""
    return graph_for(compilation_of(compiled, "graph_of"), inlined=False)


def explain(compiled: object) -> str:
    """What the code assumes, what has run as machine code so far, and what stayed interpreted and why."""
    compilation = compilation_of(compiled, "explain")
    running = compilation.whole().program
    assumptions = _core.explain_assumptions(compilation.program, compilation.assumptions)
    return Text(printable_lines(assumptions + running.explain_native() + explain_callees(running)))
