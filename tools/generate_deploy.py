"""Writes the derived files under deploy/: the chart's own, and then what the chart renders."""

import json
import re

import yaml

from linucb.kafka.topics.acls import Acl, acls_of
from linucb.kafka.topics.specs import topics_of
from linucb.settings.service import Settings
from tools.dashboard import dashboard
from tools.programs import CHART, render
from tools.values_schema import values_schema

ALERTS = [
    alert
    for file in ("alerts", "gateway-alerts")
    for alert in re.findall(r"^(Linucb\w+):", (CHART / f"files/{file}.yaml").read_text("utf-8"), re.MULTILINE)
]
PLAIN_VALUES = {"settings": {"kafka": {"bootstrap_servers": "kafka:9092"}}}

# The settings that a topic's partitions or configuration can grow with.
_SCALES = [
    ("topics", "partitions"),
    ("journal", "partitions"),
    ("journal", "retention_days"),
    ("rewards", "window_seconds"),
]
_LARGE = 10**9

_CALLER = [
    Acl("topic", "NAME.contexts", "literal", ("Write",)),
    Acl("topic", "NAME.rewards", "literal", ("Write",)),
    Acl("topic", "NAME.recommendations", "literal", ("Read",)),
    Acl("group", "NAME.reader", "literal", ("Describe",)),
]
_EDITOR = [Acl("topic", "NAME.arms", "literal", ("Write",))]


def _topic_values(large=None):
    """By role and key, with one of the scales at a large value and the others at zero."""
    settings = Settings()
    for section, key in _SCALES:
        changed = getattr(settings, section).model_copy(update={key: _LARGE if (section, key) == large else 0})
        settings = settings.model_copy(update={section: changed})
    return {topic.role: {"partitions": topic.partitions, **topic.config} for topic in topics_of(settings)}


def _topics():
    """A value that grows with a setting is given as max(least, times × setting), for the chart to work out."""
    least, topics = _topic_values(), _topic_values()
    for section, key in _SCALES:
        for role, values in _topic_values((section, key)).items():
            for name, value in values.items():
                if value != (floor := least[role][name]):
                    growth = {"least": int(floor), "times": int(value) / _LARGE}
                    topics[role][name] = {**growth, "section": section, "key": key}
    return {role: {"partitions": values.pop("partitions"), "config": values} for role, values in topics.items()}


def _rights(acls):
    return [
        {
            "type": right.resource_type,
            "role": right.name.removeprefix("NAME."),
            "patternType": right.pattern_type,
            "operations": list(right.operations),
        }
        for right in acls
    ]


def _json(value):
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _yaml(*documents):
    class Dumper(yaml.SafeDumper):
        def represent_str(self, text):
            return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    Dumper.add_representer(str, Dumper.represent_str)
    return "# Written by `make generate`.\n" + yaml.dump_all(documents, Dumper=Dumper, sort_keys=False, width=110)


def chart_files():
    """The text that each derived file of the chart should have."""
    topics = _topics()
    defaults = Settings().model_dump(mode="json", include={"name", "features", "snapshots", *dict(_SCALES)})
    rights = {
        "rights": _rights(acls_of(Settings(name="NAME", topics={"replies": ["replies"]}))),
        "callerRights": _rights(_CALLER),
        "editorRights": _rights(_EDITOR),
    }
    return {
        CHART / "files/derived.yaml": _yaml({"defaults": defaults, "topics": topics, **rights}),
        CHART / "files/dashboard.json": _json(dashboard()),
        CHART / "values.schema.json": _json(values_schema(ALERTS, list(topics))),
    }


def rendered_files():
    """The text that each file for those without Helm should have."""
    values = PLAIN_VALUES | {"alerts": {"enabled": True}, "gateway": {"enabled": True, "token": {"secret": "unused"}}}
    rules = {each["metadata"]["name"]: each["spec"] for each in render(values) if each["kind"] == "PrometheusRule"}
    return {
        CHART.parent / "kubernetes/linucb.yaml": _yaml(*render(PLAIN_VALUES, "--skip-tests")),
        CHART.parent / "prometheus/alerts.yaml": _yaml(rules["linucb"]),
        CHART.parent / "prometheus/gateway-alerts.yaml": _yaml(rules["linucb-gateway"]),
    }


if __name__ == "__main__":
    for files in (chart_files, rendered_files):
        for path, text in files().items():
            path.write_text(text, "utf-8")
