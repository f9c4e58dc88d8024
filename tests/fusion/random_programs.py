"""Seeded random programs, each compared as machine code with eager PyTorch.

    python tests/fusion/random_programs.py FIRST_SEED COUNT

A value is *exact* if machine code must give eager's very bits. Only those are compared, rounded, written in
place or branched on. The others come of bounded operands, so that one tolerance fits them all.
"""

import copy
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F

from machine_code import REPEATS, VECTORS, function_from, kernel_runs, layout, observe, script, tensors_in

DTYPES = [torch.float32] * 5 + [torch.float64] * 2
DTYPES += [torch.bfloat16, torch.int64, torch.int32, torch.uint8, torch.bool]
SIZES = [1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 64, 100]
SPECIAL = [0.0, -0.0, float("inf"), float("-inf"), float("nan"), 1.0, -1.0]

# {a} and {b} are exact tensors, {d} is a dimension, {k} a small int and {c} a number.
SAME_SHAPE = """
{a} + {b}; {a} - {b}; {a} * {b}; {a} * {c}; {a} + {k}; {c} - {a}; -{a}; {a}.abs(); {a}.relu(); {a}.sign()
torch.maximum({a}, {b}); torch.minimum({a}, {b}); {a}.clamp(-1, {k}); torch.where({a} > {b}, {a}, {b})
{a}.masked_fill({b} < {c}, {k}); {a}.flip({d}); {a}.roll({k}, {d}); {a}.floor(); {a}.round(); {a}.square()
{a}.clone(); {a}.contiguous(); {a}.tril(); {a}.triu({k})
"""
EXACT = """
{a} / {b}; {a} > {b}; {a} == {b}; {a} <= {c}; ({a} > 0) & ({b} != 1); {a}.isnan(); {a} // 3; {a} % 3
{a}.double(); {a}.float(); {a}.bool(); {a}.to(torch.bfloat16); ({a} == {a}).long() * {k}
{a}.transpose(0, {d}); {a}.unsqueeze({d}); {a}.select({d}, -1); {a}[{k}:]; {a}[..., ::2]; {a}[:, :{k}]
{a}[None]; {a}.flatten(); {a}.reshape(-1, {a}.shape[-1]); {a}.unsqueeze(0).expand(2, *{a}.shape)
{a}.diagonal(); {a}.chunk(2, {d})[-1]; {a}.detach(); {a}[[0, -1]]; {a}.repeat(2, 1, 1); F.pad({a}, (1, {k}))
torch.cat([{a}, {b}], {d}); torch.stack([{a}, {b}], {d}); torch.zeros_like({a}); torch.full_like({a}, {k})
{a}.amax({d}); {a}.amin({d}, keepdim=True); {a}.max(); {a}.argmax({d}); {a}.min({d}).indices; {a}.argmin()
({a} > 0).sum({d}); ({a} > 0).sum(); ({a} > 0).cumsum({d}); ({a} < 2).all({d}); ({a} > 1).any()
{a}[{a}.argmax(0)]; {a}.gather({d}, {a}.argmax({d}, keepdim=True))
{a}.index_select(0, {b}.argmax(0).flatten()); {a}.scatter({d}, {a}.argmin({d}, keepdim=True), {k})
{a}[torch.arange({a}.shape[0]), {a}.argmax(1)]; torch.arange({a}.shape[-1]) * {a}
{a} * int(({b} > 0).any()); {a}.double() + float({b}.max()); F.max_pool2d({a}, 3, {k}, 1)
F.max_pool2d({a}, (2, {k}))
"""
# {p} and {q} are bounded floats.
ROUNDED = """
{p}.tanh(); {p}.sigmoid(); ({p} / 4).exp(); {p}.sin(); {p}.erf(); ({p}.abs() + 1).log()
({p}.abs() + 1).rsqrt(); F.softplus({p}); F.gelu({p}.tanh()); F.silu({p}); {p} + {q}
{p}.tanh() * {q}.tanh(); torch.hypot({p}, {q}); {p}.sum({d}); {p}.sum(); {p}.mean({d}, keepdim=True)
{p}.mean() + {q}.sum() / {q}.numel(); {p}.cumsum({d}); {p}.softmax({d}); {p}.log_softmax({d})
{p}.logsumexp({d}); {p}.tanh().var({d}); {p}.tanh().norm(dim={d})
F.layer_norm({p}.tanh(), {p}.shape[-1:], eps=0.1); F.rms_norm({p}.tanh(), {p}.shape[-1:], eps=0.1)
F.group_norm({p}.tanh(), 1, eps=0.1); F.instance_norm({p}.tanh(), eps=0.1); F.avg_pool2d({p}, 2, {k})
{p}.tanh() @ {q}.tanh().mT; {p}.tanh().mT @ {q}.tanh(); {p}.index_add(0, {a}.argmax(-1).flatten() * 0, {q})
F.scaled_dot_product_attention(*[t.nan_to_num(0, 1, 1)[None] for t in ({p}, {q}, {q})], None, 0, {k} > 1)
"""
WRITES = """
{a}.add_({b}); {a}.mul_({k}); {a}.copy_({b}); {a}[0] = {k}; {a}[..., -1] = {b}[..., 0]; {a}[{b} > 0] = {k}
{a}[1:].neg_(); {a}.clamp_(max={k}); {a}[0] += {a}[-1]; {a}.masked_fill_({b} < 0, 1); {a}[[0]] = {k}
"""
HEADS = """
if {a}.max() > {c}; if ({a} > {b}).sum() % 2; if {a}.shape[{d}] > 4; if not {a}.flatten()[0] < {c}
for _ in range({k}); for _ in range({a}.shape[{d}] % 5); for _ in range(int(({a} > 0).sum()) % 4)
"""


def forms(text):
    return re.split(r"; |\n", text.strip())


def random_tensor(rng, shape, dtype, arrangement, special):
    if arrangement == "sliced":
        return random_tensor(rng, [*shape[:-1], 2 * shape[-1] + 1], dtype, "", special)[..., 1::2]
    if arrangement == "expanded":
        return random_tensor(rng, [1, *shape[1:]], dtype, "", special).expand(shape)
    if arrangement == "permuted":
        return random_tensor(rng, [*shape[1:], shape[0]], dtype, "", special).movedim(-1, 0)
    if arrangement == "channels last" and len(shape) > 2:
        return random_tensor(rng, [shape[0], *shape[2:], shape[1]], dtype, "", special).movedim(-1, 1)
    if not dtype.is_floating_point:
        return torch.randint(
            0 if dtype in (torch.bool, torch.uint8) else -4, 2 if dtype is torch.bool else 5, shape
        ).to(dtype)
    values = (2 * torch.randn(shape)).to(dtype)
    for _ in range(3 * special):
        values.view(-1)[rng.randrange(values.numel())] = rng.choice(SPECIAL)
    return values


def random_calls(rng):
    """Three calls with the same dtypes and layouts, and different sizes."""
    rank, usual = rng.choice([1, 2, 2, 2, 3, 3, 4]), rng.choice(DTYPES)
    arrangements = ["", "", "", "sliced", "expanded", "permuted", "channels last"]
    recipes = [
        (
            rng.choice([usual, usual, rng.choice(DTYPES)]),
            rng.choice(arrangements),
            rng.choice([0, 0, 0, 1]) * (rank > 1),
        )
        for _ in range(3)
    ]
    sharing = rng.choice(["", "", "", "", "same", "part"])
    calls = []
    for special in (False, True, rng.random() < 0.3):
        shape = [rng.choice(SIZES[: 12 if rank < 3 else 9]) for _ in range(rank)]
        if rng.random() < 0.15:
            shape[rng.randrange(rank)] = max(40000 // torch.Size(shape).numel(), 1) if rank != 2 else 300
        x, y, z = (random_tensor(rng, shape[skip:], dtype, way, special) for dtype, way, skip in recipes)
        calls.append((x, y, x if sharing == "same" else x[:1] if sharing == "part" else z))
    return calls


class Writer:
    """Runs each statement as it writes it, and keeps those that work for the first call."""

    def __init__(self, rng, arguments):
        self.rng, self.lines = rng, []
        self.exact, self.rounded = ["x", "y", "z"], []
        self.values = dict(zip(self.exact, copy.deepcopy(arguments), strict=True))

    def recent(self, names):
        return self.rng.choice(names[-3:] if self.rng.random() < 0.6 else names)

    def bounded(self):
        if self.rounded and self.rng.random() < 0.6:
            return f"(8 * ({self.recent(self.rounded)} / 8).tanh())"
        name = self.recent(self.exact)
        name = name if self.values[name].is_floating_point() else f"{name}.float()"
        return f"torch.where({name}.isinf(), {name}, {name}.clamp(-8, 8))"

    def fill(self, text, a=None):
        rng, a = self.rng, a or self.recent(self.exact)
        return rng.choice(forms(text)).format(
            a=a,
            b=self.recent(self.exact),
            p=self.bounded(),
            q=self.bounded(),
            d=rng.randint(-1, max(self.values[a].dim() - 1, 0)),
            k=rng.randint(1, 3),
            c=rng.choice([0, 2, 0.5, -1.25]),
        )

    def block(self, depth):
        lines = [self.fill(HEADS) + ":"]
        for _ in range(self.rng.randint(1, 3)):
            name, chance = self.recent(self.exact), self.rng.random()
            if chance < 0.2 and depth < 2:
                body = self.block(depth + 1)
            else:
                body = [self.fill(WRITES) if chance < 0.5 else f"{name} = {self.fill(SAME_SHAPE, name)}"]
            lines += [f"    {line}" for line in body]
        return lines

    def add_statement(self):
        name, chance = f"v{len(self.lines)}", self.rng.random()
        if chance < 0.25:
            lines, names = self.block(0) if chance < 0.13 else [self.fill(WRITES)], []
        else:
            text = ROUNDED if chance < 0.5 else SAME_SHAPE if chance < 0.7 else EXACT
            lines, names = [f"{name} = {self.fill(text)}"], self.rounded if text is ROUNDED else self.exact
        values = copy.deepcopy(self.values)
        try:
            exec("\n".join(lines), {"torch": torch, "F": F}, values)
        except (IndexError, NameError, RuntimeError, TypeError, ValueError):
            return
        values.pop("_", None)
        if all(0 < value.numel() < 200_000 for value in values.values()):
            self.lines += lines
            self.values = values
            names.append(name)

    def source(self):
        while len(self.lines) < self.rng.randint(4, 14):
            self.add_statement()
        exact = "".join(f"{name}, " for name in [*self.exact[-2:], self.rng.choice(self.exact)])
        rounded = "".join(f"{name}, " for name in self.rounded[-2:])
        return "\n    ".join(["def program(x, y, z):", *self.lines, f"return ({exact}), ({rounded})\n"])


def compare(compiled, program, arguments, tolerance):
    want, written = observe(program, arguments)
    for _ in range(REPEATS):
        got, after = observe(compiled, arguments)
        if isinstance(want, type) or isinstance(got, type):
            assert got is want, f"{got} is not {want}"
            continue
        torch.testing.assert_close((got[0], after), (want[0], written), rtol=0, atol=0, equal_nan=True)
        for ours, theirs in zip(got[1], want[1], strict=True):
            largest = float(theirs.nan_to_num(0, 0, 0).abs().max()) if theirs.numel() else 0
            torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * (8 + largest), equal_nan=True)
        layouts = [layout(tensors_in(outcome)) for outcome in ((got, after), (want, written))]
        assert layouts[0] == layouts[1], layouts


@torch.no_grad()
def check_seed(seed, folder):
    """Gives how many times machine code ran."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    calls = random_calls(rng)
    source = Writer(rng, calls[0]).source()
    program = function_from(source, folder)
    is_coarse = "bfloat16" in source or any(x.dtype is torch.bfloat16 for x in calls[0])
    compiled = script(program, calls[0], vectors=rng.choice([VECTORS[-1], *VECTORS]))
    for arguments in calls:
        try:
            compare(compiled, program, arguments, 0.05 if is_coarse else 1e-4)
        except AssertionError as error:
            given = [(x.dtype, tuple(x.shape), x.stride()) for x in arguments]
            raise AssertionError(f"seed {seed}, with {given}:\n{source}{error}") from error
    return kernel_runs(compiled)


def main(first, count):
    warnings.simplefilter("ignore")
    failures = with_kernels = 0
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                with_kernels += check_seed(seed, Path(folder)) > 0
            except AssertionError as error:
                failures += 1
                print(error, end="\n\n", flush=True)
    print(f"{count} programs, {with_kernels} with machine code, {failures} unlike eager")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
