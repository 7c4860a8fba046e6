"""Small tables, as plain text and as HTML."""

import html
from collections.abc import Sequence
from typing import NamedTuple


class Text(str):
    """A string that shows as itself at a prompt or in a notebook."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def aligned(rows: Sequence[Sequence[str]], widths: Sequence[int] = ()) -> str:
    """A table with its first column to the left, and the rest to the right."""
    widths = widths or [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=False)]).rstrip()
        for row in rows
    )


def escaped(text: str) -> str:
    """Text for a page. A notebook would set what is between two dollar signs as a formula."""
    return html.escape(text).replace("$", "<span>$</span>")


def paragraph(text: str) -> str:
    return f"<p>{escaped(text)}</p>"


class Table(NamedTuple):
    """The first row is the header, and each row's first cell is its name."""

    caption: str
    rows: Sequence[Sequence[str]]

    def text(self) -> str:
        return f"{self.caption}\n{aligned(self.rows)}"

    def __html__(self) -> str:
        header = "".join(f"<th>{escaped(cell)}</th>" for cell in self.rows[0])
        body = "".join(
            f"<tr><th>{escaped(name)}</th>{''.join(f'<td>{escaped(cell)}</td>' for cell in cells)}</tr>"
            for name, *cells in self.rows[1:]
        )
        caption = f'<caption style="text-align:left;caption-side:top">{escaped(self.caption)}</caption>'
        return f"<table>{caption}<thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
