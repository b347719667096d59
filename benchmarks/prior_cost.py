"""A backlog through Kafka at 100 arms x 32 features, under the learned prior and under `l2 = 1`.

Each side has a replica of its own, and they take turns. The model starts blank, so the first backlog has the most fits.
"""

from contextlib import ExitStack

from benchmarks.service import drain
from benchmarks.stage import staged
from benchmarks.tables import header, row
from tests.support.broker import real_broker

ARMS, DIMENSION, SIZE, BACKLOGS = 100, 32, 150_000, 4


def main():
    header("contexts a second", '`l2 = "auto"`', "`l2 = 1`", "ratio")
    with real_broker() as address, ExitStack() as stack:
        policies = ({"alpha": "auto", "l2": l2} for l2 in ("auto", 1))
        stages = [stack.enter_context(staged(address, ARMS, DIMENSION, policy=policy)) for policy in policies]
        runs = [
            [drain(*stage, range(n * SIZE, (n + 1) * SIZE), DIMENSION)["recommendations"] for stage in stages]
            for n in range(BACKLOGS)
        ]
    titles = [*(f"backlog {n + 1}" for n in range(BACKLOGS)), "best"]
    for title, (learned, fixed) in zip(titles, [*runs, map(max, *runs)], strict=True):
        row(title, f"{round(learned, -3):,.0f}", f"{round(fixed, -3):,.0f}", f"{learned / fixed:.0%}")
