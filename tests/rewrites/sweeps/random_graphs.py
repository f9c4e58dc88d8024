"""Random graph networks and their derivatives, against eager. `random_graphs.py FIRST COUNT` runs many."""

import random
import sys
import tempfile
from pathlib import Path

import torch

from machine_code import REPEATS, function_from, kernels, script, tensors_in

WIDTHS = [1, 3, 4, 8, 12, 16, 20, 32]


class Writer:
    """Each value is a matrix with a row for each node or for each edge."""

    def __init__(self, seed):
        self.random, self.lines, self.weights = random.Random(seed), [], []
        self.values = {"nodes": [("h", 16)], "edges": [("e", 4)]}
        self.totals = []

    def name(self, formula):
        self.lines.append(f"v{len(self.lines)} = {formula}")
        return f"v{len(self.lines) - 1}"

    def add(self, kind, formula, width):
        self.values[kind].append((self.name(formula), width))

    def pick(self, kind):
        return self.random.choice(self.values[kind][-3:] if self.random.random() < 0.8 else self.values[kind])

    def linear(self, x, width, wanted):
        self.weights.append((width, wanted))
        return f"({x} @ w[{len(self.weights) - 1}])"

    def pick_as(self, kind, wanted):
        x, width = self.pick(kind)
        return x if width == wanted else self.linear(x, width, wanted)

    def key(self):
        return self.random.choice(["source", "target", "target"])

    def gather(self):
        x, width = self.pick("nodes")
        self.add(
            "edges", self.random.choice([f"{x}[{self.key()}]", f"{x}.index_select(0, {self.key()})"]), width
        )

    def send(self):
        (x, width), key = self.pick("edges"), self.key()
        base = self.random.choice([f"h.new_zeros(h.shape[0], {width})", self.pick_as("nodes", width)])
        spread = f"{key}[:, None].expand_as({x})"
        how = self.random.choice(["amax", "amin", "mean", "sum"])
        formulas = [
            f"{base}.index_add(0, {key}, {x})",
            f"{base}.index_add(0, {key}, {x}).index_add(0, {self.key()}, {x}.sin())",
            f"{base}.t().index_add(1, {key}, {x}.t()).t()",
            f"{base}.scatter_add(0, {spread}, {x})",
            f"{base}.index_put(({key},), {x}, accumulate=True)",
            f"{base}.scatter_reduce(0, {spread}, {x}, '{how}', include_self={self.random.random() < 0.5})",
        ]
        self.add("nodes", f"({self.random.choice(formulas)} / 8).tanh()", width)

    def rowwise(self):
        kind = self.random.choice(["edges", "edges", "nodes"])
        x, width = self.pick(kind)
        other, more = self.pick(kind)
        wanted = self.random.choice(WIDTHS)
        options = [
            lambda: (f"F.silu({self.linear(x, width, wanted)})", wanted),
            lambda: (f"{x} * {self.pick_as(kind, width)}.cos() + 0.1", width),
            lambda: (f"{x} * {other}.mean(1, keepdim=True)", width),
            lambda: (f"{x}.softmax(1)", width),
            lambda: (f"{x}.cumsum(1) / {width}", width),
            lambda: (f"torch.cat([{x}, {other}], 1)", width + more),
            lambda: (f"{x}[:, {width // 2}:] * 2", width - width // 2),
            lambda: (
                f"({x}[:, :, None] * {other}[:, None, -1:].expand(-1, -1, 3)).flatten(1)[:, :40]",
                min(3 * width, 40),
            ),
            lambda: (f"{x} - {x}.mean(0)", width),
            lambda: (f"{x} / ({x}.abs().amax() + 1)", width),
            lambda: (f"{x}.flip(0) + {x}", width),
        ]
        self.add(kind, *self.random.choice(options + options[:3])())

    def total(self):
        (x, _), (y, _) = self.pick("edges"), self.pick("edges")
        formulas = [f"{x}.mean()", f"{x}.mean(0)", f"{x}.t() @ {y} / len({x})", x]
        self.totals.append(self.name(self.random.choice(formulas)))

    def program(self):
        for _ in range(self.random.randint(1, 3)):
            self.gather()
            for _ in range(self.random.randint(1, 6)):
                self.random.choices([self.gather, self.rowwise, self.total, self.send], [2, 6, 1, 1])[0]()
            self.send()
        results = [self.values["nodes"][-1][0], *self.totals]
        start = ["source, target = edges[0], edges[1]"]
        if self.random.random() < 0.7:
            start.append("h, e = h.detach().requires_grad_(), e.detach().requires_grad_()")
            start.append("w = [one.detach().requires_grad_() for one in w]")
            loss = " + ".join(f"{one}.sin().sum()" for one in results) + " + (h * h).sum() + (e * e).sum()"
            wanted = self.random.choice(["[h]", "[h, e]", "[e, *w]"])
            self.lines.append(f"slopes = torch.autograd.grad({loss}, {wanted}, materialize_grads=True)")
            results = [f"{one}.detach()" for one in results] + ["*slopes"]
        body = [*start, *self.lines, f"return [{', '.join(results)}]"]
        return "def program(h, e, edges, w):\n" + "".join(f"    {line}\n" for line in body)

    def arguments(self):
        nodes, count = self.random.randint(2, 300), self.random.choice([5, 700, 2500, 6001])
        edges = torch.randint(nodes, (2, count))
        if self.random.random() < 0.3:
            edges[1, : count // 2] = 0
        if self.random.random() < 0.3:
            edges = edges[:, edges[1].argsort()]
        weights = [torch.randn(*shape, dtype=torch.float64) / shape[0] ** 0.5 for shape in self.weights]
        return torch.randn(nodes, 16).double(), torch.randn(count, 4).double(), edges, weights


def check_seed(seed, directory):
    """Gives whether a sweep ran."""
    torch.manual_seed(seed)
    writer = Writer(seed)
    source = writer.program()
    program, calls = function_from(source, directory), [writer.arguments(), writer.arguments()]
    compiled = script(program, calls[0])
    for call in [*calls, *[calls[0]] * REPEATS]:
        for ours, eager in zip(tensors_in(compiled(*call)), tensors_in(program(*call)), strict=True):
            bound = 1e-10 * max(1.0, float(eager.abs().max()))
            torch.testing.assert_close(ours, eager, rtol=0, atol=bound, msg=lambda text: f"{source}\n{text}")
    return any(one.runs > 0 and "sweep(" in one.program() for one in kernels(compiled))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    wrong = swept = 0
    for number in range(first, first + count):
        try:
            with tempfile.TemporaryDirectory() as folder:
                swept += check_seed(number, Path(folder))
        except AssertionError as error:
            wrong += 1
            print(f"seed {number} is unlike eager: {error}", flush=True)
    print(f"{wrong} of {count} are unlike eager, and {swept} have sweeps")
    sys.exit(wrong > 0)
