"""`Bandit`: the service's engine for notebooks and scripts, with no broker."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from linucb.bandit.arguments import Contexts, by_row, impressions_of, raise_first, rows_of, seconds_of, slots_of
from linucb.bandit.arrays import Floats, Mask, Table
from linucb.bandit.engine import Engine
from linucb.bandit.explain import PriorSummary, explain, prior_summary
from linucb.bandit.features.encoder import Encoder
from linucb.bandit.frames import list_of
from linucb.bandit.given_ids import Forms, forms_of, in_forms, texts_of
from linucb.bandit.hashing import hashes_of
from linucb.bandit.learner import Learner
from linucb.bandit.model.arms import Arms, Status, is_active
from linucb.bandit.model.file import ModelFile
from linucb.bandit.model.statistics import amounts_of
from linucb.bandit.requests import Requests, encode_requests
from linucb.bandit.select.picks import Picks
from linucb.errors import Refusal
from linucb.events import Explanation
from linucb.ids import as_id
from linucb.limits import MAX_COUNT
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy
from linucb.settings.rules import DEFAULT_OUTLIER_FACTOR, MIN_OUTLIER_FACTOR

Id = str | int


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

    `arms` may map each id to its features, for the hybrid model. `named` declares named features, as
    `[features.named]` does, and `reduction` names a file from `linucb features fit`.
    Bad input raises `Refusal`, a `ValueError`, and changes nothing.
    """

    def __init__(
        self,
        arms: Iterable[Id] | Mapping[Id, ArrayLike] = (),
        dimension: int | None = None,
        *,
        named: Mapping[str, Any] | None = None,
        reduction: str | Path | None = None,
        unknown_arms: Literal["add", "refuse"] = "add",
        outlier_factor: float = DEFAULT_OUTLIER_FACTOR,
        seed: int | None = None,
        **policy: Any,
    ) -> None:
        if unknown_arms not in ("add", "refuse"):
            raise ValueError(f'unknown_arms is {unknown_arms!r}; expected "add" or "refuse"')
        if not outlier_factor >= MIN_OUTLIER_FACTOR:
            raise ValueError(f"outlier_factor is {outlier_factor}; expected at least {MIN_OUTLIER_FACTOR:g}")
        declared = {"dimension": dimension, "named": named, "reduction": reduction}
        layout = Layout.model_validate({key: value for key, value in declared.items() if value is not None})
        self._refuse_unknown = unknown_arms == "refuse"
        self._outlier_factor = outlier_factor
        self._draw = np.random.PCG64(seed).random_raw
        self._forms: Forms = {}
        self._column_names: Sequence[str] = ()
        self._use(Arms(layout), Policy(**policy))
        for arm in arms:
            self.set_arm(arm, features=arms[arm] if isinstance(arms, Mapping) else None)

    @property
    def arms(self) -> list[Id]:
        """The active arms."""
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
        features: ArrayLike | None = None,
    ) -> None:
        """Adds, pauses or retires an arm, as a record on the arms topic does."""
        if status not in ("active", "paused", "retired"):
            raise Refusal("invalid_field", f"status is {status!r}; expected active, paused or retired")
        vector = None if features is None else np.asarray(features, np.float64).ravel().tolist()
        self._engine.arms.set_status(text := as_id(arm), Status[status.upper()], vector)
        self._forms.update(forms_of([text], [arm]))
        if vector:
            self._learner.fit_if_due()

    def recommend(
        self,
        X: Contexts,
        *,
        candidates: Iterable[Any] | None = None,
        exclude: Iterable[Any] | None = None,
        count: int = 1,
        event_ids: Iterable[Id] | None = None,
    ) -> Choices:
        """Chooses for each context, and learns nothing.

        `candidates` and `exclude` are one list for all contexts, or a list (or None) for each.
        """
        requests, forms = self._requests(X, candidates, exclude, count, event_ids)
        picks, refusals = self._engine.recommend(requests)
        raise_first(refusals)
        if count == 1:
            return Choices(in_forms(picks.arms, forms), picks.scores, picks.probabilities, picks.random)
        return _as_rankings(picks, forms, (len(requests.X), count))

    def explain(
        self, X: Contexts, *, candidates: Iterable[Any] | None = None, exclude: Iterable[Any] | None = None
    ) -> list[list[Explanation]]:
        """Returns each context's best arms, with their estimates, bonuses and weightiest features."""
        requests, forms = self._requests(X, candidates, exclude, 1, None)
        greedy = Engine(self._engine.arms, self._engine.policy.model_copy(update={"epsilon": 0.0}))
        explained = explain(greedy, requests, list(range(len(requests.X)))).values()
        return [[replace(each, arm=forms.get(each.arm, each.arm)) for each in best] for best in explained]

    def learn(
        self,
        X: Contexts,
        arms: ArrayLike,
        rewards: ArrayLike,
        *,
        slots: ArrayLike | None = None,
        at_seconds: ArrayLike | None = None,
    ) -> None:
        """Learns one impression for each of `arms`. A reward of -1 means "never shown" and is skipped.

        `arms` and `rewards` have the shape of `Choices.arms`. `slots` says where each was shown, from 0, if
        that is not its column. `at_seconds` is the Unix time of each context, which forgetting needs.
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
        write_atomically(Path(path), ModelFile(self._engine.arms, self._engine.policy).to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """Reads a saved or exported model. `seed`, `unknown_arms` and any policy setting can be given anew."""
        file = ModelFile.from_bytes(Path(path).read_bytes())
        bandit = cls(**file.policy.model_dump(exclude_unset=True) | options)
        bandit._use(file.arms, bandit._engine.policy)
        return bandit

    def _requests(
        self,
        X: Contexts,
        candidates: Iterable[Any] | None,
        exclude: Iterable[Any] | None,
        count: int,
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
        self._column_names = names
        if len(offered) < n:  # some choose from the catalogue
            forms = self._forms | forms if forms else self._forms
        return requests, forms

    def _use(self, arms: Arms, policy: Policy) -> None:
        self._encoder, self._learner = Encoder(arms.layout), Learner(arms, policy, self._outlier_factor)
        self._engine = Engine(arms, policy, refuse_unknown=self._refuse_unknown)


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
