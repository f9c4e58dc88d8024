"""Python's clocks, which are read when the program runs, and its random numbers, which are refused."""

from __future__ import annotations

import _random
import random
import time

from .primitives import treat

treat("runtime", "time.time", time.time)
treat("runtime", "time.time_ns", time.time_ns)
# On Linux these are one clock.
treat("runtime", "time.monotonic", time.monotonic, time.perf_counter)
treat("runtime", "time.monotonic_ns", time.monotonic_ns, time.perf_counter_ns)

_CLASSES = (_random.Random, random.Random, random.SystemRandom)
treat(
    "refuse",
    "the numbers of Python's `random` cannot be drawn in compiled code",
    *_CLASSES,
    random.random,
    random.getrandbits,
    *(method for cls in _CLASSES for method in vars(cls).values() if callable(method)),
    detail="Use torch's, such as torch.rand and torch.randint",
)
