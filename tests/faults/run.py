"""One run, from the first replica to the audit."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from tests.faults.accidents import Accidents
from tests.faults.audit import audit
from tests.faults.caller import Caller
from tests.faults.faults import WINDOW_SECONDS, Faults
from tests.faults.patches import patched_with
from tests.faults.watching import at_rest, taking_input
from tests.support.operating import Operated
from tests.support.waiting import until

SETTINGS = {
    "arms": [f"arm-{number}" for number in range(10)],
    "topics": {"partitions": 6},
    "journal": {"partitions": 6, "max_open_events": 60_000},
    "rewards": {"window_seconds": WINDOW_SECONDS},
    "snapshots": {"interval_seconds": 5, "keep": 2},
}


def run(
    folder,
    address,
    brokers,
    planned,
    planned_accidents=(),
    *,
    seed=1,
    rate=150,
    gap_seconds=3.0,
    detect_duplicates=True,
):
    """Returns the counts, and the counts of broken guarantees. The accidents are spread evenly among the faults."""
    client = {"bootstrap.servers": address, "log_level": 0, "reconnect.backoff.max.ms": 500}
    with closing(Operated(address, folder, client, **SETTINGS)) as service:
        env = {} if detect_duplicates else patched_with("blind")
        faults = Faults(service, brokers, seed, env, with_accidents=bool(planned_accidents))
        faults.heal()
        taking_input(service)
        with closing(Caller(service, rate, seed)) as caller:
            accidents = Accidents(service, faults, caller)
            started = time.monotonic()
            _inflict(faults, planned, accidents, planned_accidents, gap_seconds)
            seconds = round(time.monotonic() - started)
            caller.stop_asking()
            faults.heal()
            with suppress(AssertionError):  # the audit counts what is unanswered
                until(lambda: faults.tend() or caller.is_done(), 120)
            at_rest(service)
        assert not caller.failed_writes
        counts, broken = audit(service, caller.events, accidents.lost_journals, accidents.floods)
    kinds = {f"faults: {kind.replace('_', ' ')}": count for kind, count in sorted(faults.counts.items())}
    inflicted = {
        "seconds": seconds,
        "faults": faults.counts.total(),
        **kinds,
        "moves of a leader, at least": faults.leader_moves,
    }
    inflicted |= {"accidents": accidents.counts.total(), **dict(sorted((accidents.counts + faults.accidents).items()))}
    return inflicted | counts, broken | {"replicas that died unasked": len(faults.crashes)}


def _inflict(faults, planned, accidents, planned_accidents, gap_seconds):
    """The accidents have a thread of their own, so that the faults keep their pace."""

    def befall(kind, argument):
        print(time.strftime("%X"), "  ", kind, argument, file=sys.stderr)
        accidents.inflict(kind, argument)

    def are_over():
        finished = [future.result() for future in futures if future.done()]  # raises the error of a failed one
        return len(finished) == len(futures)

    executor, futures = ThreadPoolExecutor(1), []
    try:
        for number, kind in enumerate(planned, 1):
            due = planned_accidents[len(futures) : -(-number * len(planned_accidents) // len(planned))]
            futures += [executor.submit(befall, *accident) for accident in due]
            faults.wait(gap_seconds)
            faults.inflict(kind)
            print(time.strftime("%X"), number, kind, f"crashes={faults.crashes}", file=sys.stderr)
            are_over()
        until(lambda: faults.tend() or are_over(), 900)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
