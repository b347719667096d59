"""`python -m tests.faults --faults 200 --brokers 3` prints the counts, and exits 1 if a guarantee broke."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.faults.accidents import ACCIDENTS
from tests.faults.brokers import running_brokers
from tests.faults.faults import schedule
from tests.faults.run import run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--accidents", type=int, help="on top of the faults; one for every five faults unless given")
    parser.add_argument("--brokers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rate", type=float, default=150, help="contexts a second")
    parser.add_argument("--gap-seconds", type=float, default=3, help="the least time between two faults")
    parser.add_argument("--no-duplicate-detection", dest="detect_duplicates", action="store_false")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs and the brokers' data")
    options = vars(parser.parse_args())
    planned = schedule(options.pop("faults"), options["seed"])
    count = options.pop("accidents")
    accidents = schedule(len(planned) // 5 if count is None else count, options["seed"], ACCIDENTS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.pop("keep") or Path(scratch)
        with running_brokers(folder, options.pop("brokers")) as brokers:
            address = ",".join(broker.address for broker in brokers)
            counts, broken = run(folder, address, brokers, planned, accidents, **options)
    print("| what | count |\n|---|---|")
    for name, count in (counts | broken).items():
        print(f"| {name} | {count:,} |")
    sys.exit(any(broken.values()))


main()
