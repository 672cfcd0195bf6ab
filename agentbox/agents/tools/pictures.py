"""The pictures in a tool's result, which go to a model beside its text."""

from typing import Any

from agentbox.api.harness import Image


def take_pictures(result: Any) -> list[bytes]:
    """Empties the result's `images`, if it has any."""
    images = getattr(result, "images", None)
    if not isinstance(images, list):
        return []
    pictures = [image.data for image in images if isinstance(image, Image)]
    result.images = []
    return pictures
