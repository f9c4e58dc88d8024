"""Programs that only a method lowered whole can run. A case gives one, and calls over one state."""

import dataclasses
import heapq
from collections import deque

import einops
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn, randn


def vectors(*lengths):
    return [(randn(length),) for length in lengths]


def matrices(width, *heights):
    return [(randn(height, width),) for height in heights]


# Lists that grow.


def case_outputs_of_each_step_feed_a_convolution():
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.smooth = nn.LSTMCell(3, 5), nn.Conv1d(5, 2, 3, padding=1)

        def forward(self, x):
            state, outputs = None, []
            for step in x.unbind(1):
                state = self.cell(step, state)
                outputs.append(state[0])
            return self.smooth(torch.stack(outputs, dim=2))

    return Tagger(), [(randn(2, length, 3),) for length in (7, 1, 20)]


def case_a_cache_and_its_mask_grow_in_step_and_a_full_mask_is_left_out():
    def program(keys, mask):
        query = keys[:, -1:]
        while keys.shape[1] < 12:
            keys, mask = torch.cat([keys, query.tanh()], 1), torch.cat([mask, query[:, :, 0] > -1], 1)
            assert mask.shape[1] == keys.shape[1] > 1
            allowed = None if mask.all() else mask[:, None]
            query = F.scaled_dot_product_attention(query, keys, keys, allowed)
        return keys, query

    masks = [torch.ones(1, 3) > 0, torch.arange(5)[None] > 1, torch.ones(1, 1) > 0, torch.ones(1, 14) > 0]
    return program, [(randn(*mask.shape, 4), mask) for mask in masks]


def case_the_turns_of_a_loop_take_arms_that_differ_in_rank():
    def program(x):
        total = torch.zeros(3)
        while total.abs().sum() < 20:
            step = x.abs() + 1 if total[0] > total[1] else x[0].abs() + torch.tensor([2.0, 0, 1])
            total = total + (step.sum(0) * torch.tensor([0, 1, 0.5]) if step.dim() == 2 else step)
        return total

    return program, matrices(3, 2, 2, 2)


def case_the_last_chunk_is_short():
    def program(x):
        by_hand = [x[i : i + 4].cumsum(0) for i in range(0, len(x), 4)]
        return torch.cat(by_hand), torch.stack([chunk.sum() for chunk in x.split(3)])

    return program, vectors(8, 10, 3, 17)


def case_a_list_is_returned():
    def program(x):
        places = [i for i, value in enumerate(x) if value > 0]
        return places, torch.tensor(places), [x[:2] * place for place in places]

    return program, [*vectors(8, 10), (-torch.rand(4),)]


def case_a_list_is_walked_as_it_grows():
    def orthonormal(rows):
        basis = []
        for row in rows:
            for earlier in basis:
                row = row - (row @ earlier) * earlier
            basis.append(row / row.norm())
        return torch.stack(basis)

    return orthonormal, matrices(7, 3, 5, 1)


def case_a_stack_of_work():
    def depth_first(edges):
        seen, stack, order = torch.zeros(len(edges), dtype=torch.bool), [0], []
        while stack:
            node = stack.pop()
            if not seen[node]:
                seen[node] = True
                order.append(node)
                stack.extend(edges[node].nonzero().flatten().tolist())
        return torch.tensor(order)

    return depth_first, [(torch.rand(size, size) < 0.3,) for size in (5, 9, 2)]


def case_a_list_is_made_anew_in_each_turn():
    def edit_distance(a, b):
        above = list(range(len(b) + 1))
        for i in range(len(a)):
            row = [i + 1]
            for j in range(len(b)):
                row.append(min(above[j + 1] + 1, row[-1] + 1, above[j] + int(a[i] != b[j])))
            above = row
        return above[-1]

    return edit_distance, [
        (torch.randint(3, (n,)), torch.randint(3, (m,))) for n, m in [(4, 6), (7, 2), (1, 1)]
    ]


def case_lists_are_sorted_searched_and_changed():
    def program(x):
        ranked = sorted(((float(value), i) for i, value in enumerate(x)), reverse=True)
        largest, totals = [], [0.0] * (len(x) + 1)
        for value in x.tolist():
            totals[int(value > 0)] += value
            heapq.heappush(largest, value)
            if len(largest) > 3:
                heapq.heappop(largest)
        return [i for _, i in ranked[:3]], totals, largest[0], x.tolist().index(max(x.tolist()))

    return program, vectors(9, 2)


def case_items_go_in_at_the_front():
    def returns(rewards):
        total, totals = 0.0, []
        for reward in reversed(rewards):
            total = reward + 0.9 * total
            totals.insert(0, total)
        return torch.stack(totals)

    return returns, vectors(5, 9, 1)


def case_pieces_whose_sizes_are_data():
    def program(x, lengths):
        pieces = x.split(lengths.tolist())
        return torch.cat([piece.flip(0) for piece in pieces]), nn.utils.rnn.pad_sequence(pieces)

    return program, [(randn(6, 2), torch.tensor([2, 4])), (randn(9, 2), torch.tensor([5, 1, 3]))]


def case_many_branches_append():
    def program(x):
        parts = [x]
        for i in range(8):
            if x[i] > 0:
                parts.append(x * i)
        return torch.cat(parts)

    return program, vectors(8, 8, 8)


def case_a_list_outgrows_many_capacities():
    def collatz(n: int):
        path = [n]
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            path.append(n)
        return torch.tensor(path)

    return collatz, [(6,), (27,), (1,)]


def case_sets_and_dicts_with_computed_keys():
    def program(successors):
        seen, counts, node = set(), {}, 0
        while node not in seen:
            seen.add(node)
            node = int(successors[node])
        for each in successors.tolist():
            counts[each] = counts.get(each, 0) + 1
        return len(seen), max(counts.values()), list(counts), sorted(seen)

    return program, [(torch.randint(size, (size,)),) for size in (5, 9, 2)]


# Values that differ between paths.


def case_a_number_becomes_a_tensor_in_some_turns():
    def program(x):
        total, least = 0, float("inf")
        for row in x:
            if row.sum() > 0:
                total = total + row
                least = row.norm() if row.norm() < least else least
        return total, least

    return program, [*matrices(3, 8, 10), (-torch.rand(4, 3),)]


def case_none_comes_and_goes():
    def runs_above_zero(x):
        runs, start = [], None
        for i, is_above in enumerate(x > 0):
            if is_above and start is None:
                start = i
            elif not is_above and start is not None:
                runs.append((start, i))
                start = None
        return torch.tensor(runs) if runs else None

    return runs_above_zero, vectors(9, 15, 1)


@dataclasses.dataclass
class Spring:
    place: torch.Tensor
    speed: torch.Tensor


def case_an_object_is_made_anew_in_each_turn():
    def program(x, steps: int):
        spring, history = Spring(x, torch.zeros_like(x)), []
        for _ in range(steps):
            spring = Spring(spring.place + 0.1 * spring.speed, spring.speed - 0.1 * spring.place)
            history.append(spring.place)
        return torch.stack(history), spring.speed

    return program, [(randn(3), 4), (randn(3), 30), (randn(3), 0)]


def case_arguments_steer():
    def program(x, dim: int, trims: bool, gain: float):
        x = x[1:] if trims and gain > 0.3 else x
        return (x * gain if gain * gain > 2 else x).sum(dim)

    return program, [
        (randn(3, 2), *rest) for rest in [(0, True, 0.5), (-1, True, 0.1), (1, False, -3.0), (5, True, 1.0)]
    ]


def case_exceptions_are_caught():
    def root(x):
        if x.sum() < 0:
            raise ValueError("negative")
        return x.abs().sqrt()

    def program(x, place: int):
        try:
            y = root(x)
        except ValueError:
            y = x * 0
        try:
            return y[place], 1 / float(y.sum())
        except IndexError:
            return y.sum(), -1.0
        except ZeroDivisionError:
            return y.sum(), -2.0

    return program, [(torch.rand(3), 1), (torch.rand(4), 7), (-torch.rand(2), -2)]


# Sizes that vary.


def case_a_tensor_shrinks_until_it_is_small():
    def program(x):
        levels = 0
        while x.shape[-1] > 2:
            x, levels = F.avg_pool1d(x, 2), levels + 1
        return x, levels

    return program, [(randn(1, 2, length),) for length in (16, 37, 2)]


def case_a_selection_goes_through_layers():
    class Selective(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.LayerNorm(4))

        def forward(self, x):
            y = self.layers(x[x[:, 0] > 0])
            return y.contiguous().view(-1), y.max() if len(y) else torch.tensor(0.0)

    return Selective().eval(), [*matrices(3, 9, 15), (-torch.rand(3, 3),)]


def case_an_active_set_is_written():
    def program(x):
        steps, is_active = torch.zeros_like(x, dtype=torch.long), torch.ones_like(x, dtype=torch.bool)
        while is_active.any():
            x[is_active] = x[is_active] * 0.5
            steps[is_active] += 1
            is_active = x.abs() > 0.1
        return steps, steps.unique(return_inverse=True, return_counts=True), steps.flatten().bincount()

    return program, matrices(3, 4, 2)


def case_elimination_in_place():
    def program(a):
        a = a.clone()
        for k in range(len(a) - 1):
            pivot = k + int(a[k:, k].abs().argmax())
            a[[k, pivot]] = a[[pivot, k]]
            a[k + 1 :] -= torch.outer(a[k + 1 :, k] / a[k, k], a[k])
        return a

    return program, [(randn(size, size),) for size in (3, 6, 1)]


def case_a_tensor_gives_a_size():
    def program(x, lengths):
        longest = lengths.max()
        return x[:, :longest] * (torch.arange(longest) < lengths[:, None])

    return program, [(randn(2, 6), torch.tensor([2, 4])), (randn(2, 9), torch.tensor([9, 1]))]


def case_packed_sequences():
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.GRU(3, 4, bidirectional=True)

        def forward(self, x, lengths):
            packed, last = self.layer(nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
            return nn.utils.rnn.pad_packed_sequence(packed, padding_value=7.0, total_length=6), last

    return Encoder(), [
        (randn(5, 3, 3), torch.tensor(lengths)) for lengths in ([2, 5, 3], [1, 1, 4], [2, 0, 1])
    ]


def case_an_encoder_zeroes_its_padding():
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)

        def forward(self, x, is_padding):
            return self.layers(x, src_key_padding_mask=is_padding)

    masks = [[[0, 0, 0, 1], [0, 0, 1, 1]], [[0, 1, 0, 0], [0, 0, 0, 0]]]
    return Encoder().eval().requires_grad_(False), [
        (randn(2, 4, 8), torch.tensor(mask).bool()) for mask in masks
    ]


# Recursion.


def case_a_tail_call():
    def root(square, low: float, high: float):
        middle = (low + high) / 2
        if high - low < 1e-3:
            return middle
        return root(square, middle, high) if middle * middle < square else root(square, low, middle)

    return root, [(torch.tensor(2.0), 0.0, 2.0), (torch.tensor(9.0), 0.0, 10.0)]


def case_two_calls_on_halves():
    def total(x):
        if len(x) <= 2:
            return x.sum()
        return total(x[: len(x) // 2]) + 0.5 * total(x[len(x) // 2 :])

    return total, vectors(7, 100, 2)


# State.


class Stateful(nn.Module):
    def __init__(self, step, **state):
        super().__init__()
        self.step = step
        for name, value in state.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.step(self, x)


def case_a_cache_starts_as_none_and_grows():
    def step(self, x):
        self.keys = x if self.keys is None else torch.cat([self.keys, x])
        self.values = -x if self.values is None else torch.cat([self.values, -x])
        return (x @ self.keys.T).softmax(-1) @ self.values

    return Stateful(step, keys=None, values=None), matrices(4, 3, 1, 1, 5)


def case_a_history_grows_for_ever():
    def step(self, x):
        self.history.append(x.mean())
        return torch.stack(self.history).sum(), len(self.history)

    return Stateful(step, history=[]), vectors(*[3] * 14)


def case_a_deque_keeps_the_last_few():
    def step(self, x):
        self.recent.append(x * 2)
        return torch.stack(list(self.recent)).mean(0)

    return Stateful(step, recent=deque(maxlen=3)), vectors(*[2] * 6)


def case_a_ring_buffer():
    def step(self, x):
        echoed = torch.empty_like(x)
        for i in range(len(x)):
            echoed[i] = self.line[self.place] = x[i] + 0.5 * self.line[self.place]
            self.place = (self.place + 1) % 8
        return echoed

    return Stateful(step, line=torch.zeros(8), place=0), vectors(5, 7, 12, 1)


def case_a_dict_is_filled_and_cleared():
    def step(self, x):
        self.calls += 1
        self.kept["mean"] = 0.9 * self.kept["mean"] + 0.1 * x if "mean" in self.kept else x
        y = x - self.kept["mean"]
        if self.calls % 3 == 0:
            self.kept.clear()
        return y

    return Stateful(step, kept={}, calls=0), vectors(*[3] * 5)


def case_two_buffers_take_turns():
    def step(self, x):
        self.front, self.back = self.back, self.front
        self.front += x
        return self.front - self.back

    return Stateful(step, front=torch.zeros(3), back=torch.ones(3)), vectors(*[3] * 4)


# What libraries do on the way to their arithmetic.


def case_attention_says_why_it_takes_no_fast_path():
    class Unbatched(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

        def forward(self, x):
            with torch.no_grad():
                return self.layer(x), 1 if f"{len(x)} rows" else 0

    return Unbatched().eval(), matrices(8, 5, 3)


def case_a_cache_for_each_device_and_dtype():
    class Cached(nn.Module):
        def __init__(self):
            super().__init__()
            self.cache = {}

        def forward(self, x):
            key = f"{x.device} {x.dtype} {x.dim()}"
            if key not in self.cache:
                self.cache[key] = x.sum()
            return x * self.cache[key], x.dtype.is_floating_point, list(self.cache)

    return Cached(), vectors(4, 4, 4)


def case_set_algebra():
    def program(x):
        ours, theirs = {"a", f"b{x.dim()}", "c"}, {"b1", "d"}
        sets = ours | theirs, ours & theirs, ours - theirs, ours.symmetric_difference(theirs)
        alias = ours
        alias -= theirs
        return [[name in each for name in ("a", "b1", "d")] for each in (*sets, ours)], x + len(ours)

    return program, vectors(3)


def case_a_pattern_with_an_ellipsis():
    def program(x):
        scores = einops.einsum(x, x, "h i d, h j d -> h i j").softmax(-1)
        return einops.rearrange(scores @ x, "... h n d -> ... n (h d)")

    return program, [(randn(2, length, 4),) for length in (3, 5)]


def case_arrays_that_numpy_made_beforehand():
    class Upper(nn.Module):
        def __init__(self):
            super().__init__()
            self.rows, self.columns = np.triu_indices(3)
            self.keeps = np.array([True, False, True])

        def forward(self, x):
            ramp = torch.from_numpy(np.linspace(1, 0, 6).astype(np.float32))
            return x[..., self.rows, self.columns] * ramp, x[:, self.keeps]

    return Upper(), [(randn(count, 3, 3),) for count in (2, 4)]


def case_distinct_edges():
    def program(pairs):
        return (
            torch.unique(pairs, dim=0, return_inverse=True, return_counts=True),
            torch.unique(pairs.T.float()[:, :, None], dim=1),
            torch.unique_consecutive(pairs[:, :1], dim=0, return_inverse=True, return_counts=True),
        )

    return program, [(torch.randint(3, (count, 2)),) for count in (12, 1, 30)]


def case_a_mixture_of_experts():
    class Mixture(nn.Module):
        def __init__(self):
            super().__init__()
            self.router, self.experts = nn.Linear(8, 5), nn.Parameter(randn(5, 16, 8))

        def forward(self, x):
            chosen, order = self.router(x).argmax(1).sort(stable=True)
            ends = torch.bincount(chosen, minlength=5).cumsum(0).int()
            return F.grouped_mm(x[order], self.experts.mT, offs=ends)[order.argsort()]

    return Mixture(), matrices(8, 9, 1, 40)


def case_an_lstm_with_projections():
    class Narrowed(nn.Module):
        def __init__(self):
            super().__init__()
            self.wide = nn.LSTM(3, 6, 2, proj_size=4, bidirectional=True)
            self.plain = nn.LSTM(8, 5, bias=False, proj_size=2)

        def forward(self, x):
            y, state = self.wide(x)
            return self.plain(y), state

    return Narrowed(), [(randn(length, 2, 3),) for length in (4, 7)]


def case_statistics_of_nothing():
    def program(x):
        return torch.histc(x[x > 100], bins=3), torch.linalg.cholesky_ex(x[:0, None][:, :0]).info

    return program, vectors(4)


def case_a_dict_is_walked_while_dicts_change():
    class Meters(nn.Module):
        def __init__(self):
            super().__init__()
            self.totals = {}

        def forward(self, x):
            self.totals.setdefault("low" if x.sum() < 0 else "high", x[0])
            for name, total in self.totals.items():
                self.totals[name] = total + x[1]
            return list({name: 2 * total for name, total in self.totals.items()}.values())

    return Meters(), [(x,) for x in (torch.ones(2), -torch.ones(2), torch.ones(2))]


def case_views_are_objects_of_their_own():
    def program(x):
        same = x * 2
        views = same.squeeze(), same.transpose(0, 0), same.view(-1), same.expand(-1), same.permute(0)
        return [one is other for one in views for other in views], same

    return program, vectors(3)


def case_casts_that_name_a_memory_format_or_copy():
    def program(x):
        turned, last = x.transpose(1, 2), x.contiguous(memory_format=torch.channels_last)
        casts = [
            given.to(dtype, memory_format=layout)
            for given in (turned, last)
            for dtype in (torch.float32, torch.float64)
            for layout in (torch.contiguous_format, torch.channels_last)
        ]
        casts += [x.int(memory_format=torch.channels_last), x.to(copy=True, dtype=torch.float32).zero_()]
        return casts, [(one.is_contiguous(), one.permute(0, 2, 3, 1).is_contiguous()) for one in casts]

    return program, [(randn(2, 3, 4, 5),)]


def case_each_row_of_a_batch_has_its_own_index():
    def program(table, places):
        pick = torch.vmap(lambda i, j: table[i, j] + table[:, j].sum() + table[i, 1:][0])
        return pick(places, places.flip(0))

    return program, [(randn(4, 4), torch.randint(-4, 4, (count,))) for count in (3, 6)]


def case_a_slice_with_a_step_and_no_elements_is_written():
    def program(x):
        y = x * 2
        y[0, :, 2:0:3] = y[1, :, 2:0:3]
        return y

    return program, [(randn(2, 5, 2),)]


def case_an_argument_is_contiguous():
    def program(x):
        assert x.is_contiguous()
        return x * x.stride(0), x.T.is_contiguous()

    return program, matrices(3, 4, 1, 7)
