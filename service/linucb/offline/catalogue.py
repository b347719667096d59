"""Reads a catalogue file, which has a row for each arm, as the records that the arms topic takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from linucb.bandit.features.arm_encoder import ArmEncoder
from linucb.errors import Failure, Misuse, Refusal, quoted
from linucb.events import PLACEMENT, Arm
from linucb.limits import MAX_ARM_FEATURES, MAX_COUNT
from linucb.offline.tables.cells import Cells, is_missing
from linucb.offline.tables.chunk import Chunk, folded, heads_of
from linucb.offline.tables.reader import NoHeader, read_chunks
from linucb.offline.tables.spelling import TRUTH
from linucb.settings.features import label_of
from linucb.settings.rules import Rules
from linucb.times import MILLISECONDS_FROM

_FAULTS_SHOWN = 20
_STATUSES = ("active", "paused", "retired", "unlisted")
_FIELDS = ("status", "features", *PLACEMENT)
_CLEARED = "none"


@dataclass
class CatalogueFile:
    arms: list[Arm] = field(default_factory=list)  # each once, as its last row has it
    unlisted: list[Arm] = field(default_factory=list)  # only ever candidates, as `arms list --all` prints them
    without_status: set[str] = field(default_factory=set)  # these are active in `arms`
    used: list[str] = field(default_factory=list)  # columns, as the file spells them
    ignored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # sentences for the user

    @property
    def features(self) -> dict[str, list[float] | dict[str, Any]]:
        return {str(arm.arm): arm.features for arm in (*self.arms, *self.unlisted) if arm.features is not None}


def read_catalogue(
    path: Path, rules: Rules, id_column: str = "arm", feature_columns: Sequence[str] = (), *, every_column: bool = False
) -> CatalogueFile:
    """Raises Misuse, with the line of each bad row, unless the whole file is good.

    Features come from the columns of `arm_features.named`, from `feature_columns`, or from a column `features`. If
    there are none of those, `every_column` makes features of all other columns, with text one-hot encoded.
    """
    if feature_columns and rules.arm_features.named:
        raise Misuse("--feature makes a list of features, but the settings name theirs under [arm_features.named]")
    try:
        chunks = list(read_chunks(path, [id_column, "arm"], pads=True))
    except NoHeader as error:
        raise Misuse(f"{error}. Add a header, or name the ids' column with --id-column") from None
    except Failure as error:
        raise Misuse(str(error)) from None
    reading = _Reading(rules, chunks, id_column, feature_columns, every_column=every_column)
    rows = [row for chunk in chunks for row in reading.rows(chunk)]
    if faults := [message for chunk in chunks for message in chunk.messages()]:
        raise Misuse("\n".join([*faults[:_FAULTS_SHOWN], f"nothing was taken; {len(faults):,} in all must be mended"]))
    if not rows:
        raise Misuse(f"{path} holds no arms")
    return reading.summary(rows)


class _Reading:
    """Decides what each of the file's columns is for, and converts its rows."""

    def __init__(
        self, rules: Rules, chunks: list[Chunk], id_column: str, feature_columns: Sequence[str], *, every_column: bool
    ) -> None:
        self._encoder = ArmEncoder(layout := rules.arm_features.layout, rules.features.width)
        self._named = layout.plain if layout else {}
        # Pandas writes its index as a column without a name.
        self._names = list(dict.fromkeys(name for chunk in chunks for name in chunk.columns if name))
        self._chunks = chunks
        self._id = "arm" if self._has("arm") and not self._has(id_column) else id_column
        if absent := [name for name in (self._id, *feature_columns) if self._names and not self._has(name)]:
            remedy = "; name the ids' column with --id-column" if absent[0] == self._id else ""
            raise Misuse(f"{chunks[0].path} has no column {absent[0]!r}{remedy}. It has {quoted(self._names)}")
        self._listed = list(feature_columns)
        self._takes_all = every_column and not (self._named or self._listed or self._has("features"))
        if self._takes_all:
            self._listed = [name for name in self._names if folded(name) not in heads_of([self._id, *_FIELDS])]
        self._labels = {name: labels for name in self._listed if self._takes_all and (labels := self._labels_of(name))}

    def rows(self, chunk: Chunk) -> list[tuple[Arm, str | None]]:
        """Returns each row's record and the status that the file gives it. Bad rows join the chunk's faults."""
        ids, statuses = chunk.cells_or_empty(self._id).ids(), _statuses(chunk.cells_or_empty("status"))
        columns = {"features": self._features(chunk)} | {f: _placement(chunk.cells_or_empty(f)) for f in PLACEMENT}
        rows = []
        for row, (arm, status) in enumerate(zip(ids, statuses, strict=True)):
            fields = {"arm": arm, "status": status if status in ("paused", "retired") else "active"}
            given = {name: values[row] for name, values in columns.items() if values[row] is not msgspec.UNSET}
            try:
                rows.append((self._checked(fields | given), status))
            except Refusal as refusal:
                chunk.refuse(row, refusal.message)
        return rows

    def summary(self, rows: list[tuple[Arm, str | None]]) -> CatalogueFile:
        last = {str(arm.arm): (arm, status) for arm, status in rows}
        fields = [name for name in _FIELDS if name != "features" or not self._listed]
        heads = heads_of([self._id, *fields, *self._listed, *self._named])
        file = CatalogueFile(
            [arm for arm, status in last.values() if status != "unlisted"],
            [arm for arm, status in last.values() if status == "unlisted"],
            {name for name, (_, status) in last.items() if status is None},
            [name for name in self._names if folded(name) in heads],
            [name for name in self._names if folded(name) not in heads],
        )
        if file.ignored:
            file.notes.append(f"used the columns {', '.join(file.used)}, and ignored {', '.join(file.ignored)}")
        if not self._has("features") and (absent := [name for name in self._named if not self._has(name)]):
            file.notes.append(f"the file has no column for these of arm_features.named: {', '.join(absent)}")
        if repeats := len(rows) - len(last):
            file.notes.append(f"{repeats:,} rows repeat an arm, whose last row counts")
        return file

    def _has(self, path: str) -> bool:
        return any(chunk.get(path) is not None for chunk in self._chunks)

    def _checked(self, fields: dict[str, Any]) -> Arm:
        if isinstance(features := fields["features"], list):
            try:
                features = msgspec.convert(features, list[float], strict=False)
            except msgspec.ValidationError:
                raise Refusal("invalid_field", f"features is {quoted(features)}; expected a list of numbers") from None
        if features:
            self._encoder.checked(fields["arm"], features)
        return Arm(**fields | {"features": features})

    def _features(self, chunk: Chunk) -> list[Any]:
        if self._listed:
            numbers = [self._numbers(chunk.cells_or_empty(name)) for name in self._listed]
            return list(np.column_stack(numbers).tolist())
        features = chunk.cells_or_empty("features").nested()
        for name, feature in self._named.items():
            for row, value in enumerate(chunk.cells_or_empty(name).as_sent(feature)):
                if not is_missing(value) and not isinstance(features[row], list):
                    features[row] = {**(features[row] or {}), name: value}
        return features

    def _numbers(self, cells: Cells) -> np.ndarray:
        if labels := self._labels.get(cells.name):
            return np.eye(len(labels))[[labels.index(label_of(value) or "") for value in cells.values]]
        numbers = cells.numbers()
        if not self._takes_all:
            cells.refuse(np.isnan(numbers), "a number")
        return np.nan_to_num(numbers)

    def _labels_of(self, name: str) -> list[str]:
        """Returns a column's distinct values if most of its cells are not numbers."""
        columns, faults = [chunk.cells_or_empty(name) for chunk in self._chunks], []
        for cells in columns:
            cells._replace(note_fault=lambda row, _: faults.append(row)).numbers()
        values = [value for cells in columns for value in cells.values if value is not None]
        flags = sum(str(value).lower() in TRUTH for value in values)  # beside other words, f and n are words too
        if not faults or 2 * (len(faults) + flags) <= len(values):
            return []
        labels = sorted({label_of(value) or "" for cells in columns for value in cells.values})
        if len(labels) > MAX_ARM_FEATURES:
            remedy = "declare the columns to use under [arm_features.named]"
            raise Misuse(f"column {quoted(name)} has {len(labels):,} categories, over {MAX_ARM_FEATURES}; {remedy}")
        return labels


def _statuses(cells: Cells) -> list[str | None]:
    statuses = [None if value in (None, "") else str(value).strip().lower() for value in cells.values]
    cells.refuse([status not in (None, *_STATUSES) for status in statuses], "active, paused or retired")
    return statuses


def _placement(cells: Cells) -> list[Any]:
    """Returns times or pins. An empty cell leaves the arm's as it is, and the word "none" clears it."""
    is_cleared = [str(value).lower() == _CLEARED and value is not None for value in cells.values]
    cells = cells._replace(values=[None if cleared else v for v, cleared in zip(cells.values, is_cleared, strict=True)])
    if cells.name == "pin":
        numbers = cells.numbers()
        cells.refuse(~np.isnan(numbers) & ~np.isin(numbers, range(1, MAX_COUNT + 1)), f"a slot from 1 to {MAX_COUNT}")
    else:
        numbers = cells.times_ms()
        cells.refuse(
            numbers < MILLISECONDS_FROM, "a time like 2025-01-31T09:30:00Z, which a day's serial number is not"
        )
    given = [msgspec.UNSET if np.isnan(number) else round(number) for number in numbers.tolist()]
    return [None if cleared else value for value, cleared in zip(given, is_cleared, strict=True)]
