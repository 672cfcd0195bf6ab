"""The manual's examples, for tests that run them as they stand."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page, language, heading=""):
    """The page's code blocks in that language, or only those of one `##` section."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    if heading:
        text = text.split(f"\n## {heading}\n")[1].partition("\n## ")[0]
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", text)
