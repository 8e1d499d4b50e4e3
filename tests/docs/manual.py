"""The manual's pages, and their code blocks."""

import shlex
from typing import NamedTuple

from markdown_it import MarkdownIt
from scenarios import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Block(NamedTuple):
    language: str
    text: str

    @property
    def commands(self):
        """The words of each `tailtwin` line. Other programs are the reader's business."""
        lines = self.text.replace("\\\n", "").splitlines() if self.language == "sh" else []
        return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tailtwin ")]


def tokens_of(page):
    return MarkdownIt("js-default").parse(page.read_text())


def blocks_of(page):
    return [Block(token.info, token.content) for token in tokens_of(page) if token.type == "fence"]
