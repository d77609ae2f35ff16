"""The event batch that every stage passes on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Events:
    """Parallel contiguous arrays: time in microseconds, column, row, and polarity (1 is brighter)."""

    t: NDArray[np.int64]
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    p: NDArray[np.uint8]

    @staticmethod
    def empty(count: int = 0) -> Events:
        """Uninitialised room for `count` events."""
        return Events(
            np.empty(count, np.int64), np.empty(count, np.uint16), np.empty(count, np.uint16), np.empty(count, np.uint8)
        )

    @staticmethod
    def concatenate(batches: Sequence[Events]) -> Events:
        if len(batches) <= 1:
            return batches[0] if batches else Events.empty()
        return Events(*(np.concatenate([getattr(batch, name) for batch in batches]) for name in "txyp"))

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, keep: NDArray | slice) -> Events:
        return Events(self.t[keep], self.x[keep], self.y[keep], self.p[keep])

    def between(self, after_us: int, until_us: int) -> Events:
        """A view of the events with `after_us < t <= until_us`. The batch must be in time order."""
        return self[self.t.searchsorted(after_us, "right") : self.t.searchsorted(until_us, "right")]

    def resampled(self, count: int) -> Events:
        """That many, spread evenly: some are left out, or repeated."""
        return self if count == len(self) else self[np.arange(count) * len(self) // max(count, 1)]
