"""The device of tests/placement and tests/gpu: RUSHLIGHT_TEST_DEVICE, which is "meta" unless it is set.

"hostmem" is the device of gpu/emulation, and "emulated" is the same with rushlight taking it for a GPU.
"""

import os

import pytest
import torch

from gpu.emulation import library

_SETTING = os.environ.get("RUSHLIGHT_TEST_DEVICE", "meta")
IS_EMULATED = _SETTING == "emulated"
LIBRARY = library.build() if _SETTING in ("hostmem", "emulated") else None

if LIBRARY:
    library.load_device()
if IS_EMULATED:
    library.pretend_gpu()

CPU = torch.device("cpu")
DEVICE = torch.empty(0, device="hostmem" if LIBRARY else _SETTING).device
HAS_DATA = DEVICE.type != "meta"
IS_GPU = IS_EMULATED or DEVICE.type == "cuda"
needs_data = pytest.mark.skipif(not HAS_DATA, reason="meta has no values, and lets some mismatches through")
needs_emulation = pytest.mark.skipif(not IS_EMULATED, reason="only the emulated GPU shows this")

# TF32 would not give float32's results.
torch.backends.cudnn.allow_tf32 = DEVICE.type != "cuda"
