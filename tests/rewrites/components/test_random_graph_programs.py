"""Random programs over the nodes and edges of a graph, with sparse constants, against eager.

RUSHLIGHT_TEST_CASES sets how many there are, and RUSHLIGHT_TEST_SEED the first seed.
"""

import math
import os
import random
import re

import pytest
import torch
from torch import nn

from machine_code import assert_same, failures, function_from, kernel_runs, kernels, script

FIRST = int(os.environ.get("RUSHLIGHT_TEST_SEED", "0"))
USUAL_COUNT = 8
COUNT = int(os.environ.get("RUSHLIGHT_TEST_CASES", USUAL_COUNT))
MOST_COLUMNS = 400
CONTROL = ["if features.sum() > 0:", "for _ in range(source.shape[0] % 7):"]


def graph(nodes, edges):
    return (
        torch.randn(nodes, 3, dtype=torch.float64),
        torch.randn(nodes, 32, dtype=torch.float64),
        torch.randint(nodes, (edges,)),
        torch.randint(nodes, (edges,)),
    )


class Holder(nn.Module):
    def __init__(self, program, buffers):
        super().__init__()
        self.program = program
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, points, features, source, target):
        return self.program(self, points, features, source, target)


class Writer:
    """Runs each line as it writes it, so that it knows the shapes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.buffers, self.names = [], {}, ["points", "features"]
        self.scope = dict(zip([*self.names, "source", "target"], graph(11, 40), strict=True))
        self.scope |= {"torch": torch, "m": Holder(None, {})}

    def constant(self, value):
        name = f"k{len(self.buffers)}"
        self.buffers[name] = value
        setattr(self.scope["m"], name, value)
        return f"m.{name}"

    def sparse(self, *shape):
        values = torch.randn(shape, dtype=torch.float64)
        return self.constant(values * (torch.rand(shape) < min(0.2, 60 / math.prod(shape))))

    def assign(self, expression, *more):
        name = f"v{len(self.lines)}"
        lines = [f"{name} = {expression}", *(line.replace("$", name) for line in more)]
        exec("\n".join(lines), self.scope)
        value = self.scope[name]
        # The sine of a large number has few correct digits.
        if value[0].numel() <= MOST_COLUMNS and value.dim() < 5 and value.abs().max() < 300:
            self.lines += lines
            self.names.append(name)

    def shape(self, name):
        return list(self.scope[name].shape[1:])

    def pick(self, fits=lambda name: True):
        names = [name for name in self.names if fits(name)]
        return names[-1 - min(int(self.random.expovariate(0.4)), len(names) - 1)]

    def step(self):
        choice, between = self.random.choice, self.random.randint
        x = self.pick()
        shape, rows = self.shape(x), len(self.scope[x])
        other = self.pick(lambda name: len(self.scope[name]) == rows)
        twin = self.pick(lambda name: self.scope[name].shape == self.scope[x].shape)
        flat, other_flat = f"{x}.reshape({x}.shape[0], -1)", f"{other}.reshape({x}.shape[0], -1)"
        width = math.prod(shape)
        factor = choice([one for one in range(1, width + 1) if width % one == 0])
        steps = [
            lambda: self.assign(f"{x}{choice(['.tanh()', '.sin()', '.neg()', ' * 0.5', ' + 1', '.relu()'])}"),
            lambda: self.assign(f"{x} {choice('+-*')} {twin}"),
            lambda: self.assign(f"torch.where({x} > 0.1, {twin}, 0)"),
            lambda: self.assign(f"{flat}[:, :, None] * {other_flat}[:, None, :{choice([1, 2, 3, 5])}]"),
            lambda: self.assign(f"torch.cat([{flat}, {other_flat}], 1)"),
            lambda: self.assign(f"torch.stack([{x}, {twin}.cos(), {x} * 0], {between(1, len(shape) + 1)})"),
            lambda: self.assign(f"{x}.reshape(-1, {factor}, {width // factor})"),
            lambda: self.assign(
                f"{flat} @ {self.constant(torch.randn(width, choice([1, 3, 16, 24])).double() / width)}"
            ),
            lambda: self.assign(f"{x}.detach() + 0", choice(CONTROL), f"    $ = ($ * {twin}.detach()).sin()"),
        ]
        if rows == len(self.scope["points"]):
            steps += [lambda: self.assign(f"{x}[{choice(['source', 'target'])}]")] * 3
        else:
            base = f"{x}.new_zeros(points.shape[0], *{shape})"
            spread = f"target.view(-1, *{[1] * len(shape)}).expand_as({x})"
            steps += [lambda: self.assign(f"{base}.index_add(0, target, {x}) / 4")] * 2
            steps += [lambda: self.assign(f"{base}.scatter_reduce(0, {spread}, {x}.detach(), 'amax')")]
        if shape:
            steps += self.steps_along(x, twin, other_flat, between(1, len(shape)))
        choice(steps)()

    def steps_along(self, x, twin, other, d):
        choice, between = self.random.choice, self.random.randint
        size = self.shape(x)[d - 1]
        first = choice([0, size // 4, size // 2, between(0, size - 1)])
        part = "[" + ":, " * d + f"{first}:{choice([size, between(first + 1, size)])}:{choice([1, 1, 2, 3])}]"
        last = f"{x}.movedim({d}, -1)"
        steps = [
            lambda: self.assign(x + part),
            lambda: self.assign(f"{x}.select({d}, {first})"),
            lambda: self.assign(f"{x}.{choice(['sum', 'mean', 'amax', 'cumsum', 'flip', 'softmax'])}({d})"),
            lambda: self.assign(f"{last}.sin()"),
            lambda: self.assign(f"{x}.clone()", f"${part} {choice(['=', '+='])} {twin}{part}.cos()"),
            lambda: self.assign(
                f"{x}.index_select({d}, {self.constant(torch.randint(size, (between(1, 7),)))})"
            ),
            lambda: self.assign(f"{twin}.index_add({d}, {self.constant(torch.randint(size, (size,)))}, {x})"),
            lambda: self.assign(f"torch.einsum('n...i,nj->n...j', {last}, {other}[:, :3])"),
            lambda: self.assign(
                f"{x}.reshape({x}.shape[0], -1, {size}).mT @ {twin}.reshape({x}.shape[0], -1, {size})"
            ),
        ]
        if size <= 16:
            long = math.ceil(1000 / size**2)
            pair = f"'n...i,n...j,ijk->n...k', {last}, {twin}.movedim({d}, -1)"
            steps += [
                lambda: self.assign(
                    f"torch.einsum({pair}, {self.sparse(size, size, choice([3, 5, 16]))}).tanh()"
                ),
                lambda: self.assign(
                    f"(torch.einsum('n...i,ijk->n...jk', {last}, {self.sparse(size, size, long)})"
                    f" * {last}[..., None]).sum(-2)[..., :4] * {last}[..., :1]"
                ),
            ]
        return steps

    def source(self):
        if self.random.random() < 0.3:
            # The data then decide how many edges there are.
            self.lines += ["keep = source != target", "source, target = source[keep], target[keep]"]
            exec("\n".join(self.lines), self.scope)
        self.assign("points[source] - points[target]")
        self.assign(f"features.tanh()[source][:, :8, None] * {self.names[-1]}[:, None]")
        for _ in range(self.random.randint(6, 14)):
            self.step()
        kept = self.names[-3:]
        results = ", ".join(f"{name}.detach()" for name in kept)
        lines = [
            "points = points.detach().requires_grad_(True)",
            *self.lines,
            "total = " + " + ".join(f"{name}.sin().sum()" for name in [self.names[3], *kept]),
            "return torch.autograd.grad([total], [points])[0], " + results,
        ]
        return "def program(m, points, features, source, target):\n" + "".join(
            f"    {line}\n" for line in lines
        )


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_program(seed, tmp_path):
    torch.manual_seed(seed)
    writer = Writer(seed)
    source = writer.source()
    model = Holder(function_from(source, tmp_path), writer.buffers).eval()
    calls = [graph(11, 40), graph(17, 53)]
    compiled = script(model, calls[0], freeze=seed % 4 == 3)
    # The last are for a kernel with fixed sizes.
    for arguments in calls + calls[:1] * (4 if seed % 3 == 0 else 0):
        assert_same(compiled(*arguments), model(*arguments), rtol=1e-9, atol=1e-9)
    assert kernel_runs(compiled) > 0 and failures(compiled) == 0, source
    # The points are gathered one coordinate at a time. A few later programs have too many components.
    programs = "".join(one.program() for one in kernels(compiled))
    assert seed >= USUAL_COUNT or re.search(r"float64\[[%\d]+\] = gather", programs), source
