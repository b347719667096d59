"""How one CSV file spells its values. A CSV has only text, so numbers and flags must be told from their spelling."""

import math
import re
from collections.abc import Collection, Iterable, Sequence

from linucb.settings.features import NOT_AVAILABLE

MISSING = frozenset({"", r"\N", "NULL", "#N/A", "<NA>"})
TRUTH = {"true": True, "t": True, "yes": True, "y": True, "false": False, "f": False, "no": False, "n": False}

_SPACED = str.maketrans("−", "-", " \u00a0\u202f'\u2019")
_GROUPED = r"[-+−]?[1-9]\d{{0,2}}(?:[{between} \u00a0\u202f'\u2019]\d{{3}})+"
# A number as it is written under each decimal mark, perhaps with its thousands set apart.
_NUMBER = {
    mark: re.compile(rf"(?:{_GROUPED.format(between=between)}|[-+−]?\d+)(?:[{mark}]\d+)?(?:[eE][-+]?\d+)?")
    for mark, between in (".,", ",.")
}
_CURRENCY = re.compile(r"^([-−]?)[$€£¥₹]\s?|\s?[$€£¥₹]$")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(?:[.,]0+)?")
_FRACTION = re.compile(r"-?(?:0|[1-9]\d*)[.,]\d*[1-9]")


class Spelling:
    """What the first rows showed of the file's habits. A choice once made holds for the rest of the file."""

    def __init__(self, delimiter: str, first_cells: Iterable[str], *, is_exact: bool) -> None:
        self._delimiter, self._is_exact = delimiter, is_exact
        self._marks = set() if is_exact else _decimal_marks(first_cells)
        self._column_marks: dict[str, set[str]] = {}
        self._is_typed: dict[str, bool] = {}

    @property
    def is_plain(self) -> bool:
        """Whether a point can be taken for the decimal mark without a further look."""
        return "," not in self._marks

    def numbers(self, name: str, cells: Sequence[str | None]) -> list[float]:
        """Returns NaN for a missing cell, and infinity for one that is no number or could be two."""
        distinct = {cell for cell in cells if cell is not None}
        own = self._column_marks[name] = self._column_marks.get(name) or _decimal_marks(distinct)
        marks = own or self._marks
        numbers = {cell: self._number(cell, marks) for cell in distinct}
        return [math.nan if cell is None else numbers[cell] for cell in cells]

    def labels(self, name: str, cells: Sequence[str | None], *, are_ids: bool) -> Sequence[str | None]:
        """Returns "1" for "1.0" if the column holds only numbers, and "true" for "TRUE" if it holds only flags.

        A cell such as "007" or "1.10" shows that the column is text, which stays as it is.
        """
        if self._is_exact or self._is_typed.get(name) is False:
            return cells
        telling = (cell for cell in set(cells) if cell and (cell[0] == "0" or not cell.isdecimal()))
        labels = {cell: label_in(cell, is_id=are_ids) for cell in telling}
        changed: dict[str | None, str] = {cell: label for cell, label in labels.items() if label and label != cell}
        is_text = None in labels.values()
        if (is_text or changed) and self._is_typed.setdefault(name, not is_text):
            return [changed.get(cell, cell) for cell in cells]
        return cells

    def _number(self, cell: str, marks: Collection[str]) -> float:
        readings = _readings(cell)
        if len(set(readings.values())) > 1:  # 1,250 and 1.250 are each two numbers
            usual = "." if "." in cell else "," if self._delimiter == ";" else ""
            return readings.get("".join(marks) or usual, math.inf)
        if readings:
            return next(iter(readings.values()))
        try:
            return float(cell)
        except ValueError:
            return math.nan if cell.lower() in NOT_AVAILABLE else float(TRUTH.get(cell.lower(), math.inf))


def label_in(cell: str, *, is_id: bool = False) -> str | None:
    """Returns what the cell would be called had it been sent as a number or a flag, or None if it is plainly text."""
    if whole := _WHOLE.fullmatch(cell):
        return whole[1]
    if is_id:
        return None
    if cell.lower() in ("true", "false"):
        return cell.lower()
    return cell.replace(",", ".") if _FRACTION.fullmatch(cell) else None


def _readings(cell: str) -> dict[str, float]:
    """Returns the cell's value under each decimal mark that fits it."""
    cell = _CURRENCY.sub(r"\1", cell, count=1)
    return {
        mark: float(cell.translate(_SPACED).replace(between, "").replace(mark, "."))
        for mark, between in (".,", ",.")
        if _NUMBER[mark].fullmatch(cell)
    }


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """Returns the marks that some cell allows no doubt about."""
    return {mark for cell in set(cells) if len(readings := _readings(cell)) == 1 for mark in readings}
