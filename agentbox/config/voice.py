from typing import Annotated

from msgspec import Meta
from msgspec.structs import force_setattr

from agentbox.config.agents import VARIABLE_NAME, VARIABLE_NAME_RULE
from agentbox.config.section import BadSetting, Section, base_url

_ROUTES = {"transcription": "/audio/transcriptions", "speech": "/audio/speech"}


class VoiceSettings(Section, frozen=True):
    """Voice notes, and spoken replies to them. Each endpoint is an OpenAI-compatible API."""

    transcription_endpoint: Annotated[
        str | None,
        Meta(
            description="The base URL of the API that turns a voice note into text.",
            examples=["https://api.openai.com/v1"],
        ),
    ] = None
    transcription_model: Annotated[str, Meta(description="Its model.")] = "whisper-1"
    transcription_key_secret: Annotated[
        str | None,
        Meta(
            description="The name under which `agentbox secret set` keeps its API key.",
            examples=["OPENAI_API_KEY"],
        ),
    ] = None
    language: Annotated[
        str | None,
        Meta(description="The language spoken, if the model should not guess.", examples=["en"]),
    ] = None
    speech_endpoint: Annotated[
        str | None,
        Meta(
            description="With this API named, the answer to a voice note is also spoken.",
            examples=["https://api.openai.com/v1"],
        ),
    ] = None
    speech_model: Annotated[str, Meta(description="Its model.")] = "tts-1"
    speech_voice: Annotated[str, Meta(description="Its voice.")] = "alloy"
    speech_key_secret: Annotated[
        str | None,
        Meta(description="The name of its API key.", examples=["OPENAI_API_KEY"]),
    ] = None

    def __post_init__(self) -> None:
        for use, route in _ROUTES.items():
            key = f"{use}_endpoint"
            if (url := getattr(self, key)) is not None:
                force_setattr(self, key, base_url(key, url).removesuffix(route))
            key = f"{use}_key_secret"
            if (name := getattr(self, key)) is not None and not VARIABLE_NAME.fullmatch(name):
                raise BadSetting(key, f"is a name, not the key: {VARIABLE_NAME_RULE}")
        if self.language is not None:  # The API takes only "en", where people write "en-GB" too.
            force_setattr(self, "language", self.language.strip().lower().partition("-")[0])
