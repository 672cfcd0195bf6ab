import pytest

from tests.agents.conftest import model  # noqa: F401


@pytest.fixture
def box(start_box, model):  # noqa: F811
    model.usual = lambda _: {"content": "Fine."}
    return start_box(model.config)
