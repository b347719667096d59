"""Half an hour at 2,000 contexts a second, 100 x 32, with the default window of ten minutes."""

from benchmarks.service import RATE, round_trips
from benchmarks.stage import process_metric, staged
from benchmarks.tables import header, row
from tests.support.broker import real_broker

MINUTES, STEP_MINUTES = 30, 3


def main():
    header("minute", "open impressions", "resident memory, MB")
    size = RATE * 60 * STEP_MINUTES
    with real_broker() as address, staged(address, 100, 32, kafka={}) as (service, _):
        for step in range(MINUTES // STEP_MINUTES):
            round_trips(service, "recommendations", range(step * size, (step + 1) * size), 32)
            resident = process_metric(service.replicas[0], "resident_memory_bytes")
            row((step + 1) * STEP_MINUTES, f"{service.metric('pending_impressions'):,.0f}", f"{resident / 1e6:.0f}")
