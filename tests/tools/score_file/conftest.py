import pytest

from support.predictions import write_ucf_lists


@pytest.fixture
def ucf(tmp_path):
    return write_ucf_lists(tmp_path / "ucf")
