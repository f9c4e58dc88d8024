"""Rebuilds an object that was saved through `__getstate__`.

Only its `__setstate__` says what its attributes are. That is translated like any other method, and runs
with a budget for its steps and its tensors, so it can reach nothing outside and cannot take long.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .. import _core
from . import statements
from .definitions import Class
from .errors import UnconvertibleError
from .program import Program, reached_from
from .slots import BUDGET
from .unpickling import Heap, Instance, definition_of
from .writer import quote

_MOST_NODES = 100_000
#: Turns of loops, calls, and the items of the lists and strings that are made.
_STEPS = 2_000_000
#: Elements that operators may read and write, beside a multiple of the bytes that the archive stores.
_FREE_ELEMENTS = 1 << 26
_ELEMENTS_FOR_A_BYTE = 8
#: An operator costs as much as this many elements, however small its tensors.
_CALL_COST = 1 << 12


def _elements(values: object) -> int:
    return sum(leaf.numel() for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor))


class _TensorBudget(TorchDispatchMode):
    """Learns the size of each result on the meta device before anything is allocated."""

    def __init__(self, elements: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.left = elements

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.namespace != "aten":
            raise RuntimeError(f"it uses {func.name()}, which is not one of torch's operators")
        self._spend(_CALL_COST + (0 if func.is_view else _elements((args, kwargs))))
        bounded = torch.Tag.data_dependent_output in func.tags or func is torch.ops.aten.nonzero.default
        if not func.is_view and not bounded:
            shadows, options = tree_map_only(torch.Tensor, lambda x: x.to("meta"), (args, dict(kwargs)))
            if any(argument.name == "device" and argument.kwarg_only for argument in func._schema.arguments):
                options["device"] = torch.device("meta")
            self._spend(_elements(func(*shadows, **options)))
        return func(*args, **kwargs)

    def _spend(self, elements: int) -> None:
        self.left -= elements
        if self.left < 0:
            raise RuntimeError("it works on too many elements")


class Restorer:
    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        self.constants: Sequence[Any] = ()
        self._entries: dict[Class, _core.Entry] = {}
        self._budget = {BUDGET: _STEPS}
        self._tensor_budget = _TensorBudget(_FREE_ELEMENTS + _ELEMENTS_FOR_A_BYTE * heap.stored_bytes)

    def __call__(self, instance: Instance, state: object) -> None:
        definition = definition_of(instance)
        if definition not in self._entries:
            self._entries[definition] = self._compile(definition)
        try:
            with self._tensor_budget:
                self._entries[definition](instance, state)
        except Exception as error:
            raise UnconvertibleError(f"`__setstate__` fails: {str(error).partition(chr(10))[0]}") from None

    def _compile(self, definition: Class) -> _core.Entry:
        heap = self.heap
        program = Program(
            heap.definitions,
            heap.container.version,
            self.constants,
            modules=None,
            translator=statements.TRANSLATOR,
            is_quantized=heap.unpacker.is_used,
        )
        main = program.translation_of(definition.methods["__setstate__"], (None, None))
        statements.translate_pending(program)
        reached = reached_from([main])
        if problems := [problem for one in reached for problem in one.problems]:
            raise UnconvertibleError(*problems)
        if reached[main] > _MOST_NODES:
            raise UnconvertibleError(f"`__setstate__` makes more than {_MOST_NODES} nodes")
        classes = {
            program.declare(one): heap.python_class(one)
            for one in heap.definitions.classes.values()
            if one.form in ("module", "object")
        }
        linked = program.link([f"method restore(self, state) = @{quote(main.name)}"], reached)
        sources = [
            (self._budget, BUDGET) if slot.name == BUDGET else ({"": slot.value}, "")
            for slot in program.slots
        ]
        return _core.Entry(linked, "restore", sources, classes)
