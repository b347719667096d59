"""Plain, slow versions of what the product does, written from the definitions and sharing none of its logic."""

from collections import defaultdict

import numpy as np

from linucb.core.journal import records as journal


class PlainLinUCB:
    """Algorithm 1 of Li, Chu, Langford and Schapire (2010)."""

    def __init__(self, dimension, alpha=1.0, l2=1.0, click_value=1.0, no_click_value=0.0):
        self.alpha, self.click_value, self.no_click_value = alpha, click_value, no_click_value
        self.A = defaultdict(lambda: l2 * np.eye(dimension))
        self.b = defaultdict(lambda: np.zeros(dimension))
        self.impressions, self.clicks = defaultdict(int), defaultdict(int)

    def theta(self, arm):
        return np.linalg.solve(self.A[arm], self.b[arm])

    def score(self, arm, x):
        return self.theta(arm) @ x + self.alpha * np.sqrt(x @ np.linalg.solve(self.A[arm], x))

    def best(self, arms, x):
        """Every arm that ties for the best score."""
        scores = {arm: self.score(arm, np.asarray(x, float)) for arm in arms}
        top = max(scores.values())
        return [arm for arm, score in scores.items() if score >= top - 1e-10 * max(abs(top), 1)]

    def learn(self, arm, x, reward, weight=1.0):
        x = np.asarray(x, float)
        self.A[arm] = self.A[arm] + weight * np.outer(x, x)
        self.b[arm] = (
            self.b[arm] + weight * (self.no_click_value + reward * (self.click_value - self.no_click_value)) * x
        )
        self.impressions[arm] += 1
        self.clicks[arm] += reward > 0


def effective_reward(rewards):
    """The one reward that stands, or None."""
    if any(reward > 0 for reward in rewards):
        return max(rewards)
    return -1 if -1 in rewards else 0 if rewards else None


class _Event:
    """An answer (`slots` holds arm, x and flags for each) or a reward."""

    def __init__(self, offset, number, event_id):
        self.offset, self.number, self.id = offset, number, event_id
        self.slots, self.reward, self.arm = [], None, None
        self.is_original, self.is_void, self.is_used, self.rewards = False, False, False, []


class PlainJoin:
    """One journal partition, an event at a time. `originals` holds every answer that was ever learned from."""

    def __init__(self, dimension):
        self.originals = []
        self._dimension, self._by_id = dimension, defaultdict(list)
        self._rows, self._first_open_row = [0, 0], [0, 0]  # of impressions, and of rewards
        self._first_open_offset = 0

    def read(self, offset, stamp_ms, value):
        record = journal.FORMAT.decode(value)
        if isinstance(record, journal.Mark):
            if record.below <= offset:
                self._first_open_offset = max(self._first_open_offset, record.below)
            return
        rows, ids = np.frombuffer(record.rows, journal.ROW).tolist(), journal.details_of(record).event_ids
        X = np.frombuffer(record.features).reshape(-1, self._dimension)
        for index, (_, time_ms, value, _, slot, slots, flags) in enumerate(rows):
            is_reward = flags & journal.Flag.REWARD
            if not is_reward and stamp_ms - time_ms > record.window_ms:
                continue
            cap = min(record.cap, record.cap // 4 + 1000) if is_reward else record.cap
            self._rows[is_reward] += 1
            self._first_open_row[is_reward] = max(self._first_open_row[is_reward], self._rows[is_reward] - cap)
            event = _Event(offset, self._rows[is_reward] - 1, ids[index])
            if is_reward:
                event.reward, event.arm = value, record.arms[index]
            elif slot == 0:
                event.slots = [(record.arms[i], X[i] * rows[i][3], flags) for i in range(index, index + slots)]
            else:
                continue
            self._arrive(event)

    def _arrive(self, event):
        earlier = [
            other
            for other in self._by_id[event.id]
            if other.number >= self._first_open_row[not other.slots] and other.offset >= self._first_open_offset
        ]
        self._by_id[event.id] = [*earlier, event]
        originals = [other for other in earlier if other.is_original]
        if not event.slots:
            event.is_used = any(other.slots for other in earlier)
            for original in originals:
                original.rewards.append(event)
        elif not any(other.slots for other in earlier):
            event.is_original, event.rewards = True, [other for other in earlier if not other.is_used]
            for reward in earlier:
                reward.is_used = True
            self.originals.append(event)
        else:
            for original in originals:
                original.is_void |= [slot[0] for slot in original.slots] != [slot[0] for slot in event.slots]

    def lessons(self):
        """(event id, arm, x, reward) for each impression that teaches."""
        for event in self.originals:
            for arm, x, flags in () if event.is_void else event.slots:
                unnamed = [each for each in event.rewards if len(event.slots) == 1 or each.reward == -1]
                mine = [each for each in event.rewards if each.arm == arm or (each.arm is None and each in unnamed)]
                reward = effective_reward([each.reward for each in mine])
                if reward is None and not flags & journal.Flag.IGNORE_SILENCE:
                    reward = 0
                if reward not in (None, -1) and not flags & journal.Flag.PAUSED:
                    yield event.id, arm, x, reward


def joined(messages, dimension):
    """A PlainJoin for each partition of the journal's Kafka messages."""
    joins = defaultdict(lambda: PlainJoin(dimension))
    for message in messages:
        joins[message.partition()].read(message.offset(), message.timestamp()[1], message.value())
    return list(joins.values())


def recomputed(joins, dimension):
    plain = PlainLinUCB(dimension)
    for join in joins:
        for _, arm, x, reward in join.lessons():
            plain.learn(arm, x, reward)
    return plain


def differences(shown_arms, plain, tolerance=1e-9):
    """The arms on which the `arms` of `model show --json` and a PlainLinUCB disagree."""
    blank = {"impressions": 0, "clicks": 0, "theta": 0.0}
    return [
        arm
        for arm in sorted({*shown_arms, *plain.A})
        if ((shown := shown_arms.get(arm, blank))["impressions"], shown["clicks"])
        != (plain.impressions[arm], plain.clicks[arm])
        or not np.allclose(shown["theta"], plain.theta(arm), rtol=0, atol=tolerance)
    ]
