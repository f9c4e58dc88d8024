"""The `nn.Module` tree that stands for a loaded or frozen model."""

from __future__ import annotations

import copy
import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, Self, TypeVar

import torch
from torch import nn

from .. import _core
from .._common.compilation import Compilation
from .._common.text import printable
from .compiled import Compiled, printable_outline
from .model import gather

Role = _core.Role
T = TypeVar("T")

_HOOK_REGISTRARS = (
    "register_backward_hook",
    "register_forward_hook",
    "register_forward_pre_hook",
    "register_full_backward_hook",
    "register_full_backward_pre_hook",
)


def find_module(root: T, path: str, children_of: Callable[[T], Mapping[str, T]]) -> T | None:
    """By the rule of `archive::find_module`, since a name may have dots of its own."""
    pending = [(root, path)]
    while pending:
        module, rest = pending.pop()
        children = children_of(module)
        if rest in children:
            return children[rest]
        pending += reversed(
            [
                (child, rest[len(name) + 1 :])
                for name, child in children.items()
                if rest.startswith(f"{name}.")
            ]
        )
    return None


def omission(module: nn.Module, method: str) -> str | None:
    """What to tell a caller of that method, if a conversion left it out."""
    return module.__dict__.get("_rushlight_omitted", {}).get(method)  # type: ignore[no-any-return]


class _SubmoduleMethod:
    """A method of the root's program whose name begins with a submodule's path, as `convert` makes."""

    def __init__(self, root: LoadedModule, name: str) -> None:
        self.root = root
        self.name = name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.root._entry(self.name)(*args, **kwargs)


#: The module of each entry, by the entry's address.
_ROOTS: weakref.WeakValueDictionary[int, LoadedModule] = weakref.WeakValueDictionary()


def method_behind(callee: object) -> tuple[LoadedModule, str] | None:
    """The root and the name in its program, if `callee` is a method of a loaded module."""
    if isinstance(callee, _SubmoduleMethod):
        return callee.root, callee.name
    root = _ROOTS.get(id(callee))
    entries = {} if root is None else root._rushlight_entries
    return next(
        ((root, name) for name, entry in entries.items() if root is not None and entry is callee), None
    )


class LoadedSubmodule(nn.Module):
    """Holds one module's state. Its code is part of the root's."""

    def __init__(self, class_name: str) -> None:
        super().__init__()
        vars(self).update(training=False, _rushlight_class=class_name, _rushlight_folded=set())

    def _get_name(self) -> str:
        return self._rushlight_class  # type: ignore[no-any-return]

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError(
            f"this {self._get_name()} is part of a compiled model, and only holds state: "
            "it cannot be called or hooked by itself"
        )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if message := omission(self, "forward"):
            raise RuntimeError(message)
        self._refuse()

    def __getattr__(self, name: str) -> Any:
        if message := omission(self, name):
            raise AttributeError(message)
        return nn.Module.__getattr__(self, name)

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any:
        """A program may have a `__call__` beside its `forward`, with the hooks that it was saved with."""
        own = vars(self).get("__call__")
        if own is None:
            if message := omission(self, "__call__"):
                raise RuntimeError(message)
            return nn.Module._call_impl(self, *args, **kwargs)
        if not self._has_hooks():
            return own(*args, **kwargs)
        hooked = object.__new__(type(self))
        vars(hooked).update(vars(self), forward=own)
        return nn.Module._call_impl(hooked, *args, **kwargs)

    def __repr__(self) -> str:
        return printable_outline(self, nn.Module.__repr__(self))

    def _has_hooks(self) -> bool:
        hooks = (self._forward_hooks, self._forward_pre_hooks, self._backward_hooks, self._backward_pre_hooks)
        return any(hooks)

    def _check_changeable(self, name: str) -> None:
        if name in vars(self).get("_rushlight_folded", ()):
            raise AttributeError(_core.folded_attribute_message(name))
        if name in self._modules:
            raise AttributeError(f"cannot replace '{name}': its code is compiled into the model")

    def __setattr__(self, name: str, value: Any) -> None:
        # `eval()` on a frozen model sets what is already so.
        if name != "training" or value is not self.training:
            self._check_changeable(name)
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._check_changeable(name)
        super().__delattr__(name)

    def add_module(self, name: str, module: nn.Module | None) -> None:
        self._check_changeable(name)
        super().add_module(name, module)


class _Indexed:
    """Lets what was a Sequential, ModuleList or ModuleDict be indexed."""

    _modules: dict[str, Any]

    def __getitem__(self, key: int | str) -> Any:
        return self._modules[key] if isinstance(key, str) else list(self._modules.values())[key]

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules if self._get_name() == "ModuleDict" else self._modules.values())  # type: ignore[attr-defined]


class _LoadedContainer(_Indexed, LoadedSubmodule):
    pass


@dataclasses.dataclass
class _Code:
    """What a root needs to make its entries again, in a copy or after unpickling."""

    program: _core.Program
    #: For each slot, the module and which of its tables hold it, and the key there.
    places: list[tuple[nn.Module, str, Any]]
    constant_slots: list[int]
    #: The names of the classes that need stand-ins, and whether each is a handle.
    opaque_classes: dict[str, bool]
    assumptions: list[str]
    extra_files: dict[str, bytes]
    example: str
    #: Why a conversion left out each of these.
    omitted_methods: dict[str, str]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "program": self.program.text()}

    def __deepcopy__(self, memo: dict[int, Any]) -> _Code:
        twin = memo[id(self)] = object.__new__(_Code)
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        _core.copy_overrides(self.program, twin.program)
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"omitted_methods": {}, **state}, program=_core.Program.parse(state["program"]))


class LoadedModule(Compiled, LoadedSubmodule):
    """The result of `load` and `freeze`. Each method of its program is an attribute."""

    _rushlight_code: _Code
    #: The slots that no attribute names. A frozen weight must be read through `_readable_slots`.
    _rushlight_slots: dict[int, Any]
    _rushlight_entries: dict[str, _core.Entry]
    #: Its methods as _frontend/loaded_source.py has spelled them.
    _rushlight_spellings: dict[str, Callable[..., Any]]

    __call__ = _core.CallThrough("_rushlight_call")

    def _compilation(self) -> Compilation:
        code = self._rushlight_code
        return Compilation(
            program=code.program,
            sources=[(getattr(module, table), key) for module, table, key in code.places],
            classes=_stand_ins(code.opaque_classes),
            root=self,
            folded={
                (id(vars(m)), name) for m in self.modules() for name in vars(m).get("_rushlight_folded", ())
            },
            assumptions=code.assumptions,
            example=code.example,
            extra_files=code.extra_files,
            omitted_methods=code.omitted_methods,
        )

    def _readable_slots(self) -> dict[int, Any]:
        """Each frozen weight has its elements for as long as it is held."""
        return {slot: _core.readable(one) for slot, one in self._rushlight_slots.items()}

    def _unnamed_slots(self, *, frozen: bool) -> list[tuple[str, Any]]:
        """The frozen weights, or else the other state that is no attribute, by the names that they had."""
        names, constants = self._rushlight_code.program.slot_names, set(self._rushlight_code.constant_slots)
        return [
            (names[slot], one)
            for slot, one in self._readable_slots().items()
            if (slot in constants) == frozen
        ]

    def _entry(self, name: str) -> _core.Entry:
        entries = self._rushlight_entries
        if name not in entries:
            compilation = self._compilation()
            entries[name] = _core.Entry(compilation.program, name, compilation.sources, compilation.classes)
            _ROOTS[id(entries[name])] = self
        return entries[name]

    def _owner_of(self, method: str) -> tuple[nn.Module | None, str]:
        """The module of a method such as "encoder.forward", and its own name."""
        path, dot, short = method.rpartition(".")
        root: Any = self
        return (find_module(root, path, lambda module: module._modules) if dot else root), short

    def _make_entries(self) -> None:
        """Those of submodules wait for their first call, since there may be thousands."""
        vars(self).update(_rushlight_entries={}, _rushlight_spellings={})
        for name in self._rushlight_code.program.method_names:
            owner, short = self._owner_of(name)
            if owner is not None:
                vars(owner)[short] = self._entry(name) if short == name else _SubmoduleMethod(self, name)
        is_plain = not self._has_hooks() and "__call__" not in vars(self)
        vars(self)["_rushlight_call"] = self.forward if is_plain else self._wrapped_call_impl

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "forward":
            vars(self)["_rushlight_call"] = self._wrapped_call_impl

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """Frozen weights move too."""
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        code, slots = self._rushlight_code, self._readable_slots()
        names = code.program.slot_names
        moved = {slot: fn(slots[slot]) for slot in code.constant_slots}
        for slot, tensor in moved.items():
            # Eager casts only parameters and buffers, and `freeze` marks what comes of neither.
            if names[slot].endswith("_keeps_dtype") and tensor.dtype != slots[slot].dtype:
                moved[slot] = slots[slot].to(tensor.device)
        if any(tensor is not slots[slot] for slot, tensor in moved.items()):
            self._rushlight_slots.update(moved)
            # The old program may have built on the old constants.
            old, code.program = code.program, _core.Program.parse(code.program.text())
            _core.copy_overrides(old, code.program)
            self._make_entries()
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()  # type: ignore[no-untyped-call]
        state["_rushlight_slots"] = self._readable_slots()
        remade = ("_rushlight_call", "_rushlight_entries", "_rushlight_spellings")
        return {k: v for k, v in state.items() if k not in remade and not isinstance(v, _core.Entry)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._make_entries()


class _LoadedRootContainer(_Indexed, LoadedModule):
    pass


def _register_on_root(registrar: str) -> Callable[..., Any]:
    def register(self: LoadedModule, *args: Any, **kwargs: Any) -> Any:
        vars(self)["_rushlight_call"] = self._wrapped_call_impl
        return getattr(nn.Module, registrar)(self, *args, **kwargs)

    return register


for _registrar in _HOOK_REGISTRARS:
    setattr(LoadedSubmodule, _registrar, LoadedSubmodule._refuse)
    setattr(LoadedModule, _registrar, _register_on_root(_registrar))


class _StandIn:
    """An object in the state, of a class that the file does not have."""

    #: Its tensors move with its module.
    _rushlight_record = True

    def __reduce__(self) -> tuple[Any, ...]:
        name = type(self).__name__
        return (_handle, (name,)) if self is _handle(name) else (_instance, (name,), vars(self))


@functools.cache
def _class(name: str) -> type:
    return type(name, (_StandIn,), {})


def _instance(name: str) -> Any:
    return _class(name)()


@functools.cache
def _handle(name: str) -> Any:
    return _instance(name)


def _stand_ins(opaque_classes: dict[str, bool]) -> dict[str, Any]:
    made = {name: _handle(name) if is_handle else _class(name) for name, is_handle in opaque_classes.items()}
    return {name: one for name, one in made.items() if name != "numpy.ndarray"}


def _place(module: nn.Module, attribute: _core.SavedAttribute, state: dict[int, Any]) -> str:
    """Puts an attribute in its module, and gives the name of the table that holds it."""
    name, role = attribute.name, attribute.role
    table = "__dict__" if role in (Role.PLAIN, Role.FOLDED) else "_buffers"
    if role == Role.PARAMETER:
        table = "_parameters"
        if isinstance(state.get(attribute.value), torch.Tensor):
            # In place, so that whatever else holds this tensor holds the parameter.
            state[attribute.value].__class__ = nn.Parameter
    elif role == Role.TRANSIENT_BUFFER:
        module._non_persistent_buffers_set.add(name)
    elif role == Role.FOLDED:
        vars(module)["_rushlight_folded"].add(name)
    if attribute.value in state:
        getattr(module, table)[name] = state[attribute.value]
    return table


def rebuild(model: _core.Model) -> LoadedModule:
    saved_modules, opaque_classes = model.modules, model.opaque_classes()
    state = model.state(_stand_ins(opaque_classes))

    def is_container(saved: _core.SavedModule) -> bool:
        return saved.class_name in ("ModuleDict", "ModuleList", "Sequential")

    root = (_LoadedRootContainer if is_container(saved_modules[0]) else LoadedModule)(
        saved_modules[0].class_name
    )
    modules: list[nn.Module] = [root]
    modules += [
        (_LoadedContainer if is_container(m) else LoadedSubmodule)(m.class_name) for m in saved_modules[1:]
    ]
    places: dict[int, tuple[nn.Module, str, Any]] = {}
    for module, saved in zip(modules, saved_modules, strict=True):
        module._modules.update((name, modules[number]) for name, number in saved.children)
        for attribute in saved.attributes:
            places[attribute.value] = (module, _place(module, attribute, state), attribute.name)

    slots = range(len(model.program.slot_names))
    code = _Code(
        model.program,
        [places.get(slot, (root, "_rushlight_slots", slot)) for slot in slots],
        model.constant_slots(),
        opaque_classes,
        model.assumptions,
        model.extra_files(),
        model.example,
        model.omitted_methods,
    )
    unnamed = {slot: state[slot] for slot in slots if slot in state and slot not in places}
    vars(root).update(_rushlight_code=code, _rushlight_slots=unnamed)
    for name, reason in code.omitted_methods.items():
        owner, short = root._owner_of(name)
        if owner is not None and short not in (*owner._parameters, *owner._buffers, *owner._modules):
            message = printable(_core.omitted_method_message(name, reason))
            vars(owner).setdefault("_rushlight_omitted", {})[short] = message
    root._make_entries()
    return root


def as_loaded(compilation: Compilation, name: str) -> LoadedModule:
    """What saving and loading would give, but with the same tensors."""
    return rebuild(gather(compilation, name))
