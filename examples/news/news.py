"""A front page that learns from your clicks: `python examples/news/news.py`. The stories are made up."""

import argparse
import json
import signal
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from linucb import Client, Refusal
from linucb.admin.arms import is_taken_in, publish
from linucb.events import Arm
from linucb.kafka.cluster import Cluster
from linucb.kafka.restore import restore
from linucb.settings.loading import load_settings
from linucb.simulation.embedded import embedded_service
from linucb.telemetry.logs import configure_logs

HERE = Path(__file__).parent
STORIES = json.loads((HERE / "stories.json").read_text("utf-8"))
SECTIONS = sorted({story["section"] for story in STORIES.values()})
SLOTS, MAX_REQUEST_BYTES = 5, 4096


def front_page(client, request):
    answer = client.recommend({"reader": request["reader"]}, count=SLOTS, explain=True, timeout=3)
    reasons = {reason.arm: {"estimate": reason.estimate, "bonus": reason.bonus} for reason in answer.explanation}
    stories = [{"arm": slot.arm, **STORIES[slot.arm], **reasons[slot.arm]} for slot in answer.ranking]
    return {"event_id": answer.event_id, "model_version": answer.model_version, "stories": stories}


def click(client, request):
    client.reward(request["event_id"], arm=request["arm"])
    return {}


class Handler(BaseHTTPRequestHandler):
    def __init__(self, client, *arguments):
        self.client = client
        super().__init__(*arguments)

    def do_GET(self):
        if self.path == "/":
            self.reply("text/html; charset=utf-8", (HERE / "index.html").read_bytes())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self):
        action = {"/front-page": front_page, "/click": click}.get(self.path)
        if not action:
            return self.send_error(HTTPStatus.NOT_FOUND)
        try:
            length = min(abs(int(self.headers["Content-Length"])), MAX_REQUEST_BYTES)
            result = action(self.client, json.loads(self.rfile.read(length)))
        except (Refusal, KeyError, TypeError, ValueError) as error:
            return self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
        except (TimeoutError, ConnectionError) as error:
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))
        return self.reply("application/json", json.dumps(result).encode())

    def reply(self, content_type, body):
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def publish_stories(settings):
    """What `linucb arms import` does. A story's features say which section it is in."""
    cluster = Cluster(settings)
    arms = [Arm(arm, features=[float(s == story["section"]) for s in SECTIONS]) for arm, story in STORIES.items()]
    if not is_taken_in(cluster, restore(cluster), publish(cluster, arms), wait_seconds=30):
        raise SystemExit("the service did not take the stories in")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free port")
    port = parser.parse_args().port
    configure_logs("error")
    print("Starting the service on an embedded broker...", flush=True)
    with embedded_service(load_settings(HERE / "settings.toml")) as settings, Client(settings) as client:
        publish_stories(settings)
        try:
            server = ThreadingHTTPServer(("127.0.0.1", port), partial(Handler, client))
        except OSError as error:
            raise SystemExit(f"cannot listen on port {port}: {error.strerror}; pass --port") from None
        with server:
            print(f"Open http://127.0.0.1:{server.server_port}/ (Ctrl-C stops it)", flush=True)
            server.serve_forever()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        main()
