"""The random programs of loops/random_programs.py, on a GPU.

RUSHLIGHT_TEST_DEVICE=emulated PYTHONPATH=tests python tests/gpu/random_programs.py FIRST_SEED COUNT
"""

import functools
import itertools
import math
import re
import sys

import torch

from devices import IS_EMULATED
from gpu.emulation.records import counting
from gpu.harness import gpu_runs, has_asserted, on_device
from loops.random_programs import Cpu, main, random_calls, random_shape
from machine_code import observe, tensors_in

# For many blocks, for sums in two stages, and for products that go to libtorch.
# No dimension is so long that a sum of ones over it would overflow in float16.
LARGE = {
    1: [[3000], [40_001], [65_000]],
    2: [[130, 257], [256, 192], [3, 40_000], [20_000, 5], [1025, 64]],
    3: [[2, 130, 160], [300, 7, 33], [5, 9000, 2], [40, 48, 40]],
    4: [[2, 3, 100, 128], [64, 32, 7, 7], [3, 2000, 2, 4]],
}
MOST_ELEMENTS, MOST_OPERATORS = 1_000_000, 5000


class TooLargeError(RuntimeError):
    pass


def elements_needed(name, tensors):
    """About how many a call makes, told before it takes the memory."""
    if len(tensors) < 2 or not all(x.dim() and x.numel() for x in tensors[:2]):
        return 0
    a, b = tensors[:2]
    if name == "matmul":
        return a.numel() // a.shape[-1] * b.shape[-1]
    if name in ("einsum", "scaled_dot_product_attention", "__getitem__", "index_select"):
        return max(a.shape) * max(b.shape)
    sizes = itertools.zip_longest(*(reversed(x.shape) for x in tensors), fillvalue=1)
    return math.prod(map(max, sizes))


class Bounded(torch.overrides.TorchFunctionMode):
    """A long dimension may make a program's work its square."""

    operators = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.operators += 1
        needed = elements_needed(function.__name__, tensors_in(args))
        if self.operators > MOST_OPERATORS or needed > MOST_ELEMENTS:
            raise TooLargeError
        return function(*args, **kwargs or {})


class Gpu(Cpu):
    def calls(self, rng):
        # The program is written for the first call, and so keeps within bounds for that one.
        large = iter([rng.random() < 0.25])
        return random_calls(
            rng, lambda rng, rank: rng.choice(LARGE[rank]) if next(large, False) else random_shape(rng, rank)
        )

    def function_from(self, source, folder):
        return super().function_from(re.sub(r"(torch.arange\([^)]*)", r"\1, device=x.device", source), folder)

    def place(self, arguments):
        return on_device(arguments)

    def run_bounded(self, function, *arguments):
        with Bounded():
            return function(*arguments)

    def can_run(self, program, arguments):
        outcome, _ = observe(lambda *given: self.run_bounded(program, *given), arguments)
        # The error may be a bad index, after which a real GPU does nothing more.
        return outcome is not TooLargeError and (IS_EMULATED or not isinstance(outcome, type))

    def observe(self, program, arguments):
        outcome, after = observe(program, arguments)
        return (torch.AcceleratorError if has_asserted() else outcome), after

    def gradients(self, compiled, arguments, changed):
        """Only a wait would show the host a write through `.data`, so the GPU may stop with an assertion."""
        if changed is None:
            return super().gradients(compiled, arguments, changed)
        if not IS_EMULATED:
            return None
        with counting() as counts:
            outcome, _ = self.observe(functools.partial(super().gradients, compiled, arguments, changed), ())
        return None if any(".data" in message for message in counts.assertions) else outcome

    def finish(self, compiled):
        return gpu_runs(compiled)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:]), device=Gpu()))
