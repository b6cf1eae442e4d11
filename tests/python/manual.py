"""Reads the headings, links and fenced blocks of the manual's pages."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_FENCE = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    section: str
    line: int
    language: str
    code: str


class Page:
    def __init__(self, path):
        self.path, self.text = path, path.read_text()

    def anchors(self, end=None):
        """Those of the headings before position `end`, as GitHub spells them."""
        titles = _HEADING.findall(_FENCE.sub("", self.text[:end]))
        names = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
        return [f"{name}-{n}" if (n := names[:i].count(name)) else name for i, name in enumerate(names)]

    def relative_links(self):
        prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", self.text))
        return re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose)

    def blocks(self):
        for found in _FENCE.finditer(self.text):
            section, line = self.anchors(found.start())[-1], self.text.count("\n", 0, found.start(2)) + 1
            yield Block(self.path, section, line, found[1], dedent(found[2]))
