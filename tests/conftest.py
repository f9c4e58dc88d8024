import pytest


@pytest.fixture(autouse=True, scope="session")
def _kernel_cache_of_our_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield
