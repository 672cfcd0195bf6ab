"""A bound on the depth of JSON from outside.

What only just fits the parser's stack would overflow it later, in whatever stores or lists it.
"""

from agentbox.errors import Invalid

MAX_NESTING = 100


def check_nesting(value: object, what: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        holders = [
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        ]
        if not holders:
            return
        level = [item for holder in holders for item in holder]
    raise Invalid(f"{what} may nest {MAX_NESTING} levels deep. Flatten it.")
