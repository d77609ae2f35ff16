"""The life of tracks: confirmation, ids, scores, classes and fading. Nothing here knows where a track is."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from feod_ros.detections import Detections
from feod_ros.tracking.config import TrackerConfig
from feod_ros.tracking.observation import Observation

MAX_TRACKS = 128
"""When more objects are seen, the least confident go untracked."""


class Lifecycle:
    """Arrays have a row for each slot. A track is tentative until confirmed, and is published only after that."""

    def __init__(self, config: TrackerConfig) -> None:
        self._config = config
        self.slots = np.empty(0, np.int64)
        """Those in use, oldest first."""
        self.ids, self.labels, self.born_us, self.seen_us, self.missed_us = np.zeros((5, MAX_TRACKS), np.int64)
        self.scores = np.zeros(MAX_TRACKS)
        # Weighted hits; the best score since the track was last confirmed; its class's lead over all others.
        self._hits, self._peaks, self._leads = np.zeros((3, MAX_TRACKS))
        self._next_id = 1

    def hit(self, slots: NDArray, found: Detections, seen: Observation) -> None:
        tuning, scores = self._config.tuning, self.scores[slots]
        rate = 1 - math.exp(-seen.span_s / tuning.score_time)
        rates = np.where(
            found.scores > scores,
            max(rate, seen.weight * (tuning.event_score_rise if seen.between_frames else tuning.score_rise)),
            rate,
        )
        self.scores[slots] += (1 if self._config.motion == "hold" else rates) * (found.scores - scores)
        self._hits[slots] += seen.weight * (found.scores >= tuning.start_share * self._config.threshold)
        self.seen_us[slots] = np.maximum(self.seen_us[slots], seen.t_us)

        # A weighted Boyer-Moore majority vote, which needs no list of the classes.
        votes = seen.weight * found.scores
        leads = self._leads[slots] + np.where(found.labels == self.labels[slots], votes, -votes)
        self.labels[slots] = np.where(leads < 0, found.labels, self.labels[slots])
        self._leads[slots] = np.minimum(abs(leads), tuning.class_lead)
        self._confirm(slots, found.scores, seen)

    def miss(self, slots: NDArray, hidden: NDArray, seen: Observation) -> None:
        """Objects in front excuse a miss, by the `hidden` share of the box, unless it may be a young double of one."""
        tuning, ages_s = self._config.tuning, (seen.t_us - self.born_us[slots]) / 1e6
        spans_s = seen.span_s * (1 - tuning.hidden_share * hidden * (ages_s > tuning.young_time))
        slots, spans_s = slots[ages_s > 0], spans_s[ages_s > 0]
        self.scores[slots] *= 0 if self._config.motion == "hold" else np.exp(-spans_s / tuning.miss_time)
        self.missed_us[slots] = np.maximum(self.missed_us[slots], seen.t_us)
        self._release(slots)
        patience_us = np.where(self.ids[slots] > 0, 1, tuning.tentative_life) * self._config.fade_us
        self._remove(slots[seen.t_us - self.seen_us[slots] > patience_us])

    def start(self, found: Detections, seen: Observation) -> NDArray:
        """Slots for the first of `found`, strongest first. Weaker tracks that this result did not find make room."""
        spare = self.slots[self.seen_us[self.slots] < seen.t_us]
        free = MAX_TRACKS - len(self.slots)
        wanted = max(int((found.scores >= self._config.threshold).sum()) - free, 0)
        self._remove(spare[np.argsort(self.scores[spare], kind="stable")[:wanted]])
        born = np.delete(np.arange(MAX_TRACKS), self.slots)[: len(found)]
        found = found[: len(born)]
        self.slots = np.concatenate([self.slots, born])
        self.born_us[born] = self.seen_us[born] = self.missed_us[born] = seen.t_us
        self.scores[born], self.labels[born], self._leads[born] = found.scores, found.labels, found.scores
        self.ids[born], self._peaks[born], self._hits[born] = 0, 0, seen.weight
        self._confirm(born, found.scores, seen)
        return born

    def published(self, now_us: int) -> tuple[NDArray, NDArray]:
        """The slots to publish, and their scores, which may have sunk below the threshold that they once reached."""
        config, slots = self._config, self.slots
        left = np.where(
            self.missed_us[slots] > self.seen_us[slots], 1 - (now_us - self.seen_us[slots]) / config.fade_us, 1
        )
        shown = (self._peaks[slots] >= max(config.threshold, 1e-9)) & (left > 0)
        slots = slots[shown]
        self._number(slots)  # The threshold may have been lowered.
        return slots, self.scores[slots] * left[shown]

    def _number(self, slots: NDArray) -> None:
        """Tentative tracks use up no ids."""
        for slot in slots[self.ids[slots] == 0]:
            self.ids[slot], self._next_id = self._next_id, self._next_id + 1

    def _confirm(self, slots: NDArray, scores: NDArray, seen: Observation) -> None:
        config, tuning = self._config, self._config.tuning
        margin = tuning.event_sure_margin if seen.between_frames else tuning.sure_margin
        sure = (
            (scores >= config.threshold + margin * (1 - config.threshold)) | seen.is_first | (config.motion == "hold")
        )
        proven = self._hits[slots] >= tuning.confirm_hits
        if seen.between_frames and config.motion != "hold":
            # What is doubtful, or was dropped before, can wait for the next frame.
            sure, proven = sure & (self.ids[slots] == 0), np.zeros_like(proven)
        waiting = sure & (self._peaks[slots] < config.threshold)
        self.scores[slots[waiting]] = np.maximum(scores, self.scores[slots])[waiting]
        confirmed = slots[sure | proven]
        self._peaks[confirmed] = np.maximum(self._peaks[confirmed], self.scores[confirmed])
        self._number(confirmed[self._peaks[confirmed] >= config.threshold])
        self._release(slots)

    def _release(self, slots: NDArray) -> None:
        """Hysteresis: a track stays until its score is well below the threshold, and must then be confirmed anew."""
        share = 1 if self._config.motion == "hold" else self._config.tuning.keep_share
        weak = slots[self.scores[slots] < max(share * self._config.threshold, 1e-9)]
        self._peaks[weak] = self._hits[weak] = 0

    def _remove(self, slots: NDArray) -> None:
        if len(slots):
            self.slots = self.slots[~np.isin(self.slots, slots)]
