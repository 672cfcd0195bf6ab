"""The pages that a browser sees between an app and the consent. None of them can give it."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from pathlib import Path

from aiohttp import web

from agentbox.solid_apps.logins import Waiting

_STATIC = Path(__file__).with_name("static")
_STYLE = (_STATIC / "page.css").read_text("utf-8")
_SCRIPT = (_STATIC / "wait.js").read_text("utf-8")


def _source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src {_source(_STYLE)}; "
    f"script-src {_source(_SCRIPT)}; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def waiting(login: Waiting, console_at: str, *, is_public: bool) -> web.Response:
    """`console_at` is the base of the console, if it is signed in under another than this.

    `is_public` says that this is the address at which `agentbox open --public` signs in.
    """
    code = login.code
    link = f'href="../../console/#/apps/{code}?back=1"'
    if console_at:
        link = f'href="{escape(console_at)}/console/#/apps/{code}" target="_blank"'
    other_ways = (
        f"Or answer on your phone with <code>/approve {code}</code>, or run "
        f"<code>agentbox approve {code}</code>."
    )
    if not login.approval_id:
        other_ways = (
            f"Or run <code>agentbox app allow {code}</code>. Your phone was not asked, because "
            "several other logins went unanswered."
        )
    sign_in = ""
    if is_public:
        sign_in = (
            '<p class="quiet">If the console asks you to sign in, open the link from '
            "<code>agentbox open --public</code> in this browser.</p>"
        )
    return _page(
        "Allow this login",
        f"<p><strong>{escape(login.asker.origin)}</strong>, which calls itself "
        f"<q><bdi>{escape(login.asker.name)}</bdi></q>, asks to log in as this box's owner.</p>"
        "<p>The request that you approve must show this code:</p>"
        f'<p class="code">{code}</p>'
        f'<p><a class="button" {link}>Choose in the console</a></p>{sign_in}'
        f"<p>{other_ways}</p>"
        '<p class="quiet" role="status">Waiting for your answer. This page goes on by itself.</p>'
        "<noscript><p>Reload this page once you have answered.</p></noscript>"
        f"<script>{_SCRIPT}</script>",
    )


def logged_out(back_to: str) -> web.Response:
    content = "<p>The app must ask before it can use your pod again.</p>"
    if back_to:
        content += f'<p><a class="button" href="{escape(back_to)}">Back to the app</a></p>'
    return _page("You are logged out", content)


def failure(message: str, status: int) -> web.Response:
    return _page("That did not work", f"<p>{escape(message)}</p>", status)


def _page(title: str, content: str, status: int = 200) -> web.Response:
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title} · agentbox</title><style>{_STYLE}</style>"
        f"<main><h1>{title}</h1>{content}</main></html>"
    )
    body = page.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")
