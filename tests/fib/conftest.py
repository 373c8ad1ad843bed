import pytest


@pytest.fixture(scope="session")
def demo_data(tmp_path_factory):
    """One folder for `demo-fib`'s videos, so that they are drawn once."""
    return tmp_path_factory.mktemp("demo-fib")
