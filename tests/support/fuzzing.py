"""Seeded damage to bytes."""

import random

_TOKENS = [b"\0", b"\xff\xfe", b"[]", b"{", b'"', b"\\ud800", b"-", b"e99", b"null", b"\xcf" + b"\xff" * 8, b"\xc0"]


def mutations(data, count, seed=0):
    """`count` versions of `data` that differ from it: cut short, or with a few bytes changed, added or removed."""
    draw = random.Random(seed)
    while count:
        at = draw.randrange(len(data))
        flipped = bytes([data[at] ^ 1 << draw.randrange(8)])
        put = draw.choice([flipped, flipped, draw.randbytes(1), draw.choice(_TOKENS), b""])
        rest = draw.choice([*[data[at + 1 :]] * 5, data[at:], data[at + draw.randrange(12) :], b""])
        if (mutated := data[:at] + put + rest) != data:
            count -= 1
            yield mutated
