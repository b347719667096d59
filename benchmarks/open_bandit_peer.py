"""Open Bandit Pipeline's side of open_bandit.py, which runs this in obp's own environment."""

import json
import sys
import time
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import seaborn  # noqa: F401 (obp imports it, and it must not meet the stand-in below)
from sklearn.linear_model import LogisticRegression

# obp imports these, but its estimators use none of them. Leaving them out only makes it start sooner.
UNUSED = ("torch", "obp.policy.offline", "obp.policy.offline_continuous", "pyieoe", "pyieoe.evaluator", "pingouin")


def main():
    sys.modules.update(dict.fromkeys(UNUSED, MagicMock()))
    from obp import ope

    for name in UNUSED:
        del sys.modules[name]
    started = time.perf_counter()
    log, given = pd.read_csv(sys.argv[1], index_col=0), np.load(sys.argv[2])
    feedback = {
        "context": pd.get_dummies(log.filter(like="user_feature"), drop_first=True).to_numpy(float),
        "action": log["item_id"].to_numpy(),
        "position": log["position"].to_numpy() - 1,
        "reward": log["click"].to_numpy(),
        "pscore": log["propensity_score"].to_numpy(),
    }
    policy = np.full((len(log), 80, 3), given["epsilon"] / 80)
    policy[np.arange(len(log))[:, None], given["rankings"], np.arange(3)] += 1 - given["epsilon"]
    if "--our-predictions" in sys.argv:
        predictions = given["predictions"][:, :, None].repeat(3, axis=2)
    else:
        model = ope.RegressionModel(n_actions=80, len_list=3, base_model=LogisticRegression())
        predictions = model.fit_predict(**feedback)
    estimators = [
        ope.InverseProbabilityWeighting(estimator_name="ips"),
        ope.SelfNormalizedInverseProbabilityWeighting(estimator_name="snips"),
        ope.DoublyRobust(estimator_name="dr"),
    ]
    evaluation = ope.OffPolicyEvaluation(feedback, estimators)
    values = evaluation.estimate_policy_values(policy, predictions)
    evaluation.estimate_intervals(policy, predictions, random_state=0)
    print(json.dumps(values | {"seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main()
