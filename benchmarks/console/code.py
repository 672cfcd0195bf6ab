"""Cells."""

from tests.console import history


def fill(box, count):
    history.while_stopped(box, history.add_cells, count)
    return {"code": "[aria-label=cells] .code-block"}
