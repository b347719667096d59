"""`linucb evaluate` beside Open Bandit Pipeline, on the Open Bandit logs.

OBP_PYTHON names the Python of an environment that has `obp`; docs/guides/evaluation.md says how to make one.
"""

import csv
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.learning.problems import DATA
from benchmarks.tables import header, row
from linucb import Bandit
from linucb.offline.evaluation.estimators import RewardModel
from linucb.offline.evaluation.offers import Offers
from linucb.offline.evaluation.rounds import round_of, whole_events
from linucb.offline.evaluation.run import Evaluation, Plan
from linucb.offline.evaluation.verdict import verdict_of
from linucb.offline.logs.reader import arms_in, read_log
from linucb.settings.loading import load_settings
from tests.support.logged import plan_for

SETTINGS = Path(__file__).parents[1] / "examples" / "open-bandit.toml"
LOGS = {name: DATA / "open-bandit" / f"{name}.csv.gz" for name in ("random", "thompson")}
ITEMS, SLOTS, EPSILON = [str(item) for item in range(80)], 3, 0.2
REPEATS = int(os.environ.get("REPEATS", 3))


def trained(rules):
    """A fixed policy that has clicks on both logs, so that there is something to agree about."""
    bandit = Bandit(ITEMS, named=rules.features.named, alpha=0.01, epsilon=EPSILON)
    for log in LOGS.values():
        for batch in read_log(log, rules):
            bandit.learn(batch.raw.tolist(), batch.arms, batch.rewards)
    return bandit


def save_inputs(path, log, rules, bandit):
    """For obp: the policy's rankings, and the predictions that our doubly robust estimate uses."""
    with gzip.open(log, "rt") as file:
        rankings = Bandit.load(bandit, epsilon=0).recommend(list(csv.DictReader(file)), count=SLOTS).arms
    model, predictions = RewardModel(rules.features), []
    for batch in whole_events(read_log(log, rules)):
        predictions.append(np.column_stack([model.predict(np.full(len(batch), item), batch.X) for item in ITEMS]))
        model.learn(round_of(batch, Offers(lambda: ITEMS)))
    np.savez(path, rankings=rankings.astype(int), predictions=np.concatenate(predictions), epsilon=EPSILON)


def timed(command):
    started = time.perf_counter()
    output = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output), time.perf_counter() - started


def work_seconds(log, rules, bandit):
    started = time.perf_counter()
    offers = Offers(lambda: arms_in(log, rules))
    verdict_of(Evaluation(rules, Plan(**plan_for(bandit))).run(read_log(log, rules), offers))
    return time.perf_counter() - started


def compare(log, folder, rules, bandit):
    model, inputs = folder / "model", folder / "inputs.npz"
    bandit.save(model)
    save_inputs(inputs, log, rules, model)
    ours = [sys.executable, "-m", "linucb", "evaluate", log, "--config", SETTINGS, "--model", model, "--json"]
    theirs = [os.environ["OBP_PYTHON"], "-P", Path(__file__).with_name("open_bandit_peer.py"), log, inputs]
    (here, our_seconds), (there, their_seconds) = (
        min((timed(command) for _ in range(REPEATS)), key=lambda run: run[1]) for command in (ours, theirs)
    )
    agreed, _ = timed([*theirs, "--our-predictions"])
    for name in ("ips", "snips", "dr"):  # obp's replay takes only a policy without a random share
        row(log.name, name, f"{here['estimates'][name]['value']:.9f}", f"{agreed[name]:.9f}")
    row(log.name, "dr, each with its own reward model", f"{here['estimates']['dr']['value']:.9f}", f"{there['dr']:.9f}")
    row(log.name, "seconds, whole command", f"{our_seconds:.2f}", f"{their_seconds:.2f}")
    work = min(work_seconds(log, rules, bandit) for _ in range(REPEATS))
    row(log.name, "seconds, without start-up", f"{work:.2f}", f"{there['seconds']:.2f}")


def main():
    if "OBP_PYTHON" not in os.environ:
        sys.exit("set OBP_PYTHON; docs/guides/evaluation.md says how")
    rules = load_settings(SETTINGS)
    bandit = trained(rules)
    header("log", "", "linucb", "obp")
    with tempfile.TemporaryDirectory() as folder:
        for log in LOGS.values():
            compare(log, Path(folder), rules, bandit)
