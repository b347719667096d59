"""Short fault runs. `python -m tests.faults` makes long ones."""

import pytest

from tests.faults.brokers import running_brokers
from tests.faults.faults import KINDS, schedule
from tests.faults.run import run
from tests.support.broker import Unavailable
from tests.support.waiting import lacking


@pytest.mark.timeout(600)
def test_one_fault_of_each_kind_breaks_no_guarantee(tmp_path):
    try:
        with running_brokers(tmp_path, 1) as brokers:
            counts, broken = run(tmp_path, brokers[0].address, brokers, schedule(len(KINDS), 1), gap_seconds=1.5)
    except Unavailable as error:
        lacking(str(error))

    assert not any(broken.values()), broken
    assert counts["faults"] == len(KINDS)
    assert counts["clicks in time, credited"] > 0


def test_the_audit_fails_when_duplicate_detection_is_off(broker, tmp_path):
    counts, broken = run(tmp_path, broker, [], ["terminate"], rate=1000, gap_seconds=1, detect_duplicates=False)

    assert counts["sent twice by the caller"] > 0
    assert broken["events learned twice"] > 0
    assert broken["arms that differ from the recomputation"] > 0
    assert broken["scores of replicas that differ from it"] > 0
