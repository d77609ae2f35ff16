"""Event windows as tensors.

A value is the mean over the sensor pixels in a cell, so a scene gives like values on any sensor and any grid.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from feod_ros.errors import FeodError
from feod_ros.events.batch import Events
from feod_ros.events.cell_sums import CellSums, RunningSums, Sum
from feod_ros.events.sparse_window import CELLS_PER_EVENT, SparseWindow
from feod_ros.size import Size

SUM_OF_KIND = {
    "temporal_bins": Sum.SIGNED,
    "event_image": Sum.BY_POLARITY,
    "voxel_grid": Sum.SIGNED_AND_TIMED,
    "sigmoid": Sum.SIGNED,
}
SLICES_PER_SPAN = 4


@dataclass(frozen=True)
class Representation:
    """How a window becomes channels, oldest first.

    - `temporal_bins`: ON minus OFF events in each bin.
    - `event_image`: OFF and then ON events in each bin, so twice as many channels.
    - `voxel_grid`: signed events, each shared between the two nearest of `bins` evenly spaced instants.
    - `sigmoid`: `temporal_bins` through 2 / (1 + exp(-x / 2)) - 1.
    """

    kind: str = "temporal_bins"
    bins: int = 5
    window_us: int = 50_000

    def __post_init__(self) -> None:
        if self.kind not in SUM_OF_KIND:
            raise FeodError(f"unknown event representation {self.kind!r}: choose from {', '.join(SUM_OF_KIND)}")
        if not 1 <= self.spans <= min(64, self.window_us):
            raise FeodError(f"{self.kind} cannot have {self.bins} bins in {self.window_us} microseconds")

    @property
    def channels(self) -> int:
        return self.bins * 2 if self.kind == "event_image" else self.bins

    @property
    def spans(self) -> int:
        """Into how many stretches of time the window is cut."""
        return self.bins - 1 if self.kind == "voxel_grid" else self.bins

    def edges_us(self, end_us: int) -> list[int]:
        """Span i holds the events with `edges[i] < t <= edges[i + 1]`."""
        return [end_us - self.window_us + self.window_us * i // self.spans for i in range(self.spans + 1)]


def build(events: Events, end_us: int, view: Size, grid: Size, representation: Representation) -> NDArray[np.float32]:
    """The window `(end_us - window_us, end_us]` as (channels, grid.height, grid.width). Other events are left out."""
    return SlidingWindow(representation, view, grid).at(events, end_us)


class SlidingWindow:
    """Builds one window after another, reusing the sums over their overlap where that is the quicker way."""

    def __init__(self, representation: Representation, view: Size, grid: Size) -> None:
        self._representation = representation
        self._grid = grid
        self._cells = Size(min(view.width, grid.width), min(view.height, grid.height))
        self._sums = CellSums(SUM_OF_KIND[representation.kind], view, self._cells)
        self._timed = self._sums.zeros() if representation.kind == "voxel_grid" else None
        slice_us = max(1, representation.window_us // (representation.spans * SLICES_PER_SPAN))
        self._running = RunningSums(self._sums, slice_us)
        self._sparse = SparseWindow(self._sums)
        self._last_end_us: int | None = None

    def reset(self) -> None:
        self._running.clear()
        self._last_end_us = None

    def at(self, events: Events, end_us: int, out: NDArray[np.float32] | None = None) -> NDArray[np.float32]:
        """The same as `build`, into the contiguous array `out` if one is given. Nothing else may write into it."""
        representation = self._representation
        if out is None:
            out = np.empty((representation.channels, self._grid.height, self._grid.width), np.float32)
        enlarge = self._cells != self._grid
        window = np.empty((len(out), self._cells.height, self._cells.width), np.float32) if enlarge else out
        self._fill(window.reshape(len(window), -1), events, representation.edges_us(end_us))
        if representation.kind == "sigmoid":
            np.tanh(np.multiply(window, 0.25, out=window), out=window)
        if enlarge:
            for small, large in zip(window, out, strict=True):
                cv2.resize(small, self._grid, large)
        self._last_end_us = end_us
        return out

    def _fill(self, channels: NDArray[np.float32], events: Events, edges: list[int]) -> None:
        events = events.between(edges[0], edges[-1])
        if self._timed is None and CELLS_PER_EVENT * len(events) < channels.size:
            self._running.clear()
            self._sparse.fill(channels.reshape(len(edges) - 1, -1), events, edges)
            return
        self._sparse.forget()
        if self._overlap_pays(len(events), edges[-1]):
            self._running.cover(events, edges[0], edges[-1])
        else:
            self._running.clear()
        if self._timed is not None:
            channels[0] = 0
        for span, (after_us, until_us) in enumerate(pairwise(edges)):
            if self._timed is None:
                planes = channels.reshape(-1, *self._sums.shape)[span]
                self._running.sum_into(planes, events, after_us, until_us)
                self._sums.to_means(planes)
            else:
                self._running.sum_into(self._timed, events, after_us, until_us)
                self._sums.share_means(self._timed, channels[span:], after_us, until_us)

    def _overlap_pays(self, count: int, end_us: int) -> bool:
        """Keeping sums costs passes over the whole grid, which few events or a long step do not repay."""
        if self._last_end_us is None or not 0 <= end_us - self._last_end_us <= self._representation.window_us // 2:
            return False
        return 5 * count > math.prod(self._sums.shape) * self._representation.spans


def warm_up(representation: Representation, view: Size, grid: Size) -> None:
    """Compile or load the kernels before the first window."""
    # One cell of as many pixels takes the same kernels, and a few events are enough to make it keep sums.
    pixels = -(-view.width * view.height // (min(view.width, grid.width) * min(view.height, grid.height)))
    sliding = SlidingWindow(representation, Size(pixels, 1), Size(1, 1))
    events = Events(
        np.zeros(256, np.int64), np.zeros(256, np.uint16), np.zeros(256, np.uint16), np.zeros(256, np.uint8)
    )
    for _ in range(2):
        sliding.at(events, 0)
    sliding.at(Events.empty(), 0)
