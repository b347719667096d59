"""Apache Kafka set up as the vendors run it: TLS, SASL, client certificates, ACLs, quotas and a create-topic policy."""

import base64
import json
import shutil
import subprocess
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

from tests.support.broker import JavaBroker, Unavailable, free_port, java

USER, PASSWORD = "service", uuid.uuid4().hex
_SOURCES = sorted((Path(__file__).parent / "java").glob("*.java"))
_LOGINS = "org.apache.kafka.common.security"


class ManagedBroker(JavaBroker):
    """`address` is its plain listener, where everything is allowed. Raises Unavailable."""

    def __init__(self, folder):
        if not shutil.which("openssl"):
            raise Unavailable("no openssl")
        self.sasl_address, self.tls_address = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.cluster_id, self.ca = uuid.uuid4().hex[:21] + "A", str(folder / "broker.crt")
        for name in ("broker", USER):
            request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
            files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
            subprocess.run([*request.split(), *files], cwd=folder, check=True, capture_output=True)
        (folder / "store").write_text((folder / "broker.key").read_text() + (folder / "broker.crt").read_text())
        sasl = "listener.name.sasl_ssl"
        super().__init__(
            folder,
            {
                "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": folder / "store",
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": folder / f"{USER}.crt",
                "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
                "listener.name.ssl.ssl.client.auth": "required",
                "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
                f"{sasl}.scram-sha-512.sasl.jaas.config": f"{_LOGINS}.scram.ScramLoginModule required;",
                f"{sasl}.oauthbearer.sasl.jaas.config": f"{_LOGINS}.oauthbearer.OAuthBearerLoginModule required;",
                "connections.max.reauth.ms": 3_600_000,  # with any value, a session ends when its token does
                "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
                "super.users": "User:ANONYMOUS",
                "quota.window.num": 2,
                "controller.quota.window.num": 2,
            },
        )
        self.properties["listeners"] += f",SASL_SSL://{self.sasl_address},SSL://{self.tls_address}"
        # Not in the file, which the formatting tool reads without these classes.
        policy = "create.topic.policy.class.name=VendorPolicy"
        tokens = f"{sasl}.oauthbearer.sasl.server.callback.handler.class=VendorTokens"
        self._command = java("kafka.Kafka", self._file, "--override", policy, "--override", tokens)
        path = self._command.index("-cp") + 1
        compiler = ["java", "--module", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]  # no JDK is needed
        (api,) = Path(self._command[path]).parent.glob("kafka-clients-*.jar")
        subprocess.run([*compiler, "-cp", api, "-d", folder, *_SOURCES], check=True)
        self._command[path] += f":{folder}"
        users = (f"--add-scram=SCRAM-SHA-512=[name={name},password={PASSWORD}]" for name in (USER, "reader"))
        self.format("--standalone", *users, cluster_id=self.cluster_id)

    def start(self):
        with (self.folder / "broker.log").open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)

    def tool(self, main_class, *arguments):
        subprocess.run(java(main_class, *arguments, "--bootstrap-server", self.address), check=True)

    def another(self, number):
        """One more broker of this cluster, with a plain listener. It is not started."""
        shared = ("controller.quorum.bootstrap.servers", "authorizer.class.name", "super.users")
        own = {"node.id": number, "process.roles": "broker"}
        broker = JavaBroker(self.folder / str(number), own | {key: self.properties[key] for key in shared})
        broker.properties["listeners"] = f"PLAINTEXT://{broker.address}"
        broker.format(cluster_id=self.cluster_id)
        return broker


class _TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.server.assertions += form["assertion"]
        claims = {"sub": USER, "exp": int(time.time()) + self.server.lifetime_seconds}
        parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({}, claims, 0))
        body = json.dumps({"access_token": ".".join(parts), "expires_in": self.server.lifetime_seconds}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def token_server(lifetime_seconds):
    """An OAuth token endpoint at `url` that gives USER a token for any JWT assertion, and keeps the `assertions`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _TokenHandler) as server:
        server.url, server.lifetime_seconds = f"http://127.0.0.1:{server.server_port}/token", lifetime_seconds
        server.assertions = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
