"""`torch.einsum`. Three or more operands are contracted in pairs, which machine code can take."""

from __future__ import annotations

import itertools
import re
import string
from typing import Any

import torch
from torch.backends import opt_einsum

from .primitives import is_concrete, is_staged, replaces, treat

_einsum = torch._C._VariableFunctions.einsum  # type: ignore[attr-defined]
_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"[a-zA-Z]*\.?[a-zA-Z]*")


def _pairs_of(equation: str, count: int, reorders: bool) -> tuple[tuple[int, int, str], ...]:
    """Each step contracts two operands into the place of the first. Empty for an equation with a mistake.

    Sizes are known only at run time, so the best step is taken to be the one that leaves the fewest labels.
    """
    given, arrow, result = equation.replace(" ", "").replace("...", "*").partition("->")
    terms = given.replace("*", ".").split(",")
    result = result.replace("*", ".")
    if not arrow:
        result = "." * ("*" in given) + "".join(label for label in _LETTERS if given.count(label) == 1)
    if "." in given or len(terms) != count or not all(_TERM.fullmatch(term) for term in (*terms, result)):
        return ()

    def left_by(pair: tuple[int, int]) -> str:
        needed = "." + result + "".join(term for place, term in enumerate(terms) if place not in pair)
        return "".join(label for label in dict.fromkeys(terms[pair[0]] + terms[pair[1]]) if label in needed)

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        return len(left_by(pair)), len(set(terms[pair[0]] + terms[pair[1]]))

    steps = []
    while len(terms) > 1:
        first, second = min(itertools.combinations(range(len(terms)), 2), key=cost) if reorders else (0, 1)
        left = result if len(terms) == 2 else left_by((first, second))
        steps.append((first, second, f"{terms[first]},{terms[second]}->{left}".replace(".", "...")))
        terms[first] = left
        del terms[second]
    return tuple(steps)


def _reorders() -> bool:
    """Without opt_einsum, torch promises to go from left to right."""
    return bool(opt_einsum.enabled and opt_einsum.is_available())


treat("pure", "type", _pairs_of)
treat("setting", None, _reorders)


def _spelled(sublist: Any) -> str:
    text = ""
    for label in sublist:
        if label is not Ellipsis and not 0 <= label < len(_LETTERS):
            raise ValueError("einsum(): subscript in subscript list is not within the valid range [0, 52)")
        text += "..." if label is Ellipsis else _LETTERS[label]
    return text


@replaces(torch.einsum)
def einsum(*args: Any) -> Any:
    if len(args) < 2:
        raise ValueError("einsum(): must specify the equation string and at least one operand")
    if isinstance(args[0], torch.Tensor):
        equation = ",".join([_spelled(sublist) for sublist in args[1::2]])
        if len(args) % 2 == 1:
            return _contract(equation + "->" + _spelled(args[-1]), args[:-1:2])
        return _contract(equation, args[::2])
    if len(args) == 2 and isinstance(args[1], (list, tuple)):
        return _contract(args[0], args[1])
    return _contract(args[0], args[1:])


def _contract(equation: Any, operands: Any) -> Any:
    is_planned = is_concrete(equation) and not is_staged(operands) and len(operands) > 2
    steps = _pairs_of(equation, len(operands), _reorders()) if is_planned else ()
    if not steps:
        return _einsum(equation, operands)
    left = tuple(operands)
    for first, second, part in steps:
        product = _einsum(part, (left[first], left[second]))
        left = (*left[:first], product, *left[first + 1 : second], *left[second + 1 :])
    return left[0]
