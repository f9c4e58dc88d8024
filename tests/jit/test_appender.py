"""`cat` appends in place, and nothing shows it but the time."""

import copy
import threading

import pytest
import torch
from torch import nn

import decoders
import rushlight
from machine_code import assert_same, compare, failures, kernels, report, script

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


def appends(compiled):
    """How many were in place, and how many copied."""
    found = kernels(compiled)
    return sum(one.appends_in_place for one in found), sum(one.copied_appends for one in found)


def prompt(length, batch=1):
    return torch.randint(decoders.WORDS, (batch, length))


@pytest.mark.parametrize(("attend", "batch"), [(decoders.grouped, 1), (decoders.as_written, 2)])
def test_a_loop_has_one_kernel_for_all_lengths_and_copies_only_to_grow(attend, batch):
    model = decoders.Loop(attend).eval()
    compiled = script(model, (prompt(5, batch), 3), freeze=True)
    counts = []
    for length, count in [(5, 100), (9, 100), (30, 100)]:
        given = prompt(length, batch)
        assert_same(compiled(given, count), model(given, count), atol=1e-4, rtol=1e-4)
        counts.append(len(kernels(compiled)))
    in_place, copied = appends(compiled)
    assert in_place >= 4 * 280 and copied < in_place / 10, rushlight.explain(compiled)
    assert counts[0] == counts[-1], rushlight.explain(compiled)
    assert {one.kind for one in report(compiled).interpreted} <= {"core::loop"}, rushlight.explain(compiled)


class Chat(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = decoders.Stateful()

    def forward(self, tokens):
        for i in range(tokens.shape[1]):
            logits = self.model(tokens[:, i : i + 1])
        return logits


def test_a_cache_in_the_state_grows_in_place_and_python_sees_its_elements():
    model = Chat().eval()
    model.model(prompt(5))
    twin = copy.deepcopy(model)
    compiled = script(twin, (prompt(3),))
    for tokens in (prompt(30), prompt(20)):
        assert_same(compiled(tokens), model(tokens), atol=1e-4, rtol=1e-4)
        assert_same(twin.model.cache, model.model.cache, atol=1e-4, rtol=1e-4)
    assert appends(compiled)[0] >= 4 * 40, rushlight.explain(compiled)


def test_a_cache_that_python_holds_is_copied_once_for_each_call():
    model = decoders.Step().eval()
    cache = model(prompt(5))[1]
    compiled = script(model, (prompt(1), cache))
    for _ in range(20):
        token = prompt(1)
        compare(compiled, model, (token, cache), repeats=1, atol=1e-4, rtol=1e-4)
        cache = compiled(token, cache)[1]
    assert appends(compiled)[0] == 0
    assert not report(compiled).interpreted, rushlight.explain(compiled)


def grow(past, count):
    for _ in range(count):
        past = torch.cat([past, past[:, -1:] * 0.5 + 1], 1)
    return past


def keeps_each(x, count):
    kept = []
    for _ in range(count):
        x = torch.cat([x, x[:, -1:] + 1], 1)
        kept.append(x)
    return kept


def forks(x, count):
    past = grow(x, count)
    return grow(past * 1, 0), grow(past, 3), torch.cat([past, past[:, :1] - 7], 1), grow(past, 5), past


def forks_in_one_kernel(x, count):
    other = x
    for _ in range(count):
        x, other = torch.cat([x, other[:, -1:] + 1], 1), torch.cat([x, x[:, -1:] * 2], 1)
    return x, other


def writes_to_the_shorter(x, count):
    short = grow(x, count)
    long = grow(short, 2)
    short.mul_(2)
    return short, long, grow(short, 2), grow(long, 2)


def writes_to_the_longer(x, count):
    short = grow(x, count)
    long = grow(short, 2)
    long[:, 0] = -1
    return short, long, grow(long, 2)


def writes_through_a_view(x, count):
    past = grow(x, count)
    flat = past.view(-1)
    longer = grow(past, 2)
    flat += 3
    return past, flat, longer, grow(past, 2)


def asks_for_its_layout(x, count):
    past = grow(x, count)
    sizes = past.stride(), past.is_contiguous(), past.storage_offset(), past.numel(), len(past)
    return sizes, past.view(-1)[5:40:3], past.as_strided((3, 4), (past.stride(0) // 2, 2))


def grows_two_ways(x, count):
    past = grow(x, count)
    for _ in range(count):
        past = torch.cat([past, past[:, :, -1:] - 1], 2)
    return grow(past, count)


def crops(x, count):
    for _ in range(3):
        x = grow(x, count)[:, :-2]
    return x


def slides(x, count):
    for _ in range(count):
        x = torch.cat([x, x[:, -1:] + 1], 1)[:, -10:]
    return x


def reads_it_in_another_region(x, count):
    totals = []
    for _ in range(count):
        x = torch.cat([x, x[:, -1:] + 1], 1)
        str(x.shape).upper()
        totals.append(f"{(x * 2).sum(1).max().item()}")
    return x, totals


@pytest.mark.parametrize(
    "program",
    [
        grow,
        keeps_each,
        forks,
        forks_in_one_kernel,
        writes_to_the_shorter,
        writes_to_the_longer,
        writes_through_a_view,
        asks_for_its_layout,
        grows_two_ways,
        crops,
        slides,
        reads_it_in_another_region,
    ],
)
def test_all_who_see_a_grown_tensor_see_eagers(program):
    x = torch.randint(9, (3, 4, 8)).float()
    compiled = script(program, (x, 12))
    for count in (12, 45):
        compare(compiled, program, (x, count), repeats=2)
    assert appends(compiled)[0] > 0, rushlight.explain(compiled)


def test_inference_mode_makes_grown_tensors_inference_tensors():
    x = torch.rand(2, 4, 8)
    compiled = script(grow, (x, 9))
    with torch.inference_mode():
        got = compiled(x, 9)
    assert got.is_inference() and not compiled(x, 9).is_inference()
    assert_same(got, grow(x, 9))
    assert appends(compiled)[0] > 0


def test_a_tensor_that_requires_grad_keeps_its_history():
    x = torch.rand(2, 4, 8, requires_grad=True)
    compiled = script(grow, (x, 9))
    with torch.enable_grad():
        got, want = (torch.autograd.grad(f(x, 9).square().sum(), x) for f in (compiled, grow))
    assert_same(got, want)


def fails_in_some_turns(x, places):
    picked = x.sum(1)[:, :1]
    for place in places:
        try:
            longer = torch.cat([x, x[:, -1:] + place], 1)
            picked = picked + longer.sum(1)[:, place.view(1)]
            x = longer
        except IndexError:
            picked = picked * 2
    return x, picked


def test_a_kernel_that_fails_after_appending_has_had_no_effect():
    x, places = torch.randint(9, (2, 3, 8)).float(), torch.randint(8, (30,))
    places[[10, 20]] = 99
    compiled = script(fails_in_some_turns, (x, places))
    compare(compiled, fails_in_some_turns, (x, places), repeats=1)
    assert failures(compiled) == 2 and appends(compiled)[0] >= 20, rushlight.explain(compiled)


def test_threads_grow_tensors_of_their_own():
    x = torch.rand(2, 4, 8)
    compiled, results = script(grow, (x, 9)), {}
    threads = [
        threading.Thread(target=lambda n=n: results.update({n: compiled(x + n, 200 + n)})) for n in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for n in range(4):
        assert_same(results[n], grow(x + n, 200 + n))


def test_a_long_tensor_is_copied_to_its_room_by_threads():
    x = torch.rand(3, 1001, 129)
    compiled = script(grow, (x, 5))
    compare(compiled, grow, (x, 5), repeats=2)
    assert appends(compiled)[0] > 0


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_cache_may_begin_as_an_empty_vector(layout):
    def begin(k):
        nothing = torch.tensor([], dtype=torch.float64)
        return torch.cat([nothing, k * 2], dim=-2) + 1, nothing, nothing.numel()

    k = torch.rand(2, 3, 4, 5).contiguous(memory_format=layout)
    compiled = script(begin, (k,))
    compare(compiled, begin, (k,))
    assert not report(compiled).interpreted, rushlight.explain(compiled)


class Restrained(nn.Module):
    """It may not end before it has so many tokens."""

    def __init__(self):
        super().__init__()
        self.step = decoders.Step(layers=8)

    def forward(self, tokens, count, fewest):
        logits, cache = self.step(tokens)
        token = logits.argmax(-1, keepdim=True)
        for _ in range(count):
            logits, cache = self.step(token, cache)
            if tokens.shape[1] < fewest:
                logits = logits - 9 * (torch.arange(decoders.WORDS) < 25)
            token = logits.argmax(-1, keepdim=True)
            tokens = torch.cat([tokens, token], 1)
        return tokens


def test_a_rule_that_ends_at_some_length_does_not_compile_the_model_again():
    model, given = Restrained().eval(), prompt(5)
    compiled = script(model, (given, 3, 9), freeze=True)
    assert_same(compiled(given, 12, 11), model(given, 12, 11))
    # The prompt leaves its keys transposed, so the first token has a kernel of its own.
    assert [one.runs for one in kernels(compiled) if "attend" in one.program()] == [1, 1, 11]
