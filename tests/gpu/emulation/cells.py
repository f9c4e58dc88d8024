"""The fused cells that torch's LSTM and GRU ask a device for, and the CPU lacks."""

import functools

import torch


def _gates(product, bias, count):
    return (product if bias is None else product + bias).chunk(count, 1)


def _lstm(from_input, from_state, cell, input_bias=None, state_bias=None):
    i, f, g, o = map(torch.add, _gates(from_input, input_bias, 4), _gates(from_state, state_bias, 4))
    cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell, cell.new_empty(0)


def _gru(from_input, from_state, state, input_bias=None, state_bias=None):
    a, b = _gates(from_input, input_bias, 3), _gates(from_state, state_bias, 3)
    new = (a[2] + (a[0] + b[0]).sigmoid() * b[2]).tanh()
    return new + (a[1] + b[1]).sigmoid() * (state - new), state.new_empty(0)


@functools.cache
def register():
    """Gives the registrations, which last as long as the cache holds them."""
    aten = torch.library.Library("aten", "IMPL")
    for key in ("PrivateUse1", "AutogradPrivateUse1"):
        aten.impl("_thnn_fused_lstm_cell", _lstm, key)
        aten.impl("_thnn_fused_gru_cell", _gru, key)
    return aten
