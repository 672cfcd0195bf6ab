"""One folder with all the files, and a file in it."""

from tests.console.fill import files


def fill(box, count):
    files(box, count)
    return {"pod/scans/": "[aria-label=items] [data-row]", "pod/scans/scan-0.txt": ".preview"}
