"""`Bandit`: the service's engine for notebooks and scripts, with no broker."""

import dataclasses
import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace
from numpy.typing import ArrayLike

from linucb.bandit.arguments.batches import (
    Contexts,
    by_row,
    filters_of,
    impressions_of,
    raise_first,
    rows_of,
    seconds_of,
    slots_of,
)
from linucb.bandit.arguments.catalogue import check_times, entries_of, features_of, unscaled_column
from linucb.bandit.arguments.frames import list_of
from linucb.bandit.arguments.ids import Forms, forms_of, in_forms, texts_of
from linucb.bandit.arrays import Floats, Ints, Mask, Table
from linucb.bandit.engine import Engine
from linucb.bandit.explain import PriorSummary, explain, prior_summary
from linucb.bandit.features.arm_encoder import ArmEncoder
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.hashing import hashes_of
from linucb.bandit.learner import Learner
from linucb.bandit.model.arms import Arms, is_active
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests, encode_requests
from linucb.bandit.select.picks import Picks
from linucb.errors import Refusal
from linucb.events import Arm, Explanation
from linucb.ids import as_id
from linucb.limits import MAX_COUNT
from linucb.settings.rules import DEFAULT_OUTLIER_FACTOR, Rules

Id = str | int
Where = Mapping[str, Any] | Iterable[Mapping[str, Any] | None]


class Choices(NamedTuple):
    """What `Bandit.recommend` returns: an entry for each context, or a row if `count` is above 1.

    >>> Bandit(arms=["a"], dimension=1).recommend([[1]], count=2).arms.tolist()  # an unfilled slot is None
    [['a', None]]
    """

    arms: Table
    scores: Floats
    probabilities: Floats
    random: Mask


class Bandit:
    """A LinUCB bandit in memory. Any `[policy]` setting can be given by name.

    >>> bandit = Bandit(arms=["a", "b"], dimension=2, alpha=1.0)
    >>> bandit.learn([[1, 0]], ["a"], [1])
    >>> bandit.recommend([[1, 0]]).arms.tolist()
    ['a']

    `arms` holds ids, maps each id to its features, or is a data frame with a row for each arm. An id comes back as it
    was given. `named`, `arm_features` and `at_most` are the settings `features.named`, `arm_features.named` and
    `ranking.at_most`, and `reduction` names a file from `linucb features fit`.
    Bad input raises `Refusal`, a `ValueError`, and changes nothing.
    """

    def __init__(
        self,
        arms: Iterable[Any] | Mapping[Id, Any] = (),
        dimension: int | None = None,
        *,
        named: Mapping[str, Any] | None = None,
        reduction: str | Path | None = None,
        arm_features: Mapping[str, Any] | None = None,
        at_most: Mapping[str, int] | None = None,
        unknown_arms: Literal["add", "refuse"] = "add",
        outlier_factor: float = DEFAULT_OUTLIER_FACTOR,
        seed: int | None = None,
        **policy: Any,
    ) -> None:
        declared = {"dimension": dimension, "named": named, "reduction": reduction}
        self._rules = rules = Rules.model_validate(
            {
                "features": {key: value for key, value in declared.items() if value is not None},
                "arm_features": {"named": arm_features or {}},
                "ranking": {"at_most": at_most or {}},
                "unknown_arms": unknown_arms,
                "contexts": {"outlier_factor": outlier_factor},
                "policy": policy,
            }
        )
        self._draw = np.random.PCG64(seed).random_raw
        self._forms: Forms = {}
        self._column_names: Sequence[str] = ()
        self._use(Arms(rules.features, rules.arm_features.layout))
        for entry in entries_of(arms, rules.arm_features.layout, rules.policy.model == "hybrid"):
            self.set_arm(**entry)

    @property
    def arms(self) -> list[Id]:
        """The active arms, whatever their schedules."""
        table = self._engine.arms
        return [self._forms.get(arm, arm) for arm in table.ids[is_active(table.status)]]

    @property
    def columns(self) -> list[str]:
        """What each weight of `theta` stands for."""
        return list(self._engine.arms.layout.columns)

    @property
    def prior(self) -> PriorSummary | None:
        """What a new arm is expected to earn, and which features matter across arms. None without a learned prior."""
        self._engine.solver.refresh()
        return prior_summary(self._engine.solver)

    def theta(self, arm: Id) -> Floats:
        """Returns an arm's weights."""
        self._engine.solver.refresh()
        return np.array(self._engine.solver.theta[self._engine.arms.index[as_id(arm)]])

    def set_arm(
        self,
        arm: Id,
        status: Literal["active", "paused", "retired"] = "active",
        features: ArrayLike | Mapping[str, Any] | None = None,
        *,
        starts_at: Any = UNSET,
        ends_at: Any = UNSET,
        pin: int | UnsetType | None = UNSET,
    ) -> None:
        """Adds, changes, pauses or retires an arm, as a record on the arms topic does.

        The arm keeps the features, the times and the pin that are left out. None clears a time or the pin.
        """
        if status not in ("active", "paused", "retired"):
            raise Refusal("invalid_field", f"status is {status!r}; expected active, paused or retired")
        table, text = self._engine.arms, as_id(arm)
        check_times(starts_at=starts_at, ends_at=ends_at)
        values = features_of(text, features, table.arm_layout)
        slot = int(pin) if isinstance(pin, Real) and float(pin).is_integer() else pin  # a frame may hold it as a float
        table.put(Arm(text, status, values, starts_at, ends_at, slot))
        self._has_had_schedules |= starts_at is not UNSET or ends_at is not UNSET
        self._forms.update(forms_of([text], [arm]))
        if values:
            self._learner.fit_if_due()
        if unscaled_column(values) is not None:
            advice = "large arm features outweigh all else; scale them to about -1 to 1, or declare arm_features"
            warnings.warn(advice, stacklevel=2)

    def recommend(
        self,
        X: Contexts,
        *,
        candidates: Iterable[Any] | None = None,
        exclude: Iterable[Any] | None = None,
        where: Where | None = None,
        count: int = 1,
        at_seconds: Any = None,
        event_ids: Iterable[Id] | None = None,
    ) -> Choices:
        """Chooses for each context, and learns nothing.

        `candidates`, `exclude` and `where` are one for all contexts, or one (or None) for each. `at_seconds` is the
        Unix time or datetime of all contexts or of each, which schedules need.
        """
        requests, forms = self._requests(X, candidates, exclude, where, count, at_seconds, event_ids)
        picks, refusals = self._engine.recommend(requests)
        raise_first(refusals)
        if count == 1:
            return Choices(in_forms(picks.arms, forms), picks.scores, picks.probabilities, picks.random)
        return _as_rankings(picks, forms, (len(requests.X), count))

    def explain(
        self,
        X: Contexts,
        *,
        candidates: Iterable[Any] | None = None,
        exclude: Iterable[Any] | None = None,
        where: Where | None = None,
        count: int = 1,
        at_seconds: Any = None,
    ) -> list[list[Explanation]]:
        """Returns each context's best arms, with their estimates, bonuses and weightiest features."""
        requests, forms = self._requests(X, candidates, exclude, where, count, at_seconds, None)
        policy = self._engine.policy.model_copy(update={"epsilon": 0.0})
        greedy = Engine(self._engine.arms, policy, at_most=self._engine.at_most)
        if requests.where:  # `explain` passes over a context that is refused
            raise_first(greedy.recommend(requests)[1])
        explained = explain(greedy, requests, list(range(len(requests.X)))).values()
        return [[replace(each, arm=forms.get(each.arm, each.arm)) for each in best] for best in explained]

    def learn(
        self,
        X: Contexts,
        arms: ArrayLike,
        rewards: ArrayLike,
        *,
        slots: ArrayLike | None = None,
        at_seconds: Any = None,
    ) -> None:
        """Learns one impression for each of `arms`. A reward of -1 means "never shown" and is skipped.

        `arms` and `rewards` have the shape of `Choices.arms`. `slots` says where each was shown, from 0, if
        that is not its column. `at_seconds` is as for `recommend`, and forgetting needs it.
        """
        policy = self._engine.policy
        rows, names = rows_of(self._engine.arms.layout, X, self._column_names)
        X, findings = self._encoder(rows)
        raise_first(findings.refusals)
        ids, values, count = impressions_of(len(X), arms, rewards)
        places = times = None
        if policy.position_weights:
            places = np.arange(len(values)) % count if slots is None else slots_of(slots, len(values))
        shown = values >= 0 if len(ids) < len(values) else slice(None)
        if policy.half_life_seconds:
            if at_seconds is None:
                raise Refusal("invalid_field", "with half_life_seconds, learn needs at_seconds, such as time.time()")
            times = seconds_of(at_seconds, len(X)).repeat(count)[shown]
        X = self._learner.weighted(X.repeat(count, axis=0) if count > 1 else X, places)
        self._learner.learn(ids, X[shown], amounts_of(1.0, values[shown]), times)
        self._column_names = names

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes what `Bandit.load` and `linucb model import` read."""
        table, numeric = self._engine.arms, [arm for arm, form in self._forms.items() if isinstance(form, int)]
        file = ModelFile(
            table,
            self._engine.policy,
            numeric_ids=numeric,
            column_names=self._column_names,
            at_most=self._rules.ranking.at_most,
        )
        write_atomically(Path(path), file.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Reads a saved or exported model.

        `seed`, `unknown_arms`, `arm_features`, `at_most` and any policy setting can be given anew.
        """
        file = ModelFile.from_bytes(Path(path).read_bytes())
        table, saved = file.arms, file.policy.model_dump(exclude_unset=True)
        saved["at_most"] = file.at_most
        if table.arm_layout:
            saved["arm_features"] = table.arm_layout.named
        elif options.get("arm_features"):
            saved["model"] = "hybrid"
        bandit = cls(**saved | options)
        encoder = ArmEncoder(bandit._rules.arm_features.layout, table.layout.width)
        bandit._use(table if encoder.is_like(table.encoder) else table.described(encoder))
        bandit._forms, bandit._column_names = {arm: int(arm) for arm in file.numeric_ids}, file.column_names
        return bandit

    def _requests(
        self,
        X: Contexts,
        candidates: Iterable[Any] | None,
        exclude: Iterable[Any] | None,
        where: Where | None,
        count: int,
        at_seconds: Any,
        event_ids: Iterable[Id] | None,
    ) -> tuple[Requests, Forms]:
        if not 1 <= count <= MAX_COUNT:
            raise Refusal("invalid_field", f"count is {count}; expected 1 to {MAX_COUNT}")
        rows, names = rows_of(self._engine.arms.layout, X, self._column_names)
        n = len(rows)
        events = None if event_ids is None else texts_of("event_ids", list_of("event_ids", event_ids))
        if events is not None and len(events) != n:
            raise Refusal("invalid_field", f"X has {n} contexts and event_ids {len(events)}")
        offered, forms = by_row("candidates", candidates, n)
        excluded, _ = by_row("exclude", exclude, n)
        seeds = self._draw(n) if events is None else hashes_of(events)
        requests, findings = encode_requests(self._encoder, rows, seeds, np.full(n, count), offered, excluded)
        raise_first(findings.refusals)
        if where is not None or self._has_had_schedules:
            times_ms = self._times_ms(at_seconds, n) if self._has_had_schedules else None
            requests = dataclasses.replace(requests, where=filters_of(where, n), times_ms=times_ms)
        self._column_names = names
        if len(offered) < n:  # some choose from the catalogue
            forms = self._forms | forms if forms else self._forms
        return requests, forms

    def _times_ms(self, at_seconds: Any, n: int) -> Ints | None:
        if at_seconds is not None:
            return (seconds_of(at_seconds, n) * 1000).round().astype(np.int64)
        if _has_schedules(self._engine.arms):
            raise Refusal("invalid_field", "some arms have a schedule, so at_seconds is needed, such as time.time()")
        return None

    def _use(self, arms: Arms) -> None:
        rules, refuse_unknown = self._rules, self._rules.unknown_arms == "refuse"
        self._encoder, self._learner = Encoder(arms.layout), Learner(arms, rules.policy, rules.contexts.outlier_factor)
        self._engine = Engine(arms, rules.policy, refuse_unknown=refuse_unknown, at_most=rules.ranking.at_most)
        self._has_had_schedules = _has_schedules(arms)  # it spares other bandits a look at every arm in each call


def _has_schedules(arms: Arms) -> bool:
    return bool(arms.starts_ms.any() or arms.ends_ms.any())


def write_atomically(path: Path, data: bytes) -> None:
    """Writes a file so that a crash leaves the old one or the new one, never half of one."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(data)
        draft.replace(path)


def _as_rankings(picks: Picks, forms: Forms, shape: tuple[int, int]) -> Choices:
    choices = Choices(np.full(shape, None), np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, bool))
    arms = in_forms(picks.arms, forms)
    for column, values in zip(choices, (arms, picks.scores, picks.probabilities, picks.random), strict=True):
        column[picks.rows, picks.slots] = values
    return choices
