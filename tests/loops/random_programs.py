"""Seeded random programs, each compared as machine code with eager PyTorch.

    python tests/loops/random_programs.py FIRST_SEED COUNT [PROCESSES]

Results, strides, aliasing and writes to the arguments are compared. So are the gradients of a smooth ending,
for some seeds, with an input changed between the forward and the backward pass.

A value is *exact* if machine code must give eager's very bits. Only those are compared, rounded, written in
place or branched on. The others come of bounded operands, so that one tolerance fits them all.
"""

import copy
import os
import random
import re
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F

from machine_code import (
    REPEATS,
    VECTORS,
    function_from,
    kernel_runs,
    kernels,
    layout,
    observe,
    script,
    tensors_in,
)
from programs import opt

NARROW = [torch.bfloat16, torch.float16]
DTYPES = [torch.float32] * 6 + [torch.float64] * 2 + NARROW
DTYPES += [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool]
SIZES = [1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 64, 100]
SEEDS_PER_PROCESS = 50
SECONDS_PER_SEED = 120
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
{a}.double(); {a}.float(); {a}.bool(); {a}.to(torch.bfloat16); ({a} == {a}).long() * {k}; {a}.half()
({a} > {b}).char() - {k}; ({a} < {b}).short() * 300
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
F.max_pool2d({a}, (2, {k})); torch.stack([{a}, {a}], {d}); torch.logical_and({a}, {b}); {a}.float().isfinite()
{a}[:, {b}.argmax(0) * 0]; {a}.movedim(0, -1).contiguous().movedim(-1, 0); {a} * {b}.flatten()[0]
torch.stack([row * 2 for row in {a}]); torch.stack([(row > {b}.flatten()[0]).sum() for row in {a}])
torch.cat([row.flip(0) for row in {a}]); torch.stack([row.max() for row in {a}])
torch.stack([torch.maximum({b}, row) for row in {a}.flatten()[:3]])
"""
# {p} and {q} are bounded floats. The last form has two rows or more: for one row alone, eager rounds the mean
# and gives that error, not 0.
ROUNDED = """
{p}.tanh(); {p}.sigmoid(); ({p} / 4).exp(); {p}.sin(); {p}.erf(); ({p}.abs() + 1).log()
({p}.abs() + 1).rsqrt(); F.softplus({p}); F.gelu({p}.tanh()); F.silu({p}); {p} + {q}; {p}.tanh() * {q}.tanh()
torch.hypot({p}, {q}); {p}.sum({d}); {p}.sum(); {p}.mean({d}, keepdim=True)
{p}.mean() + {q}.sum() / {q}.numel(); {p}.cumsum({d}); {p}.softmax({d}); {p}.log_softmax({d})
{p}.logsumexp({d}); {p}.tanh().var({d}); {p}.tanh().norm(dim={d})
F.layer_norm({p}.tanh(), {p}.shape[-1:], eps=0.1); F.rms_norm({p}.tanh(), {p}.shape[-1:], eps=0.1)
F.group_norm({p}.tanh(), 1, eps=0.1); F.instance_norm({p}.tanh(), eps=0.1); F.avg_pool2d({p}, 2, {k})
{p}.tanh() @ {q}.tanh().mT; {p}.tanh().mT @ {q}.tanh(); {p}.index_add(0, {a}.argmax(-1).flatten() * 0, {q})
F.scaled_dot_product_attention(*[t.nan_to_num(0, 1, 1)[None] for t in ({p}, {q}, {q})], None, 0, {k} > 1)
F.logsigmoid({p}); 2 ** {p}.tanh(); ({p}.abs() + 1) ** -2; F.elu({p}); torch.logaddexp({p}, {q})
torch.einsum("ab,cb->ca", {p}.tanh(), {q}.tanh()); torch.einsum("abc,adc->dab", {p}.tanh(), {q}.tanh())
torch.einsum("abcd,abed->acbe", {p}.tanh(), {q}.tanh()); torch.einsum("abc,abc->cba", {p}.tanh(), {q}.tanh())
F.layer_norm({p}.tanh()[..., :1].expand_as({q}) * 5000, {q}.shape[-1:])
({p}[..., :1].expand(2, *{q}.shape) * 5000).std(-1)
"""
WRITES = """
{a}.add_({b}); {a}.mul_({k}); {a}.copy_({b}); {a}[0] = {k}; {a}[..., -1] = {b}[..., 0]; {a}[{b} > 0] = {k}
{a}[1:].neg_(); {a}.clamp_(max={k}); {a}[0] += {a}[-1]; {a}.masked_fill_({b} < 0, 1); {a}[[0]] = {k}
"""
# {p} and {q} are smooth functions of the arguments, between -1 and 1.
SMOOTH = """
{p} * {q}; {p} - {q}; {p} / ({q} + 2); ({p} + 2) ** -2; ({p} + 2).rsqrt(); ({p} + 2).log(); 2 ** {p}
{p}.exp(); F.elu({p}); F.silu({p}); F.gelu({p}); F.logsigmoid({p}); torch.logaddexp({p}, {q})
torch.atan2({p}, {q} + 2); {p}.softmax(-1); {p}.cumsum(0) / len({p}); {p} * {q}.mean(); {p} + {q}.mean(0)
{p}.flip(0); {p} * {q}[0]; F.layer_norm({p}, {p}.shape[-1:], eps=0.1); {p} * {q}.logsumexp(-1, True)
{p} @ ({q}.mT @ {q}) / {q}.numel()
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


def random_shape(rng, rank):
    shape = [rng.choice(SIZES[: 12 if rank < 3 else 9]) for _ in range(rank)]
    if rng.random() < 0.15:
        shape[rng.randrange(rank)] = max(40000 // torch.Size(shape).numel(), 1) if rank != 2 else 300
    return shape


def random_calls(rng, shape_of=random_shape):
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
        shape = shape_of(rng, rank)
        x, y, z = (random_tensor(rng, shape[skip:], dtype, way, special) for dtype, way, skip in recipes)
        calls.append((x, y, x if sharing == "same" else x[:1] if sharing == "part" else z))
    return calls


class Writer:
    """Runs each statement as it writes it, and keeps those that work for the first call."""

    def __init__(self, rng, arguments, device):
        self.rng, self.device, self.lines = rng, device, []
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
            self.device.run_bounded(exec, "\n".join(lines), {"torch": torch, "F": F}, values)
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


class Cpu:
    """Where the programs run. gpu/random_programs.py has another."""

    def calls(self, rng):
        return random_calls(rng)

    def function_from(self, source, folder):
        return function_from(source, folder)

    def place(self, arguments):
        return arguments

    def run_bounded(self, function, *arguments):
        """On the CPU. It may raise RuntimeError for work that would take the device too long."""
        return function(*arguments)

    def can_run(self, program, arguments):
        return True

    def observe(self, program, arguments):
        return observe(program, arguments)

    def gradients(self, compiled, arguments, changed):
        """Or None, if it is right to refuse."""
        return gradients(compiled, arguments, changed)

    def finish(self, compiled):
        """Gives how many times machine code ran."""
        check_texts(compiled)
        return kernel_runs(compiled)


CPU = Cpu()


def compare(compiled, program, arguments, tolerance, repeats, device):
    want, written = device.observe(program, arguments)
    for _ in range(repeats):
        got, after = device.observe(compiled, arguments)
        if isinstance(want, type) or isinstance(got, type):
            assert got is want, f"{got} is not {want}"
            continue
        torch.testing.assert_close((got[0], after), (want[0], written), rtol=0, atol=0, equal_nan=True)
        for ours, theirs in zip(got[1], want[1], strict=True):
            largest = float(theirs.nan_to_num(0, 0, 0).abs().max()) if theirs.numel() else 0
            torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * (8 + largest), equal_nan=True)
        layouts = [layout(tensors_in(outcome)) for outcome in ((got, after), (want, written))]
        assert layouts[0] == layouts[1], layouts


def smooth_source(rng, rank):
    names, lines = ["x.tanh()", "y.sin()", "z.cos()"], ["def program(x, y, z):"]
    choices = [form for form in forms(SMOOTH) if rank > 1 or "@" not in form]
    for i in range(rng.randint(2, 5)):
        lines.append(f"v{i} = {rng.choice(choices).format(p=names[-1], q=rng.choice(names))}")
        names.append(f"v{i}.tanh()")
    return "\n    ".join([*lines, f"return {names[-1]}, {rng.choice(['', 'x[0]', 'z.unsqueeze(0)'])}\n"])


def gradients(program, arguments, changed):
    arguments = copy.deepcopy(arguments)
    total = sum(result.sin().sum() for result in program(*arguments))
    if changed is not None:
        arguments[changed].data[0] = 0.5
    return torch.autograd.grad(total, [x for x in arguments if x.requires_grad], allow_unused=True)


def check_gradients(rng, folder, device):
    shape = [rng.choice(SIZES[:9]) for _ in range(rng.randint(1, 3))]
    ways = ["", "", "sliced", "expanded", "permuted"]
    arguments = tuple(
        random_tensor(rng, shape, torch.float64, rng.choice(ways), False).requires_grad_(wanted)
        for wanted in (rng.random() < 0.5, rng.random() < 0.5, True)
    )
    source = smooth_source(rng, len(shape))
    program, arguments = device.function_from(source, folder), device.place(arguments)
    compiled = script(program, arguments)
    for changed in (None, rng.randrange(3)):
        if (got := device.gradients(compiled, arguments, changed)) is None:
            continue
        torch.testing.assert_close(
            got,
            gradients(program, arguments, changed),
            msg=lambda text: f"with {shape} and {[x.stride() for x in arguments]}:\n{source}{text}",
        )
    return device.finish(compiled)


@torch.no_grad()
def check_texts(compiled):
    """The text of each kernel's primitives, and of its loops, reads back the same."""
    for kernel in kernels(compiled):
        for primitives in filter(None, (one.program() for one in (kernel, *kernel.backwards))):
            loops = opt(primitives, "--stop-after", "loops")
            assert (opt(primitives), opt(loops)) == (primitives, loops)


def check_results(rng, folder, device):
    calls = device.calls(rng)
    source = Writer(rng, calls[0], device).source()
    program = device.function_from(source, folder)
    is_coarse = "bfloat16" in source or "half" in source or any(x.dtype in NARROW for x in calls[0])
    compiled = script(program, device.place(calls[0]), vectors=rng.choice([VECTORS[-1], *VECTORS]))
    # Building kernels takes most of the time, so at most one call is repeated until its sizes get their own.
    repeated = rng.choice([*calls, None, None])
    for arguments in calls:
        if not device.can_run(program, arguments):
            continue
        try:
            compare(
                compiled,
                program,
                device.place(arguments),
                0.05 if is_coarse else 1e-4,
                REPEATS if arguments is repeated else 1,
                device,
            )
        except AssertionError as error:
            given = [(x.dtype, tuple(x.shape), x.stride()) for x in arguments]
            raise AssertionError(f"with {given}:\n{source}{error}") from error
    return device.finish(compiled)


def check_seed(seed, folder, device=CPU):
    """Gives how many times machine code ran."""
    torch.manual_seed(seed)
    try:
        return (check_gradients if seed % 8 == 7 else check_results)(random.Random(seed), folder, device)
    except AssertionError as error:
        raise AssertionError(f"seed {seed}, {error}") from error


def work(seeds, report, device):
    """In a process of its own. Writes a letter for each seed: with a kernel, interpreted, or failed."""
    for seed in seeds:
        signal.alarm(SECONDS_PER_SEED)
        with tempfile.TemporaryDirectory() as folder:
            try:
                letter = "k" if check_seed(seed, Path(folder), device) > 0 else "i"
            except Exception as error:
                letter = "f"
                print(
                    error if isinstance(error, AssertionError) else f"seed {seed}: {traceback.format_exc()}"
                )
        print(end="\n" * (letter == "f"), flush=True)
        os.write(report, letter.encode())


def main(first, count, processes=1, *, device=CPU):
    """Forks for each few seeds, so that a crash or a hang is one failure, and kernels do not pile up."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    # What is loaded on first use is then loaded once.
    torch.testing.assert_close(script(lambda x: -x, (torch.ones(1),))(torch.ones(1)), -torch.ones(1))
    seeds = range(first, first + count)
    waiting = [seeds[i : i + SEEDS_PER_PROCESS] for i in range(0, count, SEEDS_PER_PROCESS)]
    running, letters = {}, ""
    while waiting or running:
        while waiting and len(running) < processes:
            share, (reader, writer) = waiting.pop(0), os.pipe()
            if (child := os.fork()) == 0:
                torch.set_num_threads(2 if share[0] // SEEDS_PER_PROCESS % 4 == 3 else 1)
                work(share, writer, device)
                os._exit(0)
            os.close(writer)
            running[child] = share, reader
        child, status = os.wait()
        share, reader = running.pop(child)
        with open(reader) as report:
            done = report.read()
        if len(done) < len(share):
            print(
                f"seed {share[len(done)]} crashed or hung: status {os.waitstatus_to_exitcode(status)}",
                flush=True,
            )
            done += "f"
            waiting += [share[len(done) :]] * (len(done) < len(share))
        letters += done
    print(f"{count} programs, {letters.count('k')} with machine code, {letters.count('f')} unlike eager")
    return "f" in letters


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
