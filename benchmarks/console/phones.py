"""Paired devices. There is one for each hundred items, which is still more than anyone has."""


def fill(box, count):
    for _ in range(max(1, count // 100)):
        box.device()
    return {"phones": "[aria-label=devices] [data-row]"}
