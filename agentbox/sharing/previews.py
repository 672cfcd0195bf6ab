"""Phone apps load the pictures and previews of a message's links as soon as they show it.

So a URL that an agent could not fetch unasked is broken up, as in https[:]//example[.]org. That
holds for the very request that asks to approve it.
"""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from agentbox.agents.network.rule import Verdict
from agentbox.core.core import Core
from agentbox.documents import urls
from agentbox.errors import Invalid
from agentbox.identity.rights import Right
from agentbox.web.allowance import site_of
from agentbox.web.known import Reader
from agentbox.web.permission import Permissions

_JUDGED_AT_MOST = 500
_WORD = re.compile(r"\S+")
_WEB = re.compile(r"https?://|\bwww\.", re.IGNORECASE)
_HOST_AND_PATH = re.compile(r"[^\W_]\.[^\W\d_]{2,24}(:\d{1,5})?/")
_MEDIA = re.compile(
    r"\.(png|jpe?g|gif|bmp|webp|svg|avif|pdf|mp[34g]|avi|wmv|amv|webm|mov|m3u8|ogg|wav|flac|aac"
    r"|opus|[mf]4a)\b",
    re.IGNORECASE,
)
# An app asks the relay or the server that one of these names.
_HINTED = re.compile(
    r"(wss?(?=://)|blossom(?=:\w)|n(profile|event|addr|embed)(?=1\w{20}))(.)", re.I
)


@dataclass
class Previews:
    core: Core
    web: Permissions

    def __call__(self, author: str, recipient: str, text: str) -> str:
        if not self.core.grants.allows(recipient, Right.COMMAND):
            return text  # Only the operator's conversations hold the operator's data.
        verdicts: dict[str, bool] = {}

        def may_load(url: str) -> bool:
            if url not in verdicts and len(verdicts) < _JUDGED_AT_MOST:
                verdicts[url] = self._may_load(author, url)
            return verdicts.get(url, False)

        return _WORD.sub(lambda word: self._as_sent(word[0], may_load), text)

    def _as_sent(self, word: str, may_load: Callable[[str], bool]) -> str:
        word = _HINTED.sub(r"\1[\3]", word)
        if not _is_loaded(word):
            as_markdown_reads_it = html.unescape(word).replace("\\", "")
            if not _is_loaded(as_markdown_reads_it):
                return word
            word = as_markdown_reads_it
        start, end = next(urls.spans(word), (0, 0))
        url = word[start:end]
        # An app may take what follows for a part of the URL.
        is_alone = not (_is_loaded(word[:start]) or re.search(r"\w", word[end:].replace(url, "")))
        if url and is_alone and may_load(url):
            return word
        return re.sub(r"\.(?=\w)", "[.]", word).replace("://", "[:]//")

    def _may_load(self, author: str, typed: str) -> bool:
        if any(f"{typed}/".startswith(f"{base}/") for base in self.core.addresses.bases):
            return True
        try:
            url = urls.exact(typed)
        except Invalid:
            return False
        place = urls.place_of(url)
        if self.web.verdict(author, place) is not Verdict.ASK:
            return True
        # An app sends the URL as it is spelled, and each choice of spelling could tell a bit.
        spellings = {form.rstrip("/") for form in (str(url), url.human_repr())}
        reader = Reader(author, "")
        if typed.partition("#")[0].removesuffix("/") not in spellings:
            return False
        is_known = self.web.origin_of(reader, url) is not None
        return is_known and self.web.shown[reader].take(site_of(place))


def _is_loaded(word: str) -> bool:
    return bool(_WEB.search(word) or (_HOST_AND_PATH.search(word) and _MEDIA.search(word)))
