"""What a loaded file returns in place of the user's own classes, which it does not have."""

import functools
from collections import OrderedDict, namedtuple
from typing import Any


class Record(OrderedDict[Any, Any]):
    """A dataclass, object or mapping: an ordered dict whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@functools.cache
def named_tuple(name: str, fields: tuple[str, ...]) -> type:
    """One class for each name and list of fields."""
    return namedtuple(name if name.isidentifier() else "Result", fields, rename=True)
