"""`rushlight.convert`."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Mapping, MutableMapping
from typing import IO, Any

import torch

from .. import _core
from .._files.compiled import file_method
from .._files.loaded import LoadedModule, find_module, rebuild
from .._files.loading import fill_extra_files
from . import respelling
from . import type_system as ts
from .container import Container
from .definitions import Definitions
from .entries import Entry, entries_of, final_attributes, is_reserved
from .errors import UnconvertibleError, damaged, listing, past_limit, printable
from .packed import holds_record
from .program import Program, reached_from
from .restoring import Restorer
from .stand_ins import WEIGHTS_ARE_UNPACKED
from .state import Checker, Module, module_tree
from .statements import TRANSLATOR
from .unpickling import Heap, Instance, definition_of

#: Counted with every call inlined.
_MOST_NODES = 5_000_000
#: The run time inlines only so much of a program, and the methods of submodules get what the root's leave.
_INLINED_NODES = 200_000


def convert(
    f: str | os.PathLike[str] | IO[bytes],
    map_location: str | torch.device | None = None,
    extra_files: MutableMapping[str, Any] | None = None,
    *,
    _extra_files: MutableMapping[str, Any] | None = None,
) -> LoadedModule:
    """Makes a compiled module of what `torch.jit.save` wrote, without TorchScript.

    `f` is a path or a binary file object. The other arguments are as for `load`, and `save` keeps the extra
    files.

    A damaged archive is an ArchiveError. So is one that cannot be converted, and that names every obstacle.
    A method other than `forward` that cannot be an entry point is left out, with a warning.
    """
    device = None if map_location is None else torch.device(map_location)
    if isinstance(f, str | os.PathLike):
        with open(f, "rb") as file:
            model = read_model(file, device)
    else:
        model = read_model(io.BytesIO(file_method(f, "read")()), device)
    fill_extra_files(model, extra_files, _extra_files)
    return rebuild(model)


def read_model(
    file: IO[bytes], device: torch.device | None, defaults: Mapping[str, object] | None = None
) -> _core.Model:
    """`defaults` are for parameters of `forward`, since the archive of a function lacks its own."""
    try:
        # A caller's modes must not leave their mark on the weights.
        with torch.inference_mode(False), torch.no_grad():
            return _read_model(Container(file), device, defaults or {})
    except RecursionError:
        raise past_limit("its code or its values nest too deeply") from None
    except UnconvertibleError as error:
        raise _refusal(list(error.args)) from None


def _refusal(problems: list[str]) -> _core.ArchiveError:
    return _core.ArchiveError(listing("this TorchScript archive cannot be converted:", problems))


def _read_model(
    container: Container, device: torch.device | None, defaults: Mapping[str, object]
) -> _core.Model:
    heap = Heap(container, Definitions.read(container), device)
    heap.definitions.counterpart = respelling.packed_type
    constants, root = heap.load("constants"), heap.load("data")
    if not isinstance(constants, tuple):
        raise damaged("its constants are no tuple")
    if not isinstance(root, Instance) or definition_of(root).form != "module":
        raise damaged("its data is no module")
    extra_files = {
        name.removeprefix("extra/"): container.read(name) for name in container.names_under("extra/")
    }
    container.check_unread()
    if defaults:
        definition_of(root).method("forward").give_defaults(defaults, len(constants))
        constants += tuple(defaults.values())

    restorer = Restorer(heap)
    checker = Checker(heap, restorer)
    restorer.constants = [checker.check(one, ts.ANY, f"CONSTANTS.c{i}") for i, one in enumerate(constants)]
    checker.check(root, definition_of(root).type, "")
    modules = module_tree(root, checker.problems)

    program = Program(
        heap.definitions, container.version, restorer.constants, modules, TRANSLATOR, heap.unpacker.is_used
    )
    omitted: dict[str, str] = {}
    entries = _root_entries(program, checker.problems, omitted)
    reached = reached_from(entry.translation for entry in entries)
    size = sum(reached[entry.translation] for entry in entries)
    if size > _MOST_NODES:
        raise past_limit(f"its calls expand to more than {_MOST_NODES} nodes")
    entries += _submodule_entries(program, _INLINED_NODES - 2 * size, omitted)

    model = _assemble(program, entries, heap)
    model.omitted_methods = {name: printable(reason) for name, reason in omitted.items()}
    for name, content in extra_files.items():
        model.add_extra_file(name, content)
    return model


def _root_entries(program: Program, obstacles: list[str], omitted: dict[str, str]) -> list[Entry]:
    """Adds to `omitted` those that cannot be converted. The model is of no use without `forward`, or any."""
    entries = entries_of(program, program.modules[0])
    failed = {entry.name: problems for entry in entries if (problems := entry.problems())}
    if obstacles or failed.keys() & {"forward", "__call__"} or (failed and len(failed) == len(entries)):
        raise _refusal([*obstacles, *(problem for problems in failed.values() for problem in problems)])
    omitted.update((name, problems[0]) for name, problems in failed.items())
    _warn("these methods are left out:", [f"{name}: {omitted[name]}" for name in failed])
    return [entry for entry in entries if entry.name not in failed]


def _submodule_entries(program: Program, room: int, omitted: dict[str, str]) -> list[Entry]:
    """The root may need none of these, so it only adds to `omitted` one that cannot be converted."""
    root, *modules = program.modules
    kept, notices = [], []
    for module in sorted(modules, key=lambda module: module.path.count(".")):
        if room <= 0:
            notices.append(f"those of '{module.path}' and of some modules as deep: the program is too large")
            break
        if find_module(root, module.path, lambda one: one.children) is not module:
            notices.append(f"those of a module at '{module.path}': another has the same path")
            continue
        for entry in entries_of(program, module):
            reached, problems = reached_from([entry.translation]), entry.problems()
            if not problems and reached[entry.translation] <= room:
                kept.append(entry)
                room -= reached[entry.translation]
            else:
                omitted[entry.name] = problems[0] if problems else "the program is too large"
                # Every quantized layer has such methods.
                if not omitted[entry.name].startswith(WEIGHTS_ARE_UNPACKED):
                    notices.append(f"{entry.name}: {omitted[entry.name]}")
                room -= len(reached)
    _warn("these methods of submodules cannot be called by themselves:", notices)
    return kept


def _warn(heading: str, notices: list[str]) -> None:
    if notices:
        warnings.warn(listing(heading, notices), stacklevel=6)


def _assemble(program: Program, entries: list[Entry], heap: Heap) -> _core.Model:
    state = [slot.value for slot in program.slots]

    def attribute(module: Module, name: str) -> _core.SavedAttribute:
        value, role = module.attributes[name], _core.Role.PLAIN
        if value is None or isinstance(value, torch.Tensor):
            if name in module.definition.listed("parameters"):
                role = _core.Role.PARAMETER
            elif name in module.definition.listed("buffers"):
                role = _core.Role.BUFFER
        index = program.slot_numbers.get((module, name), len(state))
        if index == len(state):
            state.append(value)
        return _core.SavedAttribute(name, role, index)

    def attributes(module: Module) -> list[_core.SavedAttribute]:
        names = [name for name, value in module.attributes.items() if not holds_record(value)]
        found = [attribute(module, name) for name in names if not is_reserved(name)]
        for name, value in final_attributes(program, module).items():
            found.append(_core.SavedAttribute(name, _core.Role.FOLDED, len(state)))
            state.append(value)
        return found

    saved = [
        _core.SavedModule(
            module.definition.short_name,
            attributes(module),
            [(name, child.number) for name, child in module.children.items()],
        )
        for module in program.modules
    ]
    # A host may pass in an object of a class that the code itself never makes.
    plain_classes = [one for one in heap.definitions.classes.values() if one.form == "object"]
    classes = {program.declare(one): heap.python_class(one) for one in plain_classes}
    reached = reached_from(entry.translation for entry in entries)
    linked = program.link([entry.declaration for entry in entries], reached)
    return _core.Model(linked, dict(enumerate(state)), classes, saved, [])
