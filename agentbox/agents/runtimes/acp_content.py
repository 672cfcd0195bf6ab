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
    # A sound is left out, or the agent would load a voice note that it has as text.
    views = [(file, await viewer.view(file, Form())) for file in files if not file.is_sound]
    pictures = [each for _, view in views for each in view.media] if can and can.image else []
    if pictures:  # Gemini CLI drops every image of a prompt that also has a link or a resource.
        return [acp.text_block(view.text) for _, view in views if view.text] + [
            acp.image_block(base64.b64encode(each.data).decode(), each.media_type)
            for each in pictures
        ]
    blocks: list[Any] = []
    for file, view in views:
        uri = (root / path_of(file)).as_uri()
        if view.text and can and can.embedded_context:
            blocks.append(acp.resource_block(acp.embedded_text_resource(uri, view.text)))
        else:
            blocks.append(
                acp.resource_link_block(file.name, uri, mime_type=file.media_type, size=file.size)
            )
    return blocks
