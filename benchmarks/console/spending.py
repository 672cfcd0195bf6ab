"""Receipts."""

from tests.console import history

CONFIG = "[payments.consumer]\nenabled = true\n"


def fill(box, count):
    history.while_stopped(box, history.add_receipts, count)
    return {"spending/purchases": "[aria-label=receipts] [data-row]"}
