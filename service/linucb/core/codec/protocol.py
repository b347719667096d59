"""What Decide needs of a wire format. To add a format, write one class with these methods."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from linucb.bandit.arrays import Floats, Ints, Mask, Strings
from linucb.errors import Refusal
from linucb.events import Context, Recommendation, Refused

Values = Sequence[bytes | None]  # the values of some Kafka records


class Rewards(NamedTuple):
    """The valid rewards of some records, in columns. A record may give several, and be refused for another item."""

    event_ids: Strings
    arms: Strings  # None where a reward names no arm
    amounts: Floats
    is_fallback: Mask
    inputs: Ints  # the index of each reward's record
    refusals: dict[int, Refusal]  # by index
    skipped: int  # how many records gave neither a reward nor a refusal


class Codec(Protocol):
    """Decodes events and encodes answers, a batch at a time. Bad input is refused, and never raises."""

    def contexts_among(self, values: Values) -> list[int]:
        """Returns the indices of the records that `contexts.when` does not skip. Only those are to be decoded."""

    def decode_contexts(self, values: Values) -> tuple[list[Context], dict[int, Refusal]]:
        """Returns the valid contexts in order, and a refusal under the index of each other value."""

    def decode_rewards(self, values: Values, topic: str | None = None) -> Rewards:
        """Decodes records of one topic, by default the rewards topic."""

    def ids_and_deadlines(self, values: Values) -> tuple[list[str | None], list[float | None]]:
        """Decodes only each context's id and deadline, for load shedding. Both are None if either is unreadable."""

    def refused_id(self, value: bytes | None) -> str | None:
        """Returns the event id of a refused context, if it can be read, so that the caller still gets an answer."""

    def encode_answers(self, answers: Iterable[Recommendation | Refused]) -> list[bytes]:
        """Returns a record value for each answer."""
