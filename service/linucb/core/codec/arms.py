"""Decodes the records of the arms topic. It is compacted, so a record's key must be the arm's id."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from linucb.core.codec.decode import Reader
from linucb.errors import Refusal, quoted
from linucb.events import Arm, Id

_ARMS = Reader(Arm, {}, {})


def read_arm(key: bytes | None, value: bytes | None) -> Arm:
    """Returns the record with its id as text, or raises Refusal. A record without a value retires its arm."""
    ids = ids_in(key)
    if value is None:
        return Arm(ids[-1], "retired")
    arms, refusals = _ARMS.read([value])
    if refusals:
        raise refusals[0]
    if str(arms[0].arm) not in ids:
        raise Refusal("invalid_field", f"arm is {quoted(arms[0].arm)}, but the key is {quoted(ids[0])}")
    return replace(arms[0], arm=str(arms[0].arm))


def ids_in(key: bytes | None) -> list[str]:
    """Returns the key as text, and then without its quotes if a JSON serialiser has written it."""
    try:
        ids = [str(msgspec.convert((key or b"").decode(), Id))]
    except ValueError:
        raise Refusal("invalid_field", f"the key is {quoted(key)}; it must be the arm's id, in UTF-8") from None
    with suppress(msgspec.DecodeError):
        ids.append(msgspec.json.decode(ids[0], type=str) or ids[0])
    return ids
