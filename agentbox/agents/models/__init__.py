"""Asking a model. Most of this is slow to import, so `runtimes/pool.py` does that on a thread."""

import sys

# pydantic-ai imports httpx, which loads its own command line, with rich and pygments, unless that
# import fails. It would take 4 MB for nothing.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
