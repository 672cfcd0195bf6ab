"""The examples in each command's help. They are the lines of examples.txt."""

from pathlib import Path


def examples_of(words: str) -> list[str]:
    """Those of a command such as `task post`, or of all the commands in a group."""
    lines = Path(__file__).with_name("examples.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if f"{line} ".startswith(f"agentbox {words} ")]
