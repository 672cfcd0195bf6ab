"""Folders that confined code has had to itself."""

import shutil
import subprocess


def remove(folder: str) -> None:
    """`TemporaryDirectory` would not do: before Python 3.11.8 its repairs follow links."""
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):  # Go, for one, leaves folders that nobody may write to.
        for command in (["/bin/chmod", "-R", "u+rwx"], ["/bin/rm", "-rf"]):
            subprocess.run([*command, folder], stderr=subprocess.DEVNULL)
