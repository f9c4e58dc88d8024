"""Subclasses of the containers initialise, and reach or pass over their overrides, as in CPython."""

import collections
import heapq

import pytest
import torch

import rushlight
from oracle import Programs

program = Programs()


class Recent(collections.deque):
    def __init__(self, items, size=3):
        super().__init__(items, maxlen=size)


@program
def a_deque_passes_items_to_super(x, n):
    recent, sized = Recent([x, x + 1, x + 2]), Recent(range(5), n)
    recent.append(x + 3)
    sized.appendleft(9)
    return list(recent), list(sized), sized.maxlen, list(recent.copy()), repr(Recent([1]))


class Groups(collections.defaultdict):
    def __init__(self, *arguments, **keywords):
        super().__init__(list, *arguments, **keywords)


@program
def a_defaultdict_passes_its_factory_to_super(x, n):
    fixed, grown = Groups(a=[1]), Groups()
    fixed["b"].append(n)
    for index in range(n):
        grown[index % 2].append(index)
    return dict(fixed), dict(grown)


class Named(list):
    def __init__(self, name, items):
        super().__init__(items)
        self.name = name

    def __add__(self, other):
        return Named(self.name + "+", super().__add__(other))

    def __eq__(self, other):
        return super().__eq__(other) and self.name == "same"

    def __getitem__(self, index):
        return ("seen", super().__getitem__(index))

    def __repr__(self):
        return self.name + super().__repr__()


@program
def a_list_reaches_the_methods_of_its_base(x, n):
    items = Named("items", [3, 1])
    longer = items + [2]
    items += [2]
    items.sort(key=lambda item: -item)
    answers = longer == [3, 1, 2], longer != [3, 1, 2], longer[0], type(longer.copy()) is list
    return list(items), items.name, repr(longer), answers, n in items


@program
def initialising_again_empties_a_list_or_set(x, n):
    items, members, table = [1], {1}, {"a": 1}
    items.__init__([n])
    members.__init__([n])
    table.__init__(b=n)
    return items, sorted(members), table


class History(list):
    def __init__(self, limit):
        super().__init__()
        self.limit, self.dropped = limit, 0

    def append(self, item):
        super().append(item)
        if len(self) > self.limit:
            del self[0]
            self.dropped += 1


@program
def a_list_that_changes_with_the_data_keeps_attributes(x, n):
    history = History(2)
    for index in range(n):
        history.append(index)
    return list(history), history.dropped, hasattr(history, "other")


class Options(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


@program
def special_methods_may_be_borrowed(x, n):
    options = Options(size=n)
    options.gain = 2
    return options.size * options.gain, dict(options)


@program
def the_plain_classes_lack_the_methods_of_their_kin(x, n):
    values = list(range(n)), tuple(range(n)), dict.fromkeys(range(n)), x.shape, collections.deque(range(n))
    return [[hasattr(value, name) for name in ("popleft", "numel", "move_to_end")] for value in values]


class Backwards(list):
    def __iter__(self):
        return iter([7])


@program
def only_iteration_sees_an_overridden_iter(x, n):
    items = Backwards([1, n])
    return list(items), 1 in items, 7 in items, [0] + items, items.copy(), items == [1, n]


class Logged(collections.OrderedDict):
    def __init__(self, *arguments, **keywords):
        self.log = []
        super().__init__(*arguments, **keywords)

    def __getitem__(self, key):
        self.log.append(("get", key))
        return super().__getitem__(key)

    def __setitem__(self, key, value):
        self.log.append(("set", key))
        super().__setitem__(key, value)


@program
def an_ordered_dict_calls_its_overrides(x, n):
    table = Logged(a=n, b=2)
    table.setdefault("a")
    table.setdefault("c", 3)
    table.update(d=4)
    table |= {"e": 5}
    others = table.copy(), table | {"f": 6}, {"g": 7} | table, Logged.fromkeys("xy", value=n)
    unlogged = table.pop("e"), table.popitem(), table.get("a"), list(table.values())
    return dict(table), table.log, [(list(other.items()), other.log) for other in others], unlogged


class Lower(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key.lower(), value)

    def __getitem__(self, key):
        return super().__getitem__(key.lower())

    def __missing__(self, key):
        return key


@program
def a_plain_dict_passes_over_its_overrides(x, n):
    table = Lower(A=n)
    table.update(B=2)
    table.setdefault("C", 3)
    table["D"] = 4
    classes = type(table.copy()) is dict, type(table | {}) is dict
    return dict(table), table["D"], table["Z"], dict(Lower.fromkeys("XY")), classes


class Tags(set):
    def __init__(self, label, members):
        super().__init__(members)
        self.label = label

    def add(self, member):
        super().add(member * 2)

    def __or__(self, other):
        return "overridden"


@program
def a_set_keeps_attributes(x, n):
    tags = Tags("label", [1, 2])
    tags.add(5)
    tags.update([7])
    tags |= {8}
    return sorted(tags), tags.label, tags | {1}, type(tags & {1}) is set, n in tags


class Tally(collections.Counter):
    def __missing__(self, key):
        return 10


@program
def counters_compare_with_dicts(x, n):
    tally = Tally("aab")
    tally["z"] += n
    return dict(tally), {"a": 2, "b": 1} == collections.Counter("aab"), collections.Counter("a") != {"a": n}


class Box(collections.namedtuple("Box", ["low", "high"])):
    pass


@program
def a_named_tuple_keeps_attributes(x, n):
    box, other = Box(x - 1, x + 1), Box(1, 2)
    box.middle = x
    if n > 1:
        box.middle = x * 2
    return box.middle + box.high, hasattr(other, "middle")


class Task:
    def __init__(self, rank):
        self.rank = rank

    def __lt__(self, other):
        return self.rank < other.rank


@program
def tuples_order_by_the_methods_of_their_items(x, n):
    heap = []
    for index in range(n):
        heapq.heappush(heap, (index % 2, Task(-index)))
    return [heapq.heappop(heap)[1].rank for _ in range(n)], (1, Task(n)) < (1, Task(2))


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


def test_attributes_of_a_tuple_are_not_lost_in_silence():
    def pick(x):
        first, second = Box(x, x), Box(x + 1, x)
        first.middle = second.middle = x
        return getattr(first if x.sum() > 0 else second, "middle", None)

    with pytest.raises(rushlight.CompileError, match="attributes beside its items"):
        rushlight.script(pick)(torch.ones(2))
