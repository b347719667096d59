"""Writes what is derived from the source: the schemas, and the tables of settings and metrics."""

import json
from pathlib import Path

import msgspec
from pydantic import BaseModel

from linucb import events
from linucb.gateway.metrics import GatewayMetrics
from linucb.registry import answer_schemas
from linucb.settings.service import Settings
from linucb.telemetry.metrics import Metrics

ROOT = Path(__file__).parents[1]
MARKER = "<!-- `make generate` writes everything below this line. -->\n"
EVENTS = {
    "context": events.Context,
    "recommendation": events.Recommendation,
    "refusal": events.Refused,
    "reward": events.Reward,
    "arm": events.Arm,
}


def schema_of(kind):
    definitions = msgspec.json.schema(kind)["$defs"]
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **definitions.pop(kind.__name__)}
    return json.dumps(schema | ({"$defs": definitions} if definitions else {}), indent=2, ensure_ascii=False) + "\n"


def settings_rows(section=Settings, prefix=""):
    fields = sorted(section.model_fields.items(), key=lambda item: isinstance(item[1].default, BaseModel))
    for name, field in fields:
        default = field.get_default(call_default_factory=True)
        if isinstance(default, BaseModel):
            yield from settings_rows(type(default), f"{prefix}{name}.")
        else:
            yield f"`{prefix}{name}`", "" if default in (None, {}) else f"`{json.dumps(default)}`", field.description


def metric_rows(metrics):
    # Only the registry's own collectors know a metric's labels before it has a sample.
    for collector in metrics.registry._collector_to_names:
        labels = ",".join(getattr(collector, "_labelnames", ()))
        for family in collector.collect():
            if family.name.startswith("linucb_"):
                name = family.name + "_total" * (family.type == "counter") + (f"{{{labels}}}" if labels else "")
                yield f"`{name}`", family.type, family.documentation


def with_table(page, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(' '.join(cell.split()) for cell in line)} |\n" for line in lines)
    return f"{page.read_text('utf-8').partition(MARKER)[0]}{MARKER}\n{table}"


def generated():
    """The text that each file should have."""
    settings, metrics = ROOT / "docs/reference/settings.md", ROOT / "docs/reference/metrics.md"
    http = ROOT / "docs/reference/http.md"
    return {
        **{ROOT / f"schemas/{name}.json": schema_of(kind) for name, kind in EVENTS.items()},
        ROOT / "schemas/answer.avsc": answer_schemas.avro_schema(),
        ROOT / "schemas/answer.proto": answer_schemas.protobuf_schema(),
        ROOT / "schemas/answer.json": answer_schemas.json_schema(),
        settings: with_table(settings, ["setting", "default", "meaning"], settings_rows()),
        metrics: with_table(metrics, ["metric", "type", "meaning"], metric_rows(Metrics())),
        http: with_table(http, ["metric", "type", "meaning"], metric_rows(GatewayMetrics())),
    }


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, "utf-8")
