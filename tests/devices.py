"""The device that tests/placement runs on: RUSHLIGHT_TEST_DEVICE, which is "meta" unless it is set.

A path there is the library of placement/host_device.cpp. That changes torch for the whole process.
"""

import os
import types

import pytest
import torch

_SETTING = os.environ.get("RUSHLIGHT_TEST_DEVICE", "meta")
LIBRARY = _SETTING if _SETTING.endswith(".so") else None

if LIBRARY:
    torch.ops.load_library(LIBRARY)
    torch._register_device_module(
        "hostmem",
        types.SimpleNamespace(
            is_available=lambda: True,
            current_device=lambda: 0,
            device_count=lambda: 2,
            get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
            manual_seed_all=lambda seed: None,
            _is_in_bad_fork=lambda: False,
        ),
    )

CPU = torch.device("cpu")
DEVICE = torch.empty(0, device="hostmem" if LIBRARY else _SETTING).device
HAS_DATA = DEVICE.type != "meta"
needs_data = pytest.mark.skipif(not HAS_DATA, reason="meta has no values, and lets some mismatches through")

# TF32 would not give float32's results.
torch.backends.cudnn.allow_tf32 = DEVICE.type != "cuda"
