"""Windows of few events, where going over the whole grid to clear and scale it would cost more than the events do."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from feod_ros.events.batch import Events
from feod_ros.events.cell_sums import CellSums, locate
from feod_ros.jit import njit

CELLS_PER_EVENT = 8
"""With fewer, a window is not sparse."""
_CELLS_PER_WIPE = 24
"""Filling this many cells with zeros takes as long as going back to one."""
_NOWHERE = np.empty(0, np.uint32)


class SparseWindow:
    """Touches only the cells that have events, and those that had some when it last wrote into the same array."""

    def __init__(self, sums: CellSums) -> None:
        self._sums = sums
        self._written: NDArray[np.float32] | None = None
        self._places = _NOWHERE

    def forget(self) -> None:
        """Something else has written into the array."""
        self._written = None

    def fill(self, spans: NDArray[np.float32], events: Events, edges: list[int]) -> None:
        """`spans` is (spans, planes * cells). `events` are those from the first edge to the last."""
        sums, stale = self._sums, self._places
        is_same = self._written is not None and np.may_share_memory(self._written[:1, :1], spans[:1, :1])
        clear_all = not is_same or _CELLS_PER_WIPE * len(stale) > spans.size
        self._written, self._places = spans, np.empty(len(events), np.uint32)
        columns, starts = (events.x, events.y, events.p), events.t.searchsorted(edges, "right")
        _fill(spans, clear_all, stale, self._places, *columns, starts, sums.geometry, sums.plane_step, self._shares)

    @cached_property
    def _shares(self) -> NDArray[np.float32]:
        """What turns each cell's sum into a mean, or nothing if a cell is a pixel."""
        shares = np.ones(self._sums.shape if self._sums.is_resampled else (0, 0), np.float32)
        self._sums.to_means(shares)
        return shares.ravel()


@njit(cache=True, nogil=True)
def _fill(
    spans: NDArray,
    clear_all: bool,
    stale: NDArray,
    places: NDArray,
    x: NDArray,
    y: NDArray,
    p: NDArray,
    starts: NDArray,
    geometry: NDArray,
    plane_step: int,
    shares: NDArray,
) -> None:
    flat, all_signs, means = spans.reshape(-1), np.empty(len(x), np.int32), np.empty(len(x), np.float32)
    for i in range(0 if clear_all else len(stale)):
        flat[stale[i]] = 0
    for span in range(len(spans)):
        cells, first, last = spans[span], starts[span], starts[span + 1]
        here, signs = places[first:last], all_signs[first:last]
        for i in range(len(cells) if clear_all else 0):
            cells[i] = 0
        locate(x[first:last], y[first:last], p[first:last], geometry, plane_step, here, signs)
        for i in range(len(here)):
            cells[here[i]] += np.float32(signs[i])
        if len(shares):  # In two steps, so that a cell with several events is scaled once.
            for i in range(len(here)):
                means[i] = cells[here[i]] * shares[here[i]]
            for i in range(len(here)):
                cells[here[i]] = means[i]
        for i in range(len(here)):
            here[i] += np.uint32(span * len(cells))
