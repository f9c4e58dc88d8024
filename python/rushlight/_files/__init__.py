"""Compiled code apart from its source: saving it, loading it and freezing it."""

from .building import build
from .compiled import save
from .loaded import LoadedModule
from .loading import freeze, load, optimize_for_inference

__all__ = ["LoadedModule", "build", "freeze", "load", "optimize_for_inference", "save"]
