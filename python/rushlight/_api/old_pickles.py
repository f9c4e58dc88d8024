"""Keeps the pickles of version 0.1.0 readable. A pickle names the module of each class and function in it."""

import sys

#: Modules that stood at the top of the package, by the subpackage that has them now.
_MOVED = {
    "_api": (
        "check_placement exports laplacian lenient modules opaque path "
        "script script_module torch_jit trace unit"
    ),
    "_common": "records stand_ins text",
    "_files": "loaded",
    "_frontend": "attributes markers old_names pruning signature",
    "_placement": "moving",
}


def restore_module_names() -> None:
    """Call it once the modules are imported."""
    for package, names in _MOVED.items():
        for name in names.split():
            sys.modules[f"rushlight._{name}"] = sys.modules[f"rushlight.{package}.{name}"]
    sys.modules["rushlight._compiled"] = sys.modules["rushlight._api.inspecting"]
