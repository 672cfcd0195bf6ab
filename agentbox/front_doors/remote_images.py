"""Chat apps render an answer's Markdown, and load its images from wherever the model says.

So what would make an image, or an HTML tag with attributes, is escaped, and shows as text. The
syntax is escaped and not the URL, which has too many spellings. Code blocks are left as they are.
"""

import re
from dataclasses import dataclass, field

_SEGMENT = re.compile(r"[^\r\n]*[\r\n]|[^\r\n]+")
_TAG = (
    r"<(?=(?:style|script)\b)"
    r"|<(?!https?://|[a-z]{1,9} ?/>)(?=[a-z](?:[\w:-]{0,30}[\s/]|[\w:-]{31}))"
)
_SYNTAX = re.compile(rf"!\[|\]\(|\]:|{_TAG}", re.IGNORECASE)
_UNDECIDED = re.compile(r"(?:!|\]|<[\w:-]{0,31}(?:/| /?)?)\Z")
_OPENS_CODE = re.compile(r"(`{3,})(?!mermaid)[\w+#.-]* *\n", re.IGNORECASE)
# After one of these, apps may differ on where a code block starts: another kind of fence, a
# formula, or a block of HTML.
_UNCLEAR = re.compile(r"```|~~~|\$\$|\\\[|^\s*<")
_MARKUP = re.compile(r"[`~$\]\\]")


@dataclass
class ImageFilter:
    """For one answer. The result is the same however the answer is cut into pieces."""

    _had_image: bool = False
    _had_definition: bool = False
    """`![name]` is an image if `[name]: URL` stands anywhere, so the later one is escaped."""
    _image_in_paragraph: bool = False
    _held: str = ""
    _line: list[str] = field(default_factory=list)
    _fence: str = ""
    _fences_are_clear: bool = True

    def add(self, piece: str) -> str:
        """What can be shown now. A few characters may wait for those that follow."""
        text = self._held + piece
        undecided = _UNDECIDED.search(text)
        self._held = undecided[0] if undecided else ""
        return self._escaped(text.removesuffix(self._held))

    def end(self, piece: str) -> str:
        text, self._held = self._held + piece, ""
        return self._escaped(text)

    def _escaped(self, text: str) -> str:
        shown = []
        for segment in _SEGMENT.findall(text):
            shown.append(segment if self._fence else _SYNTAX.sub(self._escape, segment))
            self._line.append(segment)
            if segment.endswith("\r"):
                self._distrust_fences()
            elif segment.endswith("\n"):
                self._end_line("".join(self._line))
                self._line.clear()
        return "".join(shown)

    def _escape(self, found: re.Match[str]) -> str:
        match found[0]:
            case "![" if self._had_definition:
                return r"!\["
            case "![":
                self._had_image = self._image_in_paragraph = True
            case "](" if self._image_in_paragraph:
                return r"]\("
            case "]:" if self._had_image:
                return r"]\:"
            case "]:":
                self._had_definition = True
            case "<":
                return "&lt;"
        return found[0]

    def _end_line(self, line: str) -> None:
        if self._fence:
            if line == f"{self._fence}\n":
                self._fence = ""
            elif self._fence in line:
                self._distrust_fences()
        elif self._fences_are_clear and (opening := _OPENS_CODE.fullmatch(line)):
            self._fence = opening[1]
        elif _UNCLEAR.search(line):
            self._distrust_fences()
        elif line == "\n":
            self._image_in_paragraph = False

    def _distrust_fences(self) -> None:
        self._fence = ""
        self._fences_are_clear = False


def without_images(answer: str) -> str:
    return ImageFilter().end(answer)


def remark_without_images(remark: str) -> str:
    """For a tool step, which an app may render as one text with the answer."""
    return _MARKUP.sub(r"\\\g<0>", remark).replace("<", "&lt;")
