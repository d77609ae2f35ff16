"""The demo's street as cameras of other sizes and rates would send it. Time starts at `START_US`, on one clock."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import count, takewhile

import cv2
import numpy as np
from numpy.typing import NDArray

from feod_ros.benchmarks.event_stream import HD, in_readout_order
from feod_ros.events.batch import Events
from feod_ros.events.simulator import Simulator
from feod_ros.inputs import EventChunk, Frame, Input
from feod_ros.recordings import open_recording
from feod_ros.recordings.packets import interleave
from feod_ros.rig.registration import resized
from feod_ros.rig.synchroniser import synchronised
from feod_ros.sample import sample_recording
from feod_ros.size import Size

START_US = 1_000_000
"""EVT 3.0 keeps 16.7 s of time, so the events of a scene that ends before then keep their stamps."""
PACKET_US = 4_000
"""As metavision_driver sends them."""
FRAME_US = 33_333
PAN_PX = 6
"""For each packet, which is 1500 pixels a second."""


def street(seconds: float, packet_us: int = PACKET_US) -> Iterator[Input]:
    """As it is, with 10 Hz frames, but with its events thinned or repeated to a steady million a second."""
    events, size, frames = _sample()
    chunks = _steady(events, packet_us, 1)
    return _first(seconds, (EventChunk(part, size, end_us) for part, end_us in chunks), frames)


def hd_street(seconds: float) -> Iterator[Input]:
    """Stretched to 1280x720 and played three times as fast, for 30 Hz frames, with 3 million events a second."""
    (events, size, frames), rng = _sample(), np.random.default_rng(0)

    def faster(t_us: NDArray | int) -> NDArray | int:
        return START_US + (t_us - START_US) // 3

    def stretched(part: Events, end_us: int) -> EventChunk:
        places = np.array([part.x, part.y]) + rng.random((2, len(part)))
        x, y = (places * np.divide(HD, size)[:, None]).astype(np.uint16)
        return EventChunk(in_readout_order(replace(part, x=x, y=y), HD), HD, end_us)

    chunks = (stretched(*each) for each in _steady(replace(events, t=np.asarray(faster(events.t))), PACKET_US, 3))
    stamped = ((int(faster(frame.t_us)), frame.rgb) for frame in frames)
    return _first(seconds, chunks, (Frame(t_us, t_us, HD, partial(resized, rgb, HD)) for t_us, rgb in stamped))


def hd_pan(seconds: float) -> Iterator[Input]:
    """A fast pan round one of its frames, at 1280x720 with 30 Hz frames and 40 million events a second."""
    picture, simulator = cv2.resize(_sample()[2][0].rgb, HD), Simulator(HD)
    # A steady pan makes the same events again and again, further along. The first steps only settle the sensor.
    steps = [simulator.step(np.roll(picture, step * PAN_PX, axis=1), step * PACKET_US) for step in range(-4, 1)]
    events = in_readout_order(steps[-1].resampled(40 * PACKET_US), HD)

    def chunk(step: int) -> EventChunk:
        end_us, x = START_US + step * PACKET_US, (events.x + np.uint16(step * PAN_PX % HD.width)) % np.uint16(HD.width)
        return EventChunk(replace(events, t=events.t + end_us, x=x), HD, end_us)

    def frame(t_us: int) -> Frame:
        return Frame(t_us, t_us, HD, partial(np.roll, picture, (t_us - START_US) * PAN_PX // PACKET_US, axis=1))

    return _first(seconds, map(chunk, count(1)), map(frame, count(START_US, FRAME_US)))


@cache
def _sample() -> tuple[Events, Size, list[Frame]]:
    inputs = list(synchronised(open_recording(sample_recording())))
    chunks = [item for item in inputs if isinstance(item, EventChunk)]
    frames = [item for item in inputs if isinstance(item, Frame)]
    events, shift_us = Events.concatenate([chunk.events for chunk in chunks]), START_US - frames[0].t_us
    frames = [Frame.from_rgb(frame.t_us + shift_us, frame.rgb) for frame in frames]
    return replace(events, t=events.t + shift_us), chunks[0].size, frames


def _steady(events: Events, packet_us: int, events_per_us: int) -> Iterator[tuple[Events, int]]:
    for end_us in range(START_US + packet_us, int(events.t[-1]), packet_us):
        if len(part := events.between(end_us - packet_us, end_us)):
            yield part.resampled(events_per_us * packet_us), end_us


def _first(seconds: float, chunks: Iterable[EventChunk], frames: Iterable[Frame]) -> Iterator[Input]:
    return takewhile(
        lambda item: getattr(item, "arrival_us", 0) <= START_US + seconds * 1e6, interleave(chunks, frames)
    )
