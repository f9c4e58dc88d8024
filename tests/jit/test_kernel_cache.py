"""Whatever state the cache on disk is in, it costs only time."""

import os
import stat

import numpy as np
import pytest
import torch

import rushlight
from programs import find, run


def gate(x):
    return (x * 2 + 1).tanh().softmax(0)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def is_warm(tmp_path, cache):
    """Runs a kernel in a new process, checks its result, and tells whether it came from the cache."""
    x = torch.randn(5)
    rushlight.save(rushlight.script(gate), tmp_path / "gate.rush")
    np.save(tmp_path / "x.npy", x.numpy())

    def run_once(*wrapper, **variables):
        environment = (
            os.environ | {"RUSHLIGHT_NATIVE": "always", "RUSHLIGHT_CACHE_DIR": str(cache)} | variables
        )
        command = [*wrapper, find("rushlight-run"), "gate.rush", "x.npy", "-o", "out", "--explain"]
        result = run(*command, env=environment, cwd=tmp_path, timeout=300)
        assert result.returncode == 0 and "kernel: ran 1 time" in result.stderr, result.stderr
        torch.testing.assert_close(torch.from_numpy(np.load(tmp_path / "out/0.npy")), gate(x))
        return "from the cache" in result.stderr

    return run_once


def test_a_second_process_starts_warm_and_others_cannot_look(is_warm, cache):
    assert [is_warm(), is_warm()] == [False, True]
    (entry,) = cache.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (cache, entry)] == [0o700, 0o600]


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: entry.write_bytes(b""),
        lambda entry: entry.write_bytes(entry.read_bytes()[:-9]),
        lambda entry: entry.write_bytes(entry.read_bytes().replace(b"\xc3", b"\xcc")),
        lambda entry: os.truncate(entry, 1 << 40),
        lambda entry: entry.chmod(0o666),
        lambda entry: (entry.unlink(), os.mkfifo(entry)),
    ],
    ids=["empty", "truncated", "changed", "huge", "writable by others", "a pipe"],
)
def test_a_bad_entry_is_built_again(is_warm, cache, damage):
    is_warm()
    damage(*cache.iterdir())
    assert [is_warm(), is_warm()] == [False, True]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_entry_is_not_run(is_warm, cache):
    is_warm()
    os.chown(*cache.iterdir(), 12345, 12345)
    assert not is_warm()


@pytest.mark.parametrize("place", ["/proc/self", "gate.rush/below_a_file", ""])
def test_a_cache_that_cannot_be_written(is_warm, place):
    assert [is_warm(RUSHLIGHT_CACHE_DIR=place), is_warm(RUSHLIGHT_CACHE_DIR=place)] == [False, False]


def test_a_full_disk_leaves_no_entry(is_warm, cache):
    assert not is_warm("prlimit", "--fsize=500")
    assert not list(cache.iterdir())


def test_kernels_for_other_vectors_are_kept_apart(is_warm, cache):
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("this processor has one kind of vector")
    assert [is_warm(), is_warm(RUSHLIGHT_VECTORS="portable"), is_warm()] == [False, False, True]


def test_the_oldest_kernels_go_and_no_other_file(is_warm, cache):
    is_warm()
    (entry,) = cache.iterdir()
    entry.unlink()
    old = [cache / f"{entry.name[:-32]}{age:032x}" for age in range(4)]
    for age, path in enumerate([*old, cache / "notes.txt"]):
        path.touch()
        os.truncate(path, 50 << 20)
        os.utime(path, (1000 - age, 1000 - age))
    is_warm()
    assert set(cache.iterdir()) == {entry, old[0], old[1], cache / "notes.txt"}
