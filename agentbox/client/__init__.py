"""The Python client. Call it with any operation of `agentbox.api`:

>>> with Client.local() as box:
...     box(GetStatus()).agents

`agentbox.client.aio` has the same for asyncio.
"""

from agentbox.client.blocking import Client
from agentbox.client.pay import pay_fetch

__all__ = ["Client", "pay_fetch"]
