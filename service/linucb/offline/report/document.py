"""The frame of a report, with its headings, paragraphs and tables."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Literal, NewType

Html = NewType("Html", str)

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 54rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; line-height: 1.25 } h2 { margin: 2.5rem 0 .5rem; font-size: 1.25rem }
.verdict { border-left: 4px solid #e69f00; background: #fdf6e7; padding: .1rem 1rem }
.verdict.good { border-color: #009e73; background: #e9f7f2 }
.verdict.bad { border-color: #d55e00; background: #fcece2 }
.wide { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; width: 100%; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .4rem; text-align: right; overflow-wrap: normal } .text { text-align: left }
tr:has(td:first-child:not(:empty)) { border-top: 1px solid #ccc }
figure { margin: 1.5rem 0; font-size: 13px } figcaption { font-size: 15px; font-weight: 600 }
.instead { background: #f3f3f3; padding: .75rem 1rem; font-size: 15px; margin: .4rem 0 }
.key span { display: inline-block; margin-right: 1rem }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .3em }
.plot { position: relative; height: clamp(10rem, 30vw, 15rem); margin: 1rem 1.5rem 1.75rem 3.5rem }
.plot svg { display: block; width: 100%; height: 100% }
.plot path { vector-effect: non-scaling-stroke; stroke-linejoin: round; stroke-linecap: round }
.x, .y { position: absolute; white-space: nowrap; color: #555 }
.x { top: 100%; transform: translate(-50%, .25rem) } .y { right: 100%; transform: translate(-.4rem, -50%) }
.unit { text-align: center; color: #555 }
.ranges { position: relative; margin: .5rem 1.5rem 1.75rem }
.ranges svg { display: block; width: 100%; height: 16px; background: #f3f3f3; margin-bottom: .4rem }
"""


def page(
    title: str,
    verdict: str,
    *parts: Html,
    summary: str = "",
    notes: Iterable[str] = (),
    tone: Literal["good", "bad", "open"] = "open",
) -> str:
    """Returns a whole page: the title, the summary, a box in the colour of `tone` with verdict and notes, the parts."""
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)}</title><style>{_STYLE}</style>
<h1>{escape(title)}</h1>{paragraph(summary)}
<div class="verdict {tone}"><p><b>{escape(verdict)}</b></p>{"".join(map(paragraph, notes))}</div>
{"".join(parts)}
</html>
"""


def section(heading: str, *parts: Html) -> Html:
    return Html(f"<h2>{escape(heading)}</h2>{''.join(parts)}\n")


def paragraph(text: str) -> Html:
    return Html(f"<p>{escape(text)}</p>" if text else "")


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> Html:
    """Returns a table whose first `text_columns` are aligned left, and whose others are aligned as numbers."""

    def row(tag: str, cells: Sequence[str]) -> str:
        starts = [f'<{tag} class="text">'] * text_columns + [f"<{tag}>"] * len(cells)
        return "".join(f"{start}{escape(cell)}</{tag}>" for start, cell in zip(starts, cells, strict=False))

    lines = [row("th", titles), *(row("td", cells) for cells in rows)]
    return Html(f'<div class="wide"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>')
