"""The tables and the chart that the benchmarks make of their figures."""

import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import torch
from matplotlib.figure import Figure

from contenders import COMPILERS

DOCS = Path(__file__).parents[1] / "docs"
WIN, LOSS = "#2a6f97", "#c0392b"


@dataclass
class Figures:
    """Of one contender, in seconds."""

    first: float
    slowest: float
    megabytes: float
    steady: float = 0


@dataclass
class Row:
    title: str
    is_network: bool
    figures: dict[str, Figures]
    #: The least seconds that each of the machine's limits allows.
    limits: dict[str, float]

    @property
    def fastest_peer(self) -> str:
        return min(
            (name for name in self.figures if name != "rushlight"), key=lambda name: self.figures[name].steady
        )

    @property
    def ratio(self) -> float:
        return self.figures[self.fastest_peer].steady / self.figures["rushlight"].steady

    @property
    def share(self) -> str:
        limit = max(self.limits, key=self.limits.__getitem__)
        return f"{self.limits[limit] / self.figures['rushlight'].steady:.0%} of {limit}"


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _markdown(heads: list[str], lines: list[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(heads) - 1)]
    return "\n".join(f"| {' | '.join(line)} |" for line in [heads, rule, *lines])


def _table(rows: list[Row], cell: Callable[[Figures], str], more: dict[str, Callable[[Row], str]]) -> str:
    names = [name for name in COMPILERS if any(name in row.figures for row in rows)]
    lines = []
    for row in rows:
        cells = [cell(row.figures[name]) if name in row.figures else "–" for name in names]
        lines.append([f"`{row.title}`", *cells, *(column(row) for column in more.values())])
    return _markdown(["Program", *names, *more], lines)


def cell_table(corner: str, cells: dict[str, dict[str, str]]) -> str:
    """Of cells by row and column."""
    columns = list(dict.fromkeys(column for row in cells.values() for column in row))
    lines = [[title, *(row.get(column, "–") for column in columns)] for title, row in cells.items()]
    return _markdown([corner, *columns], lines)


def tables(rows: list[Row], processor: str) -> str:
    steady = _table(
        rows,
        lambda figures: _number(figures.steady * 1e3),
        {
            "Fastest peer / rushlight": lambda row: _number(row.ratio),
            "Share of the limit": lambda row: row.share,
        },
    )
    start = _table(
        rows, lambda one: f"{one.first:.2f} / {_number(one.slowest * 1e3)} / {max(one.megabytes, 0):.0f}", {}
    )
    version = torch.__version__.split("+")[0]
    return (
        f"Milliseconds for a steady pass, on {processor}, with torch {version}:\n\n{steady}\n\n"
        "Seconds to the first result / milliseconds for the slowest early pass / MB of peak memory added:"
        f"\n\n{start}\n"
    )


def write_section(mark: str, text: str) -> None:
    """Replaces what stands in docs/speed.md between a comment with this mark and the next end."""
    page, start, end = DOCS / "speed.md", f"<!-- {mark} -->", "<!-- end -->"
    old = page.read_text(encoding="utf-8")
    page.write_text(re.sub(f"(?s){start}.*?{end}", lambda _: f"{start}\n{text}{end}", old), encoding="utf-8")


def draw_chart(rows: list[Row], processor: str) -> None:
    groups = {
        "Networks": [row for row in rows if row.is_network],
        "Small programs": [row for row in rows if not row.is_network],
    }
    groups = {title: sorted(group, key=lambda row: row.ratio) for title, group in groups.items() if group}
    figure = Figure(figsize=(9.5, 4.2), layout="constrained")
    figure.suptitle(f"Times as fast as the fastest peer\n{processor}", fontsize=10)
    for axes, (title, group) in zip(
        figure.subplots(1, len(groups), squeeze=False)[0], groups.items(), strict=True
    ):
        ratios = [row.ratio for row in group]
        colours = [WIN if ratio >= 1 else LOSS for ratio in ratios]
        axes.barh([row.title for row in group], [ratio - 1 for ratio in ratios], left=1, color=colours)
        for place, row in enumerate(group):
            axes.text(
                max(row.ratio, 1),
                place,
                f" {_number(row.ratio)} × {row.fastest_peer}",
                va="center",
                fontsize=8,
            )
        axes.set_xscale("log")
        axes.set_xlim(min(0.9, 0.9 * min(ratios)), max(2.0, *ratios) ** 1.55)
        axes.set_xticks([1], ["level"])
        axes.minorticks_off()
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(
            f"{title}: {_number(statistics.geometric_mean(ratios))} in geometric mean", fontsize=10
        )
        axes.spines[["top", "right", "left"]].set_visible(False)
        axes.tick_params(axis="y", length=0, labelsize=9)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "rushlight"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
