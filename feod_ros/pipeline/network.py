"""One pass of the network: from a frame and an event window to boxes in the view."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from feod_ros.backends.defaults import detector_opener
from feod_ros.detections import Detections
from feod_ros.errors import FeodError, MalformedMessageError
from feod_ros.events.buffer import EventHistory
from feod_ros.inputs import Frame
from feod_ros.pipeline.camera_monitor import CameraMonitor, Evidence
from feod_ros.rig.view import View
from feod_ros.settings import Settings
from feod_ros.size import Size

if TYPE_CHECKING:
    from feod_ros.backends import Detector

log = logging.getLogger(__name__)

OpenDetector = Callable[[Size], "Detector"]
INSPECTED_WIDTH = 640


def load_model(settings: Settings, *, live: bool = False) -> tuple[OpenDetector, tuple[str, ...]]:
    """A way to open the chosen network for a view, and its class names. Bad paths and classes are refused here."""
    if settings.is_external:
        return _no_network, ()
    open_detector, class_names = detector_opener(
        settings.model,
        settings.path("weights"),
        settings.path("detr_folder"),
        backend=settings.backend,
        threads=settings.threads or None,
        input_size=settings.chosen_input_size(),
        live=live,
    )
    settings.class_mask(class_names)
    return open_detector, class_names


def _no_network(view: Size) -> Detector:
    raise FeodError("this needs a network, and the external model has none")


@dataclass(frozen=True)
class Job:
    t_us: int
    frame: Frame | None
    previous_frame: Frame | None
    events: EventHistory
    """The recent past. Nothing after `t_us` may be read."""
    view: View
    epoch: int
    """Changes when time jumps, so that nothing from before is carried over."""
    has_events: bool = True
    """Whether the event camera is sending anything, even noise."""

    @property
    def is_frame_pass(self) -> bool:
        return self.frame is not None and self.frame.t_us == self.t_us


@dataclass(frozen=True)
class Result:
    job: Job
    evidence: Evidence
    detections: Detections | None
    """None if the network was not run, since the cameras gave it nothing new to look at."""
    class_names: tuple[str, ...]
    refusal: MalformedMessageError | None
    """Why the frame could not be decoded."""
    window_us: int = 0
    """How far back the network reads."""


class NetworkStage:
    """Judges the cameras, and runs the network on what is usable. With no `open_detector` it only judges them."""

    def __init__(self, open_detector: OpenDetector | None) -> None:
        self._open_detector = open_detector
        self._size: Size | None = None
        self._epoch: int | None = None
        self._cached: Frame | None = None
        self._monitor: CameraMonitor | None = None
        self._monitored_epoch: int | None = None
        self.detector: Detector | None = None

    @property
    def has_network(self) -> bool:
        return self._open_detector is not None

    def run(self, job: Job) -> Result:
        detector, monitor = self.detector_for(job.view.size), self._monitor
        if monitor is None or monitor.view is not job.view or self._monitored_epoch != job.epoch:
            monitor = self._monitor = CameraMonitor(job.view, has_changed=bool(monitor and monitor.has_changed))
            self._monitored_epoch, self._epoch = job.epoch, None
        fresh, self._epoch = job.epoch != self._epoch, None  # A pass that fails leaves the next to start afresh.
        if fresh and detector:
            detector.reset()
        monitor.check_events(job.events, job.t_us)
        is_new = fresh or job.frame is not self._cached
        refusal = self._set_frame(job, monitor) if is_new else None
        evidence, found = monitor.evidence, None
        if detector and (evidence.has_motion or (is_new and evidence.picture_us is not None)):
            found = detector.detect(job.events.between(job.t_us - detector.window_us, job.t_us), job.t_us)
            if not (np.isfinite(found.boxes).all() and np.isfinite(found.scores).all()):
                raise FeodError("the network returned NaN")
        self._epoch = job.epoch
        class_names, window_us = (tuple(detector.class_names), detector.window_us) if detector else ((), 0)
        return Result(job, evidence, found, class_names, refusal, window_us)

    def check_alignment(self, job: Job) -> None:
        """For a spare moment after `run`."""
        try:
            if self._monitor and job.frame and job.previous_frame and job.is_frame_pass:
                self._monitor.check_alignment(job.previous_frame, job.frame, job.events)
        except Exception as error:  # Only advice is lost.
            log.warning("could not check the cameras' alignment: %s", error)

    def detector_for(self, size: Size) -> Detector | None:
        if self._open_detector and (self.detector is None or size != self._size):
            self.detector = None  # Frees the old one first.
            self.detector, self._size, self._epoch = self._open_detector(size), size, None
        return self.detector

    def _set_frame(self, job: Job, monitor: CameraMonitor) -> MalformedMessageError | None:
        frame = self._cached = job.frame
        small = refusal = None
        if frame is None:
            monitor.lose_frame()
        else:
            try:
                if self.detector:
                    small = job.view.registration.warp(frame.rgb, self.detector.input_size)
                else:
                    scale = min(1, INSPECTED_WIDTH / frame.size.width)
                    size = Size(*(max(1, round(side * scale)) for side in frame.size))
                    small = np.asarray(cv2.resize(frame.rgb, size), np.uint8)
                monitor.check_frame(frame, small, job.has_events)
            except MalformedMessageError as error:
                refusal = error
                monitor.lose_frame(f"the frames cannot be decoded: {error}")
        if self.detector:
            picture_us = monitor.evidence.picture_us
            self.detector.set_frame(*((None, job.t_us) if picture_us is None else (small, picture_us)))
        return refusal
