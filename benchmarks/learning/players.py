"""The choosers that are compared, and the loop that plays an episode with one of them.

A player is made from `(width, seed)` and its settings, and has these methods. Arms are whole numbers.

    add(arm, features)           `features` is None where the problem shows none
    retire(arm)
    choose(X, live) -> arms
    show(X, arms, clicked)       what is known of a batch at once; a late click is a miss here
    click(X, arms)               late clicks on contexts that were shown before
"""

from collections import defaultdict, deque
from functools import partial

import numpy as np

from linucb import Bandit
from linucb.bandit.model.statistics import amounts_of


def play(episode, player_of, seed):
    """The expected clicks earned in each batch."""
    player, random = player_of(episode.batches[0].X.shape[1], seed), np.random.default_rng([seed, 1])
    live, late, earned = range(0), defaultdict(list), []
    for now, batch in enumerate(episode.batches):
        for arm in range(live.start, batch.live.start):
            player.retire(arm)
        for arm in range(live.stop, batch.live.stop):
            player.add(arm, None if episode.features is None else episode.features[arm])
        live = batch.live
        arms = player.choose(batch.X, live)
        chances = batch.chances[np.arange(len(arms)), arms - live.start]
        earned.append(float(chances.sum()))
        clicked = batch.draws < chances
        if episode.delay:
            for row in clicked.nonzero()[0]:
                wait = round(random.exponential(episode.delay))
                if wait:
                    clicked[row] = False
                    late[now + wait].append((batch.X[row], arms[row]))
        player.show(batch.X, arms, clicked)
        if due := late.pop(now, None):
            player.click(*map(np.array, zip(*due, strict=True)))
    return np.array(earned)


def perfect(episode):
    """The expected clicks of a chooser that knows every chance, in each batch."""
    return np.array([float(batch.chances.max(axis=1).sum()) for batch in episode.batches])


def lost(episode, player_of, seed):
    return float(perfect(episode).sum() - play(episode, player_of, seed).sum())


def outcome(episodes, player_of):
    """The clicks lost with each seed, and the mean clicks earned by the end of each twentieth of the run."""
    earned = np.array([play(episode, player_of, seed) for seed, episode in episodes.items()])
    losses = [perfect(episode).sum() for episode in episodes.values()] - earned.sum(axis=1)
    curve = [part.sum() for part in np.array_split(earned.mean(axis=0), 20)]
    return {"lost": losses.round(1).tolist(), "earned": np.cumsum(curve).round(1).tolist()}


def model_for(episode):
    return "disjoint" if episode.features is None else "hybrid"


def ours(episodes):
    """The outcome of the default policy, which is made hybrid where arms have features."""
    return outcome(episodes, partial(LinUCB, model=model_for(next(iter(episodes.values())))))


class LinUCB:
    """`linucb.Bandit`. With `constant`, arm features get a leading 1, which a fixed hybrid model needs to do well."""

    def __init__(self, width, seed, constant=False, **policy):
        self.bandit, self.constant = Bandit([], width, seed=seed, **policy), [1.0] * constant

    def add(self, arm, features):
        self.bandit.set_arm(arm, features=None if features is None else [*self.constant, *features])

    def retire(self, arm):
        self.bandit.set_arm(arm, "retired")

    def choose(self, X, live):
        return self.bandit.recommend(X).arms.astype(int)

    def show(self, X, arms, clicked):
        self.bandit.learn(X, arms.astype(str), clicked.astype(float))

    def click(self, X, arms):
        # `Bandit` has no call for a late click, so this adds what the service adds: a reward without an impression.
        self.bandit._learner.learn(arms.astype(str).tolist(), X, amounts_of(0.0, np.ones(len(X))), None)


class Thompson:
    """Beta-Bernoulli Thompson sampling, which ignores all features."""

    def __init__(self, width, seed):
        self.random, self.shown, self.clicks = np.random.default_rng(seed), np.zeros(0), np.zeros(0)

    def add(self, arm, features):
        self.shown, self.clicks = np.append(self.shown, 0), np.append(self.clicks, 0)

    def retire(self, arm):
        pass

    def choose(self, X, live):
        # For speed, five contexts share a draw.
        clicks, misses = self.clicks[live], self.shown[live] - self.clicks[live]
        draws = self.random.beta(1 + clicks, 1 + misses, (-(-len(X) // 5), len(live)))
        return live.start + draws.argmax(axis=1).repeat(5)[: len(X)]

    def show(self, X, arms, clicked):
        np.add.at(self.shown, arms, 1)
        self.click(X[clicked], arms[clicked])

    def click(self, X, arms):
        np.add.at(self.clicks, arms, 1)


class VowpalWabbit:
    """`--cb_explore_adf`, with the context in namespace U, the arm's id in A and its features in F.

    It cannot amend an example, so it learns each one `wait` batches later, with the clicks that have come by then.
    """

    def __init__(self, width, seed, arguments, wait=0):
        import vowpalwabbit

        self.vw = vowpalwabbit.Workspace(f"--cb_explore_adf --quiet -b 20 --random_seed {seed} {arguments}")
        self.random, self.wait = np.random.default_rng(seed), wait
        self.lines, self.actions, self.waiting, self.clicked = {}, {}, deque(), set()

    def add(self, arm, features):
        self.lines[arm] = f"|A id{arm}" + ("" if features is None else f" |F {pairs(features.tolist())}")
        self.actions[arm] = self.vw.example(self.lines[arm])

    def retire(self, arm):
        pass

    def choose(self, X, live):
        import pylibvw

        # Actions are parsed once, and the binding is called directly: `Workspace.predict` is several times slower.
        actions, chances = [self.actions[arm] for arm in live], []
        shared = [self.vw.example(f"shared |U {pairs(x)}") for x in X.tolist()]
        for example in shared:
            pylibvw.vw.predict_multi(self.vw, [example, *actions])
            chances.append(example.get_action_scores())
        chances = np.array(chances)
        sums = chances.cumsum(axis=1)
        places = (sums < self.random.random((len(X), 1)) * sums[:, -1:]).sum(axis=1)
        self.waiting.append((X, shared, live, places, chances[np.arange(len(X)), places]))
        return live.start + places

    def show(self, X, arms, clicked):
        import pylibvw

        self.click(X[clicked], arms[clicked])
        if len(self.waiting) > self.wait:
            X, shared, live, places, chances = self.waiting.popleft()
            actions = [self.actions[arm] for arm in live]
            for x, example, place, chance in zip(X, shared, places.tolist(), chances.tolist(), strict=True):
                cost = -((x.tobytes(), live[place]) in self.clicked)
                chosen = self.vw.example(f"0:{cost}:{chance} {self.lines[live[place]]}")
                pylibvw.vw.learn_multi(self.vw, [example, *actions[:place], chosen, *actions[place + 1 :]])
            if not self.wait:
                self.clicked.clear()

    def click(self, X, arms):
        self.clicked.update(zip(map(np.ndarray.tobytes, X), arms.tolist(), strict=True))


def pairs(values):
    return " ".join(f"{column}:{value:.5g}" for column, value in enumerate(values) if value)
