import doctest
import subprocess
import sys
import weakref
from enum import Enum

import numpy as np
import pytest

from linucb import Bandit, Refusal
from linucb.bandit import api
from tests.support.oracle import PlainLinUCB


def test_importing_the_bandit_imports_no_kafka():
    code = "import sys; from linucb import Bandit; sys.exit('confluent_kafka' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_example_in_the_docstring_runs():
    result = doctest.testmod(api)
    assert result.attempted
    assert not result.failed


def test_a_seed_repeats_its_ties_and_event_ids_override_it():
    def ties(seed, **options):
        return Bandit("abcd", 1, seed=seed).recommend(np.ones((50, 1)), **options).arms.tolist()

    assert ties(1) == ties(1) != ties(2)
    assert ties(1, event_ids=range(50)) == ties(2, event_ids=[str(number) for number in range(50)])


def test_a_saved_bandit_loads_with_its_policy_catalogue_and_sums(tmp_path):
    named = {"age": {"type": "number", "min": 0, "max": 100}}
    bandit = Bandit({"a": [1], "b": [0.5], "c": [0]}, named=named, model="hybrid", alpha=0.3)
    bandit.learn([{"age": 20}, {}], ["a", "x"], [1, 0])
    bandit.set_arm("c", "paused")
    bandit.save(tmp_path / "model")

    loaded = Bandit.load(tmp_path / "model")

    assert loaded.arms == ["a", "b"]
    assert loaded.explain({"age": 30}) == bandit.explain({"age": 30})
    assert Bandit.load(tmp_path / "model", alpha=0).explain({})[0][0].bonus == 0


@pytest.mark.parametrize(
    ("X", "arms", "rewards", "cause"),
    [
        ([[1, 0], [1e10, 0]], "ab", [1, 1], r"context 1: features\[0\] is 10000000000"),
        ([[1, 0], [np.nan, 0]], "ab", [1, 1], r"features\[0\] is nan"),
        (np.ones((2, 3)), "ab", [1, 1], "features has 3 values"),
        ([[1, 0], [1, "x"]], "ab", [1, 1], "expected a list of 2 numbers"),
        ([[1, 0], [1, 0]], "ab", [1, 1e308], r"rewards\[1\]"),
        ([[1, 0], [1, 0]], "ab", [1, -0.5], r"rewards\[1\]"),
        ([[1, 0], [1, 0]], "a", [1, 1], "X has 2 contexts, arms 1"),
    ],
)
def test_bad_input_is_named_and_teaches_nothing(X, arms, rewards, cause):
    bandit = Bandit("ab", 2)
    with pytest.raises(Refusal, match=cause):
        bandit.learn(X, list(arms), rewards)
    assert not bandit.theta("a").any()


def test_an_unknown_policy_setting_is_refused():
    with pytest.raises(ValueError, match="alpah"):
        Bandit("ab", 2, alpah=1)


def test_an_empty_batch_gives_empty_choices():
    bandit = Bandit("ab", 2)
    choices = bandit.recommend(np.zeros((0, 2)))
    bandit.learn([], choices.arms, [])
    assert choices.arms.shape == choices.scores.shape == (0,)


def test_a_ranking_is_learned_with_its_position_weights_and_without_its_empty_slots():
    bandit, plain = Bandit("abc", 2, l2=1, position_weights=[1, 0.5]), PlainLinUCB(2)
    choices = bandit.recommend([[1, 2]], count=4)
    bandit.learn([[1, 2]], choices.arms, [[1, -1, 1, 0]])
    first, never_shown, third, empty = choices.arms[0]
    plain.learn(first, [1, 2], 1)
    plain.learn(third, [0.5, 1], 1)

    assert empty is None
    for arm in (first, never_shown, third):
        np.testing.assert_allclose(bandit.theta(arm), plain.theta(arm))


def test_forgetting_halves_the_sums_and_never_l2():
    bandit, plain = Bandit("a", 2, l2=1, half_life_seconds=64), PlainLinUCB(2)
    for at_seconds, x, reward in [(0, [1, 0], 1), (128, [1, 1], 0), (64, [0, 1], 1)]:
        bandit.learn([x], ["a"], [reward], at_seconds=at_seconds)
        plain.learn("a", x, reward, weight=0.5 ** ((128 - at_seconds) / 64))

    np.testing.assert_allclose(bandit.theta("a"), plain.theta("a"))


def test_pausing_keeps_what_retiring_drops():
    bandit = Bandit("abc", 1, alpha=0.1)
    bandit.learn([[1], [1]], ["a", "b"], [1, 1])
    bandit.set_arm("a", "paused")
    bandit.set_arm("b", "retired")
    assert bandit.recommend([1], candidates=["a", "b", "c"]).arms.tolist() == ["c"]

    bandit.set_arm("a")
    bandit.set_arm("b")
    assert [bandit.theta("a")[0], bandit.theta("b")[0]] == pytest.approx([0.5, 0])


def test_a_candidates_own_features_are_scored_and_explained():
    named = {"near": {"type": "boolean"}, "member": {"type": "boolean"}}
    bandit = Bandit(named=named, alpha=0.01)
    bandit.learn([{"near": True}, {"near": False}] * 2, list("aabb"), [1, 0, 1, 0])
    candidates = [{"arm": "a", "features": {"near": False}}, {"arm": "b", "features": {"near": True}}]

    choices = bandit.recommend({"member": True}, candidates=candidates)
    ((best, _),) = bandit.explain({"member": True}, candidates=candidates)

    assert choices.arms[0] == best.arm == "b"
    assert best.estimate + best.bonus == pytest.approx(choices.scores[0])
    assert best.features == pytest.approx({"(intercept)": 1 / 3, "near": 1 / 3})


def test_unknown_candidates_can_be_refused():
    with pytest.raises(Refusal, match="'z', which is not in the catalogue"):
        Bandit("ab", 1, unknown_arms="refuse").recommend([1], candidates=["a", "z"])


def test_an_arm_is_the_same_arm_however_its_id_is_typed():
    Arm = Enum("Arm", {"x": "x", "y": "y"}, type=str)
    bandit = Bandit([*Arm, 1], 1, alpha=0)
    bandit.learn([[1]] * 3, [Arm.x, 1.0, 1], [1, 0.5, 0.5])

    assert bandit.recommend([1], exclude=[Arm.x]).arms.tolist() == [1]
    assert bandit.recommend([[1]], candidates=[[Arm.x, Arm.y]]).scores.tolist() == pytest.approx([0.5])


def test_a_learned_batch_is_not_kept_alive():
    X = np.ones((100, 90))
    bandit, alive = Bandit("a", 90), weakref.ref(X)
    bandit.learn(X[:2], ["a", "a"], [0, 1])
    del X
    assert alive() is None
