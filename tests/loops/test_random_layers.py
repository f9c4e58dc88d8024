import pytest

from loops.random_layers import check_seed


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_random_layers_match_eager(first):
    assert sum(not check_seed(seed) for seed in range(first, first + 20)) >= 17
