"""Runs networks at a recording's labelled instants, with no tracker and no delay."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from feod_ros.detections import Detections
from feod_ros.evaluation.conditions import STAMP_SLACK_US, Condition
from feod_ros.evaluation.degradations import degrade_rgb
from feod_ros.evaluation.results import Instant, RecordingResult
from feod_ros.events.batch import Events
from feod_ros.recordings.base import LabelledRecording
from feod_ros.rig.pairing import Pair
from feod_ros.rig.registration import Registration, resized
from feod_ros.rig.view import View
from feod_ros.size import Size

if TYPE_CHECKING:
    from feod_ros.backends import Detector

MAX_WINDOW_US = 1_000_000
"""A network's own window is known only once it is open, for which the sensor's size must be known."""

_view, _scaling = lru_cache(1)(View.of), lru_cache(1)(Registration)


def run_alone(
    recording: LabelledRecording,
    open_detectors: Mapping[str, Callable[[Size], Detector]],
    conditions: Mapping[str, Condition],
    stride: int = 1,
) -> dict[tuple[str, str], RecordingResult]:
    """The result for each (detector, condition) at every `stride`th labelled instant, from one pass.

    All conditions share the same instants: those for which each has a frame old enough. A network with a history keeps
    it only if there is a single condition.
    """
    labelled = recording.labels() if recording.class_names else []
    results: dict[tuple[str, str], RecordingResult] = {}
    detectors: dict[str, Detector] = {}
    wanted, oldest_us = labelled[stride // 2 :: stride], max(one.frame_age_us for one in conditions.values())
    size = None
    for labels, pair in recording.pairs(wanted, MAX_WINDOW_US, oldest_us):
        view = view_of(pair, recording.size)
        if view.size != size:
            size = view.size
            detectors = {name: open_detector(size) for name, open_detector in open_detectors.items()}
            for name, detector in detectors.items():
                detector.reset()
                for key in conditions:
                    empty = RecordingResult.of(recording, labelled[0].t_us, detector.class_names)
                    results.setdefault((name, key), empty)
        for names, found in _detect(detectors, conditions, pair, view):
            boxes = view.registration.boxes_to_frame(found.boxes)
            results[names].instants.append(Instant(labels, Detections(boxes, found.scores, found.labels)))
    return results


def view_of(pair: Pair, frame: Size) -> View:
    """The grid on which the pipeline would work, even where one camera has sent nothing yet."""
    return _view(pair.registration if pair.view and pair.frames else _scaling(frame, pair.view or frame))


def _detect(
    detectors: Mapping[str, Detector], conditions: Mapping[str, Condition], pair: Pair, view: View
) -> Iterator[tuple[tuple[str, str], Detections]]:
    t_us, frames = pair.t_us, pair.frames
    chosen: dict[str, int] = {}
    for key, condition in conditions.items():
        old_enough = [
            i for i, f in enumerate(frames) if f.t_us <= t_us - max(condition.frame_age_us - STAMP_SLACK_US, 0)
        ]
        if not old_enough:
            return
        chosen[key] = old_enough[-1]

    @cache
    def picture(index: int, degradation: str | None) -> NDArray[np.uint8]:
        frame = frames[index]
        return degrade_rgb(frame.rgb, degradation, frame.t_us) if degradation else frame.rgb

    for name, detector in detectors.items():
        window = pair.between(t_us - detector.window_us, t_us)
        window = view.remap(window) if view.remap else window
        for key, condition in conditions.items():
            if len(conditions) > 1:
                detector.reset()
            if condition.frames:
                rgb = resized(picture(chosen[key], condition.degradation), detector.input_size)
                detector.set_frame(rgb, frames[chosen[key]].t_us)
            else:
                detector.set_frame(None, t_us)
            yield (name, key), detector.detect(window if condition.events else Events.empty(), t_us)
