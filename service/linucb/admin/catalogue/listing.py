"""Lists the catalogue, as lines for people and as JSON that `linucb arms import` reads back."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from linucb.admin.arms import entry_of
from linucb.bandit.model.arms import Arms, Status, is_listed
from linucb.core.model.summary import standings
from linucb.events import Arm

_LONGEST_LIST_SHOWN = 8


class Listing:
    """The arms in the order of their ids. `everything` adds retired ones and those that were only ever candidates."""

    def __init__(self, table: Arms, time_ms: int, everything: bool) -> None:
        listed, words = is_listed(table.status), standings(table, time_ms)
        rows = [row for _, row in sorted(table.index.items()) if everything or listed[row]]
        self.entries = [_as_json(entry_of(table, row), Status(table.status[row])) for row in rows]
        self._standings = [words[row] for row in rows]
        self._counts = Counter(words[row] for row in rows if listed[row])

    def lines(self) -> Iterator[str]:
        yield from map(_line, self.entries, self._standings)
        live = Counter({word: count for word, count in self._counts.items() if word != "ended"})
        kinds = f" ({counted(live)})" if live else ""
        yield f"{live.total():,} live{kinds}, {self._counts['ended']:,} ended"


def counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {word}" for word, count in sorted(counts.items()))


def _as_json(entry: Arm, status: Status) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(entry) | {"status": status.word}
    for name in fields.keys() & {"starts_at", "ends_at"}:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=fields[name])
        fields[name] = moment.isoformat(timespec="milliseconds").replace(".000", "").replace("+00:00", "Z")
    return fields


def _line(entry: dict[str, Any], standing: str) -> str:
    labels = {"pin": "pinned to slot", "starts_at": "from", "ends_at": "until"}
    parts = [f"{label} {entry[name]}" for name, label in labels.items() if name in entry]
    if isinstance(features := entry.get("features"), dict):
        parts += [f"{name}={_brief(value)}" for name, value in features.items()]
    elif features:
        parts.append(str(features))
    return "  ".join([f"{standing:<9} {entry['arm']}", *parts])


def _brief(value: object) -> object:
    return f"({len(value):,} values)" if isinstance(value, list) and len(value) > _LONGEST_LIST_SHOWN else value
