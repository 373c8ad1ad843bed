from functools import cache

import pytest


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a family's tiny random chat model, made once."""
    from support.chat_models import tiny_chat_model

    return cache(lambda family="smolvlm": tiny_chat_model(tmp_path_factory.mktemp(family), family))
