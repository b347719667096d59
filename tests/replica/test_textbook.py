import tomllib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.support.oracle import PlainLinUCB, differences
from tests.support.waiting import until

RECIPE = tomllib.loads((Path(__file__).parents[2] / "examples" / "textbook.toml").read_text())


def test_the_textbook_recipe_chooses_as_a_plain_linucb_does(deploy):
    service, arms = deploy(**RECIPE), RECIPE["arms"]
    replica, plain = service.start(), PlainLinUCB(6, alpha=0.25, click_value=0.6, no_click_value=-16)
    draw, rewards = np.random.default_rng(0), Counter()
    for x in draw.dirichlet(np.full(6, 0.3), 80):
        answer, best = service.ask(x.tolist()), plain.best(arms, x)
        assert answer["arm"] in best
        assert answer["score"] == pytest.approx(plain.score(answer["arm"], x), abs=1e-9)
        assert answer["probability"] == pytest.approx(1 / len(best))
        reward = -1 if draw.random() < 0.15 else int(draw.random() < 2 * x[arms.index(answer["arm"])])
        service.reward(answer, reward)
        rewards[reward] += 1
        if reward != -1:
            plain.learn(answer["arm"], x, reward)
        until(lambda: replica.metric("rewards_total") == rewards.total())
    assert differences(service.model()["arms"], plain) == []
    assert min(rewards[1], rewards[0], rewards[-1]) > 5
