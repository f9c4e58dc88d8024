"""Run-time values that hold each other are freed."""

import concurrent.futures

import pytest
import torch

import rushlight


class Node:
    def __init__(self, value, parent):
        self.value, self.parent, self.children = value, parent, []


def parent_links(x, count):
    root = Node(x, None)
    for _ in range(count):
        root.children.append(Node(x, root))
    return root.children[-1].parent.value.sum()


def a_list_in_itself(x, count):
    items = [x]
    for _ in range(count):
        items.append((items,))
    return len(items)


def a_dict_in_itself(x, count):
    table = {-1: x}
    for index in range(count):
        table[index] = table
    return len(table)


def closures_that_see_their_list(x, count):
    steps = []
    for _ in range(count):
        steps.append(lambda: x.sum() + len(steps))
    return steps[0]()


def a_ring_longer_than_a_store_looks(x, count):
    first = last = Node(x, None)
    for _ in range(200 * count):
        last = Node(x, last)
    first.parent = last
    return first.parent.value.sum()


def ending_in_an_error(x, count):
    parent_links(x, count)
    return x[5]


@pytest.mark.parametrize(
    "function",
    [
        parent_links,
        a_list_in_itself,
        a_dict_in_itself,
        closures_that_see_their_list,
        a_ring_longer_than_a_store_looks,
    ],
)
def test_nothing_is_held_after_the_call(function):
    compiled, x = rushlight.script(function), torch.ones(2)
    for count in (1, 50):
        assert compiled(x, count) == function(torch.ones(2), count)
        assert x._use_count() == 1


def test_nothing_is_held_after_an_error():
    x = torch.ones(2)
    with pytest.raises(IndexError):
        rushlight.script(ending_in_an_error)(x, 3)
    assert x._use_count() == 1


def test_a_long_call_frees_as_it_goes(capsys):
    def rounds(x, count):
        kept = Node(x, None)
        kept.children.append(Node(x, kept))
        for _ in range(count):
            parent_links(x, count // count)
        print(end=".")
        return kept.children[0].parent.value.sum()

    x, held = torch.ones(2), []
    compiled = rushlight.script(rounds, (x, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.stdout.write", lambda _: held.append(x._use_count()))
        assert compiled(x, 1000) == 2
    assert 0 < max(held) < 50


def test_cycles_in_use_are_left_alone_on_every_thread():
    def tree(x, count):
        root = Node(x, None)
        for index in range(count):
            root.children.append(Node(x + index, root))
        return root

    compiled = rushlight.script(tree, (torch.ones(2), 1))

    def run(count):
        root = compiled(torch.ones(2), count)
        return [child.parent is root and child.value[0].item() for child in root.children]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for count, values in enumerate(pool.map(run, range(40))):
            assert values == [1.0 + index for index in range(count)]
