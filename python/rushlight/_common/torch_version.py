"""Imports the extension, and checks that it was built against the torch that is installed."""

import importlib

import torch

_REBUILD = (
    "Rebuild it against this torch: `make clean setup` in its source folder, or "
    "`pip install --no-build-isolation --no-deps --force-reinstall .` there."
)


def check() -> None:
    try:
        built_for = importlib.import_module("rushlight._core").torch_version
    except ImportError as error:
        raise ImportError(
            f"rushlight's extension does not load with torch {torch.__version__} ({error}). {_REBUILD}"
        ) from error
    if built_for.split(".")[:2] != torch.__version__.split(".")[:2]:
        raise ImportError(
            f"rushlight was built against torch {built_for}, but {torch.__version__} is installed. {_REBUILD}"
        )


check()
