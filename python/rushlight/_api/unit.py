"""The entry points of one function or module, which are compiled together, and again when they must be."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterable
from typing import Any

from torch import nn

from .. import _core
from .._common.calls import Call
from .._common.compilation import Compilation
from .._files.compiled import Compiled
from .._frontend import set_up, twins
from .._frontend.attributes import unwrap_attributes
from .._frontend.pruning import Pruning
from .._frontend.rehearsal import Rehearsal, eager_on_copies
from .._frontend.result import Result
from .._frontend.signature import EntryPoint, Parameter, parameters_of
from .._graphs.examples import summarize
from .methods import exported_names, has_hooks, python_method
from .opaque import Opaque, Selection
from .path import Path

#: How deep a generator may at first nest in itself, and the most that an example can ask for.
_NESTING, _DEEPEST_NESTING = 3, 32
#: The compilations that one method keeps.
_MOST_ENTRIES = 8
_OUTDATED = "that the code was compiled for has changed"
_MOST_OUTDATED = 2
_TOO_DEEP = "a generator nests in itself"
_TOO_MANY_PATHS = ("takes too many steps", "would have to be kept or changed at run time")
#: The whole message of a hurried compilation that gives up. See src/frontend/control/spending.cpp.
_OUT_OF_PATIENCE = "out of patience"
#: In the longest passes of the evaluator. Fixing the defaults either helps at once or not at all.
_PATIENCE, _PATIENCE_WITH_DEFAULTS = 2, 0.25


class Method(_core.Dispatcher):
    """One entry point, with its compilations so far."""

    def __init__(self, unit: Unit, name: str, attribute: str | None) -> None:
        super().__init__(self._on_miss)
        self._unit = unit
        self._name = name
        #: The method of the owner to call, or None to call the owner itself.
        self._attribute = attribute
        #: None until there has been an example.
        self._parameters: list[Parameter] | None = None

    def _on_miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _core.Entry:
        self._unit.compile_for(self, Call(args, kwargs), runs_next=True)
        return self.entries[0]

    def _accept(self, result: Result) -> None:
        self.entries[:] = [result.entry(self._name), *self.entries][:_MOST_ENTRIES]

    def _stands_for(self) -> Any:
        """What other compiled code evaluates in its place."""
        owner = self._unit.owner
        plain = owner if self._attribute is None else python_method(owner, self._attribute)
        return self._unit.opaque.as_part(self, plain)

    def _eager_callee(self, owner: Any) -> Any:
        """What runs the Python of this method, on `owner` or a copy of it."""
        if self._attribute is None and not isinstance(owner, Compiled):
            return owner
        return python_method(owner, self._attribute or "forward")

    def _entry_point(self, call: Call | None, *, fixing_callables: bool = False) -> EntryPoint:
        owner, parameters = self._unit.owner, self._parameters
        if call is not None or parameters is None:
            is_module = isinstance(owner, nn.Module)
            parameters = parameters_of(
                python_method(owner, self._attribute or "forward") if is_module else owner,
                call,
                parameters or (),
                only_given=(call is not None and self._unit._only_given)
                or (is_module and self._attribute is None and has_hooks(owner)),
                fixing_callables=fixing_callables,
            )
        return EntryPoint(self._name, owner, self._attribute, parameters)


class Unit:
    method_class: type[Method] = Method
    #: See _api/lenient.py.
    may_run_python = False

    def __init__(self, owner: Any, opaque: Opaque | None = None) -> None:
        self.owner = owner
        self.opaque = opaque or Opaque()
        #: The dtypes and shapes of the latest example of `forward`.
        self.example = ""
        #: Set by `trace`.
        self.path: Path | None = None
        self.methods: dict[str, Method] = {}
        self._latest: Result | None = None
        self._nesting = _NESTING
        #: Empty until there has been too much to compile.
        self._pruning = Pruning()
        #: Likewise: a parameter that the example leaves out keeps its default.
        self._only_given = False

    @classmethod
    def of_module(cls, module: nn.Module, more_methods: Iterable[str] = ()) -> Unit:
        unit = cls(module)
        exported = [*exported_names(type(module)), *(name for name in more_methods if name != "forward")]
        if (
            not exported
            or inspect.unwrap(python_method(module, "forward")).__name__ != "_forward_unimplemented"
        ):
            unit.add("forward", None)
        for name in exported:
            unit.add(name, name)
        return unit

    @property
    def root(self) -> nn.Module | None:
        module = getattr(self.owner, "__self__", None) if inspect.ismethod(self.owner) else self.owner
        return module if isinstance(module, nn.Module) else None

    def add(self, name: str, attribute: str | None) -> Method:
        return self.methods.setdefault(name, self.method_class(self, name, attribute))

    def sibling(self) -> Unit:
        """For another entry point of the same owner, which is not saved with these."""
        return Unit(self.owner, self.opaque)

    def compile_for(self, method: Method, call: Call, *, runs_next: bool = False) -> None:
        """`runs_next` is for a real call, as opposed to an example."""
        entry_point = method._entry_point(call)
        try:
            result = self._compile_or_narrow(method, call, runs_next)
            entry_point = method._entry_point(call)
        except _core.CompileError:
            if not any(parameter.takes_functions for parameter in entry_point.parameters):
                raise
            # The code asks more of a callable than a function value can tell, so it is compiled for this one.
            entry_point = method._entry_point(call, fixing_callables=True)
            result = self._compile_checked(method, entry_point, call, runs_next, patience=0)
        method._parameters = entry_point.parameters
        if method._name == "forward" and self.path is None:
            self.example = summarize([parameter.name for parameter in entry_point.parameters], call)
        self._adopt(result, [method])

    def _compile_or_narrow(self, method: Method, call: Call, runs_next: bool) -> Result:
        """Every path is compiled, unless that is too much. Then the parameters that the example leaves out
        keep their defaults, and if that is not enough, only eager's paths are kept."""

        def attempt(patience: float = 0) -> Result:
            return self._compile_checked(method, method._entry_point(call), call, runs_next, patience)

        def leave_defaults() -> bool:
            count = len(method._entry_point(call).parameters)
            self._only_given = True
            return len(method._entry_point(call).parameters) < count

        def watch_eager() -> bool:
            with contextlib.suppress(Exception):
                self._pruning.watch(eager_on_copies(self.owner, method._eager_callee, call))
            return bool(self._pruning)

        if self._pruning:
            watch_eager()
            return attempt()
        try:
            return attempt(_PATIENCE)
        except _core.CompileError as error:
            if not any(reason in str(error) for reason in (*_TOO_MANY_PATHS, _OUT_OF_PATIENCE)):
                raise
            failure = error
        only_given = self._only_given
        for narrow, patience in ((leave_defaults, _PATIENCE_WITH_DEFAULTS), (watch_eager, _PATIENCE)):
            if narrow():
                with contextlib.suppress(_core.CompileError):
                    return attempt(patience)
        self._only_given, self._pruning = only_given, Pruning()
        if str(failure) != _OUT_OF_PATIENCE:
            raise failure
        return attempt()

    def _compile_checked(
        self, method: Method, entry_point: EntryPoint, call: Call, runs_next: bool, patience: float
    ) -> Result:
        set_ups: set[tuple[int, ...]] = set()
        warm, outdated = False, 0
        while True:
            result = self._compile(entry_point, patience=patience)
            rehearsal = Rehearsal(result, method._name, call, self.owner, method._eager_callee)
            # A function that is passed in may change globals, of which a rehearsal has no copies.
            optional = (result.doubtful or not runs_next) and not any(
                parameter.takes_functions for parameter in entry_point.parameters
            )
            try:
                if result.refused or optional:
                    rehearsal.check()
            except _core.CompileError as error:
                # Meanwhile the garbage collector, an import or another thread may have changed something.
                if _OUTDATED in str(error) and (outdated := outdated + 1) <= _MOST_OUTDATED:
                    continue
                if set_up.run_named_in(error, result.classes, set_ups):
                    continue
                if not warm and rehearsal.warms_a_library(error):
                    warm = True
                    continue
                if _TOO_DEEP not in str(error) or self._nesting >= _DEEPEST_NESTING:
                    raise
                self._nesting += 1
            else:
                return result

    def compile_aside(self, method: Method, call: Call) -> Result:
        """A compilation for just this call and the callables in it, which is neither rehearsed nor kept."""
        return self._compile(method._entry_point(call, fixing_callables=True))

    def current(self) -> Compilation:
        """The compilation for things as they are now, made first if there is none."""
        result = self._latest
        if result is None or not result.holds():
            result = self._compile()
        result.check_whole(
            has_examples=any(method._parameters is not None for method in self.methods.values())
        )
        if result is not self._latest:
            self._adopt(
                result, [method for method in self.methods.values() if method._parameters is not None]
            )
        whole = Compilation(
            result.program,
            result.sources,
            result.classes,
            self.root,
            result.folded,
            result.assumptions,
            self.example,
            self.opaque,
            holder_of=twins.holder_of,
        )
        return whole if self.path is None else self.path.follow(whole)

    def options(self) -> dict[str, Any]:
        """What a copy needs besides the owner."""
        return {
            "opaque": self.opaque,
            "example": self.example,
            "path": self.path,
            "_pruning": self._pruning,
            "_only_given": self._only_given,
        }

    def restore(self, options: dict[str, Any]) -> None:
        vars(self).update(options)

    def make_opaque(self, chosen: Iterable[Any]) -> None:
        if self.opaque.choose(chosen, self.root):
            self._latest = None
            for method in self.methods.values():
                method.entries.clear()

    def _compile(self, changed: EntryPoint | None = None, *, patience: float = 0) -> Result:
        if self.root is not None:
            unwrap_attributes(self.root)
        entry_points = [
            changed if changed is not None and changed.name == name else method._entry_point(None)
            for name, method in self.methods.items()
        ]
        selection = Selection(self.root, self.opaque.chosen)
        entries = [one.with_shells() for one in entry_points]
        with self._pruning.applied():
            return Result(**_core.compile(self.root, entries, selection, self._nesting, patience))

    def _adopt(self, result: Result, checked: list[Method]) -> None:
        """A method that has had no example waits for its first call, unless nothing was refused."""
        self._latest = result
        self.opaque.adopt(result.program, result.classes)
        for method in self.methods.values():
            if method in checked or not result.refused:
                method._accept(result)
