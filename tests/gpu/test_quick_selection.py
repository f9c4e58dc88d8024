"""Runs this folder's tests that are marked `quick` on the emulated GPU, in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_quick_selection_passes_on_the_emulated_gpu():
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-m", "quick"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, Path(__file__).parent],
        env={**os.environ, "RUSHLIGHT_TEST_DEVICE": "emulated"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
