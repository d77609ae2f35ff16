"""A second filter for each track, which goes by the network alone, and the choice between it and the events.

Events mislead when an object keeps its place in the picture while a fence or trees stream past. Each detection shows
which of the two filters foresaw it better, and the published box leans to the one that has been winning.
"""

import numpy as np
from numpy.typing import NDArray

from feod_ros.tracking import kalman, motion
from feod_ros.tracking.config import Tuning
from feod_ros.tracking.kalman import MEAN, SIZE, VALUE, X, Y

DECISIVENESS = 5.0
FADING_US = 300_000
"""This filter counts in full for twice this long after a detection, and not at all after three times."""


class Fallback:
    def __init__(self, capacity: int, tuning: Tuning) -> None:
        self._tuning, self._kernel_tuning = tuning, tuning.for_kernels()
        self._states = np.zeros((capacity, *kalman.STATE_SHAPE))
        self._times_us = np.zeros(capacity, np.int64)
        # Running means of the IoU that events gain over constant velocity. New tracks start from the scene's.
        self._advantages = np.zeros(capacity)
        self._scene_advantage = tuning.start_advantage

    def states_at(self, slots: NDArray, t_us: int) -> NDArray:
        states = self._states[slots]
        motion.coast(states, (t_us - self._times_us[slots]) / 1e6, self._kernel_tuning)
        return states

    def merge(self, slots: NDArray, states: NDArray, new: NDArray, t_us: int) -> None:
        self._states[slots], self._times_us[slots] = states, t_us
        self._advantages[slots[new]] = self._scene_advantage

    def judge(self, slots: NDArray, gains: NDArray, scores: NDArray, weight: float) -> None:
        """Take in the IoU that events gained for each of these tracks, on detections of those scores."""
        self._advantages[slots] += weight * self._tuning.advantage_rate * (gains - self._advantages[slots])
        surplus = scores**2 @ (gains - self._scene_advantage) / max(scores @ scores, 1.0)
        self._scene_advantage += weight * self._tuning.scene_advantage_rate * surplus

    def shares(self, slots: NDArray, carried: NDArray, coasted: NDArray, t_us: int) -> NDArray:
        """From 0 to 1: how far each track should lean from its event-driven state to this filter's."""
        tuning, change = self._tuning, coasted[:, :, MEAN, VALUE] - carried[:, :, MEAN, VALUE]
        # Between two boxes that lie far apart there is nothing, so the choice then has to be clear.
        apart = np.hypot(change[:, X], change[:, Y]) / np.exp(carried[:, SIZE, MEAN, VALUE])
        lead = (self._advantages[slots] + tuning.advantage_bias) / tuning.advantage_scale * (1 + DECISIVENESS * apart)
        # Constant velocity says little of an object that has long been unseen.
        recent = np.minimum(np.maximum(3 - (t_us - self._times_us[slots]) / FADING_US, 0), 1)
        return recent * (1 - np.tanh(lead / 2)) / 2

    def blend(self, slots: NDArray, carried: NDArray, t_us: int) -> NDArray:
        coasted = self.states_at(slots, t_us)
        return carried + self.shares(slots, carried, coasted, t_us)[:, None, None, None] * (coasted - carried)
