"""A user's own recording, with COCO labels on some of its frames."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from feod_ros.errors import FeodError
from feod_ros.inputs import Input
from feod_ros.recordings.base import LabelledRecording, Labels, Recording
from feod_ros.recordings.datasets.coco_file import Picture
from feod_ros.rig.pairing import EventFilter, Pair, Pairer
from feod_ros.rig.registration import same_shape
from feod_ros.rig.rig_file import Rig
from feod_ros.size import Size

log = logging.getLogger(__name__)


class Cameras(NamedTuple):
    """How the node is set to line up and filter what the cameras send."""

    rig: Rig | None = None
    clock: str = "auto"
    open_filter: Callable[[Size], EventFilter] | None = None


class CocoRecording(LabelledRecording):
    def __init__(
        self,
        recording: Recording,
        name: str,
        size: Size,
        pictures: Mapping[int, Picture],
        class_names: tuple[str, ...],
        cameras: Cameras,
    ) -> None:
        """`pictures` are by their frame's stamp."""
        self.path, self.streams, self.name, self.scenario = recording.path, recording.streams, name, name
        self.size, self.class_names, self.clock = size, class_names, cameras.clock
        self._recording, self._cameras, self._pictures = recording, cameras, pictures
        self._labels = [self._labels_of(t_us, pictures[t_us]) for t_us in sorted(pictures)]

    def __iter__(self) -> Iterator[Input]:
        for item in self._recording:
            self.progress = self._recording.progress
            yield item

    def labels(self) -> list[Labels]:
        return self._labels

    def pairs(self, labelled: Sequence[Labels], window_us: int, history_us: int) -> Iterator[tuple[Labels, Pair]]:
        """Labels go to the first frame with their very stamp, so time may jump and no other frame stands in."""
        waiting, (rig, clock, open_filter) = {labels.t_us: labels for labels in labelled}, self._cameras
        for pair in Pairer(window_us, rig, history_us=history_us, open_filter=open_filter).over(self, clock):
            if pair.t_us in waiting and pair.frames and pair.frames[-1].size == self.size:
                yield waiting.pop(pair.t_us), pair
            if not waiting:
                return
        if waiting:
            example = self._pictures[min(waiting)].file_name
            problem = f"{self.path} lacks {len(waiting)} of its {len(labelled)} labelled frames, such as {example}"
            if len(waiting) == len(labelled):
                raise FeodError(f"{problem}: give the recording and the --image-topic that they came from")
            log.warning("%s, so they are left out", problem)

    def _labels_of(self, t_us: int, picture: Picture) -> Labels:
        size, rows = picture.size or self.size, picture.rows
        if not same_shape(size, self.size):
            raise FeodError(f"{picture.file_name} is {size} and its frame is {self.size}: label uncropped pictures")
        boxes = np.array([row.box for row in rows]).reshape(-1, 4) * np.tile(np.divide(self.size, size), 2)
        numbers = {name: number for number, name in enumerate(self.class_names)}
        return Labels(
            t_us,
            boxes.clip(0, np.tile(self.size, 2)).astype(np.float32),
            np.array([numbers.get(row.class_name, -1) for row in rows], np.int64),
            np.array([row.track_id for row in rows], np.int64),
            np.array([row.ignore for row in rows], bool),
        )
