"""Python's and torch's built-ins, restated in Python that the evaluator can read.

Nothing here is run: it is evaluated like the user's code, so it works on run-time values too.
"""

from __future__ import annotations

from . import containers, functional, iteration, objects, randomness, tensors
from .containers import (
    Keys,
    contains_by_search,
    dict_get,
    initialize_container,
    sort_list,
    update_dict,
    without_keys,
)
from .iteration import iterate, iterate_by_index, range_item
from .objects import class_text, construct_like, is_mapping, is_sequence
from .primitives import TREATMENTS
from .tensors import PER_TENSOR_GETTERS

# The evaluator looks most of these up by name.
__all__ = [
    "PER_TENSOR_GETTERS", "TREATMENTS", "containers", "functional", "iteration", "objects", "randomness", "tensors", "Keys", "class_text", "construct_like", "contains_by_search", "dict_get", "initialize_container",
    "is_mapping", "is_sequence", "iterate", "iterate_by_index", "range_item", "sort_list", "update_dict", "without_keys",
]  # fmt: skip
