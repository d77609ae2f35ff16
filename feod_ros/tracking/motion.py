"""Moves tracks through the slices: predict, match the template, update.

A track's path is a ring of Kalman states, one for the middle of each slice. A late network result corrects the state
that it describes, and the path from there on is then replayed.
"""

import math

import numpy as np
from numpy.typing import NDArray

from feod_ros.jit import njit
from feod_ros.tracking import activity, kalman, search, template
from feod_ros.tracking.config import Tuning
from feod_ros.tracking.kalman import ACTIVITY, ASPECT, MEAN, RATE, SIZE, SLIP, UNSEEN, VALUE, X, Y
from feod_ros.tracking.patches import CELLS
from feod_ros.tracking.scene import Scene, cut_at, template_pose
from feod_ros.tracking.slices import DEPTH, SLICE_S

WIDE_SEARCHES = 2
"""For all tracks in a slice, and for one track in a replay. This bounds the cost of a scene where nothing matches."""
TEMPLATE_SLICES = 4
"""A corrected track's template is cut anew from this many."""
HOLD_AFTER_S = 0.6
"""A track that has gone this long with no detection and no sign of moving stands where it is."""


@njit(cache=True, nogil=True)
def _has_events(scene: Scene, state: NDArray, index: int) -> bool:
    """Whether the box's centre is where the event camera works. One that is half out of the picture coasts on."""
    region, offset = scene.regions[index % DEPTH], scene.offsets[index % DEPTH]
    x, y = state[X, MEAN, VALUE] + offset[X], state[Y, MEAN, VALUE] + offset[Y]
    return region[0] <= x < region[2] and region[1] <= y < region[3]


@njit(cache=True, nogil=True)
def _is_held(state: NDArray) -> bool:
    return state[UNSEEN] > HOLD_AFTER_S and state[ACTIVITY] < activity.MOVED and activity.from_speed(state) == 0


@njit(cache=True, nogil=True)
def _is_followed(scene: Scene, slot: int, index: int, state: NDArray, patch: NDArray, tuning: Tuning) -> bool:
    """On a noisy sensor, a template can follow an object whose events are too few to count as activity."""
    if activity.speed(state) < activity.STILL_SPEED / 3:  # Hot pixels match too, but stand still.
        return False
    cut_at(scene, index, template_pose(state), patch, tuning)
    return search.near(scene, slot, state, patch, tuning).match > tuning.quiet_match


@njit(cache=True, nogil=True)
def _camera_acceleration(scene: Scene, index: int, axis: int) -> float:
    """In pixels: how much the camera's shift into a slice differs from its shift into the one before."""
    offsets = scene.offsets[:, axis]
    return offsets[index % DEPTH] - 2 * offsets[(index - 1) % DEPTH] + offsets[(index - 2) % DEPTH]


@njit(cache=True, nogil=True)
def _learn(scene: Scene, slot: int, patch: NDArray, contrast: float, least_rate: float, tuning: Tuning) -> None:
    # Dense events need little averaging, and come from fast objects, whose look changes soonest.
    rate = max(min(tuning.template_rate + tuning.template_rate_gain * contrast, 0.9), least_rate)
    template.blend(scene.templates[slot], patch, rate)
    scene.contrasts[slot] += rate * (contrast - scene.contrasts[slot])


@njit(cache=True, nogil=True)
def _step(scene: Scene, slot: int, index: int, may_go_wide: bool, patch: NDArray, tuning: Tuning) -> bool:
    """Extend a path into the complete slice `index`. Returns whether that took a wide search."""
    before, state = scene.paths[slot, (index - 1) % DEPTH], scene.paths[slot, index % DEPTH]
    kalman.copy(before, state)
    has_events = _has_events(scene, state, index)
    moved = activity.from_events(scene, index, state) if has_events else activity.from_speed(state)
    state[ACTIVITY] += moved
    if moved == 0 and _is_held(state) and not (has_events and _is_followed(scene, slot, index, state, patch, tuning)):
        kalman.brake(state, 0.0)
        return False
    kalman.predict(state, SLICE_S, tuning)
    change_x, change_y = _camera_acceleration(scene, index, X), _camera_acceleration(scene, index, Y)
    state[X, VALUE, VALUE] += (tuning.camera_noise * change_x) ** 2
    state[Y, VALUE, VALUE] += (tuning.camera_noise * change_y) ** 2
    if not has_events:
        return False
    if math.hypot(change_x, change_y) > tuning.camera_acceleration_px * scene.pixel:
        # The object's edges smear in a new way, so its template starts again.
        scene.templates[slot] = 0
        scene.contrasts[slot] = 0
        return False
    contrast = cut_at(scene, index, template_pose(state), patch, tuning)
    peak = search.near(scene, slot, state, patch, tuning)
    usual = scene.contrasts[slot]
    if contrast < tuning.quiet_ratio * (usual - tuning.quiet_floor) and peak.match < tuning.quiet_match:
        # It has stopped. The template is kept for when it moves again.
        kalman.copy(before, state)
        state[ACTIVITY] += moved
        kalman.brake(state, 0.0)
        kalman.predict(state, SLICE_S, tuning)
        return False
    wide = may_go_wide and min(contrast, usual) > tuning.far_contrast and peak.match < tuning.far_below
    if wide:
        peak = search.far(scene, slot, index, state, peak, patch, tuning)
    if peak.match > tuning.min_match:
        search.observe(scene, state, peak, contrast, tuning)
    else:
        kalman.brake(state, 1 - tuning.lost_damping)
    cut_at(scene, index, template_pose(state), patch, tuning)
    if peak.match > tuning.min_match:
        grown = template.growth(scene.templates[slot], patch, scene.weights)
        kalman.observe_template(state[SIZE], grown, (tuning.scale_noise / (peak.match - tuning.min_match)) ** 2)
        kalman.bound_growth(state)
    if peak.match > tuning.far_match:
        state[ACTIVITY] += activity.from_speed(state)
    if usual == 0:
        kalman.anchor_template(state)  # These are the object's first events.
    _learn(scene, slot, patch, contrast, 1.0 if usual == 0 else 0.0, tuning)
    return wide


@njit(cache=True, nogil=True)
def extend(scene: Scene, slots: NDArray, index: int, tuning: Tuning) -> None:
    """Step every track into a slice. They take turns to go first, and so to have the wide searches."""
    patch = np.empty((2, CELLS, CELLS), np.float32)
    searches = 0
    for turn in range(len(slots)):
        slot = slots[(turn + WIDE_SEARCHES * index) % len(slots)]
        searches += _step(scene, slot, index, searches < WIDE_SEARCHES, patch, tuning)


@njit(cache=True, nogil=True)
def replay(scene: Scene, slot: int, oldest: int, corrected: int, last: int, tuning: Tuning) -> int:
    """Cut a new template along the path up to slice `corrected`, and follow it to `last`. Returns the cost in steps."""
    patch = np.empty((2, CELLS, CELLS), np.float32)
    path = scene.paths[slot]
    anchor = path[corrected % DEPTH]
    first = max(corrected - TEMPLATE_SLICES + 1, oldest)
    # The template's path is the smooth one, so it is moved as a whole onto the corrected box.
    for index in range(first, corrected):
        for axis in (X, Y, SIZE):
            path[index % DEPTH, axis, MEAN, SLIP] -= anchor[axis, MEAN, SLIP]
    kalman.anchor_template(anchor)
    for index in range(first, corrected + 1):
        x, y, size, _ = template_pose(path[index % DEPTH])
        contrast = cut_at(scene, index, (x, y, size, anchor[ASPECT, MEAN, VALUE]), patch, tuning)
        _learn(scene, slot, patch, contrast, 1 / (index - first + 1), tuning)
    searches = 0
    for index in range(corrected + 1, last + 1):
        searches += _step(scene, slot, index, searches < WIDE_SEARCHES, patch, tuning)
    return last - corrected + 1 + searches * search.FAR_STEPS


@njit(cache=True, nogil=True)
def present(scene: Scene, slots: NDArray, index: int, share: float, tuning: Tuning) -> NDArray:
    """(N, *STATE_SHAPE): the states when `share` of the open slice `index` has passed.

    The open slice is matched afresh each time and nothing is stored, so paths do not depend on the tick rate.
    """
    states = np.empty((len(slots), *kalman.STATE_SHAPE))
    patch = np.empty((2, CELLS, CELLS), np.float32)
    for row, slot in enumerate(slots):
        state = states[row]
        kalman.copy(scene.paths[slot, (index - 1) % DEPTH], state)
        held = _is_held(state)
        kalman.predict(state, SLICE_S * (1 + share) / 2, tuning)
        if _has_events(scene, state, index) and not held:
            contrast = cut_at(scene, index, template_pose(state), patch, tuning)
            peak = search.near(scene, slot, state, patch, tuning)
            if peak.match > tuning.min_match:
                search.observe(scene, state, peak, share * contrast, tuning)
        for axis in range(4):
            state[axis, MEAN, VALUE] += state[axis, MEAN, RATE] * SLICE_S * share / 2
    return states


@njit(cache=True, nogil=True)
def correct(states: NDArray, boxes: NDArray, noise_scales: NDArray, new: NDArray, tuning: Tuning) -> None:
    """Update each state with its box. Where `new` is set, the box starts it."""
    for row in range(len(states)):
        if new[row]:
            kalman.start(states[row], boxes[row], tuning)
        kalman.observe_box(states[row], boxes[row], noise_scales[row], tuning)


@njit(cache=True, nogil=True)
def coast(states: NDArray, spans: NDArray, tuning: Tuning) -> None:
    """Move each state on by its span of seconds at constant velocity. A span may be negative."""
    for row in range(len(states)):
        state = states[row]  # Iterating would lose its layout, and compile `predict` a second time.
        if spans[row] > 0:
            steps = min(math.ceil(spans[row] / SLICE_S), 4)
            for _ in range(steps):
                kalman.predict(state, spans[row] / steps, tuning)
        else:
            for axis in range(4):
                state[axis, MEAN, VALUE] += spans[row] * state[axis, MEAN, RATE]
