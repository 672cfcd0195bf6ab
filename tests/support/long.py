"""What a quick run leaves to CI, which sets AGENTBOX_REQUIRE_ALL."""

import os

import pytest

THOROUGH = bool(os.environ.get("AGENTBOX_REQUIRE_ALL"))

long = pytest.mark.skipif(not THOROUGH, reason="a long test; set AGENTBOX_REQUIRE_ALL to run it")
