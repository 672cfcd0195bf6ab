"""The concepts. The first opening after a start also reads every document, to build the index."""

from tests.console.fill import concepts


def fill(box, count):
    concepts(box, count)
    return {"knowledge": ".kg-node"}
