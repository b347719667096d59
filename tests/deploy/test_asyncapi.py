import json
import os
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from linucb.settings.service import Settings

PATH = Path(__file__).parents[2] / "schemas/asyncapi.yaml"
DOCUMENT = yaml.safe_load(PATH.read_text())
PARSE = """
const {Parser, fromFile} = require("@asyncapi/parser");
fromFile(new Parser(), process.argv[1]).parse().then(({diagnostics}) =>
    console.log(JSON.stringify(diagnostics.filter(each => each.severity < 2))));
"""


def test_each_channel_is_the_topic_of_its_role():
    for role, channel in DOCUMENT["channels"].items():
        assert channel["address"].format(name="shop") == Settings(name="shop").topic(role)


def test_every_schema_is_referred_to_and_passes_its_example():
    messages = {
        each["payload"]["$ref"]: each for each in DOCUMENT["components"]["messages"].values() if "payload" in each
    }
    assert set(messages) == {path.name for path in PATH.parent.glob("*.json")} - {"answer.json"}  # for a registry
    for file, message in messages.items():
        jsonschema.validate(message["examples"][0]["payload"], json.loads((PATH.parent / file).read_text("utf-8")))


@pytest.mark.skipif("TEST_ASYNCAPI" not in os.environ, reason="TEST_ASYNCAPI names a folder with @asyncapi/parser")
def test_the_official_parser_finds_no_error_and_no_warning():
    assert json.loads(subprocess.check_output(["node", "-e", PARSE, PATH], cwd=os.environ["TEST_ASYNCAPI"])) == []
