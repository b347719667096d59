"""A few cells of a matrix of contexts by arms, such as the excluded ones. A mask would cost by all of them."""

from typing import NamedTuple

import numpy as np

from linucb.bandit.arrays import Ints


class Cells(NamedTuple):
    """Distinct, and ordered by row. It can index the matrix."""

    rows: Ints
    columns: Ints

    def within(self, rows: slice | Ints) -> "Cells":
        """The same cells in a matrix of only `rows`, which are in order."""
        if not len(self.rows):
            return self
        if isinstance(rows, slice):
            inside = slice(*self.rows.searchsorted([rows.start, rows.stop]))
            return Cells(self.rows[inside] - rows.start, self.columns[inside])
        kept = np.isin(self.rows, rows)
        return Cells(rows.searchsorted(self.rows[kept]), self.columns[kept])


NO_CELLS = Cells(np.zeros(0, np.int64), np.zeros(0, np.int64))
