"""The start and end of an entry point that takes a record with a shell. See _common/records.py."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from .primitives import is_staged, unsupported

if TYPE_CHECKING:
    from ..._common.records import Shell


class _Rebuilt:
    """A new record over the caller's dict of fields. Only that dict and the private attributes are data."""

    def __init__(self, shell: Shell, given: Any) -> None:
        fields, private = given if isinstance(given, tuple) else (given, {})
        if not isinstance(fields, dict) or not isinstance(private, dict):
            raise TypeError("this argument takes a dict of a record's fields")
        self.shell, self.fields, self.private = shell, fields, private
        self.parts: list[Any] = [object.__new__(cls) for cls in shell.classes]
        for part, attributes in zip(self.parts, shell.attributes, strict=True):
            for name, what, detail in attributes:
                if what == "fields":
                    vars(part)[name] = fields
                elif what == "part":
                    vars(part)[name] = self.parts[detail]
                elif what == "weak":
                    vars(part)[name] = weakref.ref(self.parts[detail])
                elif what == "fixed":
                    vars(part)[name] = detail
                elif detail in private:
                    vars(part)[name] = private[detail]

    def hand_back(self) -> None:
        self.private.clear()
        for number, part in enumerate(self.parts):
            known = {name: (what, detail) for name, what, detail in self.shell.attributes[number]}
            for name, value in vars(part).items():
                what, detail = known.get(name, ("private", None))
                if what == "private":
                    self.private[f"{number}.{name}"] = value
                elif what == "fields" and value is not self.fields:
                    replacement = dict(value)
                    self.fields.clear()
                    self.fields.update(replacement)
                elif what != "fields" and (value() if what == "weak" else value) is not (
                    detail if what == "fixed" else self.parts[detail]
                ):
                    unsupported(
                        "this replaces a part of a record that is an argument", "Change a copy of the record"
                    )


def call_with_shells(
    callee: Any,
    method: str | None,
    shells: tuple[tuple[int | str, Shell], ...],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """`shells` has the position or keyword of each such argument."""
    positional, rebuilt = list(args), []
    for place, shell in shells:
        holder: Any = kwargs if isinstance(place, str) else positional
        rebuilt.append(_Rebuilt(shell, holder[place]))
        holder[place] = rebuilt[-1].parts[0]
    result = (callee if method is None else getattr(callee, method))(*positional, **kwargs)
    for record in rebuilt:
        record.hand_back()
    return _as_given(result, rebuilt)


def _as_given(result: Any, rebuilt: list[_Rebuilt]) -> Any:
    """The caller gets a record back as the dict that it passed."""
    if is_staged(result):
        return result
    if type(result) is tuple:
        return tuple([_as_given(item, rebuilt) for item in result])
    for record in rebuilt:
        if result is record.parts[0]:
            return record.fields
    return result
