"""Short fault runs. `python -m tests.faults` makes long ones."""

import pytest

from tests.faults.brokers import running_brokers
from tests.faults.faults import KINDS, schedule
from tests.faults.run import run
from tests.support.broker import Unavailable
from tests.support.waiting import lacking

# One of each kind. The long run has each kind for every topic.
ACCIDENTS = [
    ("refuse_writes", "journal"),
    ("overload", "contexts"),
    ("refuse_writes", "updates"),
    ("flood", "unmatched"),
    ("make_anew", "rewards"),
    ("delete", "snapshots"),
]


@pytest.mark.timeout(900)
def test_one_fault_of_each_kind_breaks_no_guarantee(tmp_path):
    try:
        with running_brokers(tmp_path, 1) as brokers:
            planned = schedule(len(KINDS), 1)
            counts, broken = run(tmp_path, brokers[0].address, brokers, planned, ACCIDENTS, gap_seconds=1.5)
    except Unavailable as error:
        lacking(str(error))

    assert not any(broken.values()), broken
    assert (counts["faults"], counts["accidents"], counts["delete: groups"]) == (len(KINDS), len(ACCIDENTS), 1)
    assert counts["replicas with a wrong clock"] >= 4
    assert counts["clicks in time, credited"] > 0


def test_the_audit_fails_when_duplicate_detection_is_off(broker, tmp_path):
    counts, broken = run(tmp_path, broker, [], ["terminate"], rate=1000, gap_seconds=1, detect_duplicates=False)

    assert counts["sent twice by the caller"] > 0
    assert broken["events learned twice"] > 0
    assert broken["arms that differ from the recomputation"] > 0
    assert broken["scores of replicas that differ from it"] > 0
