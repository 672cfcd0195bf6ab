"""Whether a model can see, where its server would not say so by refusing a picture."""

from contextlib import suppress

import httpx2

from agentbox.agents.models.route import Route
from agentbox.agents.models.window import ASK_SECONDS, NO_ANSWER


async def drops_pictures(http: httpx2.AsyncClient, route: Route, key: str | None) -> bool:
    """Ollama leaves a picture out in silence, and its model then makes up what is in it."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    api = f"{route.base_url.removesuffix('/v1')}/api"
    with suppress(*NO_ANSWER):
        version = await http.get(f"{api}/version", headers=headers, timeout=ASK_SECONDS)
        if version.json()["version"]:
            asked = {"model": route.model}
            shown = await http.post(f"{api}/show", json=asked, headers=headers, timeout=ASK_SECONDS)
            return "vision" not in shown.json()["capabilities"]
    return False
