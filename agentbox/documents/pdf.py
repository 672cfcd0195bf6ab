"""The text of a PDF, page by page."""

from pathlib import Path

import pypdfium2

from agentbox.documents.readable import Readable
from agentbox.errors import Invalid

_NO_TEXT = "(This page has no text. It may be a scan.)"
_HYPHEN_AT_LINE_END = "\ufffe"  # PDFium's mark, after which it joins the lines.


def as_text(body: bytes | Path, enough: int) -> Readable:
    """It stops at the page on which it has `enough` characters."""
    pages = []
    try:
        with pypdfium2.PdfDocument(body) as document:
            for number, page in enumerate(document, 1):
                text = page.get_textpage().get_text_range().replace(_HYPHEN_AT_LINE_END, "")
                page.close()
                pages.append(f"[Page {number}]\n{text.strip() or _NO_TEXT}")
                enough -= len(pages[-1])
                if enough < 0:
                    break
            return Readable("\n\n".join(pages), document.get_metadata_value("Title"))
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise Invalid("This PDF needs a password. Save a copy without one.") from None
        raise Invalid("This PDF is damaged, and cannot be opened. Get it again.") from None
