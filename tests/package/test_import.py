"""`import rushlight` leaves what is slow to import until it is used."""

import sys

from programs import run

SCRIPT = """
import sys, torch
before = set(sys.modules)
import rushlight
slow = {"graphviz", "onnx", "sympy", "torch._dynamo", "torch.onnx"} & (sys.modules.keys() - before)
assert not slow, slow

def double(x):
    return x if torch.onnx.is_in_onnx_export() else x * 2

compiled = rushlight.script(double)
assert [compiled(torch.ones(())).item() for _ in range(2)] == [2, 2] and len(compiled.entries) == 1
assert "core::if" not in str(compiled.inlined_graph) and "onnx" not in rushlight.explain(compiled)
"""


def test_slow_modules_wait(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    result = run(sys.executable, tmp_path / "script.py")
    assert result.returncode == 0, result.stderr
