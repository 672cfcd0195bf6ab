"""The operator's transcription and speech endpoints, which follow OpenAI's audio API."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import msgspec

from agentbox.agents.files.naming import sound_ending
from agentbox.agents.files.store import ChatFiles
from agentbox.api.files import File
from agentbox.core.core import Core
from agentbox.errors import TooLarge, Unavailable
from agentbox.storage.blobs import chunks_of

MAX_VOICE_BYTES = 25 << 20
MAX_SPOKEN_CHARACTERS = 4096
"""These two are the limits of OpenAI's API."""
TRANSCRIBE_SECONDS, SPEAK_SECONDS = 600, 120
NO_ENDPOINT = (
    "no transcription endpoint is named. The operator can name one with "
    "`agentbox config set voice.transcription_endpoint URL`"
)
_REMEMBERED = 200
_REST_IS_WRITTEN = " The rest is in the written answer."
_CODE = re.compile(r"^ *```.*?(?:^ *```|\Z)", re.DOTALL | re.MULTILINE)
_LINK = re.compile(r"!?\[([^][\n]*)\]\([^()\s]*\)")
_MARKUP = re.compile(r"^ {0,8}(?:#{1,6}|[-*>]) +|\*\*|[`|]", re.MULTILINE)
_SOUND_NOTE = re.compile(r"\[[A-Z_ ]+\]")


class _Transcription(msgspec.Struct):
    text: str


class _Streamed(aiohttp.AsyncIterablePayload):
    """With its size known, the form gets a Content-Length, which simple servers need."""

    def __init__(self, chunks: Any, size: int, file: File) -> None:
        super().__init__(chunks, content_type=file.media_type)
        self._size = size


@dataclass
class Voice:
    core: Core
    store: ChatFiles
    _transcripts: dict[str, str] = field(default_factory=dict)
    """The latest, by file id."""

    @property
    def can_speak(self) -> bool:
        return bool(self.core.settings.voice.speech_endpoint)

    def remembered(self, file: File) -> str:
        return self._transcripts.get(file.id, "")

    async def transcribe(self, file: File) -> str:
        settings = self.core.settings.voice
        if not settings.transcription_endpoint:
            raise Unavailable(NO_ENDPOINT)
        if file.size > MAX_VOICE_BYTES:
            raise TooLarge(f"it is over {MAX_VOICE_BYTES >> 20} MiB. Send it in shorter parts")
        fields = {"model": settings.transcription_model, "response_format": "json"}
        if settings.language:
            fields["language"] = settings.language
        form = aiohttp.FormData(fields)
        # Servers tell the format by the name's ending.
        ending = sound_ending(file.media_type) or file.name.rpartition(".")[2]
        url = f"{settings.transcription_endpoint}/audio/transcriptions"
        opened = await self.store.open(file)
        with opened.file:
            sound = _Streamed(chunks_of(opened.file, opened.size), opened.size, file)
            form.add_field("file", sound, filename=f"voice.{ending}")
            body = await self._post(url, "transcription", form(), TRANSCRIBE_SECONDS)
        try:
            heard = msgspec.json.decode(body, type=_Transcription).text
        except (ValueError, RecursionError):
            raise Unavailable(f"{url} gave no transcript: {self._complaint(body)}") from None
        # whisper.cpp writes silence as [BLANK_AUDIO].
        transcript = " ".join(_SOUND_NOTE.sub("", heard).split())
        self._transcripts[file.id] = transcript
        if len(self._transcripts) > _REMEMBERED:
            del self._transcripts[next(iter(self._transcripts))]
        return transcript

    async def speak(self, words: str) -> bytes:
        settings = self.core.settings.voice
        asked = {
            "model": settings.speech_model,
            "voice": settings.speech_voice,
            "input": words,
            "response_format": "mp3",
        }
        url = f"{settings.speech_endpoint}/audio/speech"
        sound = await self._post(url, "speech", aiohttp.JsonPayload(asked), SPEAK_SECONDS)
        if sound.lstrip()[:1] in (b"", b"{", b"<"):
            raise Unavailable(f"{url} gave no sound: {self._complaint(sound)}")
        return sound

    async def _post(self, url: str, use: str, body: aiohttp.Payload, seconds: float) -> bytes:
        headers = {}
        if name := getattr(self.core.settings.voice, f"{use}_key_secret"):
            key = self.core.secret(name)
            if not (key and key.isascii() and key.isprintable()):
                raise Unavailable(f"the API key is missing. Run `agentbox secret set {name}`")
            headers["Authorization"] = f"Bearer {key}"
        reply = await self.core.outbound.request(
            "POST",
            url,
            headers=headers,
            body=body,
            trusted=[url],
            max_bytes=MAX_VOICE_BYTES,
            seconds=seconds,
        )
        if reply.status == 200:
            return reply.body
        cures = {
            401: f". Check the key that voice.{use}_key_secret names",
            404: f". Check voice.{use}_model, and that voice.{use}_endpoint ends in /v1",
        }
        cause = f"{url} answered HTTP {reply.status}: {self._complaint(reply.body)}"
        raise Unavailable(cause + cures.get(reply.status, ""))

    def _complaint(self, body: bytes) -> str:
        said: Any = body[:16_000].decode(errors="replace")
        with suppress(ValueError, RecursionError):
            said = msgspec.json.decode(said)
        while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
            said = inner
        return " ".join(self.core.privacy.mask(str(said)).split())[:300].rstrip(".")


def spoken_form(text: str) -> str:
    """An answer without its code and Markdown, at a length that the endpoint takes."""
    words = _MARKUP.sub("", _LINK.sub(r"\1", _CODE.sub("", text))).strip()
    if len(words) <= MAX_SPOKEN_CHARACTERS:
        return words
    start = words[: MAX_SPOKEN_CHARACTERS - len(_REST_IS_WRITTEN)]
    return (start.rpartition(" ")[0] or start) + _REST_IS_WRITTEN
