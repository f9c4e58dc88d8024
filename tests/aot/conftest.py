import standalone


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        metafunc.parametrize("target", standalone.TARGETS, scope="module")
