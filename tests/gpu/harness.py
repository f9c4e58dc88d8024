"""What the tests of this folder share, on a real GPU and on the emulated one."""

import torch

from devices import DEVICE, IS_EMULATED
from gpu.emulation.records import reset
from machine_code import kernels


def gpu_runs(compiled):
    """How often it ran code that launches kernels of ours. No kernel may have failed to compile."""
    both = [one for kernel in kernels(compiled) for one in (kernel, *kernel.backwards)]
    return sum(one.runs for one in both if one.device != "cpu" and one.launches > 0)


def has_asserted():
    """Whether an assertion has failed on the device since this was last asked. A real one never recovers."""
    if IS_EMULATED:
        return reset() == 710
    torch.accelerator.synchronize()
    return False


def on_device(tensors):
    """Copies with the same strides, which share memory and identity as the originals do."""
    storages, copies = {}, {}
    for x in tensors:
        key = x.untyped_storage()._cdata
        if key not in storages:
            storages[key] = x.new_empty(0).set_(x.untyped_storage()).to(DEVICE).untyped_storage()
        view = torch.empty(0, dtype=x.dtype, device=DEVICE).set_(
            storages[key], x.storage_offset(), x.shape, x.stride()
        )
        copies.setdefault(id(x), view.requires_grad_(x.requires_grad))
    return tuple(copies[id(x)] for x in tensors)
