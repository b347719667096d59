"""Every way in which arm features come in has the same limit: here 32, since a context has 128 columns."""

import json
from contextlib import closing

import pytest

from linucb import Bandit
from linucb.bandit.model.arms import Arms, Status
from linucb.bandit.model.file import ModelFile
from linucb.errors import Refusal
from linucb.settings.layout import Layout
from linucb.settings.policy import Policy
from tests.support.deployment import Deployment

TOO_MANY, CAUSE = [1.0] * 33, "33 values; the limit is 32"


@pytest.fixture(scope="module")
def service(broker, tmp_path_factory):
    with closing(Deployment(broker, tmp_path_factory.mktemp("features"), features={"dimension": 128})) as service:
        yield service


def refuses(service, *arguments, status=1):
    done = service.run(*arguments)
    errors = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    return done.returncode == status and any(CAUSE in error for error in errors)


def test_the_library_and_arms_import(service, tmp_path):
    with pytest.raises(Refusal, match=CAUSE):
        Bandit(arms={"a": TOO_MANY}, dimension=128)
    (file := tmp_path / "arms.json").write_text(json.dumps({"arm": "a", "features": TOO_MANY}))
    assert refuses(service, "arms", "import", file, status=2)


def test_a_file_that_has_too_many_still_opens_but_is_not_imported(service, tmp_path):
    arms = Arms(Layout(dimension=128))
    arms.set_entry("a", Status.ACTIVE, TOO_MANY)
    (file := tmp_path / "model").write_bytes(ModelFile(arms, Policy()).to_bytes())
    assert Bandit.load(file).arms == ["a"]
    assert refuses(service, "model", "import", file, "--yes")


def test_training_and_evaluation(service, tmp_path):
    log, described = tmp_path / "log.jsonl", tmp_path / "arms.jsonl"
    row = {"arm": "a", "reward": 1, "probability": 0.5, "features": [0.1] * 128}
    log.write_text(json.dumps(row))
    described.write_text(json.dumps({"arm": "a", "features": TOO_MANY}))
    assert refuses(service, "evaluate", log, "--arm-features", described, status=2)
    log.write_text(json.dumps(row | {"arm_features": {"a": TOO_MANY}}))
    assert refuses(service, "train", log, "--output", tmp_path / "model")
