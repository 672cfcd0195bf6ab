"""What a failed request to a model means: whether to try again, and what to tell the operator."""

import re
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass

from pydantic_ai import exceptions

from agentbox.agents.models.route import Route
from agentbox.errors import AgentboxError

RETRY_SECONDS, LONGEST_RETRY_SECONDS = (0.5, 3, 12), 60
# No API has a code for this. In the words of Ollama, llama.cpp, vLLM and OpenRouter:
_NO_TOOLS = re.compile(
    "not support tools|tools param requires|--enable-auto-tool-choice|support tool use"
)
# As Ollama, llama.cpp, vLLM, OpenRouter, OpenAI, DeepSeek and LM Studio say it:
_NO_PICTURES = re.compile(
    "required for image input|image input is not supported|not a multimodal model"
    "|support (image|vision|multimodal)|image_url is only supported|unknown variant `image_url`"
)
_TOO_LONG = re.compile("context[ _](length|size|window)|too long|too many tokens", re.IGNORECASE)
_ABOUT_THE_ACCOUNT = (exceptions.ModelAuthenticationError, exceptions.ModelQuotaExceededError)


@dataclass(frozen=True)
class Failure:
    error: Exception

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        """The box's own refusals, such as a spent budget, are raised again."""
        if isinstance(error, AgentboxError):
            raise error
        return cls(error)

    @property
    def status(self) -> int | None:
        return getattr(self.error, "status_code", None)

    @property
    def words(self) -> str:
        body = getattr(self.error, "body", None)
        while isinstance(body, list | dict) and (inner := _inside(body)):
            body = inner
        return str(body or self.error.__cause__ or self.error) or type(self.error).__name__

    def mentions(self, pattern: str) -> bool:
        return self.status in (400, 422) and bool(re.search(pattern, self.words.lower()))

    @property
    def refuses_tools(self) -> bool:
        return bool(_NO_TOOLS.search(self.words))

    @property
    def refuses_pictures(self) -> bool:
        return bool(_NO_PICTURES.search(self.words.lower()))

    @property
    def may_be_about_media(self) -> bool:
        """Servers have too many words for it, so any refused request may be."""
        names_them = re.search(r"image|\bpdf|\bdocuments?\b|\bvision|modal", self.words.lower())
        is_refused = self.status in (400, 413, 415, 422) or bool(names_them)
        is_other = self.status in (401, 429) or isinstance(self.error, _ABOUT_THE_ACCOUNT)
        return is_refused and not is_other and not _TOO_LONG.search(self.words)

    @property
    def says_too_long(self) -> bool:
        is_overflow = isinstance(self.error, exceptions.ModelContextWindowExceededError)
        is_refusal = self.status not in (401, 403, 404, 408, 429, 504)
        return (
            is_overflow or self.status == 413 or bool(is_refusal and _TOO_LONG.search(self.words))
        )

    @property
    def may_be_too_long(self) -> bool:
        """Servers have too many words for an overflow, so any refused request may be one."""
        is_refused = self.status in (400, 422) and not isinstance(self.error, _ABOUT_THE_ACCOUNT)
        return is_refused or self.says_too_long

    def may_hide_an_overflow(self, tries: int) -> bool:
        """Some servers fail on a long prompt as on any fault, so the last try is a shorter one."""
        return tries == len(RETRY_SECONDS) and self.status in (500, None)

    def retry_after(self, tries: int) -> float | None:
        """How long to wait after so many tries, if another may help."""
        is_down = getattr(self.error, "phase", None) == "connect"
        is_passing = self.status is None or self.status in (408, 409, 429) or self.status >= 500
        if not is_passing or tries > (1 if is_down else len(RETRY_SECONDS)):
            return None
        if isinstance(self.error, (*_ABOUT_THE_ACCOUNT, exceptions.UserError)):
            return None
        asked: float | None = getattr(self.error, "retry_after", None)
        wait = RETRY_SECONDS[tries - 1] if asked is None else asked
        return wait if wait <= LONGEST_RETRY_SECONDS else None

    def explain(self, route: Route, mask: Callable[[str], str]) -> str:
        words = " ".join(mask(self.words[:16_000]).split())[:500].rstrip(".")
        if isinstance(self.error, exceptions.ModelConnectionError):
            return f"the connection to {route.base_url} failed: {self._connection_fault(words)}"
        verb = f"answered HTTP {self.status}" if self.status else "failed"
        cause = f"{route.base_url} {verb}: {words}"
        if isinstance(self.error, exceptions.ModelQuotaExceededError):
            return f"{cause}. Add credit or raise the limit at the provider, or use another model"
        if self.status in (401, 403) or isinstance(self.error, exceptions.ModelAuthenticationError):
            if route.key_name:
                return f"{cause}. Check the key: `agentbox secret set {route.key_name}`"
            return f"{cause}. Store its key with `agentbox secret set`, and give --api-key-secret"
        if self.status == 404 and route.provider.api == "ollama":
            return f"{cause}. Check the model's name, or run `ollama pull {route.model}`"
        if self.status == 404:
            hint = ", and that the endpoint ends in /v1" if route.provider.api == "chat" else ""
            return f"{cause}. Check the model's name{hint}"
        if self.says_too_long:
            return f"{cause}. Ask for less, or give the model a larger context"
        return cause

    def _connection_fault(self, words: str) -> str:
        """The SDKs have the same words for all of these."""
        inner: BaseException | None = self.error
        while inner and not isinstance(inner, socket.gaierror | ssl.SSLCertVerificationError):
            inner = inner.__cause__ or inner.__context__
        if isinstance(inner, socket.gaierror):
            return "no address was found for its name. Check the spelling, and the box's network"
        if inner:
            return "its certificate is not trusted. Renew it, or name its issuer in SSL_CERT_FILE"
        if getattr(self.error, "phase", None) == "connect":
            return f"{words}. Check that it is running, and on that port"
        return f"it broke off before the reply ended ({words}). The server's log may say why"


def _inside(body: list[object] | dict[str, object]) -> object:
    if isinstance(body, list):
        return body[0] if body else None
    return body.get("error") or body.get("message") or body.get("detail")
