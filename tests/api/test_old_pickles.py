"""A pickle that version 0.1.0 wrote finds its classes and functions."""

import pickle

import pytest

import rushlight

#: What pickles of its scripted, traced, frozen and loaded modules name, and of its public functions.
NAMED = {
    "_attributes": "Attribute",
    "_check_placement": "check_placement",
    "_compiled": "explain graph_of",
    "_exports": "to_fx to_onnx",
    "_files": "freeze load optimize_for_inference save",
    "_laplacian": "Laplacian laplacian",
    "_lenient": "LenientFunction LenientUnit",
    "_loaded": "LoadedModule LoadedSubmodule _Code _LoadedContainer _LoadedRootContainer _handle _instance",
    "_markers": "export ignore interface unused",
    "_modules": "view_of",
    "_moving": "colocate place_like",
    "_old_names": "Future annotate fork is_scripting is_tracing isinstance script_if_tracing wait",
    "_opaque": "Opaque opaque override",
    "_path": "Path",
    "_placement": "device_of dtype_of",
    "_pruning": "Pruning",
    "_records": "Shell",
    "_script": "ScriptFunction script",
    "_script_module": "ScriptModule",
    "_signature": "Call Parameter Passing",
    "_stand_ins": "Handle IntMember Record",
    "_text": "Text",
    "_torch_jit": "replace_torch_jit",
    "_torchscript.conversion": "convert",
    "_trace": "trace trace_module",
    "_unit": "Unit",
}


@pytest.mark.parametrize("module", NAMED)
def test_a_name_is_found(module):
    for name in NAMED[module].split():
        found = pickle.loads(f"crushlight.{module}\n{name}\n.".encode())
        assert found.__name__ == name
        assert name not in rushlight.__all__ or found is getattr(rushlight, name)
