"""Reads a log as batches of impressions, which the service's own feature code checks and encodes.

Only one batch is in memory. A bad row stops the reading unless `skip_bad` is set, and every row that is left
out is counted on standard error.
"""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from linucb.bandit.arrays import Floats, Ints, Mask, Strings, strings
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.requests import Requests, encode_requests
from linucb.errors import Failure, quoted
from linucb.limits import MAX_CANDIDATES, MAX_COUNT, MAX_ID_LENGTH
from linucb.offline.logs.cells import Cells, as_arm_features, as_id
from linucb.offline.logs.tables import Chunk, read_chunks, unpacked
from linucb.settings.features import Cross
from linucb.settings.layout import Layout
from linucb.settings.rules import Rules

EXPORT_VERSION = 1
_FAULTS_SHOWN = 10
_MAPPED = ("event_id", "arm", "reward", "probability", "position", "time", "features", "candidates", "exclude")
_UNMAPPED = ("linucb_layout", "time_ms", "encoded_features", "candidate_features", "arm_features")


@dataclass(frozen=True)
class LogBatch:
    """Impressions in the log's order, as one array for each column. A column that the log lacks is None.

    The mappings are keyed by row, as in `Requests`, except `arm_features`, which is keyed by arm.
    """

    lines: Ints
    X: Floats  # the features with which the logged arm was shown
    raw: Strings | None  # the features before encoding; None where the log holds only the encoded ones
    arms: Strings
    rewards: Floats  # never -1: those rows are left out
    probabilities: Floats | None
    slots: Ints | None  # from 0
    seconds: Floats | None  # Unix time
    event_ids: Strings | None
    candidates: Mapping[int, list[str]] = field(default_factory=dict)
    candidate_features: Mapping[int, Floats] = field(default_factory=dict)
    exclude: Mapping[int, list[str]] = field(default_factory=dict)
    arm_features: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.arms)

    def take(self, rows: Ints) -> "LogBatch":
        parts = dict(vars(self))
        for name, part in parts.items():
            if isinstance(part, np.ndarray):
                parts[name] = part[rows]
            elif part and name != "arm_features":
                parts[name] = {new: part[old] for new, old in enumerate(rows.tolist()) if old in part}
        return LogBatch(**parts)

    def __add__(self, later: "LogBatch") -> "LogBatch":
        parts: dict[str, Any] = {"arm_features": {**self.arm_features, **later.arm_features}}
        for name in vars(self).keys() - parts.keys():
            one, other = getattr(self, name), getattr(later, name)
            if isinstance(one, dict):
                parts[name] = one | {row + len(self): value for row, value in other.items()}
            else:
                parts[name] = None if one is None or other is None else np.concatenate([one, other])
        return LogBatch(**parts)


def read_log(path: Path, rules: Rules, *, skip_bad: bool = False, title: str = "Reading") -> Iterator[LogBatch]:
    """Yields non-empty batches, or raises Failure if the log has none. `title` labels the progress bar."""
    notes: Counter[str] = Counter()
    layout, paths = rules.features, [getattr(rules.fields, name) for name in _MAPPED]
    wanted = [*_MAPPED, *_UNMAPPED, *paths, *layout.named, *layout.columns, *_numbered(layout.dimension + 1)]
    bad = good = 0
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=None)
        for chunk in read_chunks(path, _keys(rules), wanted):
            if good and chunk.get(rules.fields.reward) is None:  # in JSON Lines, only clicks may have the key
                chunk.columns.setdefault("reward", [None] * len(chunk.lines))
            batch = _ChunkParser(path, chunk, rules, notes).batch() if chunk.lines else None
            shown = [f"{path}, line {n}: {cause}" for n, cause in sorted(chunk.faults)[: max(_FAULTS_SHOWN - bad, 0)]]
            if shown and not skip_bad:
                raise Failure("\n".join([*shown, "Mend the log, or leave such rows out with --skip-bad-rows."]))
            sys.stderr.writelines(f"warning: {message}\n" for message in shown)
            bad += len(chunk.faults)
            if batch:
                good += len(batch)
                yield batch
            if chunk.done is not None:
                progress.update(task, total=1, completed=chunk.done)
    notes["bad rows were left out"] = bad
    for note, count in (+notes).items():
        print(f"note: {count:,} {note}", file=sys.stderr)
    if not good:
        raise Failure(f"{path} holds no impressions")


def arms_in(path: Path, rules: Rules) -> list[str]:
    """Returns the arms of the settings and of the log, from a quick pass that leaves bad rows to `read_log`."""
    arms = set(rules.arms)
    for chunk in read_chunks(path, _keys(rules), [rules.fields.arm, "arm"]):
        arms.update(Cells("arm", chunk.get(rules.fields.arm) or chunk.get("arm") or (), {}).ids())
    return sorted(arm for arm in arms if 0 < len(arm) <= MAX_ID_LENGTH)


def _keys(rules: Rules) -> list[str]:
    return [rules.fields.arm, rules.fields.reward, "arm", "reward"]


def _numbered(count: int) -> list[str]:
    return [f"x{column}" for column in range(count)]


class _ChunkParser:
    """Turns one chunk into a batch, and adds its bad rows to the chunk's faults."""

    def __init__(self, path: Path, chunk: Chunk, rules: Rules, notes: Counter[str]) -> None:
        self._path, self._chunk, self._rules, self._notes = path, chunk, rules, notes
        self._faults: dict[int, str] = {}
        # An export holds features that are encoded already, and names their layout by its fingerprint.
        first, *others = {str(each or rules.features.fingerprint) for each in chunk.get("linucb_layout") or [None]}
        if others or not (layout := rules.features.after(first)):
            remedy = "use the [features] of the service that it came from, or a reduction of them"
            raise Failure(f"{path} was exported under other features than the settings have; {remedy}")
        self._encoded_layout = layout

    def batch(self) -> LogBatch:
        if (versions := self._cells("linucb_log")) and (versions.numbers() > EXPORT_VERSION).any():
            raise Failure(f"{self._path} was exported in a newer format; upgrade linucb-service")
        arms, rewards = self._required("arm").ids(), self._rewards()
        requests, raw = self._requests(arms)
        times, ids = self._cells("time") or self._cells("time_ms"), self._cells("event_id")
        pools = {id(pool): pool for pool in self._chunk.get("arm_features") or () if type(pool) is dict}
        batch = LogBatch(
            np.array(self._chunk.lines),
            requests.X,
            raw,
            strings(arms),
            rewards,
            self._probabilities(),
            self._slots(),
            times.seconds() if times else None,
            strings(ids.ids()) if ids else None,
            requests.candidates,
            requests.candidate_features,
            requests.exclude,
            {arm: as_arm_features(arm, given) for pool in pools.values() for arm, given in pool.items()},
        )
        usable: Mask = rewards >= 0
        usable[list(self._faults)] = False
        self._chunk.faults += [(self._chunk.lines[row], cause) for row, cause in self._faults.items()]
        return batch if usable.all() else batch.take(usable.nonzero()[0])

    def _cells(self, name: str) -> Cells | None:
        """Returns the column that `[fields]` names, or else the one with the field's own name, as in an export."""
        path = getattr(self._rules.fields, name) if name in _MAPPED else name
        for each in (path, name):
            if (values := self._chunk.get(each)) is not None:
                return Cells(each, values, self._faults)
        if name in ("probability", "position") and path != name:
            raise self._lacking(f"column {path!r}", f"correct fields.{name}")
        return None

    def _required(self, name: str) -> Cells:
        if (cells := self._cells(name)) is None:
            raise self._lacking(f"column {getattr(self._rules.fields, name)!r}", f"name it in fields.{name}")
        return cells

    def _lacking(self, what: str, remedy: str) -> Failure:
        names = list(self._chunk.header or self._chunk.columns)
        return Failure(f"{self._path} has no {what}; {remedy}. It has {quoted(names)}")

    def _rewards(self) -> Floats:
        cells, rules = self._required("reward"), self._rules.rewards
        rewards = cells.numbers()
        cells.refuse(
            (rewards > rules.max) | ((rewards < 0) & (rewards != -1)), f"-1, or 0 to rewards.max ({rules.max:g})"
        )
        silent, is_ignored = np.isnan(rewards), rules.silence == "ignore"
        self._notes["rows with a reward of -1 (never shown) were left out"] += int((rewards == -1).sum())
        fate = "were left out" if is_ignored else "count as no click"
        self._notes[f"rows without a reward {fate}"] += int(silent.sum())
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
        first = self._rules.fields.first_position
        slots = cells.numbers() - first
        valid = (slots >= 0) & (slots < MAX_COUNT) & (slots == slots.round())
        cells.refuse(~valid, f"a whole number from fields.first_position ({first}) to {first + MAX_COUNT - 1}")
        return np.where(valid, slots, 0).astype(np.int64)

    def _requests(self, arms: list[str]) -> tuple[Requests, Strings | None]:
        features, layout = self._features()
        unused = np.zeros(0, np.uint64), np.zeros(0, np.int64)
        lists = self._arm_lists("candidates"), self._arm_lists("exclude")
        requests, findings = encode_requests(Encoder(layout), features, *unused, *lists)
        for row, refusal in findings.refusals.items():
            self._faults.setdefault(row, refusal.message)
        for (name, anomaly), count in findings.anomalies.items():
            self._notes[f"values of {name} were {'unlisted' if anomaly == 'other' else anomaly}"] += count
        X, own = requests.X.copy(), {**requests.candidate_features, **self._candidate_features(requests)}
        for row, candidates in requests.candidates.items():
            if arms[row] not in candidates:
                self._faults.setdefault(row, f"the arm {quoted(arms[row])} is not in column candidates")
            elif row in own:
                X[row] = own[row][candidates.index(arms[row])]
        raw = None if layout is self._encoded_layout else strings(list(features))
        return Requests(X, *unused, requests.candidates, own, requests.exclude), raw

    def _arm_lists(self, name: str) -> dict[int, list[Any]]:
        if (cells := self._cells(name)) is None:
            return {}
        lists = cells.lists()
        bad = [not _are_arms(lists.get(row, [])) for row in range(len(cells.values))]
        cells.refuse(bad, f"a list of at most {MAX_CANDIDATES:,} arms")
        return {row: arms for row, arms in lists.items() if not bad[row] and (arms or name == "candidates")}

    def _candidate_features(self, requests: Requests) -> dict[int, Floats]:
        if (cells := self._cells("candidate_features")) is None:
            return {}
        own, bad, encode = {}, np.zeros(len(cells.values), bool), Encoder(self._encoded_layout)
        for row, vectors in cells.lists().items():
            own[row], findings = encode(vectors)
            bad[row] = bool(findings.refusals) or len(vectors) != len(requests.candidates.get(row, ()))
        cells.refuse(bad, f"a list of {self._encoded_layout.dimension} numbers for each candidate")
        return {row: X for row, X in own.items() if not bad[row]}

    def _features(self) -> tuple[Sequence[Any] | Floats, Layout]:
        """Returns the rows' features, and the layout that encodes them."""
        layout, chunk = self._rules.features, self._chunk
        for name, encoder in (("encoded_features", self._encoded_layout), ("features", layout)):
            if cells := self._cells(name):
                return list(map(unpacked, cells.values)), encoder
        if not layout.named and chunk.get("x0") is not None:
            if chunk.get(f"x{layout.dimension}") is not None:
                raise Failure(f"{self._path} has x{layout.dimension}, but features.dimension is {layout.dimension}")
            return self._matrix(_numbered(layout.dimension)), layout
        if chunk.get(layout.columns[0]) is not None:
            return self._matrix(layout.columns), self._encoded_layout
        if layout.named:
            return self._named(), layout
        remedy = "name them in fields.features, or declare their columns under [features.named]"
        raise self._lacking(f"column {self._rules.fields.features!r} and no x0, x1, ...", remedy)

    def _matrix(self, names: list[str]) -> Floats:
        X = np.empty((len(self._chunk.lines), len(names)))
        for column, name in enumerate(names):
            if (cells := self._cells(name)) is None:
                raise self._lacking(f"column {name!r}", "check the settings under [features]")
            X[:, column] = cells.numbers()
            cells.refuse(np.isnan(X[:, column]), "a number")
        return X

    def _named(self) -> list[dict[str, Any]]:
        declared = {name: each for name, each in self._rules.features.named.items() if not isinstance(each, Cross)}
        found = {name: values for name in declared if (values := self._chunk.get(name)) is not None}
        if (absent := [name for name in declared if name not in found]) and (self._chunk.header or not found):
            raise self._lacking(f"column {absent[0]!r}", "check the names under [features.named]")
        columns = [
            map(unpacked, values) if declared[name].type == "categories" else [None if v == "" else v for v in values]
            for name, values in found.items()
        ]
        return [dict(zip(found, values, strict=True)) for values in zip(*columns, strict=True)]


def _are_arms(items: list[Any]) -> bool:
    if len(items) > MAX_CANDIDATES:
        return False
    return set(map(type, items)) <= {str, int} or all(
        as_id(item.get("arm") if type(item) is dict else item) for item in items
    )
