"""Python's and torch's built-ins, restated in Python that the evaluator can read.

Nothing here is run: it is evaluated like the user's code, so it works on run-time values too.
"""

from __future__ import annotations

import importlib
import pkgutil

from .attribute_tables import AttributeTable
from .autograd import grad_fn_of
from .caches import call_through_cache
from .containers import (
    contains_by_search,
    contains_compared,
    count_compared,
    equal_compared,
    index_compared,
    remove_compared,
    sort_list,
)
from .dicts import dict_get, update_dict, without_keys
from .generators import TRACEBACK, close_delegate, finalize_generator, finalize_instance, value_of_stop
from .iteration import items_around_star, iterate, iterate_by_index, opened, range_item
from .objects import BoundMethod, class_text, construct_like, is_mapping, is_sequence
from .primitives import TREATMENTS
from .tensors import PER_TENSOR_GETTERS
from .torchscript import successor_of

# Each module lists what it replaces when it is imported.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

# The evaluator looks most of these up by name.
__all__ = [
    "PER_TENSOR_GETTERS",
    "TRACEBACK",
    "TREATMENTS",
    "AttributeTable",
    "BoundMethod",
    "call_through_cache",
    "class_text",
    "close_delegate",
    "construct_like",
    "contains_by_search",
    "contains_compared",
    "count_compared",
    "dict_get",
    "equal_compared",
    "finalize_generator",
    "finalize_instance",
    "grad_fn_of",
    "index_compared",
    "is_mapping",
    "is_sequence",
    "iterate",
    "items_around_star",
    "iterate_by_index",
    "opened",
    "range_item",
    "remove_compared",
    "sort_list",
    "successor_of",
    "update_dict",
    "value_of_stop",
    "without_keys",
]
