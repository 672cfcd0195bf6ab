import logging

import pytest

from tests.support.box import ThreadedBox


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    box = ThreadedBox(tmp_path_factory.mktemp("target") / "home").start()
    yield box
    box.stop()


@pytest.fixture(autouse=True)
def no_traceback_is_logged(caplog):
    yield
    failures = [record for record in caplog.get_records("call") if record.exc_info]
    assert not failures, logging.Formatter().format(failures[0])
