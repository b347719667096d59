import json

import pytest
from jsonschema import Draft202012Validator

from tools.generate import ROOT, generated


def fits(name, event):
    schema = json.loads((ROOT / f"schemas/{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema).is_valid(event)


def test_schemas_and_reference_tables_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text("utf-8") != text]
    assert stale == [], "run `make generate`"


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        (
            "context",
            {"event_id": 7, "features": [0.5], "candidates": ["a", {"arm": 2}]},
            {"event_id": "e", "count": -1},
        ),
        ("reward", {"event_id": "e", "reward": True}, {"event_id": "e"}),
        ("arm", {"arm": "b", "status": "paused", "features": [0.3]}, {"arm": "b", "status": "gone"}),
    ],
)
def test_input_schemas_tell_good_from_bad(name, good, bad):
    assert fits(name, good)
    assert not fits(name, bad)


def test_real_answers_fit_their_schemas(deploy):
    service = deploy(policy={"epsilon": 0.5})
    service.start()
    answers = [service.ask(count=1 + number % 2, explain=number < 4, event_id=number) for number in range(12)]
    refusal = service.ask([1])

    assert {key for answer in answers for key in answer} >= {"ranking", "explanation", "random"}
    assert all(fits("recommendation", answer) and not fits("refusal", answer) for answer in answers)
    assert fits("refusal", refusal)
    assert not fits("recommendation", refusal)
    assert len(service.read("recommendations")) == 13
