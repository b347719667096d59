import orjson
import pytest
import structlog

from linucb.telemetry import logs


@pytest.fixture
def lines(capsys, monkeypatch):
    """Gives the entries written since it was last called. The clock stands at 0."""
    monkeypatch.setattr(logs.time, "monotonic", lambda: 0)
    before = structlog.get_config()
    logs.configure_logs("info")
    yield lambda: [orjson.loads(line) for line in capsys.readouterr().err.splitlines()]
    structlog.configure(**before)


def test_a_flood_of_one_message_is_cut_and_counted_and_hides_no_other(lines, monkeypatch):
    for _ in range(1000):
        logs.log.warning("flood")
    logs.log.error("something else")
    assert [entry["event"] for entry in lines()] == ["flood"] * 10 + ["something else"]

    monkeypatch.setattr(logs.time, "monotonic", lambda: 10)
    logs.log.warning("flood")

    assert [entry["suppressed"] for entry in lines()] == [990]


def test_line_breaks_and_escapes_in_a_value_stay_inside_one_entry(lines):
    text = 'a\n{"event": "forged"}\x1b[2J'
    logs.log.warning("refused", topic=text)

    assert [entry["topic"] for entry in lines()] == [text]
