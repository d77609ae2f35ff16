"""Samples from recordings that have their own events."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from feod_ros.errors import FeodError
from feod_ros.evaluation.network_alone import view_of
from feod_ros.events.representations import build
from feod_ros.models.base import MAX_FRAME_AGE_S, NetworkConfig
from feod_ros.recordings.base import LabelledRecording
from feod_ros.rig.registration import resized
from feod_ros.size import Size
from feod_ros.training.data.samples import Objects, Sample, class_numbers, make_sample

STALEST_FRAME = 3
"""How many frames back a stale one may be."""


class RecordedSamples:
    def __init__(
        self,
        recordings: Sequence[LabelledRecording],
        config: NetworkConfig,
        size: Size | None,
        rename: Mapping[str, str],
    ) -> None:
        """With no `size`, each sample has the one at which the network would run."""
        self._recordings = recordings
        self._config, self._size, self._rename = config, size, rename
        self.names = [recording.name for recording in recordings]
        self.instants = sum(len(recording.labels()) for recording in recordings)
        names = {name for recording in recordings for name in recording.class_names}
        if not self.instants or max(class_numbers(list(names), config.class_names, rename), default=-1) < 0:
            raise FeodError(f"the data labels none of the network's classes ({', '.join(config.class_names)})")

    def stream(self, rng: np.random.Generator, first_lane: int, lanes: int) -> Iterator[Sample]:
        """For ever, one sample from each lane in turn. A lane plays the recordings in an order of its own."""
        for samples in zip(*(self._lane(rng, first_lane + lane) for lane in range(lanes)), strict=True):
            yield from samples

    def _lane(self, rng: np.random.Generator, lane: int) -> Iterator[Sample]:
        while True:
            sample = None
            for index in rng.permutation(len(self._recordings)):
                for sample in self.play(self._recordings[index], rng, lane):
                    yield sample
            if sample is None:
                raise FeodError("no recording has frames or events at a labelled instant")

    def play(self, recording: LabelledRecording, rng: np.random.Generator, lane: int = 0) -> Iterator[Sample]:
        return (sample for _, sample in self.timed(recording, rng, lane))

    def timed(
        self, recording: LabelledRecording, rng: np.random.Generator, lane: int = 0
    ) -> Iterator[tuple[int, Sample]]:
        config = self._config
        numbers = class_numbers(recording.class_names, config.class_names, self._rename)
        known = [number in numbers for number in range(len(config.class_names))]
        pairs = recording.pairs(recording.labels(), config.representation.window_us, round(MAX_FRAME_AGE_S * 1e6))
        for index, (labels, pair) in enumerate(pairs):
            if pair.view is None and not pair.frames:
                continue
            view = view_of(pair, recording.size)
            size = self._size or config.input_size(view.size)
            events = view.remap(pair.events) if view.remap else pair.events
            window = build(events, labels.t_us, view.size, config.event_grid(size), config.representation)
            frames = pair.frames[-STALEST_FRAME - 1 :]
            chosen = [frames[-1], frames[rng.integers(max(1, len(frames) - 1))]] if frames else []
            seen = [
                (resized(frame.rgb, size), min((labels.t_us - frame.t_us) / 1e6, MAX_FRAME_AGE_S)) for frame in chosen
            ] or [(np.zeros((size.height, size.width, 3), np.uint8), MAX_FRAME_AGE_S)] * 2
            # Events that span the window cannot tell where things went since a frame from long before it.
            seen[1] = seen[0] if chosen and labels.t_us - chosen[1].t_us > 2e6 * MAX_FRAME_AGE_S else seen[1]
            objects = Objects.of(labels, numbers)
            yield labels.t_us, make_sample(seen, window, objects, recording.size, known, lane, index > 0)
