"""`linucb dev`. It is apart from `linucb gateway`, which must not load the engine."""

import json
import multiprocessing
import secrets
import shlex
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import typer
from pydantic import SecretStr

from linucb.bandit.model.statistics import CLICKS, IMPRESSIONS
from linucb.cli.common import Config, printable, settings_from
from linucb.core.model.model import Model
from linucb.errors import Failure
from linucb.gateway.server import Server
from linucb.kafka.changelog import Changelog
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.settings.features import Boolean, Number, Plain, Vector
from linucb.settings.layout import Layout
from linucb.settings.service import Settings
from linucb.simulation.embedded import embedded_service

app = typer.Typer()

_ARMS = ("sport", "science", "travel")
_TIMEOUT_MS = 1000  # the embedded broker is slower than a real one
_REPORT_SECONDS = 0.5
_ARMS_SHOWN = 5


@app.command()
def dev(config: Config = None) -> None:
    given = settings_from(config)
    gateway, editor_token = given.gateway, None
    if "timeout_ms" not in gateway.model_fields_set:
        gateway = gateway.model_copy(update={"timeout_ms": _TIMEOUT_MS})
    if gateway.editor_token is None and not gateway.editor_token_file:
        editor_token = secrets.token_hex(16)
        gateway = gateway.model_copy(update={"editor_token": SecretStr(editor_token)})
    arms = given.arms if "arms" in given.model_fields_set else _ARMS
    given = given.model_copy(update={"arms": arms, "gateway": gateway})
    server, stopping = Server(gateway), threading.Event()
    print("Starting an embedded broker, a replica and the gateway. Nothing is kept once they stop.", flush=True)
    with embedded_service(given) as settings, ThreadPoolExecutor(1) as pool:
        reporting = pool.submit(_report_learning, settings, stopping)
        reporting.add_done_callback(lambda _: server.stop())
        try:
            server.run(settings, lambda: print(_instructions(settings, server.url, editor_token), flush=True))
        finally:
            stopping.set()
        reporting.result()


def _instructions(settings: Settings, url: str, editor_token: str | None) -> str:
    """A token of the user's own is left as a shell variable, so that it is never printed."""
    has_token = settings.gateway.token or settings.gateway.token_file
    caller = ' -H "Authorization: Bearer $LINUCB_GATEWAY__TOKEN"' if has_token else ""
    editor = f' -X PUT -H "Authorization: Bearer {editor_token or "$LINUCB_GATEWAY__EDITOR_TOKEN"}"'

    def curl(path: str, options: str, body: dict[str, Any]) -> str:
        return f"  curl {url}{path}{options} -d {shlex.quote(json.dumps(body))}"

    arm = {"features": _example_features(described)} if (described := settings.arm_features.layout) else {}
    return "\n".join(
        [
            f"\nReady on {url}. In another terminal, ask for a recommendation and click on it:\n",
            curl("/v1/recommend", caller, {"event_id": "e1", "features": _example_features(settings.features)}),
            curl("/v1/rewards", caller, {"event_id": "e1", "reward": 1}),
            "\nGive each request a new event_id, or leave it out and get one back. To add an arm:\n",
            curl("/v1/arms/culture", editor, {"status": "active"} | arm),
            f"\nThe API is described at {url}/openapi.json. What the model learns appears below. Ctrl+C stops.\n",
        ]
    )


def _example_features(layout: Layout) -> object:
    if layout.named:
        return {name: _example_value(feature) for name, feature in layout.plain.items()}
    return [1] + [0] * (layout.dimension - 1)


def _example_value(feature: Plain) -> object:
    if isinstance(feature, Number):
        return feature.max
    if isinstance(feature, Boolean):
        return True
    if isinstance(feature, Vector):
        return [1] + [0] * (feature.size - 1)
    label = feature.values[0] if feature.values else "example"
    return [label] if feature.type == "categories" else label


def _report_learning(settings: Settings, stopping: threading.Event) -> None:
    """Follows the model and prints the arms whose counts change. Raises Failure if the replica ends."""
    cluster = Cluster(settings)
    with closing(Changelog(cluster, restore(cluster))) as changelog:
        before = _counts(changelog.model)
        while not stopping.wait(_REPORT_SECONDS):
            if not multiprocessing.active_children():
                raise Failure("the embedded replica has stopped")
            while changelog.poll() and not stopping.is_set():
                pass
            counts = _counts(changelog.model)
            changed = [f"{printable(arm)} ({text})" for arm, text in counts.items() if text != before.get(arm)]
            if changed:
                more = f", and {len(changed) - _ARMS_SHOWN} more" if len(changed) > _ARMS_SHOWN else ""
                print(f"learned: {', '.join(changed[:_ARMS_SHOWN])}{more}", flush=True)
            before = counts


def _counts(model: Model) -> dict[str, str]:
    totals = model.arms.sums.totals
    return {
        arm: f"shown {totals[row, IMPRESSIONS]:,.0f}, clicked {totals[row, CLICKS]:,.0f}"
        for arm, row in model.arms.index.items()
        if totals[row, IMPRESSIONS]
    }
