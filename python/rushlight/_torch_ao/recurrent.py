"""Dynamically quantized recurrent layers. Each product quantizes its operand: all inputs, or one state."""

from __future__ import annotations

import torch
from torch import Tensor

from .products import linear_dynamic, linear_float16
from .records import Cell, Weights
from .table import restates


def project(x: Tensor, weights: Weights, cell: Cell) -> Tensor:
    return linear_float16(x, weights) if cell.is_float16 else linear_dynamic(x, weights, cell.reduce_range)


def lstm_step(from_input: Tensor, from_state: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    keep, forget, fresh, show = (from_state + from_input).chunk(4, 1)
    memory = forget.sigmoid() * memory + keep.sigmoid() * fresh.tanh()
    return show.sigmoid() * memory.tanh(), memory


def gru_step(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    x_reset, x_update, x_fresh = from_input.chunk(3, 1)
    h_reset, h_update, h_fresh = from_state.chunk(3, 1)
    fresh = (x_fresh + h_fresh * (h_reset + x_reset).sigmoid()).tanh()
    return (state - fresh) * (h_update + x_update).sigmoid() + fresh


# --- Cells. The biases that they are given are in the weights too.


def project_in_cell(x: Tensor, weights: Weights) -> Tensor:
    is_float16 = weights.codes.dtype == torch.float16
    return linear_float16(x, weights) if is_float16 else linear_dynamic(x, weights, True)


@restates("quantized::quantized_lstm_cell_dynamic")
def lstm_cell(
    x: Tensor, hx: list[Tensor], w_ih: Weights, w_hh: Weights, b_ih: Tensor | None, b_hh: Tensor | None
) -> tuple[Tensor, Tensor]:
    return lstm_step(project_in_cell(x, w_ih), project_in_cell(hx[0], w_hh), hx[1])


@restates("quantized::quantized_gru_cell_dynamic")
def gru_cell(
    x: Tensor, hx: Tensor, w_ih: Weights, w_hh: Weights, b_ih: Tensor | None, b_hh: Tensor | None
) -> Tensor:
    return gru_step(project_in_cell(x, w_ih), project_in_cell(hx, w_hh), hx)


@restates("quantized::quantized_rnn_tanh_cell_dynamic")
def tanh_cell(
    x: Tensor, hx: Tensor, w_ih: Weights, w_hh: Weights, b_ih: Tensor | None, b_hh: Tensor | None
) -> Tensor:
    return (project_in_cell(hx, w_hh) + project_in_cell(x, w_ih)).tanh()


@restates("quantized::quantized_rnn_relu_cell_dynamic")
def relu_cell(
    x: Tensor, hx: Tensor, w_ih: Weights, w_hh: Weights, b_ih: Tensor | None, b_hh: Tensor | None
) -> Tensor:
    return (project_in_cell(hx, w_hh) + project_in_cell(x, w_ih)).relu()


# --- Whole sequences. A GRU has no memory, and passes on the one that it is given.


def advance(
    from_input: Tensor, state: Tensor, memory: Tensor, cell: Cell, is_lstm: bool
) -> tuple[Tensor, Tensor]:
    from_state = project(state, cell.from_state, cell)
    if is_lstm:
        state, memory = lstm_step(from_input, from_state, memory)
    else:
        state = gru_step(from_input, from_state, state)
    return state, memory


def run_steps(
    x: Tensor, state: Tensor, memory: Tensor, cell: Cell, is_lstm: bool, backwards: bool
) -> tuple[Tensor, Tensor, Tensor]:
    count = x.size(0)
    if count == 0:
        raise RuntimeError("Expected sequence length to be larger than 0 in RNN")
    from_inputs = project(x, cell.from_input, cell)
    outputs = x.new_zeros([count, state.size(0), state.size(1)])
    for turn in range(count):
        step = count - 1 - turn if backwards else turn
        state, memory = advance(from_inputs.select(0, step), state, memory, cell, is_lstm)
        outputs.select(0, step).copy_(state)
    return outputs, state, memory


def run_packed_steps(
    x: Tensor, sizes: Tensor, state: Tensor, memory: Tensor, cell: Cell, is_lstm: bool, backwards: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Only the first `sizes[step]` sequences take a step."""
    count, ends = sizes.size(0), sizes.cumsum(0)
    from_inputs = project(x, cell.from_input, cell)
    outputs, state, memory = x.new_zeros([x.size(0), state.size(1)]), state.clone(), memory.clone()
    for turn in range(count):
        step = count - 1 - turn if backwards else turn
        size = int(sizes.select(0, step))
        start = int(ends.select(0, step)) - size
        going, kept = state.narrow(0, 0, size), memory.narrow(0, 0, size)
        next_state, next_memory = advance(from_inputs.narrow(0, start, size), going, kept, cell, is_lstm)
        outputs.narrow(0, start, size).copy_(next_state)
        going.copy_(next_state)
        kept.copy_(next_memory)
    return outputs, state, memory


def run_direction(
    x: Tensor, sizes: Tensor | None, state: Tensor, memory: Tensor, cell: Cell, is_lstm: bool, backwards: bool
) -> tuple[Tensor, Tensor, Tensor]:
    if sizes is None:
        results = run_steps(x, state, memory, cell, is_lstm, backwards)
    else:
        results = run_packed_steps(x, sizes, state, memory, cell, is_lstm, backwards)
    return results


def run_layers(
    x: Tensor,
    sizes: Tensor | None,
    hx: list[Tensor],
    cells: list[Cell],
    is_lstm: bool,
    dropout: float,
    bidirectional: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    x, states, memories = x.detach(), hx[0].detach(), hx[-1].detach()
    if states.size(0) != len(cells):
        raise RuntimeError("a quantized recurrent layer needs one hidden state for each layer and direction")
    last_states, last_memories = torch.zeros_like(states), torch.zeros_like(memories)
    forwards = x
    for number in range(len(cells)):
        backwards = bidirectional and number % 2 == 1
        if number > 0 and not backwards and dropout != 0.0:
            x = torch.dropout(x, dropout, True)
        outputs, state, memory = run_direction(
            x, sizes, states.select(0, number), memories.select(0, number), cells[number], is_lstm, backwards
        )
        last_states.select(0, number).copy_(state)
        last_memories.select(0, number).copy_(memory)
        if backwards:
            x = torch.cat([forwards, outputs], -1)
        elif bidirectional:
            forwards = outputs
        else:
            x = outputs
    return x, last_states, last_memories


def run_batch(
    x: Tensor,
    hx: list[Tensor],
    cells: list[Cell],
    is_lstm: bool,
    dropout: float,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    steps = x.transpose(0, 1) if batch_first else x
    outputs, states, memories = run_layers(steps, None, hx, cells, is_lstm, dropout, bidirectional)
    return outputs.transpose(0, 1) if batch_first else outputs, states, memories


@restates("aten::quantized_lstm")
def packed_lstm(
    data: Tensor,
    batch_sizes: Tensor,
    hx: list[Tensor],
    params: list[Cell],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    dtype: torch.dtype | None = None,
    use_dynamic: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    return run_layers(data, batch_sizes, hx, params, True, dropout if train else 0.0, bidirectional)


@restates("aten::quantized_lstm")
def lstm(
    input: Tensor,
    hx: list[Tensor],
    params: list[Cell],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
    dtype: torch.dtype | None = None,
    use_dynamic: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    return run_batch(input, hx, params, True, dropout if train else 0.0, bidirectional, batch_first)


@restates("aten::quantized_gru")
def packed_gru(
    data: Tensor,
    batch_sizes: Tensor,
    hx: Tensor,
    params: list[Cell],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
) -> tuple[Tensor, Tensor]:
    results = run_layers(data, batch_sizes, [hx], params, False, dropout if train else 0.0, bidirectional)
    return results[0], results[1]


@restates("aten::quantized_gru")
def gru(
    input: Tensor,
    hx: Tensor,
    params: list[Cell],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, Tensor]:
    results = run_batch(input, [hx], params, False, dropout if train else 0.0, bidirectional, batch_first)
    return results[0], results[1]
