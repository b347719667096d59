"""Reads and writes results.jsonl, which has a line for each problem and player."""

import json
from collections import defaultdict
from pathlib import Path

FILE = Path(__file__).with_name("results.jsonl")


def load():
    """Returns the outcomes by problem, and then by player."""
    outcomes = defaultdict(dict)
    for line in map(json.loads, FILE.read_text().splitlines()):
        outcomes[line["problem"]][line["player"]] = line
    return outcomes


def save(problem, player, outcome):
    outcomes = load()
    outcomes[problem][player] = {"problem": problem, "player": player, **outcome}
    FILE.write_text("".join(f"{json.dumps(line)}\n" for players in outcomes.values() for line in players.values()))
