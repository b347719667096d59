"""One run, from the first replica to the audit."""

import sys
import time
from contextlib import closing, suppress

from tests.faults.audit import audit
from tests.faults.caller import Caller
from tests.faults.faults import WINDOW_SECONDS, Faults
from tests.faults.patches import patched_with
from tests.faults.watching import at_rest, taking_input
from tests.support.deployment import Deployment
from tests.support.waiting import until

SETTINGS = {
    "arms": [f"arm-{number}" for number in range(10)],
    "topics": {"partitions": 6},
    "journal": {"partitions": 6},
    "rewards": {"window_seconds": WINDOW_SECONDS},
    "snapshots": {"interval_seconds": 5, "keep": 2},
}


def run(folder, address, brokers, planned, *, seed=1, rate=150, gap_seconds=3.0, detect_duplicates=True):
    """Returns the counts, and the counts of broken guarantees."""
    client = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 500}
    with closing(Deployment(address, folder, client, **SETTINGS)) as service:
        faults = Faults(service, brokers, seed, {} if detect_duplicates else patched_with("blind"))
        faults.heal()
        taking_input(service)
        with closing(Caller(service, rate, seed)) as caller:
            for number, kind in enumerate(planned, 1):
                faults.wait(gap_seconds)
                faults.inflict(kind)
                print(time.strftime("%X"), number, kind, f"crashes={faults.crashes}", file=sys.stderr)
            caller.stop_asking()
            faults.heal()
            with suppress(AssertionError):  # the audit counts what is unanswered
                until(lambda: faults.tend() or caller.is_done(), 120)
            at_rest(service)
        assert not caller.failed_writes
        counts, broken = audit(service, caller.events)
    kinds = {f"faults: {kind.replace('_', ' ')}": count for kind, count in sorted(faults.counts.items())}
    inflicted = {"faults": faults.counts.total(), **kinds, "moves of a leader, at least": faults.leader_moves}
    return inflicted | counts, broken | {"replicas that died unasked": len(faults.crashes)}
