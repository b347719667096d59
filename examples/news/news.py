"""A front page that learns from your clicks: `python examples/news/news.py`. The stories are made up.

It starts `linucb dev` and uses only its HTTP API. The browser calls this server, and this server calls the gateway.
"""

import argparse
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).parent
STORIES = json.loads((HERE / "stories.json").read_text("utf-8"))
BASELINE = sorted(STORIES, key=lambda arm: arm[-1])  # each section's first story, then each one's second
SLOTS, MAX_REQUEST_BYTES = 5, 4096


def call(port, method, path, body, token=None):
    """Returns the gateway's reply. Raises ValueError if it refuses the request, and OSError if it fails."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, json.dumps(body), {"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        reply = json.load(response)
    if "error" in reply:
        raise (ValueError if response.status == HTTPStatus.UNPROCESSABLE_ENTITY else OSError)(reply["error"]["message"])
    return reply


def front_page(gateway, request):
    context = {"features": {"reader": request["reader"]}, "exclude": request["exclude"], "baseline": BASELINE}
    answer = gateway("POST", "/v1/recommend", context | {"count": SLOTS, "explain": True})
    reasons = {reason["arm"]: reason for reason in answer.get("explanation", [])}
    arms = [slot["arm"] for slot in answer["ranking"]]
    stories = [{"arm": arm, **STORIES[arm], "reason": reasons.get(arm)} for arm in arms]
    return {"event_id": answer["event_id"], "model_version": answer.get("model_version"), "stories": stories}


def click(gateway, request):
    return gateway("POST", "/v1/rewards", {"event_id": request["event_id"], "arm": request["arm"], "reward": 1})


def not_shown(gateway, request):
    return gateway("POST", "/v1/rewards", {"event_id": request["event_id"], "reward": -1})


class Handler(BaseHTTPRequestHandler):
    def __init__(self, gateway, *arguments):
        self.gateway = gateway
        super().__init__(*arguments)

    def do_GET(self):
        if self.path == "/":
            self.reply("text/html; charset=utf-8", (HERE / "index.html").read_bytes())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self):
        action = {"/front-page": front_page, "/click": click, "/not-shown": not_shown}.get(self.path)
        if not action:
            return self.send_error(HTTPStatus.NOT_FOUND)
        try:
            length = min(abs(int(self.headers["Content-Length"])), MAX_REQUEST_BYTES)
            result = action(self.gateway, json.loads(self.rfile.read(length)))
        except (KeyError, TypeError, ValueError) as error:
            return self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
        except (OSError, HTTPException) as error:
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))
        return self.reply("application/json", json.dumps(result).encode())

    def reply(self, content_type, body):
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def linucb_dev(editor_token):
    """Runs `linucb dev`, and yields a function that calls its gateway. What the model learns is printed."""
    command = [sys.executable, "-m", "linucb", "dev", "--config", HERE / "settings.toml"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("LINUCB_")}
    variables["LINUCB_GATEWAY__EDITOR_TOKEN"] = editor_token
    process = subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)

    def print_learning():
        for line in process.stdout:
            if line.startswith("learned:"):
                print(line, end="", flush=True)

    try:
        ready = next(filter(None, map(partial(re.match, r"Ready on http://.*?:(\d+)"), process.stdout)), None)
        if not ready:
            raise SystemExit("linucb dev did not start")
        threading.Thread(target=print_learning, daemon=True).start()
        yield partial(call, int(ready[1]))
    finally:
        process.terminate()
        process.wait()


def publish_stories(gateway, editor_token):
    """Returns once the service can choose every story."""
    for arm, story in STORIES.items():
        gateway("PUT", f"/v1/arms/{arm}", {"features": {"section": story["section"]}}, editor_token)
    for _ in range(100):
        context = {"features": {"reader": "commuter"}, "count": len(STORIES), "timeout_ms": 20_000}
        answer = gateway("POST", "/v1/recommend", context)
        not_shown(gateway, answer)
        if len(answer.get("ranking", [])) == len(STORIES):
            return
        time.sleep(0.2)
    raise SystemExit("the service did not take the stories in")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free port")
    port, editor_token = parser.parse_args().port, secrets.token_hex(16)
    print("Starting linucb dev...", flush=True)
    with linucb_dev(editor_token) as gateway:
        publish_stories(gateway, editor_token)
        try:
            server = ThreadingHTTPServer(("127.0.0.1", port), partial(Handler, gateway))
        except OSError as error:
            raise SystemExit(f"cannot listen on port {port}: {error.strerror}; pass --port") from None
        with server:
            print(f"Open http://127.0.0.1:{server.server_port}/ (Ctrl-C stops it)", flush=True)
            server.serve_forever()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        main()
