"""What `display` makes for a terminal, as HTML for a page or a notebook. All of its text is escaped."""

from collections.abc import Iterable, Iterator
from html import escape

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tailtwin.model.display import as_text

# With these, no result makes a page of more than a few megabytes.
MOST_LETTERS = 4000
MOST_CELL_LETTERS = 200
MOST_BYTES = 2**20
_TAGS = {
    "bold": "<p><strong>{}</strong></p>",
    "yellow": '<p><mark style="white-space:pre-wrap">{}</mark></p>',
}
_CUT = "<p><em>The rest is left out here. A saved result has all of it.</em></p>"


def as_html(view: RenderableType) -> str:
    if isinstance(view, Group):
        return "\n".join(_within_limit(map(as_html, view.renderables), _CUT))
    if isinstance(view, Table):
        return _table(view)
    if not isinstance(view, Text):
        return f"<pre>{_text(view if isinstance(view, str) else as_text(view), MOST_BYTES // 8)}</pre>"
    text = _text(view.plain.strip(), MOST_LETTERS)
    return text and _TAGS.get(str(view.style), "<p>{}</p>").format(text)


def _table(table: Table) -> str:
    def row(tag: str, cells: Iterable[object]) -> str:
        return "<tr>{}</tr>".format(
            "".join(
                f'<{tag} style="text-align:{column.justify};white-space:pre">'
                f"{_text(cell, MOST_CELL_LETTERS)}</{tag}>"
                for column, cell in zip(table.columns, cells, strict=True)
            )
        )

    rows = (row("td", cells) for cells in zip(*(column.cells for column in table.columns), strict=True))
    body = "".join(_within_limit(rows, f'<tr><td colspan="{len(table.columns)}">{_CUT}</td></tr>'))
    head = row("th", (column.header for column in table.columns))
    return f"<div><table><thead>{head}</thead><tbody>{body}</tbody></table></div>"


def _within_limit(parts: Iterable[str], cut: str) -> Iterator[str]:
    room_bytes = MOST_BYTES
    for part in parts:
        yield part
        if (room_bytes := room_bytes - len(part.encode(errors="replace"))) < 0:
            yield cut
            return


def _text(content: object, most_letters: int) -> str:
    text = str(content)
    return escape(text[:most_letters] + "\N{HORIZONTAL ELLIPSIS}" * (len(text) > most_letters))
