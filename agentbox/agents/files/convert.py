"""Jobs for the sandboxed worker, since the decoders of pictures and PDFs get a stranger's bytes."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from agentbox.core.offload.cost import costly
from agentbox.errors import Invalid

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PICTURE_EDGE = 1568
"""Providers shrink anything larger themselves, or refuse it."""
MAX_PICTURE_BYTES = 600_000
"""A message's worth of these, in base64, is under the smallest limit on a request: 20 MB."""
MAX_SCANNED_PAGES = 5
_MOST_PIXELS = 250_000_000
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "HEIF", "AVIF", "BMP", "TIFF")
_NO_METADATA = {"jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi", "Software", "gamma"}


class Picture(Struct, frozen=True):
    data: bytes
    media_type: str
    pixels: int


class Pdf(Struct, frozen=True):
    text: str
    pages: int
    scans: list[Picture]
    """The first pages that have no text."""


class Text(Struct, frozen=True):
    text: str
    codec: str


def picture(source: Path, edge: int) -> Picture:
    """Upright, small, without metadata such as GPS, and in a format that any server reads."""
    costly("PIL")
    import pi_heif
    from PIL import Image, ImageOps

    pi_heif.register_heif_opener()
    Image.MAX_IMAGE_PIXELS = _MOST_PIXELS // 2  # It refuses at twice this.
    try:
        with Image.open(source, formats=_FORMATS) as image:
            kind, size = image.format, _fitting(image.size, edge)
            is_small = size == image.size and source.stat().st_size <= MAX_PICTURE_BYTES
            image.draft("RGB", size)  # A JPEG is then decoded at a fraction of its size.
            image.load()
            is_plain = image.mode in ("RGB", "L") and image.info.keys() <= _NO_METADATA
            if kind in ("JPEG", "PNG") and is_small and is_plain:
                return Picture(source.read_bytes(), f"image/{kind.lower()}", size[0] * size[1])
            ImageOps.exif_transpose(image, in_place=True)
            return _encoded(image, edge, lossless=kind in ("PNG", "GIF", "BMP"))
    except Image.DecompressionBombError:
        raise Invalid(f"It has over {_MOST_PIXELS // 10**6} megapixels.") from None
    except Exception:  # Decoders raise all kinds.
        raise Invalid("It is damaged, or in a format that the box cannot read.") from None


def pdf(source: Path, enough: int, edge: int) -> Pdf:
    """Its text stops at the page on which it has `enough` characters."""
    costly("pypdfium2", "PIL")
    import pypdfium2

    from agentbox.documents.pdf import as_text

    text = as_text(source, enough).text
    scans: list[Picture] = []
    with pypdfium2.PdfDocument(source) as document:
        for number in range(min(len(document), MAX_SCANNED_PAGES)):
            page = document[number]
            if not page.get_textpage().get_text_range().strip():
                drawn = page.render(scale=edge / max(page.get_size()))
                scans.append(_encoded(drawn.to_pil(), edge, lossless=False))
        return Pdf(text[: 2 * enough], len(document), scans)


def text(data: bytes) -> Text | None:
    """`None` if it is not text after all."""
    try:
        return Text(data.decode("utf-8-sig"), "utf-8")
    except UnicodeDecodeError:
        costly("charset_normalizer")
    from agentbox.documents.charsets import codec_of

    codec = codec_of(data, "")
    return Text(data.decode(codec, "replace"), codec) if codec else None


def _fitting(size: tuple[int, int], edge: int) -> tuple[int, int]:
    scale = min(1, edge / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _encoded(image: "Image", edge: int, *, lossless: bool) -> Picture:
    """Text in a screenshot stays sharp as a PNG, if that is small enough."""
    from PIL import Image

    if image.mode.startswith("I"):  # 16 bits a pixel, which would all be cut off at white.
        image = image.point(lambda value: value / 256)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image = image.resize(_fitting(image.size, edge), Image.Resampling.LANCZOS, reducing_gap=2)
    # Servers drop the alpha channel, which leaves black text on black.
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    ways = [("PNG", 0)] * lossless + [("JPEG", quality) for quality in (85, 65, 45, 25, 10)]
    for kind, quality in ways:
        flat.save(saved := BytesIO(), kind, quality=quality)
        if saved.tell() <= MAX_PICTURE_BYTES:
            break
    return Picture(saved.getvalue(), f"image/{kind.lower()}", flat.width * flat.height)
