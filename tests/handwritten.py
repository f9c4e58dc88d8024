"""Compiled modules made from IR text, for tests that need a program of an exact shape."""

import functools

from torch import nn

from rushlight import _core
from rushlight._common.compilation import Compilation
from rushlight._files.compiled import Compiled


class Handwritten(Compiled):
    """Each slot is the attribute of `root` that has its dotted name."""

    def __init__(self, text, root=None):
        self.program = _core.Program.parse(text)
        self.root = root or nn.Module()

    def _source(self, name):
        *path, key = name.split(".")
        module = functools.reduce(getattr, path, self.root)
        return next((t for t in (module._parameters, module._buffers) if key in t), vars(module)), key

    def _compilation(self):
        sources = [self._source(name) for name in self.program.slot_names]
        return Compilation(self.program, sources, {}, self.root, set(), [])


def holding(**state):
    """A compiled module whose `forward()` returns its attributes."""
    module = nn.Module()
    for name, value in state.items():
        setattr(module, name, value)
    slots = "".join(f'slot {n} "{name}"\n' for n, name in enumerate(state))
    loads = "".join(f"%{n} = core::load[slot={n}]\n" for n in range(len(state)))
    results = ", ".join(f"%{n}" for n in range(len(state)))
    body = f"{loads} %all = py::tuple({results}) core::return(%all)"
    return Handwritten(f"{slots} method forward() = @f function @f() {{ {body} }}", module)
