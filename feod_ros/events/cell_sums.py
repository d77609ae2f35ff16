"""Integer sums of events over the cells of a grid, from which every representation is made."""

from __future__ import annotations

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from feod_ros.events.batch import Events
from feod_ros.jit import njit
from feod_ros.size import Size

_BLOCK_EVENTS = 1024


class Sum(IntEnum):
    SIGNED = 0
    """One plane: ON minus OFF."""
    BY_POLARITY = 1
    """Two planes: OFF, ON."""
    SIGNED_AND_TIMED = 2
    """Two planes: ON minus OFF, and the same with each event weighted by its time."""


def cell_of_pixel(pixels: int, cells: int) -> NDArray[np.int64]:
    """Along one axis, the cell that holds each pixel's centre."""
    return (2 * np.arange(pixels) + 1) * cells // (2 * pixels)


class CellSums:
    """Adds events to planes of cells. Integer planes may wrap around: the difference of two sums is still exact."""

    def __init__(self, kind: Sum, view: Size, cells: Size) -> None:
        self._is_timed = kind == Sum.SIGNED_AND_TIMED
        self.is_resampled = view != cells
        # `cell_of_pixel` as a multiplication by these over 2**32, which vectorises and is exact for any sensor.
        factors = (-(-count * 2**31 // pixels) for pixels, count in zip(view, cells, strict=True))
        self.geometry = np.array([*view, *factors, cells.width], np.uint32)
        self._column_share, self._row_share = (
            (1 / np.bincount(cell_of_pixel(*axis))).astype(np.float32) for axis in zip(view, cells, strict=True)
        )
        self.shape = (1 if kind == Sum.SIGNED else 2, cells.width * cells.height)
        self.plane_step = self.shape[1] if kind == Sum.BY_POLARITY else 0
        """From an OFF event's place to that of an ON event in the same cell."""
        # 16 bits move fastest, and hold any sum that a cell of up to four pixels can reach within a window.
        small_cells = view.width * view.height <= 4 * self.shape[1]
        self._integer = np.int64 if kind == Sum.SIGNED_AND_TIMED else np.int16 if small_cells else np.int32

    def zeros(self) -> NDArray:
        return np.zeros(self.shape, self._integer)

    def add(self, planes: NDArray, events: Events, after_us: int, until_us: int) -> None:
        """Add the events with `after_us < t <= until_us`. Those outside the view are left out."""
        first, last = events.t.searchsorted((after_us, until_us), "right").tolist()
        _add(
            planes, self._is_timed, self.geometry, self.plane_step, events.t, events.x, events.y, events.p, first, last
        )

    def to_means(self, planes: NDArray[np.float32]) -> None:
        if self.is_resampled:
            _scale(planes, self._column_share, self._row_share)

    def share_means(self, planes: NDArray, channels: NDArray[np.float32], after_us: int, until_us: int) -> None:
        """From signed and timed sums: add to the first channel what is nearer `after_us`, and set the second."""
        since_start = planes[1] - planes[0] * after_us
        _share(planes[0], since_start, until_us - after_us, self._column_share, self._row_share, channels)


class RunningSums:
    """Sums of all events up to marks `slice_us` apart. Any stretch between two marks is one subtraction.

    The marks start from the end of the first window, so that windows at a steady rate tend to fall on them.
    """

    def __init__(self, sums: CellSums, slice_us: int) -> None:
        self._sums = sums
        self._slice_us = slice_us
        self._origin_us = 0
        self._totals: dict[int, NDArray] = {}
        self._counts: dict[int, int] = {}
        self._spare: list[NDArray] = []

    def clear(self) -> None:
        self._keep_only(range(0))

    def cover(self, events: Events, after_us: int, until_us: int) -> None:
        """Have totals for the slices inside a window, given all its events."""
        if not self._totals:
            self._origin_us = until_us
        marks = self._marks(after_us, until_us)
        counts = np.diff(events.t.searchsorted(marks, "right")).tolist()
        # A slice whose count has changed had events still on their way when it was summed.
        unchanged = 0
        while unchanged < len(counts) and self._counts.get(marks[unchanged + 1]) == counts[unchanged]:
            unchanged += 1
        self._keep_only(marks[: unchanged + 1])
        if marks and marks[0] not in self._totals:
            self.clear()
            self._totals[marks[0]], unchanged = self._sums.zeros(), 0
        for mark, count in zip(marks[unchanged + 1 :], counts[unchanged:], strict=True):
            total = self._spare.pop() if self._spare else self._sums.zeros()
            np.copyto(total, self._totals[mark - marks.step])
            self._sums.add(total, events, mark - marks.step, mark)
            self._totals[mark], self._counts[mark] = total, count

    def sum_into(self, planes: NDArray, events: Events, after_us: int, until_us: int) -> None:
        """Set `planes` to the sums over `(after_us, until_us]`, going through only the events that no total covers."""
        marks = self._marks(after_us, until_us)
        if len(marks) > 1 and marks[0] in self._totals and marks[-1] in self._totals:
            _subtract(self._totals[marks[-1]].ravel(), self._totals[marks[0]].ravel(), planes.ravel())
            self._sums.add(planes, events, after_us, marks[0])
            self._sums.add(planes, events, marks[-1], until_us)
        else:
            planes.fill(0)
            self._sums.add(planes, events, after_us, until_us)

    def _marks(self, after_us: int, until_us: int) -> range:
        return range(after_us + (self._origin_us - after_us) % self._slice_us, until_us + 1, self._slice_us)

    def _keep_only(self, marks: range) -> None:
        most = len(self._totals)
        for mark in [mark for mark in self._totals if mark not in marks]:
            total = self._totals.pop(mark)
            self._counts.pop(mark, None)
            if len(self._spare) < most:
                self._spare.append(total)


@njit(cache=True, nogil=True)
def _add(
    planes: NDArray,
    is_timed: bool,
    geometry: NDArray,
    plane_step: int,
    t: NDArray,
    x: NDArray,
    y: NDArray,
    p: NDArray,
    first: int,
    last: int,
) -> None:
    """A block's places are worked out first, in a loop that vectorises; the scattering loop then has little to do."""
    cells = planes.reshape(-1)
    places, signs = np.empty(_BLOCK_EVENTS, np.uint32), np.empty(_BLOCK_EVENTS, np.int32)
    for start in range(first, last, _BLOCK_EVENTS):
        stop = min(start + _BLOCK_EVENTS, last)
        locate(x[start:stop], y[start:stop], p[start:stop], geometry, plane_step, places, signs)
        for i in range(stop - start):
            cells[places[i]] += planes.dtype.type(signs[i])
        if is_timed:
            for i in range(stop - start):
                planes[1, places[i]] += signs[i] * t[start + i]


@njit(cache=True, nogil=True)
def locate(
    x: NDArray, y: NDArray, p: NDArray, geometry: NDArray, plane_step: int, places: NDArray, signs: NDArray
) -> None:
    u32, u64 = np.uint32, np.uint64
    width, height, per_column, per_row, columns = geometry[0], geometry[1], geometry[2], geometry[3], geometry[4]
    resampled = per_column != 2**31 or per_row != 2**31
    on_step, off_sign = u32(plane_step), np.int32(1 if plane_step else -1)
    for i in range(len(x)):
        column, row = u32(x[i]), u32(y[i])
        if resampled:
            column = u32(u64(u32(2 * column + 1)) * u64(per_column) >> u64(32))
            row = u32(u64(u32(2 * row + 1)) * u64(per_row) >> u64(32))
        inside, on = (u32(x[i]) < width) & (u32(y[i]) < height), p[i] != 0
        places[i] = u32(row * columns + column + on_step * u32(on)) * u32(inside)
        signs[i] = (np.int32(1) if on else off_sign) * np.int32(inside)


@njit(cache=True, nogil=True)
def _subtract(later: NDArray, earlier: NDArray, out: NDArray) -> None:
    for i in range(len(out)):
        out[i] = later.dtype.type(later[i] - earlier[i])


@njit(cache=True, nogil=True)
def _scale(planes: NDArray, column_share: NDArray, row_share: NDArray) -> None:
    width = len(column_share)
    for plane in range(len(planes)):
        for y in range(len(row_share)):
            sums, share = planes[plane, y * width :], row_share[y]
            for x in range(width):
                sums[x] *= column_share[x] * share


@njit(cache=True, nogil=True)
def _share(
    signed: NDArray, timed: NDArray, span_us: int, column_share: NDArray, row_share: NDArray, channels: NDArray
) -> None:
    width, per_us = len(column_share), np.float32(1 / span_us)
    for y in range(len(row_share)):
        counts, times, share = signed[y * width :], timed[y * width :], row_share[y]
        earlier, later = channels[0, y * width :], channels[1, y * width :]
        for x in range(width):
            late = np.float32(times[x]) * per_us
            earlier[x] += (np.float32(counts[x]) - late) * (column_share[x] * share)
            later[x] = late * (column_share[x] * share)
