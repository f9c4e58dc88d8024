"""Saving and mapping, when the disk fills, the process dies or the weights are huge."""

import os
import resource
import shutil
import signal
from pathlib import Path

import pytest
import torch

import rushlight
from handwritten import holding


def anonymous_memory():
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) << 10


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_while_writing_leaves_the_old_file_and_no_other(tmp_path):
    path, larger = tmp_path / "model.rush", holding(a=torch.ones(100_000))
    rushlight.save(holding(a=1), path)
    if (child := os.fork()) == 0:
        try:
            # The kernel ends the process in the middle of the weights.
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
            rushlight.save(larger, path)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGXFSZ
    assert rushlight.load(path).a == 1
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return
    assert os.listdir(tmp_path) == ["model.rush"]


def test_weights_past_4_gb_are_mapped(tmp_path):
    size = (1 << 32) + 64
    if shutil.disk_usage(tmp_path).free < 2 * size:
        pytest.skip("needs 9 GB of free disk")
    # Pages that are never written take no memory.
    huge = torch.empty(size, dtype=torch.uint8)
    huge[-2:] = torch.tensor([7, 9])
    path = tmp_path / "huge.rush"
    try:
        rushlight.save(holding(huge=huge, last=huge[-1:], small=torch.arange(3)), path)
        before = anonymous_memory()
        huge, last, small = rushlight.load(path)()
        assert (len(huge), huge[-2:].tolist(), last.tolist(), small.tolist()) == (
            size,
            [7, 9],
            [9],
            [0, 1, 2],
        )
        assert anonymous_memory() - before < size // 16
    finally:
        path.unlink(missing_ok=True)


def test_a_large_file_is_mapped_and_never_changed(tmp_path):
    path = tmp_path / "größe.rush"
    rushlight.save(holding(a=torch.ones(5_000_000)), path)
    loaded = rushlight.load(path)
    with open("/proc/self/maps", encoding="utf-8") as maps:
        assert str(path) in maps.read()
    loaded.a[0] = 2
    assert rushlight.load(path).a[0] == 1
    rushlight.save(holding(a=torch.zeros(1)), path)
    assert loaded.a.sum() == 5_000_001


def test_a_full_disk_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.rush"
    rushlight.save(holding(a=1), path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match="model.rush"):
            rushlight.save(holding(a=torch.ones(100_000)), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert os.listdir(tmp_path) == ["model.rush"]
    assert rushlight.load(path).a == 1
