"""Seeded programs that mix branches, loops and Python's numbers with small and large tensors.

    RUSHLIGHT_TEST_DEVICE=emulated PYTHONPATH=tests python tests/gpu/random_control.py FIRST_SEED COUNT

They try how work is cut into launches, and what passes between those. All their numbers are small whole
ones, so the results must be eager's exactly. Nor may the host wait more often than eager does, but that it
may wait for the outcome of a loop, in which eager has happened to read no number.
"""

import random
import re
import sys
import tempfile
from pathlib import Path

import torch

from devices import DEVICE, IS_EMULATED
from gpu.emulation.records import counting
from gpu.harness import gpu_runs
from loops.random_programs import forms
from machine_code import assert_same, failures, function_from, observe, script

# `s` and `t` are small, `z` has no dimensions, `big` needs a grid, and `m` is a matrix for libtorch.
SMALL = """
s = (s + t * {k}) % 7; t = (t.flip(0) + {z}) % 5; s, t = t, s; s = torch.cat([s[{k}:], t[:{k}]])
s = (s * {n} + {f}) % 11; t = t.clone(); s = (s + s.sum()) % 7; t = (t.cumsum(0) + s[{n} % 4]) % 9
s = t[s.long() % 6]; t = t.index_add(0, s.long() % 6, s) % 5; s = (s + s[: {n} % 3 + 1].sum()) % 7
z = ({z} + {z}) % 13; z = (z * {k} + {f}) % 7; n = int({z}) % 5; n = (n + {k}) % 6; n = n // ({n} % 4)
f = float({z}); f = (f * {k} + {n}) % 9; f = max(f, float({z})) % 8; out[{n} % 4] = {z}; out += s[:4]
"""
LARGE = """
big = (big + {z}) % 7; big = (big * {n} + {f}) % 5; z = big.sum() % 11; s = (s + big[:6] + big.max()) % 7
big = (big.flip(0) + s[{n} % 6]) % 9; n = int(big.sum()) % 5; z = big[: 1000 * ({n} % 9 + 1)].sum() % 7
m = (m @ m + {z}) % 3; z = m.sum() % 5; t = (t + m[{n} % 9, :6]) % 7; big = s[big.long() % 6]
"""
TESTS = "{z} > {k}; {n} % 2; {f} < {k}; (s > t).any(); float({z}) + {f} > 6; n > 2 and s[0] > 1"
COUNTS = "{k}; 9; n % 4; int({z}) % 4"
TERMS = {
    "z": "z; z; s.sum() % 7; t.max(); s[{k}]",
    "n": "n; n; {k}; int(t[1])",
    "f": "f; f; 2.0; float(z)",
    "k": "1; 2; 3",
}


class Writer:
    def __init__(self, rng):
        self.rng, self.large, self.loops = rng, rng.choice([0, 0.15, 0.4]), 0

    def __getitem__(self, term):
        return self.fill(TERMS[term])

    def fill(self, text):
        return self.rng.choice(forms(text)).format_map(self)

    def statement(self, depth, is_in_loop):
        chance = self.rng.random()
        if chance < 0.12 and depth < 2:
            return self.loop(depth)
        if chance < 0.24 and depth < 3:
            lines = [f"if {self.fill(TESTS)}:", *self.body(depth + 1, is_in_loop)]
            return lines + ["else:", *self.body(depth + 1, is_in_loop)] * self.rng.randint(0, 1)
        if chance < 0.3 and is_in_loop:
            return [f"if {self.fill(TESTS)}:", f"    {self.rng.choice(['break', 'continue'])}"]
        if chance < 0.33:
            return [f"if {self.fill('{z} + {n}')} == 7:", "    raise ValueError"]
        return [self.fill(LARGE if self.rng.random() < self.large else SMALL)]

    def loop(self, depth):
        self.loops += 1
        turn = f"turn{self.loops}"
        if self.rng.random() < 0.6:
            head = [f"for {turn} in range({self.fill(COUNTS)}):", f"    n = (n + {turn}) % 7"]
        else:
            head = [f"{turn} = 0", f"while {turn} < 4 and ({self.fill(TESTS)}):", f"    {turn} += 1"]
        return head + self.body(depth + 1, True)

    def body(self, depth, is_in_loop=False):
        count = self.rng.randint(1, 4) if depth else self.rng.randint(3, 8)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, is_in_loop)]

    def source(self):
        head = "def program(s, t, z, big, m, out, n, f):"
        return "\n".join([head, *self.body(0), "    return s + 1, t + 1, z + 1, big + 1, m + 1, n, f\n"])


def random_call():
    tensors = (
        torch.randint(5, shape).double().to(DEVICE) for shape in [(6,), (6,), (), (70_000,), (170, 170), (4,)]
    )
    return (*tensors, int(torch.randint(6, ())), float(torch.randint(6, ())))


@torch.no_grad()
def check_seed(seed, folder):
    """Gives how many times kernels ran."""
    torch.manual_seed(seed)
    source = Writer(random.Random(seed)).source()
    program = function_from(source, folder)
    waiting = function_from(re.sub(r"( +)(for|while) ", r"\1float(z)\n\g<0>", source), folder)
    calls = [random_call(), random_call()]
    compiled = script(program, calls[0])
    for arguments in calls + calls[:1] * 4 * (seed % 2):
        with counting() as eagers:
            want = observe(waiting, arguments)
        with counting() as ours:
            got = observe(compiled, arguments)
        try:
            assert_same(got, want, rtol=0, atol=0)
            assert not ours.mistakes, ours.mistakes
            # The interpreter does all of a call again that a kernel has handed back.
            if IS_EMULATED and not failures(compiled):
                assert ours.waits <= eagers.waits, f"{ours.waits} waits, where eager has {eagers.waits}"
        except AssertionError as error:
            raise AssertionError(f"seed {seed}:\n{source}{error}") from error
    return gpu_runs(compiled)


def main(first, count):
    unlike = 0
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                check_seed(seed, Path(folder))
            except AssertionError as error:
                unlike += 1
                print(error, flush=True)
    print(f"{count} programs, {unlike} unlike eager")
    return unlike > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
