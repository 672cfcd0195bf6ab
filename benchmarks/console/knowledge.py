"""The concepts, on a box that has restarted and had ten seconds to read them."""

import time

from tests.console.fill import concepts
from tests.console.test_sign_in import Browser


def fill(box, count):
    concepts(box, count)
    Browser(box)
    box.restart()
    time.sleep(10)
    return {"knowledge": ".kg-node"}
