"""The read-only HTTP endpoints. prometheus_client's server is not used, because it answers 200 on every path."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from linucb.errors import Failure
from linucb.settings.service import Http
from linucb.telemetry.health import Health
from linucb.telemetry.logs import log


@contextmanager
def serving(http: Http, registry: CollectorRegistry, health: Health) -> Iterator[None]:
    """Serves /metrics, /livez and /readyz from background threads while the context is open."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = _respond(self.path.partition("?")[0], registry, health)
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in http.host else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            log.debug("an HTTP request failed", exc_info=True)

    try:
        server = Server((http.host, http.port), Handler)
    except OSError as error:
        raise Failure(f"cannot listen on {http.host}:{http.port} ({error}); set http.host or http.port") from None
    threading.Thread(target=server.serve_forever, args=(0.2,), name="http", daemon=True).start()
    log.info("listening", host=http.host, port=server.server_port)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


def _respond(path: str, registry: CollectorRegistry, health: Health) -> tuple[int, bytes]:
    match path:
        case "/metrics":
            return 200, generate_latest(registry)
        case "/livez":
            return (200, b"live\n") if health.is_live else (503, b"the loop is stuck\n")
        case "/readyz":
            return (503, f"not ready: {cause}\n".encode()) if (cause := health.why_unready) else (200, b"ready\n")
    return 404, b"not found\n"
