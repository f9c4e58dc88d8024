"""Seeded random programs beside eager. RUSHLIGHT_TEST_SEEDS=0:5000 runs a longer range of seeds.

A program is either exact or smooth. An exact one keeps to small whole numbers, which every order of
summation gets right, so it may compare, round and branch at will. A smooth one may not, and uses the
functions that round.
"""

import copy
import math
import os
import random

import pytest
import torch
import torch.nn.functional as F

from machine_code import VECTORS, compare, function_from, kernel_runs, script

# a, b and c are tensors; d and e are dimensions of a; i is an int and k a number.
COMMON = """{a} + {b}; {a} - {b}; {k} - {a}; {a} * {k}; -{a}; {a}.abs(); {a}.relu(); torch.maximum({a}, {b}); {a}.clamp(-2, 3)
    ({a} * {b}).clamp(-9, 9); ({a} @ {b}).clamp(-9, 9); ({a} @ {b}.transpose(-1, -2)).clamp(-9, 9)
    {a}.sum({d}).clamp(-9, 9); {a}.amax({d}, keepdim=True); {a}.sum().clamp(-9, 9); {a}.cumsum({d}).clamp(-9, 9); {a}.min()
    {a}[{i}]; {a}[..., {i}]; {a}[1:]; {a}[..., ::2]; {a}[:, :-1]; {a}[{i}:]; {a}[None]; {a}.transpose({d}, {e}); {a}.unsqueeze({d})
    {a}.reshape(-1); {a}.flatten(1); {a}.reshape({b}.shape); {a}.expand_as({b}); {a}.chunk(2, {d})[-1]; {a}.squeeze(); {a}.detach()
    torch.cat([{a}, {b}], {d}); torch.stack([{a}, {b}], {d}); {a}.clone(); {a}.contiguous(); {a}.flip({d}); {a}.double()
    torch.zeros_like({a}); {a}.diagonal(); F.pad({a}, (1, 2)); {a}"""
EXACT = """{a} > {b}; {a} == {k}; torch.where({a} > 0, {b}, {c}); {a} % 3; {a} // 2; {a}.sign(); {a}.argmax({d}); {a}.max({d}).values
    ({a} < 1).any({d}); {a}.float(); {a}.masked_fill({b} > 0, {k}); ({a} > 0).long(); ({a} < 0).int(); {a}[({b} > 0).long()]
    {a} + float({b}.max()); {a} * int(({b} > 0).any())"""
SMOOTH = """{a}.tanh(); {a}.sigmoid(); {a}.sin(); F.silu({a}); {a}.softmax({d}); {a}.mean({d}); {a} / ({b}.abs() + 1); {a}.logsumexp({d})
    (-{a}.abs()).exp(); ({a}.abs() + 1).log(); ({a} * {a} + 1).sqrt(); F.layer_norm({a}, {a}.shape[-1:], eps=0.1); {a}.norm(dim={d})"""
WRITES = """{a} += {b}; {a}.mul_(-1); {a}[{i}] = {k}; {a}[{i}] = {b}; {a}[..., {i}] -= {b}; {a}[1:].relu_(); {a}.copy_({b}); {a}.clamp_(-1, 2)
    {a}[{i}] = {a}[0] + 1; {a}[..., :1].zero_()"""


def templates(text):
    return [template.strip() for line in text.splitlines() for template in line.split(";")]


class Generator:
    """Runs each statement as it writes it, and keeps those that eager accepts."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        torch.manual_seed(seed)
        self.exact = self.random.random() < 0.6
        self.special = self.random.random() < 0.2
        self.expressions = templates(COMMON) + 2 * templates(EXACT if self.exact else SMOOTH)
        dtypes = [torch.float32] * 4 + [torch.float64] + [torch.int64, torch.int32] * self.exact
        rank = self.random.randint(1, 3)
        self.inputs = [
            (
                self.random.choice([0, 0, self.random.randrange(rank + 1)]),
                self.random.choice(dtypes),
                self.random.random(),
            )
            for _ in range(3)
        ]
        self.calls = [self.arguments(rank) for _ in range(2)]
        self.scope = dict(zip(["x", "y", "z", "n"], copy.deepcopy(self.calls[0]), strict=True))
        self.names = ["x", "y", "z"]
        lines = [line for _ in range(self.random.randint(3, 10)) for line in self.statement()]
        results = self.names[-2:] + self.random.sample(self.names, 2)
        lines.append("return " + ", ".join(results))
        self.source = "def program(x, y, z, n: int):\n" + "".join(f"    {line}\n" for line in lines)

    def arguments(self, rank):
        choices = [1, 2, 3, 4, 5, 8, 17] + [70, 150] * (self.random.random() < 0.3 and rank < 3)
        shape = [self.random.choice(choices) for _ in range(rank)]
        tensors = []
        for dropped, dtype, form in self.inputs:
            sizes = shape[dropped:]
            sizes = sizes[::-1] if form < 0.2 else [2 * size for size in sizes] if form < 0.3 else sizes
            tensor = (torch.randint(-3, 4, sizes) if self.exact else torch.randn(sizes)).to(dtype)
            if self.special and dtype.is_floating_point:
                tensor.view(-1)[self.random.randrange(tensor.numel())] = self.random.choice(
                    [math.nan, math.inf, -math.inf]
                )
            if form < 0.2:
                tensor = tensor.permute(list(reversed(range(len(sizes)))))
            elif form < 0.3:
                tensor = tensor[(slice(None, None, 2),) * len(sizes)]
            tensors.append(tensor)
        return *tensors, self.random.randint(0, 3)

    def fill(self, template, counters):
        a, b, c = (
            self.random.choice(self.names[-4:] if self.random.random() < 0.6 else self.names)
            for _ in range(3)
        )
        d, e = (self.random.randrange(max(self.scope[a].dim(), 1)) for _ in range(2))
        i = self.random.choice([0, 1, -1, *counters * 3])
        return template.format(
            a=a, b=b, c=c, d=d, e=e, i=i, k=self.random.choice([2, -1, 1.0, "n", *counters])
        )

    def block(self, counters, depth):
        """Statements that give no variable a new shape or dtype, as a rule."""
        lines = []
        for _ in range(self.random.randint(1, 3)):
            roll = self.random.random()
            if roll < 0.2 and depth < 2:
                lines += self.control(counters, depth + 1)
            elif roll < 0.45:
                lines.append(self.fill(self.random.choice(templates(WRITES)), counters))
            elif roll < 0.55 and counters:
                lines += [
                    f"if {self.condition(counters)}:",
                    "    " + self.random.choice(["break", "continue"]),
                ]
            else:
                value = self.fill(self.random.choice(self.expressions), counters)
                form = self.random.choice(
                    ["{0} = {0} + ({1}).to({0}.dtype)", "{0} = {1}", "{0} = {0}.flip(0) - ({1}).amax()"]
                )
                lines.append(form.format(self.random.choice(self.names), value))
        return lines

    def condition(self, counters):
        forms = ["{a}.max() > 1", "({a} < 0).sum() % 2 == 0"] if self.exact else ["n > 1"]
        return self.fill(self.random.choice(forms + [f"{counter} == 1" for counter in counters]), counters)

    def control(self, counters, depth=0):
        def indented(counters):
            return ["    " + line for line in self.block(counters, depth)]

        if self.random.random() < 0.5:
            return [f"if {self.condition(counters)}:", *indented(counters), "else:", *indented(counters)]
        counter, count = f"i{depth}", self.fill(self.random.choice(["n", "2", "min(len({a}), 4)"]), [])
        return [f"for {counter} in range({count}):", *indented([*counters, counter])]

    def statement(self):
        for _ in range(50):
            roll, name = self.random.random(), f"t{len(self.names)}"
            if roll < 0.3:
                lines = self.control([])
            elif roll < 0.45:
                lines = [self.fill(self.random.choice(templates(WRITES)), [])]
            else:
                lines = [f"{name} = {self.fill(self.random.choice(self.expressions), [])}"]
            scope = copy.deepcopy(self.scope)
            try:
                exec("\n".join(lines), {"torch": torch, "F": F}, scope)
            except (IndexError, RuntimeError, TypeError, ValueError):
                continue
            if all(
                0 < value.numel() < 100_000 for value in scope.values() if isinstance(value, torch.Tensor)
            ):
                self.scope = scope
                self.names += [name] * (name in scope)
                return lines
        return []


def seeds():
    first, last = map(int, os.environ.get("RUSHLIGHT_TEST_SEEDS", "0:100").split(":"))
    return [range(start, min(start + 10, last)) for start in range(first, last, 10)]


@pytest.mark.parametrize("batch", seeds(), ids=lambda batch: str(batch.start))
def test_random_programs(batch, tmp_path):
    with_kernels = 0
    for seed in batch:
        generated = Generator(seed)
        program = function_from(generated.source, tmp_path)
        compiled = script(program, generated.calls[0], vectors=VECTORS[-1 - seed % 4 % len(VECTORS)])
        tolerance = 0 if generated.exact else 1e-3
        try:
            for arguments in generated.calls:
                compare(compiled, program, arguments, rtol=tolerance, atol=tolerance)
            with_kernels += kernel_runs(compiled) > 0
        except AssertionError as error:
            raise AssertionError(f"seed {seed}:\n{generated.source}\n{error}") from None
    assert with_kernels >= len(batch) // 3
