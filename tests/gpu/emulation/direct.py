"""Calls the doubles of NVRTC and of the driver, with no rushlight between."""

import contextlib
import ctypes
from ctypes import byref, c_double, c_longlong, c_size_t, c_void_p

import torch

from gpu.emulation.library import functions


class DriverError(Exception):
    pass


def call(name, *arguments):
    if code := getattr(functions(), name)(*arguments):
        raise DriverError(code)


def made_by(name, *arguments):
    """For a function whose first argument is its result."""
    call(name, byref(handle := c_void_p()), *arguments)
    return handle


def cubin(source, architecture="sm_90"):
    program = made_by("nvrtcCreateProgram", source.encode(), None, 0, None, None)
    options = [f"--gpu-architecture={architecture}".encode(), b"--std=c++17", b"--fmad=false"]
    call("nvrtcCompileProgram", program, len(options), (ctypes.c_char_p * len(options))(*options))
    call("nvrtcGetCUBINSize", program, byref(size := c_size_t()))
    call("nvrtcGetCUBIN", program, image := ctypes.create_string_buffer(size.value))
    call("nvrtcDestroyProgram", byref(program))
    return image


def load(source):
    call("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", 0))
    return made_by("cuModuleLoadData", cubin(source))


def handle_of(stream):
    functions().emulation_stream_handle.restype = c_void_p
    return c_void_p(functions().emulation_stream_handle(stream.device_index, c_longlong(stream.stream_id)))


def launch(function, blocks, *arguments, threads=512):
    """On torch's current stream. The arguments are tensors, ints and floats."""
    words = [
        c_double(one)
        if isinstance(one, float)
        else c_longlong(one.data_ptr() if torch.is_tensor(one) else one)
        for one in arguments
    ]
    pointers = (c_void_p * len(words))(*map(ctypes.addressof, words))
    stream = handle_of(torch.accelerator.current_stream())
    call("cuLaunchKernel", function, ctypes.c_uint(blocks), 1, 1, threads, 1, 1, 0, stream, pointers, None)


@contextlib.contextmanager
def capturing(stream):
    """Makes the stream current, with a pool. Gives a function that replays on the current stream."""
    handle, graph = handle_of(stream), c_void_p()
    with stream:
        functions().rushlight_begin_pool(stream.device_index, handle)
        call("cuStreamBeginCapture_v2", handle, 0)
        try:
            yield lambda: call("cuGraphLaunch", executable, handle_of(torch.accelerator.current_stream()))
        finally:
            functions().rushlight_end_pool(stream.device_index, handle)
            call("cuStreamEndCapture", handle, byref(graph))
        executable = made_by("cuGraphInstantiateWithFlags", graph, c_longlong(0))
