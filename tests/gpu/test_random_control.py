import pytest

from gpu.random_control import check_seed

COUNT, BATCH = 100, 10


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_control_matches_eager_and_waits_no_more(first, tmp_path, tally):
    seeds = range(first, first + BATCH)
    assert sum(tally("programs with control", check_seed(seed, tmp_path) > 0) for seed in seeds) >= BATCH - 3
