"""Builds every Kafka client, the service's and the Python client's, so that all connect and authenticate alike."""

import logging
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from linucb.errors import Failure
from linucb.kafka.config import COMMON, OAUTHBEARER, Properties, given_properties, misuse_from
from linucb.kafka.tokens import PROVIDER, Token, TokenSource, token_source
from linucb.settings.service import Settings

Client = TypeVar("Client")


def new_client(
    kind: Callable[[dict[str, Any]], Client],
    settings: Settings,
    defaults: Properties,
    fixed: Mapping[str, object],
    logger: logging.Logger,
    on_error: Callable[[KafkaError], None],
) -> Client:
    """Returns a Kafka client. The user's properties override `defaults`, and `fixed` overrides both.

    Raises Misuse for a wrong property, and Failure if there is no token.
    """
    given = given_properties(settings)
    own = {**fixed, "logger": logger, "error_cb": on_error}
    if (provider := given.pop(PROVIDER, None)) is not None:
        source = token_source(str(provider), str(given.get("bootstrap.servers", "")))
        defaults, own = defaults | OAUTHBEARER, own | {"oauth_cb": _token_callback(source, logger)}
    try:
        return kind({**COMMON, **defaults, **given, **own})
    except KafkaException as error:
        if error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED:
            raise Failure(f"kafka.{PROVIDER}: {error.args[0].str()}") from None
        raise misuse_from(error, given) from None


def _token_callback(source: TokenSource, logger: logging.Logger) -> Callable[[str], Token]:
    """Returns the callback that librdkafka runs on its own thread before each token expires, even when idle."""
    source.token()  # fails at once and with the cause, where the client would wait ten seconds and give none

    def refresh(_config: str) -> Token:
        try:
            return source.token()
        except Failure as error:
            logger.warning("%s; trying again in ten seconds", error)
            raise

    return refresh
