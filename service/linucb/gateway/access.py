"""Decides who may call the gateway."""

import re
from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address
from pathlib import Path
from typing import Literal

from pydantic import SecretStr

from linucb.errors import Misuse
from linucb.gateway.messages import HttpError
from linucb.settings.gateway import Gateway

Role = Literal["anyone", "caller", "editor"]

_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.I)


class Access:
    """Checks bearer tokens. It compares their digests, which takes the same time whatever their length."""

    def __init__(self, settings: Gateway) -> None:
        """Raises Misuse for settings that would leave the gateway open."""
        self._caller = _token_digest("token", settings.token, settings.token_file)
        self._editor = _token_digest("editor_token", settings.editor_token, settings.editor_token_file)
        if not self._caller and not _is_loopback(settings.host):
            raise Misuse(
                f"gateway.token: is needed, because gateway.host ({settings.host}) is not a loopback address; "
                "set LINUCB_GATEWAY__TOKEN or gateway.token_file"
            )
        if self._caller and self._caller == self._editor:
            raise Misuse("gateway.editor_token: must differ from gateway.token, or every caller could edit arms")

    def check(self, role: Role, headers: dict[bytes, bytes]) -> None:
        """Raises HttpError unless a request with these headers may act in `role`."""
        if not self._caller:
            _check_local(headers)
        if role == "editor" and not self._editor:
            raise HttpError(403, "forbidden", "this gateway edits no arms; set gateway.editor_token")
        expected = self._editor if role == "editor" else self._caller
        if role == "anyone" or not expected:
            return
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        given = sha256(token.strip()).digest() if scheme.lower() == b"bearer" else b""
        if compare_digest(given, expected):
            return
        name = "editor_token" if role == "editor" else "token"
        message = f"send gateway.{name} in the header `Authorization: Bearer TOKEN`"
        if self._caller and compare_digest(given, self._caller):
            raise HttpError(403, "forbidden", message)
        raise HttpError(401, "unauthorized", message)


def _check_local(headers: dict[bytes, bytes]) -> None:
    """Keeps web pages out of a gateway that has no token, since a browser on this machine can reach loopback.

    A page that rebinds its own name to 127.0.0.1 is given away by Host, and one that posts across sites by Origin.
    """
    host = headers.get(b"host", b"localhost")
    if not _LOOPBACK_HOST.fullmatch(host):
        raise HttpError(403, "forbidden", "without gateway.token, the Host header must be localhost or 127.0.0.1")
    if (origin := headers.get(b"origin")) is not None and origin != b"http://" + host:
        raise HttpError(403, "forbidden", "without gateway.token, requests from web pages are refused")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _token_digest(name: str, secret: SecretStr | None, file: Path | None) -> bytes | None:
    if secret is not None and file:
        raise Misuse(f"gateway.{name}: is set beside gateway.{name}_file; remove one of the two")
    if file:
        try:
            token = file.read_bytes().strip()
        except OSError as error:
            raise Misuse(f"gateway.{name}_file: cannot be read ({type(error).__name__})") from None
    elif secret is not None:
        token = secret.get_secret_value().encode().strip()
    else:
        return None
    if not re.fullmatch(rb"[ -~]+", token):
        raise Misuse(f"gateway.{name}: must be one line of ASCII, and not empty; try `openssl rand -hex 32`")
    return sha256(token).digest()
