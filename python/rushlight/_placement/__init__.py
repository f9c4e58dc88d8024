"""Which device and dtype a module has, and moving it to another."""

from .finding import device_of, dtype_of
from .moving import colocate, place_like

__all__ = ["colocate", "device_of", "dtype_of", "place_like"]
