"""How much each frame of a recording would repay a person's labelling."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from feod_ros.boxes import iou
from feod_ros.detections import Detections
from feod_ros.pipeline.tick import FrameDetections, FrameTracks, Moment, Output, Tick
from feod_ros.pipeline.track_history import TrackHistory
from feod_ros.size import Size

REASONS = ("the model is unsure", "tracks break", "frames and events disagree")
UNSURE_WITHIN = 0.25
"""Of the threshold, on either side."""
SAME_OBJECT_IOU = 0.5
EDGE_SHARE = 0.02
"""Objects come and go at the picture's edge, and no track has broken there."""
MAX_FRAMES = 2_000
"""A recording keeps at most this many. Beyond it, the better of each two neighbours stays."""


@dataclass
class Candidate:
    t_us: int
    found: Detections
    doubts: NDArray[np.float64] = field(default_factory=lambda: np.zeros(len(REASONS)))
    """For each of the reasons, about how many objects it applies to."""
    novelty: float = 1.0
    """Less, near a frame that was chosen in an earlier round."""


def worth(doubts: NDArray) -> NDArray:
    """Each further object counts for less, or one crowd would take every pick. No frame is worth nothing."""
    return 0.1 + np.log1p(doubts).sum(axis=-1)


class Doubts:
    """Takes the pipeline's outputs."""

    def __init__(self, threshold: float) -> None:
        self.class_names: tuple[str, ...] = ()
        self._kept: list[Candidate] = []
        self._threshold = threshold
        self._seen, self._stride = 0, 1
        self._current: Candidate | None = None
        self._history, self._tick_us, self._has_events = TrackHistory(), 0, False
        self._last: FrameTracks | None = None

    def add(self, output: Output | Moment) -> None:
        if isinstance(output, Moment):
            if output.t_us < self._tick_us or output.health.level == "ERROR":
                self._history, self._last = TrackHistory(), None
            self._tick_us = output.t_us
        elif isinstance(output, Tick):
            self._history.add(output.t_us, output.tracks, output.registration.frame)
            self._has_events = len(output.events) > 0
        elif isinstance(output, FrameDetections):
            self._close()
            self._current, self.class_names = Candidate(output.frame.t_us, output.detections), output.class_names
            self._current.doubts[:] = self._unsure(output), 0, self._disagreements(output)
        else:
            if self._current and self._last:
                self._current.doubts[1] += _breaks(self._last, output)
            self._last = output

    def finish(self) -> list[Candidate]:
        self._close()
        return self._kept

    def _close(self) -> None:
        """Breaks are put down to the newest candidate until the network takes another frame."""
        if self._current is None:
            return
        kept, newest, self._current = self._kept, self._current, None
        if self._seen % self._stride:
            newest = _best([kept.pop(), newest])
        elif len(kept) == MAX_FRAMES:
            kept[:] = [_best(kept[first : first + 2]) for first in range(0, MAX_FRAMES, 2)]
            self._stride *= 2
        kept.append(newest)
        self._seen += 1

    def _unsure(self, output: FrameDetections) -> float:
        scores = np.concatenate([output.detections.scores, output.weak_scores])
        return float(np.maximum(1 - np.abs(scores - self._threshold) / UNSURE_WITHIN, 0).sum())

    def _disagreements(self, output: FrameDetections) -> int:
        """Objects that only one of two has: the tracks that events have carried up to the frame, and its own pass."""
        size = output.frame.size
        carried = self._history.at(output.frame.t_us, size)
        if carried is None or not self._has_events:
            return 0
        found = output.detections.boxes
        same = iou(carried.boxes, found) >= SAME_OBJECT_IOU
        alone = np.vstack([carried.boxes[~same.any(axis=1)], found[~same.any(axis=0)]])
        return int(_is_inside(alone, size).sum())


def _breaks(before: FrameTracks, after: FrameTracks) -> int:
    """Tracks that begin, end or change their class away from the picture's edge."""
    one, other = (dict(zip(each.tracks.ids.tolist(), each.names(), strict=True)) for each in (before, after))
    broken = {track_id for track_id, _ in one.items() ^ other.items()}
    for each in before, after:
        broken -= set(each.tracks.ids[~_is_inside(each.tracks.boxes, each.frame.size)].tolist())
    return len(broken)


def _is_inside(boxes: NDArray, size: Size) -> NDArray:
    margin = np.multiply(size, EDGE_SHARE)
    return np.minimum(boxes[:, :2] - margin, size - margin - boxes[:, 2:]).min(axis=1) > 0


def _best(candidates: list[Candidate]) -> Candidate:
    return max(candidates, key=lambda each: float(worth(each.doubts)))
