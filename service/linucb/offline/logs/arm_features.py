"""Reads the file of arm features that `evaluate --arm-features` gives to the hybrid model."""

from pathlib import Path
from typing import Any

from linucb.offline.catalogue import read_catalogue
from linucb.settings.rules import Rules


def read_arm_features(path: Path, arm_column: str = "arm") -> dict[str, Any]:
    return read_catalogue(path, Rules(features={"dimension": 1}), arm_column, every_column=True).features
