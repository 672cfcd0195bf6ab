import pytest


@pytest.fixture
def box(start_box, model):
    model.usual = lambda asked: {"content": "Done."}
    return start_box(model.config)
