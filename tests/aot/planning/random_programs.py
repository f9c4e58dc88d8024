"""Random modules that mix state, lists, aliases, writes in place and sizes that depend on the data.

    python random_programs.py FIRST COUNT

A library may refuse one, or fail on a call. It must never give another answer than eager's.
"""

import collections
import copy
import random
import sys
import tempfile
import warnings
from pathlib import Path

import torch

import rushlight
import standalone
from oracle import assert_same

INPUTS = ["float32[n<=9]", "float32[3]", "int"]
PROLOGUE = """
import torch

class Program(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.t, self.u, self.v = torch.ones(3), torch.arange(3.0), torch.zeros(0)
        self.i, self.rows, self.maybe = 1, [], None

    def forward(self, x, y, k: int):
        a, b, c, v, w = y * 2, y.flip(0), y.clone(), x + 1, x[1:].clone()
        i, j, rows, more, ints, table, maybe, total = 0, k, [], [a + 1], [k], {}, None, 0
"""
RESULT = "a, b, c, v, w, i, j, rows, more, ints, len(table), maybe, total, self.t + 0, self.u + 0, self.v + 0"
NAMES = {
    "T": ["a", "b", "c", "a", "b", "c", "self.t", "self.u"],
    "V": ["v", "w", "v", "w", "self.v"],
    "I": ["i", "j", "i", "j", "self.i"],
    "L": ["rows", "more", "rows", "more", "self.rows"],
    "M": ["maybe", "maybe", "self.maybe"],
}
STATEMENTS = """
T = T | T = T * 0.5 + T.sin() | T = T.roll(1) - I | T, T = T, T | T += 1 | T.mul_(0.5) | T[I % 3] = I
T[1:] = T[:2] + 1 | T = T + V.sum() | a[a > 1] = -1 | y += T | T = T.view(3, 1)[:, 0] | T = y | V = v[v > 0]
V = torch.cat([V, T])[-7:] | V = V[1:] | V = V[: I % 4] * 2 | V = V.cumsum(0).tanh() | V = V | V.add_(1)
V = torch.cat([V[:5], V[:2]]) | V = V.sort().values | V = torch.arange(I % 5) - 1.5 | V = V[::2].flip(0)
V = (V > 0).nonzero()[:, 0].float() | V = V[:, None].expand(-1, 2).reshape(-1)[:6] | w[w < 0] *= 2
I = (I + 1) % 7 | I = len(V) | I = len(L) | I = int(T.argmax()) | I = int((V > 0).sum())
I = ints[-1] if ints else 2 | L.append(T) | L.append(T + 1) | L.append(T.clone()) | L = L | L = L + [T * 2]
L = L[-2:] | L = [T - 1] | L.clear() | T = L.pop() if L else T | T = L[I % len(L)] + 1 if L else T
T = torch.stack(L).sum(0) if L else T | L.reverse() | V = torch.cat(L)[:8] if L else V
T = L[0] if L else T | L.insert(0, T * 3) | L.extend([T + 2, T]) | ints.append(I) | ints = ints[1:]
ints = sorted(ints) | ints += (V > 0).long().tolist() | I = int(I in ints) | table[I] = table.get(I, 0) + 1
I = table.get(I, 3) | M = T | M = None | M = T + 1 if M is None else M * 0.5 | T = T if M is None else M + T
total = total + T.sum() | total = total + 1
"""
TESTS = "T.sum() > 1 | T[0] > T[2] | len(V) > 2 | I % 2 == 0 | (V > 1).any() | len(L) < 2 | M is None | k > 1"
LOOPS = "range(k) | range(len(x)) | range(2) | range(int((T > 0).sum())) | V[:4].tolist()"


def source_of(seed):
    chance = random.Random(seed)

    def pick(choices):
        text = chance.choice([one.strip() for one in choices.replace("\n", "|").split("|") if one.strip()])
        # A list or an optional is the same throughout a test and its use.
        same = {letter: chance.choice(NAMES[letter]) for letter in "LM"} if " if " in text else {}
        return "".join(
            same.get(letter) or chance.choice(NAMES[letter]) if letter in NAMES else letter for letter in text
        )

    def block(depth, in_loop):
        lines = []
        for _ in range(chance.randint(3, 6) if depth == 0 else chance.randint(1, 3)):
            kind = chance.random() if depth < 2 else 1
            if kind < 0.25:
                lines += [f"for _ in {pick(LOOPS)}:", *block(depth + 1, True)]
            elif kind < 0.45:
                lines += [f"if {pick(TESTS)}:", *block(depth + 1, in_loop)]
                if in_loop and chance.random() < 0.3:
                    lines.append("    " + chance.choice(["break", "continue"]))
                if chance.random() < 0.4:
                    lines += ["else:", *block(depth + 1, in_loop)]
            else:
                lines.append(pick(STATEMENTS))
        return ["    " + line for line in lines]

    return PROLOGUE + "".join(f"    {line}\n" for line in [*block(0, False), f"    return {RESULT}"])


def run(seed, folder, target=standalone.HOST):
    """Gives "same", or why not all the calls were compared."""
    path = Path(folder) / f"program_{seed}.py"
    path.write_text(source_of(seed))
    scope = {"__name__": path.stem}
    exec(compile(path.read_text(), path, "exec"), scope)
    torch.manual_seed(seed)
    calls = [(torch.randn(n), torch.randn(3), k) for n, k in [(5, 3), (2, 0), (9, 4), (1, 1), (4, 2), (7, 5)]]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compiled = rushlight.script(scope["Program"](), copy.deepcopy(calls[0]))
            library = standalone.build(compiled, INPUTS, Path(folder) / "lib", target=target)
    except rushlight.CompileError as error:
        return f"refused: {str(error).splitlines()[0]}"
    eager = scope["Program"]()
    with library.start() as model:
        for number, call in enumerate(calls):
            ours, theirs = copy.deepcopy(call), copy.deepcopy(call)
            try:
                wanted = standalone.plain(eager(*theirs))
            except (IndexError, RuntimeError):
                return "eager raises"
            try:
                got = model(*ours)
            except standalone.LibraryError as error:
                return f"fails: {error}"
            assert_same([got, list(ours)], [wanted, list(theirs)], f"seed {seed}, call {number}")
    return "same"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    outcomes = collections.Counter()
    for each in range(first, first + count):
        with tempfile.TemporaryDirectory() as scratch:
            outcome = run(each, scratch)
        outcomes[outcome.partition(":")[0]] += 1
        if outcome != "same":
            print(each, outcome, flush=True)
    print(dict(outcomes))
