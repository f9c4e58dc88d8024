"""Counts what the emulated GPU does."""

import contextlib
import ctypes
import dataclasses
import re
from collections import Counter

import torch

from gpu.emulation.library import functions

ARCHITECTURES = ["sm_80", "sm_90"]


@dataclasses.dataclass(frozen=True)
class Resources:
    """What ptxas says that a kernel takes on one architecture. The last three are in bytes."""

    registers: int
    spilled: int
    stack: int
    shared: int


def _read_log(log):
    """For each kernel's name, its resources on each architecture."""
    found = {}
    for part in log.split("Compiling entry function ")[1:]:
        name, architecture = re.match(r"'(\w+)' for '(\w+)'", part).groups()
        # The functions that it calls have lines of their own.
        units = ["registers", "bytes spill stores", "bytes stack frame", "bytes smem"]
        numbers = [sum(map(int, re.findall(rf"(\d+) {unit}", part))) for unit in units]
        found.setdefault(name, {})[architecture] = Resources(*numbers)
    return found


#: By the hash of a source, and then as `_read_log` gives them.
_sources = {}
_listeners = []


@dataclasses.dataclass(eq=False)
class Counts:
    """Launches and operators count when they are queued, those of a replayed graph too."""

    #: Of each source's hash and kernel's name.
    kernels: Counter = dataclasses.field(default_factory=Counter)
    #: libtorch's that do work, such as "aten::mm.out". Views and `empty` do none.
    operators: Counter = dataclasses.field(default_factory=Counter)
    #: Why the host waited: "synchronizeStream", "aten::_local_scalar_dense", "aten::_copy_from"...
    reasons_to_wait: Counter = dataclasses.field(default_factory=Counter)
    allocations: int = 0
    captures: int = 0
    replays: int = 0
    #: The hashes of the sources that went to NVRTC.
    compiled: list = dataclasses.field(default_factory=list)
    #: The messages of those that failed on the device.
    assertions: list = dataclasses.field(default_factory=list)
    #: What CUDA does not allow: bad calls, races, stray accesses, sources that do not compile.
    mistakes: list = dataclasses.field(default_factory=list)

    @property
    def launches(self):
        return self.kernels.total()

    @property
    def waits(self):
        return self.reasons_to_wait.total()

    def resources(self):
        """Of the kernels that were compiled or launched, by architecture, if the real NVRTC was used."""
        sources = {*self.compiled, *(source for source, _ in self.kernels)}
        return {(source, name): used for source in sources for name, used in _sources[source].items()}

    def _add(self, kind, text, count):
        match kind:
            case "launch":
                self.kernels[tuple(text.split())] += count
            case "operator" | "wait":
                (self.operators if kind == "operator" else self.reasons_to_wait)[text] += count
            case "allocation" | "capture" | "replay":
                setattr(self, f"{kind}s", getattr(self, f"{kind}s") + count)
            case "compiled":
                self.compiled += [text.partition(" ")[0]] * count
            case "assertion" | "mistake":
                getattr(self, f"{kind}s").append(text)


def _deliver():
    # On a real GPU nothing is counted. The library would make its device torch's accelerator.
    if not hasattr(torch, "hostmem"):
        return
    take = functions().emulation_take_records
    take.restype = ctypes.c_char_p
    for record in take().decode(errors="replace").split("\x1e")[:-1]:
        count, kind, text = [*record.split(" ", 2), ""][:3]
        if kind in ("compiled", "loaded"):
            source, _, log = text.partition(" ")
            _sources[source] = _read_log(log)
        for counts in _listeners:
            counts._add(kind, text, int(count))


@contextlib.contextmanager
def counting(*, alone=False):
    """Gives counts that are filled when the block ends. With `alone`, those around it see nothing of it."""
    _deliver()
    counts, around = Counts(), _listeners[:]
    _listeners[:] = [counts] if alone else [*around, counts]
    try:
        yield counts
    finally:
        _deliver()
        _listeners[:] = around


def reset():
    """Runs what is queued, and gives and forgets the error after which all calls fail, or 0."""
    return functions().emulation_reset()
