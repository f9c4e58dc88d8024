import pytest

from gpu.random_programs import Gpu
from loops.random_programs import check_seed

COUNT, BATCH = 1000, 20
pytestmark = pytest.mark.filterwarnings("ignore")


def count_with_kernels(seeds, folder, tally):
    return sum(tally("random programs", check_seed(seed, folder, Gpu()) > 0) for seed in seeds)


@pytest.mark.quick
def test_a_few_match_eager(tmp_path, tally):
    assert count_with_kernels([1001, 1002, 1003, 1005], tmp_path, tally) == 4


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_random_programs_match_eager(first, tmp_path, tally):
    assert count_with_kernels(range(first, first + BATCH), tmp_path, tally) >= 0.75 * BATCH
