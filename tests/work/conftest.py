import pytest

from tests.work.support import QUICK_CHECK, SPENDING, make_repo


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "project")


@pytest.fixture
def box(start_box):
    return start_box(QUICK_CHECK + SPENDING)
