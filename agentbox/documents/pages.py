"""HTML as Markdown. No text is left out, but menus and footers come last."""

import re
from contextlib import suppress
from urllib.parse import quote, urljoin

import html_to_markdown
from lxml import html

from agentbox.documents.readable import Readable

_END = re.compile(r"</(html|body)\s*>", re.IGNORECASE)
_REFRESH_CONTENT = "string(//meta[translate(@http-equiv, 'REFSH', 'refsh')='refresh']/@content)"
_REFRESH = re.compile(r"url\s*=\s*['\"]?([^'\"]+)", re.IGNORECASE)
_UNSEEN = "//script | //style | //template | //svg | //iframe | //select | //title"
_MAIN = "//main | //*[@role='main']"
_AROUND = (
    ".//nav | .//*[@role='navigation' or @role='banner' or @role='contentinfo']"
    " | .//*[self::header or self::footer or self::aside]"
    "[not(ancestor::article or ancestor::section or ancestor::main or .//h1)]"
)
_ROW_OF_BLOCKS = ".//table | .//pre | .//blockquote | .//h1 | .//h2"
_ESCAPED = re.compile(r"[\s<>\"`\\|]")
_PAIR = re.compile(r"\([^()\[\]]*\)|\[[^()\[\]]*\]")
_UNPAIRED = re.compile(r"[()\[\]]")
_OPTIONS = html_to_markdown.ConversionOptions(
    extract_metadata=False,
    compact_tables=True,
    preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
)


def as_markdown(source: str, url: str) -> Readable:
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)
    # The parser stops at </html>, where browsers go on. The added tag gives an empty page a root.
    page = html.document_fromstring(f"{_END.sub('', source)}<p>".encode(), parser)
    title = " ".join(page.xpath("string(//title)").split())
    base = _resolved(url, page.xpath("string(//base/@href)")) or url
    onward = _REFRESH.search(page.xpath(_REFRESH_CONTENT))
    for element in page.xpath(_UNSEEN):
        element.drop_tree()
    for head in page.xpath("//head"):  # With no <body> tag, the parser leaves text in there.
        head.tag = "div"
    _describe_images(page)
    _resolve_links(page, base)
    _unwrap_layout_tables(page)
    pieces = [_converted(element) for element in _in_reading_order(page)]
    if onward:
        pieces.append(f"This page leads on to <{_resolved(base, onward[1])}>.")
    return Readable("\n\n".join(filter(None, pieces)), title)


def _resolved(base: str, reference: str) -> str:
    with suppress(ValueError):
        return urljoin(base, reference.strip())
    return ""


def _describe_images(page: html.HtmlElement) -> None:
    for image in page.xpath("//img"):
        image.tail = f" {image.get('alt', '')} {image.tail or ''}"
        image.drop_tree()


def _resolve_links(page: html.HtmlElement, base: str) -> None:
    for link in page.xpath("//a"):
        reference = link.get("href", "#").strip()
        target = _resolved(base, reference)
        is_useless = reference.startswith("#") or target.startswith(("javascript:", "data:"))
        if not link.text_content().strip():
            link.text = link.get("aria-label") or link.get("title")
        if is_useless or not (target and link.text_content()):
            link.tag = "span"
        else:
            link.attrib.clear()
            link.set("href", _needing_no_escape(target))


def _needing_no_escape(target: str) -> str:
    """A model copies a URL as it is shown, with any backslash that Markdown would put in."""
    quoted = _ESCAPED.sub(lambda character: quote(character[0]), target)
    if _UNPAIRED.search(_PAIR.sub("", quoted)):
        return _UNPAIRED.sub(lambda bracket: quote(bracket[0]), quoted)
    return quoted


def _unwrap_layout_tables(page: html.HtmlElement) -> None:
    """Older forums are laid out in tables, and a Markdown table would put each post on a line."""
    for table in page.xpath(f"//table[@role='presentation' or {_ROW_OF_BLOCKS}]"):
        for element in table.xpath(". | * | */* | */tr/*"):
            if element.tag in ("table", "thead", "tbody", "tfoot", "tr", "td", "th"):
                element.tag = "div"


def _in_reading_order(page: html.HtmlElement) -> list[html.HtmlElement]:
    around = [_take_out(each) for each in reversed(page.xpath(_AROUND))]
    main = [_take_out(each) for each in page.xpath(_MAIN)[:1] if each is not page]
    return [*main, page, *reversed(around)]


def _take_out(element: html.HtmlElement) -> html.HtmlElement:
    element.drop_tree()
    element.tail = None
    element.tag = "div"
    return element


def _converted(element: html.HtmlElement) -> str:
    markup = html.tostring(element, encoding="unicode")
    return (html_to_markdown.convert(markup, _OPTIONS).content or "").strip()
