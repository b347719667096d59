"""The design that all HTML reports share. A page is one file that loads nothing, and it needs no optional library.

Each function escapes the text that it is given, and returns `Html`, which `page` and `section` take as it is.
"""

from linucb.offline.report.charts import Line, Palette, Range, line_chart, range_chart, share_chart
from linucb.offline.report.document import Html, page, paragraph, section, table

__all__ = [
    "Html",
    "Line",
    "Palette",
    "Range",
    "line_chart",
    "page",
    "paragraph",
    "range_chart",
    "section",
    "share_chart",
    "table",
]
