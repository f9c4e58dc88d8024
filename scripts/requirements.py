"""Gives the build backend the package's dependencies, among which is the very torch of the build."""

from collections.abc import Mapping
from importlib import metadata
from typing import Any


class Requirements:
    def __init__(self) -> None:
        self._is_sdist = False

    def build_state(self, state: str) -> None:
        self._is_sdist = state == "sdist"

    def dynamic_metadata(self, settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
        # libtorch's C++ interface changes between releases. A suffix such as "+cpu" does not change it.
        torch = settings["torch"] if self._is_sdist else f"torch=={metadata.version('torch').split('+')[0]}"
        return {"dependencies": [*settings["others"], torch]}

    def dynamic_wheel(self, settings: Mapping[str, Any]) -> dict[str, bool]:
        return {"dependencies": True}
