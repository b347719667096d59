"""What Decide needs of a wire format. To add a format, write one class with these methods."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from linucb.errors import Refusal
from linucb.events import Context, Recommendation, Refused, Reward

Values = Sequence[bytes | None]  # the values of some Kafka records


class Codec(Protocol):
    """Decodes events and encodes answers, a batch at a time. Bad input is refused, and never raises."""

    def decode_contexts(self, values: Values) -> tuple[list[Context], dict[int, Refusal]]:
        """Returns the valid contexts in order, and a refusal under the index of each other value."""

    def decode_rewards(self, values: Values) -> tuple[list[Reward], dict[int, Refusal]]:
        """Returns the valid rewards in order, and a refusal under the index of each other value."""

    def ids_and_deadlines(self, values: Values) -> tuple[list[str | None], list[float | None]]:
        """Decodes only each context's id and deadline, for load shedding. Both are None if either is unreadable."""

    def refused_id(self, value: bytes | None) -> str | None:
        """Returns the event id of a refused context, if it can be read, so that the caller still gets an answer."""

    def encode_answers(self, answers: Iterable[Recommendation | Refused]) -> list[bytes]:
        """Returns a record value for each answer."""
