"""Finds the columns of a log in a table's chunks, and turns each chunk into a batch of impressions."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from linucb.bandit.arrays import Floats, Ints, Strings, strings
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.requests import Requests, encode_requests
from linucb.errors import Failure, Refusal, quoted
from linucb.ids import as_id
from linucb.limits import MAX_CANDIDATES, MAX_COUNT
from linucb.offline.logs.batch import LogBatch
from linucb.offline.logs.encoded import EXPORT_VERSION, Encoded, column_names, exported_under
from linucb.offline.tables.cells import Cells
from linucb.offline.tables.chunk import Chunk
from linucb.offline.tables.delimited import EXPORT_MARK
from linucb.settings.layout import Layout
from linucb.settings.rules import Fields, Rules
from linucb.times import MILLISECONDS_FROM

_MAPPED = ("event_id", "arm", "reward", "probability", "position", "time", "features", "candidates", "exclude", "where")
_UNMAPPED = (
    *(EXPORT_MARK, "linucb_layout", "time_ms", "group", "eligible"),
    *("encoded_features", "candidate_features", "arm_features"),
)
_SEPARATOR = re.compile("[,;|]")
_SERIAL_DAYS = (36_526, 73_051)  # the years 2000 to 2099, as a spreadsheet counts days


class Parser:
    """Reads one log, and adds each chunk's bad rows to that chunk's faults."""

    _chunk: Chunk
    _fields: Fields

    def __init__(self, rules: Rules) -> None:
        self.notes: Counter[str] = Counter()
        self._rules, layout = rules, rules.features
        self._encoder, self._as_encoded = Encoder(layout), Encoded(layout, layout)
        self._by_fingerprint: dict[str, Encoded] = {}
        self._earliest_seconds = np.inf
        self._seen: set[str] = set()  # the fields that some chunk has had
        self._awaited: dict[str, Failure] = {}  # by field: what is wrong if no chunk ever has it
        self.wanted = [
            *(*_MAPPED, *_UNMAPPED, *(getattr(rules.fields, name) for name in _MAPPED)),
            *(*layout.named, *column_names(layout), *column_names(layout.unreduced), f"x{layout.dimension}"),
        ]

    def batch(self, chunk: Chunk) -> LogBatch:
        self._chunk, self._fields = chunk, fields_for(chunk, self._rules)
        encoded = self._exported_features()
        arms, rewards, groups = self._arms(), self._rewards(), self._groups()
        requests, raw = self._requests(arms, groups, encoded)
        ids, lines = self._cells("event_id"), np.array(chunk.lines)
        batch = LogBatch(
            lines + chunk.lines_before,
            requests.X,
            raw,
            strings(arms),
            rewards,
            self._probabilities(),
            self._slots(),
            self._seconds(),
            strings(ids.ids()) if ids else None,
            requests.candidates,
            requests.candidate_features,
            requests.exclude,
            self._arm_features(),
            groups,
            self._eligible(),
            self._filters(is_export=encoded is not None),
        )
        usable = (rewards >= 0) & ~np.isin(lines, list(chunk.faults))
        return batch if usable.all() else batch.take(usable.nonzero()[0])

    def check_columns_were_seen(self) -> None:
        """In JSON a key may be on few rows, such as `reward` on clicks, so only the end shows that none has it."""
        for name, failure in self._awaited.items():
            if name not in self._seen:
                raise failure

    def _cells(self, name: str) -> Cells | None:
        """Returns the column that `[fields]` names, or else the one with the field's own name, as in an export."""
        path = getattr(self._fields, name) if name in _MAPPED else name
        if cells := self._chunk.cells(path) or self._chunk.cells(name):
            self._seen.add(name)
            return cells
        if name in self._seen and self._is_sparse(path):
            return self._chunk.cells_or_empty(path)
        if name in ("probability", "position") and path != name:
            raise self._lacking(f"column {path!r}", f"correct fields.{name}")
        return None

    def _is_sparse(self, path: str) -> bool:
        """Returns whether other chunks may have a path that this one lacks."""
        return self._chunk.is_json or ("." in path and self._chunk.get(path.partition(".")[0]) is not None)

    def _lacking(self, what: str, remedy: str) -> Failure:
        return Failure(f"{self._chunk.path} has no {what}; {remedy}. It has {quoted(list(self._chunk.names))}")

    def _unmapped(self, name: str) -> Failure:
        return self._lacking(f"column {getattr(self._fields, name)!r}", f"name it in fields.{name}")

    def _arms(self) -> list[str]:
        if not (cells := self._cells("arm")):
            raise self._unmapped("arm")
        if len(cells.values) == 1 and type(cells.values[0]) is dict:
            remedy = 'save an object for each row, as pandas does with orient="records"'
            raise Failure(f"{self._chunk.path} seems to hold a whole column under each key; {remedy}")
        return cells.ids()

    def _rewards(self) -> Floats:
        rules, path = self._rules.rewards, self._fields.reward
        if not (cells := self._cells("reward")):
            failure = self._awaited.setdefault("reward", self._unmapped("reward"))
            if not self._is_sparse(path):
                raise failure
            cells = self._chunk.cells_or_empty(path)
        rewards = cells.numbers()
        cells.refuse(
            (rewards > rules.max) | ((rewards < 0) & (rewards != -1)), f"-1, or 0 to rewards.max ({rules.max:g})"
        )
        silent, is_ignored = np.isnan(rewards), rules.silence == "ignore"
        self.notes["rows with a reward of -1 (never shown) were left out"] += int((rewards == -1).sum())
        fate = "were left out" if is_ignored else "count as no click"
        self.notes[f"rows without a reward {fate}"] += int(silent.sum())
        return np.where(silent, -1 if is_ignored else 0, rewards)

    def _probabilities(self) -> Floats | None:
        if (cells := self._cells("probability")) is None:
            return None
        propensities = cells.numbers()
        cells.refuse(~((propensities > 0) & (propensities <= 1)), "a chance above 0 and at most 1")
        return propensities

    def _slots(self) -> Ints | None:
        if (cells := self._cells("position")) is None:
            return None
        first = self._fields.first_position
        slots = cells.numbers() - first
        valid = (slots >= 0) & (slots < MAX_COUNT) & (slots == slots.round())
        cells.refuse(~valid, f"a whole number from fields.first_position ({first}) to {first + MAX_COUNT - 1}")
        return np.where(valid, slots, 0).astype(np.int64)

    def _seconds(self) -> Floats | None:
        if (cells := self._cells("time") or self._cells("time_ms")) is None:
            return None
        times_ms = cells.times_ms()
        cells.refuse(np.isnan(times_ms), "a time like 2025-01-31T09:30:00Z")
        if not cells.name.lower().endswith("_ms"):
            self._check_small_times(cells.name, times_ms / 1000)
        return times_ms / 1000

    def _check_small_times(self, name: str, seconds: Floats) -> None:
        """Small numbers are seconds since the log began, unless they begin where a spreadsheet's dates lie."""
        self._earliest_seconds = earliest = np.fmin.reduce(seconds, initial=self._earliest_seconds)
        if _SERIAL_DAYS[0] <= earliest < _SERIAL_DAYS[1]:
            raise Failure(
                f"{self._chunk.path}: column {name} starts at {earliest:g}, like a spreadsheet's serial number of a"
                " day. Format it as 2025-01-31 09:30:00 or, if it does count seconds, start it at 0"
            )
        early = int((seconds < MILLISECONDS_FROM / 1000).sum())
        self.notes[f"values of {name} lie before 1974; small numbers are read as seconds"] += early

    def _groups(self) -> Strings | None:
        return strings(cells.values) if (cells := self._cells("group")) else None

    def _eligible(self) -> Ints | None:
        """Only an export has this column. In another log, the word may mean anything."""
        if not (self._cells(EXPORT_MARK) and (cells := self._cells("eligible"))):
            return None
        return np.nan_to_num(cells.numbers(), nan=-1).clip(-1, 2**31).astype(np.int64)

    def _filters(self, *, is_export: bool) -> dict[int, dict[str, Any]]:
        """As in a context, `where` is read only if arms have named features."""
        if not (is_export or self._rules.arm_features.named) or not (cells := self._cells("where")):
            return {}
        if not any(cells.values):
            return {}
        filters = cells.nested()
        cells.refuse([isinstance(each, list) and bool(each) for each in filters], "an object of categories")
        return {row: each for row, each in enumerate(filters) if each}

    def _arm_features(self) -> dict[str, Sequence[float]]:
        pools = {id(pool): pool for pool in self._chunk.get("arm_features") or () if type(pool) is dict}
        return {arm: _numbers_of(arm, given) for pool in pools.values() for arm, given in pool.items()}

    def _exported_features(self) -> Encoded | None:
        """An export holds features that are encoded already, and names their layout by its fingerprint."""
        chunk, layout = self._chunk, self._rules.features
        if (versions := self._cells(EXPORT_MARK)) and (versions.numbers() > EXPORT_VERSION).any():
            raise Failure(f"{chunk.path} was exported in a newer format; upgrade linucb-service")
        fingerprints = {each for each in chunk.get("linucb_layout") or () if type(each) is str}
        if not fingerprints:
            return None
        if (fingerprint := fingerprints.pop()) not in self._by_fingerprint:
            source = exported_under(layout, fingerprint, lambda name: chunk.name_of(name) is not None)
            if not source and not (layout.named or layout.reduction) and chunk.get("encoded_features") is not None:
                source = layout  # a list of encoded features is as good as any list of that length
            if source:
                self._by_fingerprint[fingerprint] = Encoded(layout, source)
        if fingerprints or fingerprint not in self._by_fingerprint:
            remedy = "use the [features] of the service that it came from, with any that were added, or a reduction"
            raise Failure(f"{chunk.path} was exported under other features than the settings have; {remedy}")
        return self._by_fingerprint[fingerprint]

    def _requests(
        self, arms: list[str], groups: Strings | None, exported: Encoded | None
    ) -> tuple[Requests, Strings | None]:
        features, encoder = self._features(exported)
        unused = np.zeros(0, np.uint64), np.zeros(0, np.int64)
        lists = self._arm_lists("candidates"), self._arm_lists("exclude")
        requests, findings = encode_requests(encoder, features, *unused, *lists)
        for row, refusal in findings.refusals.items():
            self._chunk.refuse(row, refusal.message)
        for (name, anomaly), count in findings.anomalies.items():
            self.notes[f"values of {name} were {'unlisted' if anomaly == 'other' else anomaly}"] += count
        X = requests.X.copy()
        own = {**requests.candidate_features, **self._candidate_features(requests, exported or self._as_encoded)}
        for row, candidates in requests.candidates.items():
            if arms[row] in candidates:
                if row in own:
                    X[row] = own[row][candidates.index(arms[row])]
            elif groups is None or groups[row] != "holdout":  # a baseline need not be among the candidates
                self._chunk.refuse(row, f"the arm {quoted(arms[row])} is not in column candidates")
        raw = strings(list(features)) if encoder is self._encoder else None
        return Requests(X, *unused, requests.candidates, own, requests.exclude), raw

    def _arm_lists(self, name: str) -> dict[int, list[Any]]:
        if (cells := self._cells(name)) is None:
            return {}
        lists = {}
        for row, items in cells.lists().items():
            try:
                if items or name == "candidates":
                    lists[row] = _as_arms(items, f"an arm in column {cells.name}")
            except Refusal as refusal:
                self._chunk.refuse(row, refusal.message)
        return lists

    def _candidate_features(self, requests: Requests, encode: Encoded) -> dict[int, Floats]:
        if (cells := self._cells("candidate_features")) is None:
            return {}
        own, bad = {}, np.zeros(len(cells.values), bool)
        for row, vectors in cells.lists().items():
            own[row], findings = encode(vectors)
            bad[row] = bool(findings.refusals) or len(vectors) != len(requests.candidates.get(row, ()))
        cells.refuse(bad, f"a list of {len(encode.names)} numbers for each candidate")
        return {row: X for row, X in own.items() if not bad[row]}

    def _features(self, exported: Encoded | None) -> tuple[Sequence[Any] | Floats, Encoder]:
        """Returns the rows' features, and what encodes them."""
        layout, chunk, encoded = self._rules.features, self._chunk, exported or self._as_encoded
        if exported and exported.added:
            self.notes[f"rows are older than {', '.join(exported.added)}, which they count as 0"] += len(chunk.lines)
        if cells := chunk.cells("encoded_features") or (exported and chunk.cells("features")):
            return cells.nested(), encoded  # as the first version of the export has them
        if exported:
            return self._matrix(exported.names), exported
        if cells := self._cells("features"):
            self._seen.add("named")
            return self._as_declared(cells.nested()), self._encoder
        if not layout.named and chunk.get("x0") is not None:
            if chunk.get(f"x{layout.dimension}") is not None:
                raise Failure(f"{chunk.path} has x{layout.dimension}, but features.dimension is {layout.dimension}")
            return self._matrix(layout.raw_columns), self._encoder
        if chunk.get(encoded.names[0]) is not None:
            return self._matrix(encoded.names), encoded
        if layout.named:
            return self._named(layout), self._encoder
        remedy = "name them in fields.features, or declare their columns under [features.named]"
        raise self._lacking(f"column {self._fields.features!r} and no x0, x1, ...", remedy)

    def _as_declared(self, features: list[Any]) -> list[Any]:
        if self._rules.features.named:
            return [each or {} for each in features]
        if type(features[0]) is dict and all(type(each) is dict for each in features):
            remedy = "declare those to learn from under [features.named]"
            raise Failure(f"{self._chunk.path} has named features, such as {quoted(features[0])}; {remedy}")
        return features

    def _matrix(self, names: list[str]) -> Floats:
        X = np.empty((len(self._chunk.lines), len(names)))
        for column, name in enumerate(names):
            if (cells := self._chunk.cells(name)) is None:
                raise self._lacking(f"column {name!r}", "check the settings under [features]")
            X[:, column] = cells.numbers()
            cells.refuse(np.isnan(X[:, column]), "a number")
        return X

    def _named(self, layout: Layout) -> list[dict[str, Any]]:
        columns = {}
        for name, feature in layout.plain.items():
            if (cells := self._chunk.cells(name)) is None:
                failure = self._lacking(f"column {name!r}", "check the names under [features.named]")
                if not self._is_sparse(name):
                    raise failure
                self._awaited.setdefault("named", failure)
                continue
            self._seen.add("named")
            columns[name] = cells.as_sent(feature)
            if feature.type == "categories" and cells.spelling:
                joined = sum(type(each) is str and bool(_SEPARATOR.search(each)) for each in columns[name])
                self.notes[f"cells of {name} hold , ; or | and count as one category; write lists as JSON"] += joined
        if not columns:
            return [{} for _ in self._chunk.lines]
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def fields_for(chunk: Chunk, rules: Rules) -> Fields:
    """An export has its own names, whatever the application calls its fields."""
    return Fields() if EXPORT_MARK in chunk.columns else rules.fields


def _as_arms(items: list[Any], field: str) -> list[Any]:
    """Returns ids and candidates with their ids as text. Raises Refusal."""
    if len(items) > MAX_CANDIDATES:
        raise Refusal("too_large", f"a list has {len(items):,} arms; the limit is {MAX_CANDIDATES:,}")
    if set(map(type, items)) <= {str, int}:
        return items
    return [
        item | {"arm": as_id(item.get("arm"), field)} if type(item) is dict else as_id(item, field) for item in items
    ]


def _numbers_of(arm: str, given: Any) -> list[float]:
    """Converts an arm's features to numbers. The limits are applied when a model takes them."""
    with suppress(TypeError, ValueError):
        if vector := [float(value) for value in given]:
            return vector
    raise Failure(f"the features of arm {quoted(arm)} are {quoted(given)}; expected a list of numbers")
