"""RFC 8785: the one spelling of a JSON value, for hashing and signing."""

from typing import Any

import rfc8785

from agentbox.errors import Invalid


def canonical(value: Any) -> bytes:
    try:
        return rfc8785.dumps(value)
    except (rfc8785.CanonicalizationError, RecursionError) as error:
        raise Invalid(f"the value has no canonical JSON form: {error}") from None
