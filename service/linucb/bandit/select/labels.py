"""Indexes the arms' categories, for the rules that ask which arms have which."""

import numpy as np

from linucb.bandit.arrays import Hashes, Ints, Mask, blocks, distinct
from linucb.bandit.model.arms import Arms
from linucb.settings.features import Boolean, Category

_MAX_KEPT_BITS = 2**25
_BOOLEANS = {"true": "true", "1": "true", "false": "false", "0": "false"}


class Labels:
    """Gives a code to each label that some arm has, under any category or boolean. It is a copy, made once."""

    def __init__(self, table: Arms) -> None:
        named = table.arm_layout.named if table.arm_layout else {}
        self.codes = {name: dict[str, int]() for name in named if isinstance(named[name], Category | Boolean)}
        self.booleans = {name for name in named if isinstance(named[name], Boolean)}
        self.names: list[str] = []  # the feature of each code
        arms, codes = [], []
        for name, code_of in self.codes.items():
            is_boolean = name in self.booleans
            for arm, labels in enumerate(table.labels(name)):
                for label in filter(None, map(_BOOLEANS.get, map(str.lower, labels))) if is_boolean else labels:
                    arms.append(arm)
                    codes.append(code_of.setdefault(label, len(self.names) + len(code_of)))
            self.names += [name] * len(code_of)
            if is_boolean:
                code_of.update({word: code_of[label] for word, label in _BOOLEANS.items() if label in code_of})
        owners = np.array(arms, np.int64)
        self._codes = np.array(codes, np.int64)[owners.argsort(kind="stable")]
        # The last place is a blank arm, which stands for unknown arms and for those entered since.
        self._counts = np.bincount(owners, minlength=len(table) + 1)
        self._starts = self._counts.cumsum() - self._counts
        self._kept: tuple[Ints, Hashes] | None = None  # the catalogue's arms, and the bit sets of all labels over them

    def __len__(self) -> int:
        return len(self.names)

    def of(self, arms: Ints) -> tuple[Ints, Ints]:
        """Returns every label of these arms, as a place in `arms` and a code."""
        arms = np.minimum(arms, len(self._counts) - 1)
        counts = self._counts[arms]
        places = np.arange(len(arms)).repeat(counts)
        return places, self._codes[(self._starts[arms] + counts - counts.cumsum())[places] + np.arange(len(places))]

    def holders(self, n: int, rows: Ints, codes: Ints, arms: Ints) -> Mask:
        """Returns, for each of n rows, which arms have any of that row's codes.

        `rows` is sorted, and names the row of each of `codes`. `arms` is (k,) and distinct, or (n, k).
        """
        k = arms.shape[-1]
        if not len(rows):
            return np.zeros((n, k), bool)
        if arms.ndim == 2:
            cells, own = self.of(arms.ravel())
            held = np.zeros(n * k, bool)
            held[cells[np.isin(cells // k * len(self) + own, rows * len(self) + codes)]] = True
            return held.reshape(n, k)
        words = np.zeros((n, _words(k)), np.uint64)
        for block in blocks(len(rows), _words(k), least=1024):
            owners = distinct(rows[block].copy())
            bits = self._bit_sets(codes[block], arms)
            words[owners] |= np.bitwise_or.reduceat(bits, rows[block].searchsorted(owners))
        return np.unpackbits(words.view(np.uint8), axis=1, count=k).view(bool)

    def _bit_sets(self, codes: Ints, arms: Ints) -> Hashes:
        """Returns a row for each code, with a bit for each of `arms`, so that unions are cheap."""
        if len(self) * len(arms) > _MAX_KEPT_BITS:
            asked, places = np.unique(codes, return_inverse=True)
            return self._packed(asked, arms)[places]
        if self._kept is None or self._kept[0] is not arms:
            self._kept = arms, self._packed(np.arange(len(self)), arms)
        return self._kept[1].take(codes, axis=0)

    def _packed(self, asked: Ints, arms: Ints) -> Hashes:
        row_of = np.full(len(self), -1)
        row_of[asked] = np.arange(len(asked))
        owners, codes = self.of(arms)
        is_asked = row_of[codes] >= 0
        owners, bits = owners[is_asked], np.zeros((len(asked), 8 * _words(len(arms))), np.uint8)
        np.bitwise_or.at(bits, (row_of[codes[is_asked]], owners >> 3), (128 >> (owners & 7)).astype(np.uint8))
        return bits.view(np.uint64)


def _words(bits: int) -> int:
    return (bits + 63) // 64
