"""What an object's events look like, and where that pattern lies in a new patch.

A template is a running mean of patches cut along the object's path: its own edges add up, while the background slides
past and blurs away. It is only matched against later events: shared ones would pull it towards standing still.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feod_ros.jit import njit
from feod_ros.tracking.config import Tuning
from feod_ros.tracking.patches import CELLS

REACH = 4
"""Cells searched on each side of the prediction."""
SHIFTS = 2 * REACH + 1
INNER = CELLS - 2 * REACH
TINY = 1e-9


class Peak(NamedTuple):
    match: float
    """Normalised correlation."""
    x: float
    y: float
    """In cells, from the patch's centre."""
    sharp_x: float
    sharp_y: float
    """How fast the match falls off: near 0 along a straight edge."""


def window(tuning: Tuning) -> NDArray[np.float32]:
    """The weight of each cell of a patch, flat: most at the box's centre, and none in the margin that is searched."""
    profile = np.pad(np.exp(-0.5 * ((np.arange(INNER) - (INNER - 1) / 2) / tuning.window_cells) ** 2), REACH)
    return (np.outer(profile, profile) / profile.sum() ** 2).astype(np.float32).ravel()


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _dot(a: NDArray, b: NDArray) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def standardise(patch: NDArray, weights: NDArray, tuning: Tuning) -> float:
    """Flatten strong edges, and remove each channel's mean, which is flicker and noise. Returns the contrast left."""
    energy = np.float32(0)
    for channel, gain in enumerate((np.float32(1), np.float32(tuning.unsigned_weight))):
        cells = patch[channel].reshape(-1)
        for i in range(len(cells)):
            cells[i] /= np.float32(1) + np.float32(tuning.compression) * abs(cells[i])
        mean = _dot(cells, weights)
        for i in range(len(cells)):
            cells[i] = (cells[i] - mean) * gain
            energy += weights[i] * cells[i] * cells[i]
    return math.sqrt(np.float64(energy))


@njit(cache=True, nogil=True)
def reverse(patch: NDArray) -> None:
    """The same edges moving the other way swap ON for OFF."""
    signed = patch[0].reshape(-1)
    for i in range(len(signed)):
        signed[i] = -signed[i]


@njit(cache=True, nogil=True, fastmath=True)
def blend(template: NDArray, patch: NDArray, rate: float) -> None:
    old, new = template.reshape(-1), patch.reshape(-1)
    for i in range(len(old)):
        old[i] += np.float32(rate) * (new[i] - old[i])


@njit(cache=True, nogil=True, fastmath=True)
def _energies(patch: NDArray, weights: NDArray) -> NDArray:
    """The patch's weighted energy under the window at each (x, y) shift, one axis at a time."""
    profile, power = np.empty(INNER, np.float32), np.empty(CELLS * CELLS, np.float32)
    for i in range(INNER):
        profile[i] = math.sqrt(weights[(REACH + i) * (CELLS + 1)])
    signed, unsigned = patch[0].reshape(-1), patch[1].reshape(-1)
    for i in range(len(power)):
        power[i] = signed[i] * signed[i] + unsigned[i] * unsigned[i]
    across, both = np.zeros(SHIFTS * CELLS + INNER, np.float32), np.zeros(SHIFTS * CELLS, np.float32)
    for source, target, stride in ((power, across, CELLS), (across, both, 1)):
        for tap in range(INNER):
            shifted, weight = source[tap * stride :], profile[tap]
            for i in range(SHIFTS * CELLS):
                target[i] += weight * shifted[i]
    return both.reshape(SHIFTS, CELLS)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def correlate(template: NDArray, patch: NDArray, weights: NDArray) -> NDArray:
    """Weighted normalised correlation at each (x, y) shift. Rows share a stride, so a shift is one long dot product."""
    first = REACH * CELLS + REACH
    count = CELLS * CELLS - 2 * first
    window = weights[first : first + count]
    signed, unsigned = patch[0].reshape(-1), patch[1].reshape(-1)
    old_signed, old_unsigned = template[0].reshape(-1)[first:], template[1].reshape(-1)[first:]
    a, b = np.empty(count, np.float32), np.empty(count, np.float32)
    energy = np.float32(0)
    for i in range(count):
        a[i], b[i] = window[i] * old_signed[i], window[i] * old_unsigned[i]
        energy += a[i] * old_signed[i] + b[i] * old_unsigned[i]
    energies = _energies(patch, weights)
    surface = np.empty((SHIFTS, SHIFTS), np.float32)
    for x in range(SHIFTS):
        # Three shifts at a time share their loads of the template.
        for y in range(0, SHIFTS, 3):
            s, u = signed[x * CELLS + y :], unsigned[x * CELLS + y :]
            one = two = three = np.float32(0)
            for i in range(count):
                one += a[i] * s[i] + b[i] * u[i]
                two += a[i] * s[i + 1] + b[i] * u[i + 1]
                three += a[i] * s[i + 2] + b[i] * u[i + 2]
            for step, product in enumerate((one, two, three)):
                surface[x, y + step] = product / math.sqrt(energy * energies[x, y + step] + TINY)
    return surface


@njit(cache=True, nogil=True)
def find(template: NDArray, patch: NDArray, weights: NDArray, pull: tuple[float, float]) -> Peak:
    """The best match, less `pull` (x, y) times its squared distance from the patch's centre."""
    surface = correlate(template, patch, weights)
    best, best_x, best_y = -np.inf, REACH, REACH
    for x in range(SHIFTS):
        for y in range(SHIFTS):
            value = surface[x, y] - pull[0] * (x - REACH) ** 2 - pull[1] * (y - REACH) ** 2
            if value > best:
                best, best_x, best_y = value, x, y
    x, y = min(max(best_x, 1), SHIFTS - 2), min(max(best_y, 1), SHIFTS - 2)
    shift_x, sharp_x = refine(x, surface[x - 1, best_y], surface[x, best_y], surface[x + 1, best_y])
    shift_y, sharp_y = refine(y, surface[best_x, y - 1], surface[best_x, y], surface[best_x, y + 1])
    return Peak(min(float(surface[best_x, best_y]), 1.0), shift_x, shift_y, sharp_x, sharp_y)


@njit(cache=True, nogil=True)
def refine(middle: int, before: float, at: float, after: float) -> tuple[float, float]:
    """The shift in cells, from a parabola through the peak, and its sharpness: near 0 along a straight edge."""
    sharpness = max(2 * at - before - after, 1e-3)
    return middle - REACH + min(max((after - before) / (2 * sharpness), -1.0), 1.0), sharpness


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def growth(template: NDArray, patch: NDArray, weights: NDArray) -> float:
    """Log of the patch's scale over the template's, once their centres agree: one Gauss-Newton step."""
    old_energy, new_energy = np.float32(TINY), np.float32(TINY)
    old_along, new_along, norm = np.float32(0), np.float32(0), np.float32(TINY)
    for channel in range(2):
        for x in range(REACH, CELLS - REACH):
            before, old, after = template[channel, x - 1], template[channel, x], template[channel, x + 1]
            new, row_weights = patch[channel, x], weights[x * CELLS :]
            for y in range(REACH, CELLS - REACH):
                outwards = np.float32((x - (CELLS - 1) / 2) / 2) * (after[y] - before[y])
                outwards += np.float32(0.5) * (np.float32(y) - np.float32((CELLS - 1) / 2)) * (old[y + 1] - old[y - 1])
                weight = row_weights[y]
                old_energy += weight * old[y] * old[y]
                new_energy += weight * old[y] * new[y]
                old_along += weight * outwards * old[y]
                new_along += weight * outwards * new[y]
                norm += weight * outwards * outwards
    gain = new_energy / old_energy
    if gain <= 0:
        return 0.0
    step = float((old_along - new_along / gain) / (norm - old_along**2 / old_energy + TINY))
    return min(max(step, -0.1), 0.1)
