"""OAUTHBEARER tokens for Amazon MSK and Google's Managed Service for Apache Kafka, from each vendor's own library."""

import base64
import os
import re
import threading
import time
from collections.abc import Callable
from datetime import UTC
from functools import lru_cache

import orjson

from linucb.errors import Failure, Misuse

PROVIDER = "sasl.oauthbearer.provider"  # the one key of [kafka] that is ours, and not librdkafka's

Token = tuple[str, float]  # its text, and when it expires in Unix seconds

_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_GOOGLE_PRINCIPAL = "GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL"


class TokenSource:
    """Makes tokens for all the clients of a process from one set of credentials, which the vendor's library renews."""

    def __init__(self, provider: str, servers: str) -> None:
        if provider not in _PROVIDERS:
            raise Misuse(f"kafka.{PROVIDER}: should be {' or '.join(map(repr, _PROVIDERS))}")
        self._provider, self._servers = provider, servers
        self._lock = threading.Lock()
        self._make: Callable[[], Token] | None = None

    def token(self) -> Token:
        """Raises Misuse if the vendor's library is not installed, and Failure if it gets no credentials."""
        try:
            with self._lock:
                self._make = self._make or _PROVIDERS[self._provider](self._servers)
                return self._make()
        except ModuleNotFoundError as error:
            remedy = f"install it with: pip install 'linucb-service[{self._provider}]'"
            raise Misuse(f"kafka.{PROVIDER}: {self._provider} needs {error.name}; {remedy}") from None
        except Misuse:
            raise
        except Exception as error:
            raise Failure(f"kafka.{PROVIDER}: no token from {self._provider}: {error}") from None


token_source = lru_cache(16)(TokenSource)


def _aws(servers: str) -> Callable[[], Token]:
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    from botocore.credentials import CredentialProvider  # type: ignore[import-untyped]
    from botocore.session import Session  # type: ignore[import-untyped]

    # The signer's default opens a session for each token. An assumed role then gets a new session name each time,
    # and MSK refuses a connection that authenticates again under another name.
    session, host = Session(), _MSK_HOST.search(servers)
    region = host[1] if host else os.environ.get("AWS_REGION") or session.get_config_variable("region")
    if not region:
        raise Misuse(f"kafka.{PROVIDER}: bootstrap.servers does not show the cluster's region; set AWS_REGION")
    if not (credentials := session.get_credentials()):
        raise LookupError("there are no credentials; give the process an IAM role, or set AWS_PROFILE")

    class Current(CredentialProvider):  # type: ignore[misc]
        def load(self) -> object:
            return credentials.get_frozen_credentials()

    def make() -> Token:
        text, expiry_ms = MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(region, Current())
        return text, expiry_ms / 1000

    return make


def _gcp(_servers: str) -> Callable[[], Token]:
    import google.auth
    from google.auth.transport.requests import Request

    credentials, _ = google.auth.default(scopes=[_GOOGLE_SCOPE])

    def make() -> Token:
        if not credentials.valid:
            credentials.refresh(Request())  # type: ignore[no-untyped-call]
        principal = os.environ.get(_GOOGLE_PRINCIPAL) or getattr(credentials, "service_account_email", None)
        if not principal:
            raise LookupError(f"the credentials name no service account; set {_GOOGLE_PRINCIPAL}")
        if not (credentials.token and credentials.expiry):
            raise LookupError("the credentials gave no access token with an expiry")
        # Google's brokers want the access token in the place of a JWT's signature.
        expiry = credentials.expiry.replace(tzinfo=UTC).timestamp()
        claims = {"exp": int(expiry), "iat": int(time.time()), "iss": "Google", "scope": "kafka", "sub": principal}
        parts = *map(orjson.dumps, ({"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"}, claims)), credentials.token.encode()
        return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts), expiry

    return make


_PROVIDERS = {"aws": _aws, "gcp": _gcp}
