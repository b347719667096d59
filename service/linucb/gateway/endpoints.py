"""What the API does: each endpoint validates a body, and makes one call of `AsyncClient`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from linucb.client import AsyncClient, new_event_id
from linucb.client.connection import Headers, RecordTooLarge
from linucb.core.codec.checks import decoding_refusal
from linucb.errors import Refusal, quoted
from linucb.events import PLACEMENT, Context, Recommendation
from linucb.gateway.messages import (
    Accepted,
    ArmRequest,
    Fallback,
    HttpError,
    RecommendRequest,
    fallback_for,
    recommend_request,
    rewards_request,
)
from linucb.gateway.metrics import Cause, GatewayMetrics
from linucb.gateway.protocol import BoundedProtocol
from linucb.settings.service import Settings
from linucb.telemetry.logs import log

WRITE_SECONDS = 5

_OPTIONS = [name for name in Context.__struct_fields__ if name not in ("event_id", "features", "deadline_ms")]
_STATUS_OF: dict[Cause, int] = {"overloaded": 429, "unavailable": 503, "timeout": 504}


class Call(NamedTuple):
    """What an endpoint needs of an HTTP request."""

    body: bytes
    trace_headers: Headers
    parameter: str  # the end of the path, for a route that has one
    connection: BoundedProtocol


class Endpoints:
    """The handlers of the API. Each returns the body of a successful reply, or raises HttpError or Refusal."""

    def __init__(self, settings: Settings, client: AsyncClient, metrics: GatewayMetrics) -> None:
        self._settings, self._client, self._metrics = settings.gateway, client, metrics
        self._options = [name for name in _OPTIONS if name not in settings.unread_fields]
        self._contexts = msgspec.json.Decoder(recommend_request(settings))
        self._arms = msgspec.json.Decoder(ArmRequest)
        self._rewards = msgspec.json.Decoder(rewards_request(settings.rewards))
        # Counted apart, so that writes which wait out an outage never turn a recommendation away.
        self._waiting_contexts = self._waiting_writes = 0
        self._overloaded = f"{settings.gateway.max_requests:,} requests are waiting already (gateway.max_requests)"
        metrics.waiting.set_function(lambda: self._waiting_contexts + self._waiting_writes)

    async def recommend(self, call: Call) -> Recommendation | Fallback:
        request: RecommendRequest = _decode(self._contexts, call.body)
        event_id = new_event_id() if request.event_id is None else str(request.event_id)
        timeout = (request.timeout_ms or self._settings.timeout_ms) / 1000
        if request.deadline_ms:
            timeout = min(timeout, request.deadline_ms / 1000 - time.time())
        if timeout <= 0:
            return self._fall_back(request, event_id, "timeout", "deadline_ms has passed")
        if self._waiting_contexts >= self._settings.max_requests:
            return self._fall_back(request, event_id, "overloaded", self._overloaded)

        options = {name: value for name in self._options if (value := getattr(request, name)) is not None}
        self._waiting_contexts += 1
        call.connection.cancel_on_hang_up = asyncio.current_task()
        try:
            return await self._client.recommend(
                request.features,
                event_id=event_id,
                timeout=timeout,
                headers=call.trace_headers,
                has_fallback=request.baseline is not None,
                **options,
            )
        except Refusal as refusal:
            if refusal.code == "expired":
                return self._fall_back(request, event_id, "timeout", refusal.message)
            raise HttpError(422, refusal.code, refusal.message, event_id) from None
        except ValueError as error:
            raise HttpError(409, "conflict", str(error), event_id) from None
        except RecursionError as error:
            raise decoding_refusal(error, {}) from None
        except RecordTooLarge as error:
            raise HttpError(413, "too_large", str(error), event_id) from None
        except (TimeoutError, ConnectionError) as error:
            log.warning("a request got no recommendation", detail=str(error))
            cause: Cause = "timeout" if isinstance(error, TimeoutError) else "unavailable"
            return self._fall_back(request, event_id, cause, str(error))
        except asyncio.CancelledError:
            if call.connection.transport.is_closing():
                raise
            return self._fall_back(request, event_id, "unavailable", "the gateway is stopping")
        finally:
            self._waiting_contexts -= 1
            call.connection.cancel_on_hang_up = None

    async def rewards(self, call: Call) -> Accepted:
        given = _decode(self._rewards, call.body)
        rewards = given if isinstance(given, list) else [given]
        await self._write(call, self._client.send_rewards, rewards)
        return Accepted(len(rewards))

    async def put_arm(self, call: Call) -> Accepted:
        arm: ArmRequest = _decode(self._arms, call.body or b"{}")
        if arm.arm is not None and str(arm.arm) != call.parameter:
            raise Refusal("invalid_field", f"arm is {quoted(arm.arm)}, but the path has {quoted(call.parameter)}")
        placement = {name: value for name in PLACEMENT if (value := getattr(arm, name)) is not msgspec.UNSET}
        try:
            await self._write(
                call, self._client.set_arm, call.parameter, arm.status, features=arm.features, **placement
            )
        except RecursionError as error:
            raise decoding_refusal(error, {}) from None
        return Accepted(1)

    async def _write(self, call: Call, write: Callable[..., Awaitable[None]], *given: Any, **named: Any) -> None:
        if self._waiting_writes >= self._settings.max_requests:
            raise HttpError(429, "overloaded", self._overloaded)
        self._waiting_writes += 1
        try:
            await write(*given, **named, timeout=WRITE_SECONDS, headers=call.trace_headers)
        except RecordTooLarge as error:
            raise HttpError(413, "too_large", str(error)) from None
        except (TimeoutError, ConnectionError) as error:
            log.warning("Kafka did not acknowledge a write", detail=str(error))
            raise HttpError(503, "unavailable", f"{error}; it is safe to send this again") from None
        finally:
            self._waiting_writes -= 1

    def _fall_back(self, request: RecommendRequest, event_id: str, cause: Cause, message: str) -> Fallback:
        """Returns the baseline, or raises the HttpError for `cause` if there is none."""
        if not (fallback := fallback_for(request, event_id)):
            raise HttpError(_STATUS_OF[cause], cause, message, event_id)
        self._metrics.fallbacks.labels(cause).inc()
        return fallback


def _decode(decoder: "msgspec.json.Decoder[Any]", body: bytes) -> Any:
    try:
        return decoder.decode(body)
    except (ValueError, RecursionError) as error:
        raise decoding_refusal(error, {}) from None
