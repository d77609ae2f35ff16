"""The events that the intake benchmarks run on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from feod_ros.errors import FeodError
from feod_ros.events.batch import Events
from feod_ros.events.simulator import Simulator
from feod_ros.inputs import EventChunk
from feod_ros.recordings import open_recording
from feod_ros.size import Size

SPAN_US = 200_000
HD = Size(1280, 720)
_SCAN_US = 80
"""It divides a packet's 4 ms, so that no event leaves its packet."""


def street_pictures(size: Size, count: int) -> Iterator[NDArray[np.uint8]]:
    """Blocks of all sizes, which grow and drift by a few pixels a frame, as they do ahead of a vehicle."""
    rng, scene = np.random.default_rng(0), np.full((size.height, size.width, 3), 110, np.uint8)
    for _ in range(size.width * size.height // 700):
        (x, y), (width, height) = rng.integers(0, size), rng.exponential(30, 2).astype(int) + 3
        scene[y : y + height, x : x + width] = rng.integers(20, 240, 3)
    for number in range(count):
        motion = cv2.getRotationMatrix2D((size.width / 3, size.height / 2), 0.3 * number, 1 + 0.015 * number)
        yield np.asarray(cv2.warpAffine(scene, motion, size, borderMode=cv2.BORDER_REFLECT), np.uint8)


@cache
def event_stream(recording: Path | None) -> tuple[Events, Size]:
    """`SPAN_US` of events from time 0: a recording's first, repeated if need be, or a simulated HD sensor's."""
    if recording is None:
        return _simulated(), HD
    chunks: list[EventChunk] = []
    for item in open_recording(recording):
        if isinstance(item, EventChunk) and len(item.events):
            chunks.append(item)
            if item.events.t[-1] - chunks[0].events.t[0] > SPAN_US:
                break
    if not chunks:
        raise FeodError(f"{recording} holds no events")
    events = Events.concatenate([chunk.events for chunk in chunks])
    t = np.maximum.accumulate(events.t) - events.t[0] + 1
    copies = [replace(events, t=t + start_us) for start_us in range(0, SPAN_US, int(t[-1]))]
    return Events.concatenate(copies).between(0, SPAN_US), chunks[0].size


def _simulated() -> Events:
    simulator, frames = Simulator(HD), enumerate(street_pictures(HD, SPAN_US // 20_000 + 1))
    events = Events.concatenate([simulator.step(picture, number * 20_000) for number, picture in frames])
    return in_readout_order(events, HD).between(0, SPAN_US)


def in_readout_order(events: Events, size: Size) -> Events:
    """A real sensor reads out a row at a time, which is what gives EVT 3.0 its mix of words."""
    t = (events.t - 1) // _SCAN_US * _SCAN_US + events.y.astype(np.int64) * _SCAN_US // size.height + 1
    return replace(events, t=t)[np.lexsort((events.x, events.p, events.y, t))]


def on_sensor(events: Events, size: Size, sensor: Size, events_per_us: float | None = None) -> Events:
    """The same scene on a sensor of another size, and if a rate is given, thinned to it."""
    kept = events.resampled(min(round(events_per_us * SPAN_US), len(events))) if events_per_us else events
    x, y = kept.x * (sensor.width / size.width), kept.y * (sensor.height / size.height)
    return Events(kept.t, x.astype(np.uint16), y.astype(np.uint16), kept.p)
