"""The frame of every stored format: a name, a version byte, MessagePack, and a checksum of those three.

Every later version keeps this frame, so damage is never mistaken for a later release.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Generic, TypeVar

import msgspec
import numpy as np
from numpy.typing import DTypeLike
from xxhash import xxh3_64, xxh3_64_digest

from linucb.bandit.arrays import Table
from linucb.errors import Damaged, TooNew

Record = TypeVar("Record")
_CHECKSUM_BYTES = 8
_BIN_32 = b"\xc6"  # MessagePack's tag for bytes with a length of 32 bits
_ENCODER = msgspec.msgpack.Encoder()


class Format(Generic[Record]):
    def __init__(
        self,
        name: str,
        magic: bytes,
        version: int,
        decoder: "msgspec.msgpack.Decoder[Record]",
        version_of: Callable[[Record], int] = lambda _: 1,
    ) -> None:
        """`version` is the newest format that can be read.

        `version_of` gives the oldest format that can hold a record, in which it is written.
        """
        self._name, self._magic, self._version, self._decode = name, magic, version, decoder.decode
        self._version_of = version_of

    def encode(self, record: Record) -> bytes:
        body = bytearray([*self._magic, self._version_of(record)])
        _ENCODER.encode_into(record, body, len(body))
        return b"".join([body, xxh3_64_digest(body)])

    def encode_in_pieces(
        self, record_with: Callable[[bytes], Record], bulk: Iterable[bytes], bulk_size: int
    ) -> tuple[int, Iterator[bytes]]:
        """Returns the size and the pieces of `encode(record_with(b"".join(bulk)))`, and reads `bulk` only as it goes.

        msgspec would copy all of it in one call, and no other thread could run meanwhile.
        """
        placeholder = os.urandom(16)
        head, tail = self.encode(record_with(placeholder))[:-_CHECKSUM_BYTES].split(_ENCODER.encode(placeholder))
        head += _BIN_32 + bulk_size.to_bytes(4)

        def pieces() -> Iterator[bytes]:
            checksum = xxh3_64()
            for piece in chain([head], bulk, [tail]):
                checksum.update(piece)
                yield piece
            yield checksum.digest()

        return len(head) + bulk_size + len(tail) + _CHECKSUM_BYTES, pieces()

    def decode(self, data: bytes | None) -> Record:
        if not data or not data.startswith(self._magic):
            raise Damaged(f"not a {self._name}")
        body = memoryview(data)[:-_CHECKSUM_BYTES]
        if xxh3_64_digest(body) != data[-_CHECKSUM_BYTES:]:
            raise Damaged(f"damaged {self._name}: its checksum is wrong")
        if (version := data[len(self._magic)]) > self._version:
            raise TooNew(
                f"this {self._name} has format {version}, and this release reads up to {self._version}; "
                "upgrade linucb-service"
            )
        try:
            return self._decode(body[len(self._magic) + 1 :])
        except (ValueError, RecursionError) as error:
            raise Damaged(f"damaged {self._name}: {error}") from None


def array_from(data: bytes | memoryview, kind: DTypeLike, *shape: int) -> Table:
    """Returns the array in `data`, which must have exactly this shape and only finite numbers."""
    try:
        array = np.frombuffer(data, kind).reshape(shape)
    except ValueError:
        raise Damaged(f"{len(data)} bytes do not make an array of shape {shape}") from None
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise Damaged("an array holds a number that is not finite")
    return array
