"""The table of `learning.report` for the tuning problems. Choose the prior's constants on these alone."""

from benchmarks.learning.problems import TUNING
from benchmarks.learning.report import compare


def main():
    compare(TUNING)
