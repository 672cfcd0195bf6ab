"""A message's files as the content blocks of the Agent Client Protocol."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import acp
from acp import schema

from agentbox.agents.files.media import Form
from agentbox.agents.files.viewer import Viewer
from agentbox.agents.files.workspace import path_of
from agentbox.api.files import File


async def file_blocks(
    viewer: Viewer, files: Sequence[File], root: Path, can: schema.PromptCapabilities | None
) -> list[Any]:
    """Every agent must take a link. It gets a picture or a text itself only if it says it can."""
    takes_pictures = bool(can and can.image)
    takes_text = bool(can and can.embedded_context)
    blocks: list[Any] = []
    for file in files:
        uri = (root / path_of(file)).as_uri()
        view = await viewer.view(file, Form())
        own: list[Any] = []
        if takes_text and view.text:
            own.append(acp.resource_block(acp.embedded_text_resource(uri, view.text)))
        if takes_pictures:
            for picture in view.media:
                own.append(
                    acp.image_block(base64.b64encode(picture.data).decode(), picture.media_type)
                )
        if not own and not file.is_sound:  # An agent would load a voice note that it has as text.
            own.append(
                acp.resource_link_block(file.name, uri, mime_type=file.media_type, size=file.size)
            )
        blocks += own
    return blocks
