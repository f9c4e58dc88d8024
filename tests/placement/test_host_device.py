"""Runs this folder's tests again on the device of gpu/emulation, in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from devices import HAS_DATA

HERE = Path(__file__).parent


@pytest.mark.skipif(HAS_DATA, reason="this is that process, or one on a GPU")
def test_everything_holds_on_a_device_with_values():
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", HERE],
        env={**os.environ, "RUSHLIGHT_TEST_DEVICE": "hostmem"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
