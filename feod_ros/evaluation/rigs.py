"""A labelled recording as another rig would give it: with a narrower event camera, with none, or with a detector."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from feod_ros.evaluation.results import RecordingResult
from feod_ros.inputs import EventChunk, ExternalDetections, Input
from feod_ros.recordings.base import LabelledRecording, Labels
from feod_ros.rig.rig_file import Rig
from feod_ros.size import Size


class Refitted(LabelledRecording):
    """The labels of `source`, with other inputs."""

    def __init__(self, source: LabelledRecording, inputs: Sequence[Input]) -> None:
        self.name, self.scenario, self.class_names = source.name, source.scenario, source.class_names
        self.path, self.streams, self.size, self.clock = source.path, source.streams, source.size, source.clock
        self._source, self._inputs = source, inputs

    def __iter__(self) -> Iterator[Input]:
        return iter(self._inputs)

    def labels(self) -> list[Labels]:
        return self._source.labels()


def middle_half(inputs: Iterable[Input], size: Size) -> tuple[Rig, list[Input]]:
    """As seen by an event camera with half the frames' field of view. Both cameras were of that `size`."""
    sensor, left, top = Size(size.width // 2, size.height // 2), size.width // 4, size.height // 4

    def cropped(chunk: EventChunk) -> EventChunk:
        # Coordinates are unsigned, so those before the corner wrap round and fail the test too.
        events = replace(chunk.events, x=chunk.events.x - np.uint16(left), y=chunk.events.y - np.uint16(top))
        return replace(chunk, events=events[(events.x < sensor.width) & (events.y < sensor.height)], size=sensor)

    rig = Rig(np.array([[1.0, 0, -left], [0, 1, -top], [0, 0, 1]]), 0, size, sensor)
    return rig, [cropped(item) if isinstance(item, EventChunk) else item for item in inputs]


def external_detections(result: RecordingResult) -> list[ExternalDetections]:
    """What a network found, as another node would send it with no delay."""
    return [
        ExternalDetections(
            labels.t_us, labels.t_us, found.boxes, found.scores, [result.model_names[label] for label in found.labels]
        )
        for labels, found, _ in result.instants
    ]
