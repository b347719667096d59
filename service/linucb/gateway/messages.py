"""The bodies of the HTTP API, which are the service's own events with a few additions, and its errors."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from linucb.errors import Code
from linucb.events import Arm, Context, Id, Reward, baseline_page
from linucb.settings.gateway import MAX_TIMEOUT_MS
from linucb.settings.rules import Rewards, Rules

MAX_REWARDS = 1000  # in one request

ErrorCode = Literal[
    "unauthorized", "forbidden", "not_found", "method_not_allowed", "conflict", "overloaded", "unavailable", "timeout"
]


class RecommendRequest(Context, kw_only=True):
    """A context. Without an `event_id`, the gateway makes one up."""

    event_id: Id | None = None  # type: ignore[assignment]
    timeout_ms: Annotated[int, Meta(ge=1, le=MAX_TIMEOUT_MS)] | None = None


class ArmRequest(Arm, kw_only=True):
    """An entry of the catalogue. `arm`, if given, must be the id in the path."""

    arm: Id | None = None  # type: ignore[assignment]


class BaselineSlot(Struct):
    arm: str


class Fallback(Struct):
    """The request's own baseline, returned because no recommendation came in time. The bandit learns nothing."""

    event_id: str
    arm: str
    ranking: list[BaselineSlot]
    fallback: Literal[True]


class Accepted(Struct):
    """Kafka has this many records."""

    accepted: int


class ErrorReason(Struct):
    code: Code | ErrorCode
    message: str


class Error(Struct, omit_defaults=True, kw_only=True):
    """Why a request failed. `event_id` is that of the context, if there was one."""

    event_id: str | None = None
    error: ErrorReason


class HttpError(Exception):
    """Ends a request with this status and an `Error` as its body."""

    def __init__(self, status: int, code: Code | ErrorCode, message: str, event_id: str | None = None) -> None:
        self.status, self.body = status, Error(event_id=event_id, error=ErrorReason(code, message))


def recommend_request(rules: Rules) -> Any:
    """The type of a context, in which a field that these settings never read may hold anything."""
    unread = Annotated[Any, Meta(description="Ignored under the settings of this bandit.")]
    fields = [(name, unread, None) for name in sorted(rules.unread_fields - {"baseline"})]
    namespace = {"__doc__": RecommendRequest.__doc__}
    return msgspec.defstruct("RecommendRequest", fields, bases=(RecommendRequest,), namespace=namespace, kw_only=True)


def rewards_request(rules: Rewards) -> Any:
    """The type of one reward or a list of them, in which `reward` is optional if `rewards.default` is set."""
    kind: Any = Reward
    if rules.default is not None:
        field = ("reward", Reward.__annotations__["reward"], rules.default)
        kind = msgspec.defstruct("Reward", [field], bases=(Reward,), namespace={"__doc__": Reward.__doc__})
    return kind | Annotated[list[kind], Meta(max_length=MAX_REWARDS)]


def fallback_for(request: RecommendRequest, event_id: str) -> Fallback | None:
    """The answer from the request's baseline, or None if that leaves nothing to show."""
    arms = baseline_page(request)
    return Fallback(event_id, arms[0], list(map(BaselineSlot, arms)), True) if arms else None
