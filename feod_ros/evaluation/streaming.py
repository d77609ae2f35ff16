"""Runs the whole pipeline with slow frames and late results, and notes what it says at each labelled instant."""

from __future__ import annotations

import heapq
import itertools
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from feod_ros.detections import Detections
from feod_ros.evaluation.bytetrack import Said, bytetrack
from feod_ros.evaluation.conditions import STAMP_SLACK_US
from feod_ros.evaluation.results import Instant, RecordingResult
from feod_ros.events.batch import Events
from feod_ros.inputs import Frame, Input
from feod_ros.pipeline.network import OpenDetector
from feod_ros.pipeline.offline import replay
from feod_ros.pipeline.tick import Tick
from feod_ros.recordings.base import LabelledRecording
from feod_ros.settings import Settings
from feod_ros.size import Size

if TYPE_CHECKING:
    from feod_ros.backends import Detector

MIN_SCORE = 0.05
"""Average precision needs the weak boxes too, whatever threshold the node would use."""
REMEMBERED_PASSES = 256
BYTETRACK = "bytetrack"


class Run(NamedTuple):
    motion: str | None
    """One of the tracker's motions, or `BYTETRACK`. None turns tracking off."""
    frame_rate: float | None
    """None for every frame."""
    delay_us: int
    network_rate: float = 0.0
    """As the setting of that name."""
    threshold: float = MIN_SCORE
    """The tracker's. It shapes which tracks exist and their scores, so ids are judged at the node's own."""
    at_frames: bool = False
    """Whether only the instants at which a frame's result comes in are kept."""


NO_DELAY = Run(None, None, 0)
"""The network's own result for every frame, at once: what the others are measured against."""


def run_streaming(
    recording: LabelledRecording,
    open_detector: OpenDetector,
    class_names: tuple[str, ...],
    settings: Settings,
    runs: Sequence[Run],
) -> dict[Run, RecordingResult]:
    """The runs go side by side, so the recording is read once and those at the same rates share network passes."""
    labelled = recording.labels() if recording.class_names else []
    if not labelled:
        return {}
    instants_us = [labels.t_us for labels in labelled]
    settings = replace(settings, clock=recording.clock, frame_timeout=10.0)

    @cache
    def shared(frame_rate: float | None, network_rate: float, view: Size) -> Detector:
        return cast("Detector", _CachingDetector(open_detector(view)))

    frames_us: dict[Run, list[int]] = {run: [] for run in runs}

    def ticks(run: Run, inputs: Iterable[Input]) -> Iterator[tuple[Run, Tick]]:
        chosen = replace(settings, threshold=MIN_SCORE, tracking=False, network_rate=run.network_rate)
        if run.motion and run.motion != BYTETRACK:
            chosen = replace(chosen, threshold=run.threshold, tracking=True, motion=run.motion)
        inputs, detector = (
            _thinned(inputs, run.frame_rate, frames_us[run]),
            partial(shared, run.frame_rate, run.network_rate),
        )
        for output in replay(inputs, chosen, detector, delay_us=run.delay_us, ticks_us=instants_us):
            if isinstance(output, Tick):
                yield run, output

    said: dict[Run, list[Said]] = {run: [] for run in runs}
    names: dict[Run, tuple[str, ...]] = {}
    streams = map(ticks, runs, itertools.tee(recording, len(runs)))
    for run, tick in heapq.merge(*streams, key=lambda pair: pair[1].t_us):
        tracks, names[run] = tick.tracks, tick.class_names
        said[run].append((tick.t_us, Detections(tracks.boxes, tracks.scores, tracks.labels), tracks.ids))

    results = {}
    for run, outputs in said.items():
        # An external detector's classes are numbered as they first appear.
        numbered = tuple(dict.fromkeys((*names.get(run, ()), *class_names)))
        results[run] = RecordingResult.of(recording, instants_us[0], numbered)
        if run.motion == BYTETRACK:
            outputs = [(t_us + run.delay_us, found, ids) for t_us, found, ids in bytetrack(outputs, run.threshold)]
        latest = np.searchsorted([t_us for t_us, _, _ in outputs], instants_us, "right") - 1
        arrivals = set(np.searchsorted(instants_us, np.add(frames_us[run], run.delay_us)).tolist())
        for index, (labels, row) in enumerate(zip(labelled, latest, strict=True)):
            # A result stands until the next. Our tracker speaks at every instant, unless nothing has looked.
            stands = row >= 0 and (run.motion in (None, BYTETRACK) or outputs[row][0] == labels.t_us)
            _, found, ids = outputs[row] if stands else (0, Detections.empty(), np.empty(0, np.int64))
            if index in arrivals or not run.at_frames:
                results[run].instants.append(Instant(labels, found, ids))
    return results


def _thinned(inputs: Iterable[Input], frame_rate: float | None, kept_us: list[int]) -> Iterator[Input]:
    due_us = None
    for item in inputs:
        if frame_rate and isinstance(item, Frame):
            if due_us is not None and item.t_us < due_us - STAMP_SLACK_US:
                continue
            period_us = 1e6 / frame_rate
            due_us = item.t_us + period_us if due_us is None else max(due_us + period_us, item.t_us + period_us / 2)
        if isinstance(item, Frame):
            kept_us.append(item.t_us)
        yield item


class _CachingDetector:
    """A detector for several pipelines that are given the same inputs: the first to ask for a pass pays for it."""

    def __init__(self, detector: Detector) -> None:
        self.class_names, self.description = detector.class_names, detector.description
        self.window_us, self.input_size = detector.window_us, detector.input_size
        self._detector = detector
        self._results: OrderedDict[tuple[int, int], Detections] = OrderedDict()
        self._frame: tuple[NDArray[np.uint8] | None, int] = (None, 0)
        self._given_us: int | None = None
        detector.reset()

    def reset(self) -> None:
        """Each pipeline asks for this as it starts, which must not disturb the others."""

    def set_frame(self, rgb: NDArray[np.uint8] | None, t_us: int) -> None:
        self._frame = rgb, t_us

    def detect(self, events: Events, t_us: int) -> Detections:
        key = self._frame[1], t_us
        if key not in self._results:
            if self._frame[1] != self._given_us:
                self._detector.set_frame(*self._frame)
                self._given_us = self._frame[1]
            self._results[key] = self._detector.detect(events, t_us)
            if len(self._results) > REMEMBERED_PASSES:
                self._results.popitem(last=False)
        return self._results[key]
