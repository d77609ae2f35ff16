"""How the whole picture shifts when the camera turns, from the correlation of coarse event images.

A template follows its object through a slow turn by itself. In a fast one the object crosses its own width within a
slice and its edges smear, so the shift has to come from the whole scene.
"""

import math

import numpy as np
from numpy.typing import NDArray

from feod_ros.events.batch import Events
from feod_ros.jit import njit
from feod_ros.size import Size
from feod_ros.tracking.config import Tuning
from feod_ros.tracking.slices import DEPTH, SLICE_US, accumulate

STEPS_PER_SLICE = 3
STEP_US = SLICE_US // STEPS_PER_SLICE
MAX_GRID = Size(160, 120)
REACH_X, REACH_Y = 8, 4
"""Cells a step. Across 160 cells, that is five picture widths a second."""
TILES_X, TILES_Y = 4, 3
"""Most tiles must agree on a shift, so that a bus that passes close by is not taken for a turn."""
MIN_TILE_ENERGY = 0.15
"""A cell's mean square, below which a tile shows nothing."""


class CameraMotion:
    """Step k holds the events with k * STEP_US < t <= (k + 1) * STEP_US."""

    def __init__(self, view: Size, tuning: Tuning) -> None:
        self._tuning, self._shift = tuning.for_kernels(), 0
        while view.width >> self._shift > MAX_GRID.width or view.height >> self._shift > MAX_GRID.height:
            self._shift += 1
        shape = (max(view.height >> self._shift, 1), max(view.width >> self._shift, 1))
        self._counts = np.zeros(shape, np.int8)
        self._images = np.zeros((2, shape[0] + 2 * REACH_Y + 2, shape[1] + REACH_X), np.float32)
        # How far the picture had shifted at the middle of each step, in view pixels.
        self._offsets = np.zeros((DEPTH * STEPS_PER_SLICE, 2))
        self.restart(0)

    def restart(self, step: int) -> None:
        self.step = step
        """The open one."""
        self.velocity = np.zeros(2)
        """Of the picture, in view pixels a second."""
        self.has_turned = False
        for array in (self._counts, self._images, self._offsets):
            array.fill(0)

    def add(self, events: Events) -> None:
        accumulate(self._counts, events.x, events.y, events.p, self._shift)

    def close_step(self) -> None:
        before, after = self._images[(self.step - 1) % 2], self._images[self.step % 2]
        shift = np.multiply(_shift(self._counts, before, after, self._tuning), 1 << self._shift)
        # The first step of a turn had nothing to be matched with.
        steps = 1 if self.velocity.any() else 2
        self._offsets[self.step % len(self._offsets)] = self._offsets[(self.step - 1) % len(self._offsets)]
        self._offsets[self.step % len(self._offsets)] += steps * shift
        self.velocity = shift * (1e6 / STEP_US)
        self.has_turned |= bool(shift.any())
        self.step += 1

    def offset_at(self, t_us: float) -> NDArray[np.float64]:
        """The (x, y) shift of the picture between the start and an instant."""
        if not self.has_turned:
            return np.zeros(2)
        step, share = divmod(max(t_us / STEP_US - 0.5 - self.step, -len(self._offsets)), 1)
        if step >= -1:
            ahead_s = (step + 1 + share) * STEP_US / 1e6
            return self._offsets[(self.step - 1) % len(self._offsets)] + ahead_s * self.velocity
        before, after = (self._offsets[(self.step + int(step) + more) % len(self._offsets)] for more in (0, 1))
        return before + share * (after - before)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _shift(counts: NDArray, before: NDArray, after: NDArray, tuning: Tuning) -> tuple[float, float]:
    """Empty `counts` into `after`, and give the shift from `before` in cells. It is 0 unless fast and scene-wide."""
    height, width = counts.shape
    for y in range(height):
        source, target = counts[y], after[y + REACH_Y + 1]
        for x in range(width):
            count = np.float32(source[x])
            target[x], source[x] = count / (np.float32(1) + np.float32(0.25) * abs(count)), 0
    # Plain loops throughout: NumPy's reductions would make numba import SciPy at every start.
    needed, energies, textured = tuning.camera_share * TILES_X * TILES_Y, _tile_products(after, after, 0), 0
    for energy in energies:
        textured += energy > MIN_TILE_ENERGY
    if textured < needed:
        return 0.0, 0.0

    # Rows end in a margin of zeros, so that a shift is one long dot product.
    stride = after.shape[1]
    first, count = (REACH_Y + 1) * stride, height * stride
    old, new = before.reshape(-1)[first : first + count], after.reshape(-1)
    surface = np.empty((2 * REACH_Y + 1, 2 * REACH_X + 1), np.float32)
    best_y = best_x = 0
    for y in range(2 * REACH_Y + 1):
        for x in range(2 * REACH_X + 1):
            moved, product = new[first + (y - REACH_Y) * stride + x - REACH_X :], np.float32(0)
            for i in range(count):
                product += old[i] * moved[i]
            surface[y, x] = product
            if product > surface[best_y, best_x]:
                best_y, best_x = y, x
    y, x = best_y, best_x
    shift_x, shift_y = _vertex(surface[y], x) - REACH_X, _vertex(surface[:, x], y) - REACH_Y
    weight = min(math.hypot(shift_x, shift_y) / tuning.camera_cells - 1, 1.0)
    if weight <= 0:
        return 0.0, 0.0

    products = _tile_products(before, after, (y - REACH_Y) * stride + x - REACH_X)
    old_energies, unshifted, agreeing = _tile_products(before, before, 0), _tile_products(before, after, 0), 0
    for tile in range(len(products)):
        least = tuning.camera_match * (math.sqrt(old_energies[tile] * energies[tile]) + MIN_TILE_ENERGY)
        agreeing += products[tile] > least and products[tile] >= unshifted[tile]
    return (weight * shift_x, weight * shift_y) if agreeing >= needed else (0.0, 0.0)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _tile_products(before: NDArray, after: NDArray, shift: int) -> NDArray:
    """Each tile's mean of `before` times `after`, the latter read `shift` cells further on in memory."""
    stride, height = after.shape[1], after.shape[0] - 2 * REACH_Y - 2
    width = (stride - REACH_X) // TILES_X
    products = np.zeros(TILES_X * TILES_Y)
    for y in range(height):
        for tile in range(TILES_X):
            first = (y + REACH_Y + 1) * stride + tile * width
            old, new, product = before.reshape(-1)[first:], after.reshape(-1)[first + shift :], np.float32(0)
            for i in range(width):
                product += old[i] * new[i]
            products[y * TILES_Y // height * TILES_X + tile] += product * TILES_Y / (width * height + 1)
    return products


@njit(cache=True, nogil=True, error_model="numpy")
def _vertex(profile: NDArray, index: int) -> float:
    """Of the parabola through a peak and its neighbours."""
    if index == 0 or index == len(profile) - 1:
        return float(index)
    before, at, after = profile[index - 1], profile[index], profile[index + 1]
    return index + (after - before) / (2 * max(2 * at - before - after, 1e-6))
