"""Locks, weak references, thread-locals and hints for other compilers."""

import concurrent.futures
import threading
import weakref

import pytest
import torch
import torch._dynamo
import tqdm
from torch import nn

import rushlight
from oracle import Programs, reloaded

program = Programs()
LOCK, LOCAL, LAYER = threading.Lock(), threading.local(), nn.Tanh()
MEMBERS = weakref.WeakSet([LAYER])


class Node:
    def __init__(self, value):
        self.value, self.me = value, weakref.ref(self)


@program
def locks(x, n):
    own = threading.RLock()
    with LOCK, own:
        taken = own.acquire()
        own.release()
        return x * n, taken


@program
def weak_references(x, n):
    node = Node(x)
    return node.me().value, node.me() is node, weakref.ref(LAYER)()(x), weakref.ref(x)() + n


@program
def a_weak_reference_that_is_only_kept(x, n):
    return [node.value for node in [Node(i) for i in range(n)]]


@program
def a_proxy_and_a_weak_set(x, n):
    node = Node(n)
    weakref.proxy(node).value += 1
    MEMBERS.add(node)
    seen = len(MEMBERS), node in MEMBERS, sum(one.value for one in MEMBERS if one is not LAYER)
    MEMBERS.remove(node)
    return seen, LAYER in MEMBERS, node in MEMBERS


@program
def a_thread_local_of_its_own(x, n):
    local = threading.local()
    local.count = n
    return local.count, getattr(local, "other", None)


@program
def hints(x, n):
    torch._dynamo.mark_static_address(x)
    torch._dynamo.maybe_mark_dynamic(x, 0)
    torch._dynamo.graph_break()
    return torch.compiler.disable(lambda y: y + n)(x)


@pytest.mark.parametrize("name", program)
def test_program_matches_eager(name):
    program.check(name)


def test_a_reference_whose_object_may_be_dead_is_refused():
    with pytest.raises(rushlight.CompileError, match="still alive"):
        rushlight.script(lambda n: weakref.ref(Node(n))() is None, (1,))


def test_a_member_that_stays_in_a_weak_set_is_refused():
    def join(n):
        MEMBERS.add(node := Node(n))
        return node

    with pytest.raises(rushlight.CompileError, match="WeakSet still has a member"):
        rushlight.script(join, (1,))


def test_a_library_that_starts_a_thread_on_first_use():
    def count(n):
        return sum(tqdm.tqdm(range(n), disable=True))

    assert reloaded(rushlight.script(count, (3,)))(5) == 10


def test_each_thread_has_its_own_identity():
    compiled = rushlight.script(lambda n: threading.get_ident() + n, (0,))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: compiled(0) == threading.get_ident()).result()
    assert compiled(0) == threading.get_ident()


def test_trying_a_lock_is_refused():
    with pytest.raises(rushlight.CompileError, match="whether this lock is free"):
        rushlight.script(lambda n: LOCK.acquire(blocking=False), (1,))


def test_each_thread_has_its_own_locals():
    def count(n):
        LOCAL.total = LOCAL.__dict__.get("total", 0) + n * getattr(LOCAL, "step", 1)
        return LOCAL.total

    compiled = rushlight.script(count, (1,))
    LOCAL.step = 10
    assert [compiled(1), compiled(2)] == [10, 30]
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert list(pool.map(compiled, [1, 2])) == [1, 3]
    assert (compiled(0), LOCAL.total) == (30, 30)


def test_releasing_a_lock_that_was_never_taken_is_refused():
    lock = threading.Lock()
    with pytest.raises(rushlight.CompileError, match="has not taken"):
        rushlight.script(lambda x: lock.release())(torch.ones(2))


def test_the_identity_of_new_weak_references_is_refused():
    def same(x):
        layer = nn.Tanh()
        return weakref.ref(layer) is weakref.ref(layer)

    with pytest.raises(rushlight.CompileError, match="identity of two weak references"):
        rushlight.script(same)(torch.ones(2))
