"""Objects that differ between the paths of a run-time branch, and stay at compile time."""

import collections
import contextlib
import functools
import io

import pytest
import torch
from torch import nn

import rushlight
from oracle import Programs

program = Programs()


class Box:
    def __init__(self, item):
        self.item, self.name = item, "cos"

    def add(self, more):
        self.item = self.item + more
        return self.item


class Tagged(collections.OrderedDict):
    def __setattr__(self, name, value):
        if value is not None:
            self[name] = value
        super().__setattr__(name, value)


class Negated(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return -self.inner(x)


def count_up(start):
    while True:
        yield start
        start += 1


@program
def a_change_shows_through_both_names(x, n):
    first, second = Box(x), Box(x * 2)
    chosen = first if n > 2 else second
    chosen.add(1)
    first.add(10)
    return first.item, second.item, chosen.item, chosen is first, second is chosen, chosen in [first]


@program
def objects_and_their_methods_compare_by_identity(x, n):
    first = Box(1)
    chosen = first if n > 2 else Box(1)
    held = (first, n) == (first, 3), [chosen] == [first], {"k": chosen} != {"k": first}
    return held, (chosen, 1) in [(first, 1)], chosen.add == first.add, [chosen.add] == [first.add]


@program
def constant_fields_stay_constant(x, n):
    box = Box(x) if n > 2 else Box(-x)
    return getattr(torch, box.name)(box.item)


@program
def none_is_narrowed_away(x, n):
    box = Box(x) if n else None
    if box is not None:
        box.add(n)
    return box and box.item, isinstance(box, Box), type(box).__name__


@program
def dict_subclasses_keep_their_attributes(x, n):
    def make(value):
        made = Tagged()
        made.main, made.extra = value, value + 1 if n > 3 else None
        return made

    out = make(x) if n > 2 else make(x * 3)
    return out.main, out.extra, list(out), len(out)


@program
def modules_wrap_each_other(x, n):
    f = torch.sin
    for limit in (0, 2):
        if n > limit:
            f = Negated(f)
    return Negated(f)(x)


@program
def partials_keep_their_keywords(x, n):
    f = functools.partial(torch.sum, dim=0) if n > 2 else functools.partial(torch.clamp, min=n)
    return f(x)


@program
def bound_methods_of_new_objects(x, n):
    first, second, items = Box(x), Box(-x), []
    step = first.add if n > 2 else second.add if n else items.append
    step(5)
    return first.item, second.item, items


@program
def bound_methods_in_a_run_time_list(x, n):
    boxes = [Box(i) for i in range(n)]
    steps = [box.add for box in boxes]
    return [step(2) for step in steps], [box.item for box in boxes], steps[:1] == [b.add for b in boxes[:1]]


@program
def iterators_of_different_sorts(x, n):
    shared = count_up(100)
    items = shared if n > 2 else iter([1, 2, 3]) if n else map(abs, (-4, -5, -6))
    return next(items), next(shared), [item for _, item in zip(range(2), items)]


@program
def a_range_or_a_list(x, n):
    places = range(n) if n > 2 else None if n == 0 else [0]
    return [] if places is None else [i * 2 for i in places], len(places or ())


@program
def a_choice_carried_by_a_loop(x, n):
    boxes = Box(1), Box(10), Box(100)
    current, span = boxes[0], None
    for i in range(n):
        current.add(i + len(span or ()))
        current, span = boxes[1] if i % 2 else boxes[2], range(i)
    return [box.item for box in boxes], current.item


@program
def a_choice_that_must_exist_at_run_time(x, n):
    first, second = Box(1), Box(2)
    chosen = first if n > 2 else second
    kept = [chosen for _ in range(n)]
    for box in kept:
        box.add(1)
    return first.item, second.item


@program
def a_choice_in_the_result_stays_shared(x, n):
    first, second = {"a": x}, {"b": n}
    return first if n > 2 else second, n


@program
def more_options_than_are_kept(x, n):
    box = Box(0)
    for i in range(12):
        if n > i % 7:
            box = Box(box.item + i)
    return box.item


@program
def a_generator_or_a_plain_manager(x, n):
    log = []

    @contextlib.contextmanager
    def noted():
        log.append(1)
        try:
            yield 2
        finally:
            log.append(3)

    with noted() if n > 2 else contextlib.nullcontext(7) as value:
        log.append(value)
    return log


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


def test_the_objects_do_not_exist_at_run_time():
    compiled = rushlight.script(modules_wrap_each_other, (torch.ones(3), 3))
    assert 'class="Negated"' not in str(compiled.graph)


def test_a_result_that_is_one_of_two_is_the_same_object():
    def both(n):
        first, second = [{"a": n}], {"b": n}
        return first, first[0] if n > 2 else second

    whole, chosen = rushlight.script(both, (0,))(3)
    assert chosen is whole[0]


def test_code_grows_with_the_number_of_managers_and_no_faster():
    def precise(x):
        enabled = torch.is_autocast_enabled(x.device.type)
        return torch.autocast(x.device.type, enabled=False) if enabled else contextlib.nullcontext()

    def nest(x, depth):
        if depth == 0:
            return x @ x
        with precise(x):
            return nest(x, depth - 1) + 1

    def size(depth):
        file = io.BytesIO()
        rushlight.save(rushlight.script(lambda x: nest(x, depth), torch.eye(2)), file)
        return file.tell()

    assert size(6) < 4 * size(2) < 2_000_000
    compiled = rushlight.script(lambda x: nest(x, 2), torch.eye(2))
    with torch.autocast("cpu"):
        assert compiled(torch.eye(2)).dtype == torch.float32
