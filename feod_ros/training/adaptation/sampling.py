"""Picking instants of unlabelled recordings at which the frame can be trusted."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from feod_ros.calibration.monitor import AlignmentMonitor
from feod_ros.errors import FeodError, MalformedMessageError
from feod_ros.evaluation.node_filter import node_filter
from feod_ros.events.batch import Events
from feod_ros.events.representations import build
from feod_ros.events.simulator import Simulator
from feod_ros.inputs import Frame, Input
from feod_ros.models.base import MAX_FRAME_AGE_S, NetworkConfig
from feod_ros.pipeline.core import rig_of
from feod_ros.rig.pairing import Pair, Pairer
from feod_ros.rig.registration import resized
from feod_ros.rig.view import View
from feod_ros.settings import Settings
from feod_ros.size import Size
from feod_ros.training.data.samples import Objects, Sample, make_sample

log = logging.getLogger(__name__)

SPACING_US = 95_000
FRAME_SPACING_US = 30_000
"""A faster camera's frames are thinned to this."""
LONGEST_GAP_US = 260_000
"""Frames further apart say too little about the events between them."""
BREAK_US = 1_000_000
DARKEST_MEAN, MOST_BLOWN_OUT = 25, 0.5


class UnlabelledSample(NamedTuple):
    t_us: int
    """On one clock that runs through all the recordings, with `BREAK_US` between them."""
    sample: Sample
    """Its window holds the recorded events."""
    simulated: Tensor
    """The window that the simulator's default sensor makes from the same frames."""
    event_region: tuple[float, ...] = (0.0, 0.0, 1.0, 1.0)
    """Left, top, right and bottom of what the event camera sees, as fractions of the frame."""


def pick_samples(
    recordings: Iterable[Iterable[Input]], config: NetworkConfig, count: int, settings: Settings
) -> list[UnlabelledSample]:
    """Up to `count`, spread out and in order. No more are ever held, however long the recordings are."""
    pairer = Pairer(config.representation.window_us, rig_of(settings), open_filter=partial(node_filter, settings))
    picker = _Picker(config, count)
    for recording in recordings:
        for pair in pairer.over(recording, settings.clock):
            picker.add(pair)
    if picker.sensor is None:
        missing = "events" if picker.has_frames else "frames"
        raise FeodError(f"adapting needs frames and events, and the recordings hold no {missing}")
    if 2 * picker.misaligned > picker.made:
        log.warning("frames and events do not seem to line up: run `feod calibrate`, and give its file as --rig")
    return picker.samples


def _is_well_exposed(rgb: NDArray[np.uint8]) -> bool:
    sparse = rgb[::8, ::8]
    return bool(sparse.mean() > DARKEST_MEAN and (sparse > 250).mean() < MOST_BLOWN_OUT)


def _simulated(pictures: list[NDArray[np.uint8]], times_us: list[int], size: Size) -> Events:
    return Events.concatenate(list(map(Simulator(size).step, pictures, times_us)))


def _coverage(view: View, grid: Size) -> NDArray[np.uint8]:
    """1 for each cell that the event camera sees."""
    if view.event_outline is None:
        return np.ones(grid[::-1], np.uint8)
    outline = (view.event_outline + 0.5) * np.divide(grid, view.registration.frame) - 0.5
    return np.asarray(cv2.fillPoly(np.zeros(grid[::-1], np.uint8), [outline.round().astype(np.int32)], (1,)))


class _Picker:
    def __init__(self, config: NetworkConfig, count: int) -> None:
        self._config, self._count = config, count
        self.samples: list[UnlabelledSample] = []
        self.sensor: Size | None = None
        self.has_frames = False
        self.made = self.misaligned = 0
        self._monitor: AlignmentMonitor | None = None
        self._monitored: Size | None = None
        self._size: Size | None = None
        self._recent: list[Frame] = []
        self._now_us = self._due_us = self._restarts = 0

    def add(self, pair: Pair) -> None:
        self.has_frames, self.sensor = True, self.sensor or pair.view
        if pair.view != self.sensor:
            raise FeodError(f"the recordings hold a {self.sensor} and a {pair.view} sensor: adapt to one at a time")
        if pair.restarts != self._restarts:
            self._restarts, self._recent = pair.restarts, []
        start_us = pair.t_us - self._config.representation.window_us
        is_due = self._advance(pair.frames[-1], start_us) and self._now_us >= self._due_us
        if is_due and pair.has_events_for(start_us, pair.t_us):
            with suppress(MalformedMessageError):
                self._consider(pair)

    def _advance(self, frame: Frame, start_us: int) -> bool:
        """Keep the frames back to the window's start, and say whether they reach it."""
        recent = self._recent
        gap_us = frame.t_us - recent[-1].t_us if recent else BREAK_US
        if gap_us < FRAME_SPACING_US:
            return False
        self._now_us += min(gap_us, BREAK_US)
        if gap_us > LONGEST_GAP_US or frame.size != recent[-1].size:
            recent.clear()
        recent.append(frame)
        while len(recent) > 1 and recent[1].t_us <= start_us:
            del recent[0]
        return recent[0].t_us <= start_us

    def _consider(self, pair: Pair) -> None:
        frame, stale = self._recent[-1], self._recent[0]
        self._due_us = self._now_us + SPACING_US
        # A camera that is stuck would teach the network to ignore events.
        if not len(pair.events) or not _is_well_exposed(frame.rgb) or np.array_equal(frame.rgb, stale.rgb):
            return
        self.samples.append(self._sample(pair))
        if len(self.samples) > self._count:
            times_us = np.array([sample.t_us for sample in self.samples])
            del self.samples[1 + int((times_us[2:] - times_us[:-2]).argmin())]
            self._due_us = self._now_us + int(np.median(np.diff(times_us)))

    def _sample(self, pair: Pair) -> UnlabelledSample:
        config, frame, stale = self._config, self._recent[-1], self._recent[0]
        view, events = pair.on_view()
        if view.event_region is None:
            raise FeodError(
                "the two cameras' pictures do not overlap: run `feod calibrate`, and give its file as --rig"
            )
        if self._monitor is None or view.size != self._monitored:
            self._monitor, self._monitored = AlignmentMonitor(view.size), view.size
        # Samples are batched, so all take the first one's size.
        size = self._size = self._size or config.input_size(view.size)
        grid = config.event_grid(size)
        pictures = [resized(one.rgb, size) for one in self._recent]
        self._monitor.add(pictures[0], pictures[-1], events)
        self.made += 1
        self.misaligned += self._monitor.problem is not None

        window = build(events, frame.t_us, view.size, grid, config.representation)
        simulated_events = _simulated(pictures, [one.t_us for one in self._recent], size)
        simulated = build(simulated_events, frame.t_us, size, grid, config.representation) * _coverage(view, grid)
        frames = [(pictures[-1], 0.0), (pictures[0], min((frame.t_us - stale.t_us) / 1e6, MAX_FRAME_AGE_S))]
        nothing = Objects(np.zeros((0, 4), np.float32), np.zeros(0, np.int64), np.zeros(0, bool))
        sample = make_sample(frames, window, nothing, size, [True] * len(config.class_names))
        region = tuple(np.divide(view.event_region, np.tile(view.size, 2)).tolist())
        return UnlabelledSample(self._now_us, sample, torch.from_numpy(simulated).half(), region)
