"""What the prelude is built from, and the table in which it lists what it replaces."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

#: Callables, each with the fields of a `callables.Treatment`. By identity, since not all can be hashed.
TREATMENTS: dict[int, tuple[object, tuple[Any, ...]]] = {}
#: The default of a parameter for which None is a value.
MISSING: Any = object()


def treat(how: str, target: object, *callees: object, detail: str = "") -> None:
    TREATMENTS.update(
        (id(callee), (callee, (how, target, detail))) for callee in callees if callee is not None
    )


def replaces(*callees: object) -> Callable[[T], T]:
    def register(replacement: T) -> T:
        treat("replace", replacement, *callees)
        return replacement

    return register


def _intrinsic(name: str) -> Callable[..., Any]:
    def only_when_compiled(*_: object) -> NoReturn:
        raise RuntimeError(f"{name} has a meaning only in code that is being compiled")

    treat("intrinsic", name, only_when_compiled)
    return only_when_compiled


# src/frontend/intrinsics.cpp implements these.
allocate_instance = _intrinsic("allocate_instance")
as_parameter = _intrinsic("as_parameter")
assume_unreached = _intrinsic("assume_unreached")
borrow_table = _intrinsic("borrow_table")
builtin = _intrinsic("builtin")
builtin_item = _intrinsic("builtin_item")
call_and_foresee_repeating = _intrinsic("call_and_foresee_repeating")
call_with_items = _intrinsic("call_with_items")
check_shape_of_record = _intrinsic("check_shape_of_record")
copy_known_entries = _intrinsic("copy_known_entries")
function_value = _intrinsic("function_value")
has_method = _intrinsic("has_method")
has_started = _intrinsic("has_started")
is_choice_or_record = _intrinsic("is_choice_or_record")
is_concrete = _intrinsic("is_concrete")
is_generator = _intrinsic("is_generator")
is_indexable = _intrinsic("is_indexable")
is_lasting = _intrinsic("is_lasting")
is_met_again = _intrinsic("is_met_again")
may_be_new_parameter = _intrinsic("may_be_new_parameter")
is_staged = _intrinsic("is_staged")
is_stepped = _intrinsic("is_stepped")
keeps_attributes = _intrinsic("keeps_attributes")
new_container = _intrinsic("new_container")
own_field = _intrinsic("own_field")
parameters_of = _intrinsic("parameters_of")
place_of_call = _intrinsic("place_of_call")
passing_as = _intrinsic("passing_as")
read_override = _intrinsic("read_override")
select = _intrinsic("select")
send_to = _intrinsic("send")
sequence = _intrinsic("sequence")
set_own_field = _intrinsic("set_own_field")
stepped = _intrinsic("stepped")
strengthen = _intrinsic("strengthen")
throw_at_yield = _intrinsic("throw_at_yield")
unsupported = _intrinsic("unsupported")
weaken = _intrinsic("weaken")
write_override = _intrinsic("write_override")

_function: Any
for _function in (getattr, hasattr, setattr, super, range, next, callable, tuple, list, set, len, bool):
    treat("intrinsic", _function.__name__, _function)
for _function in (isinstance, type, slice, str, repr, format, id, globals):
    treat("intrinsic", _function.__name__, _function)
treat("intrinsic", "setattr", delattr)
treat("intrinsic", "set_plain_attribute", object.__setattr__, object.__delattr__)
treat("intrinsic", "set_plain_attribute", type.__setattr__, type.__delattr__)
treat("intrinsic", "get_plain_attribute", object.__getattribute__)
treat("intrinsic", "instantiate", type.__dict__["__call__"])
