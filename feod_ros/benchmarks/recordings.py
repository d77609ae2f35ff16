"""How fast each reader and the simulator go. They have no peers and no targets."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import av

from feod_ros.benchmarks.event_files import WRITERS
from feod_ros.benchmarks.event_stream import HD, event_stream, street_pictures
from feod_ros.benchmarks.measure import Options, Row, lone_row, time_side_by_side, unmeasured
from feod_ros.events.simulator import Simulator
from feod_ros.inputs import EventChunk
from feod_ros.messages.video import VideoDecoder
from feod_ros.messages.wire import Header, Time
from feod_ros.recordings import Recording, open_recording
from feod_ros.recordings.datasets import open_dataset
from feod_ros.size import Size

_SIMULATED = Size(640, 360)
_VIDEO_FRAMES = 10


def rows(options: Options) -> Iterator[Row]:
    events, size = event_stream(options.recording)
    for title, write in WRITERS.items():
        with tempfile.TemporaryDirectory() as folder:
            try:
                yield _reading(title, write(events, size, Path(folder)), options)
            except ModuleNotFoundError as error:
                yield unmeasured(f"Opening and reading {title}", error)
    if options.recording:
        yield _reading(options.recording.name, options.recording, options)
    yield _decoding_video(options)
    yield _simulating(options)


def opened(path: Path) -> Recording:
    return open_dataset(path)[0] if (path / "events_npys").is_dir() else open_recording(path)


def _reading(title: str, path: Path, options: Options) -> Row:
    def read() -> int:
        return sum(len(item.events) for item in opened(path) if isinstance(item, EventChunk))

    timing = time_side_by_side({"ours": read}, options.seconds / 4)["ours"]
    return Row(f"Opening and reading {title}", read() / timing.median_ms / 1000, None, "", "M events/s", None, None)


def _decoding_video(options: Options) -> Row:
    encoder: Any = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.options = *HD, "yuv420p", {"tune": "zerolatency"}
    pictures = (av.VideoFrame.from_ndarray(rgb) for rgb in street_pictures(HD, _VIDEO_FRAMES))
    packets = [bytes(packet) for picture in pictures for packet in encoder.encode(picture)]

    def decode() -> int:
        decoder, header = VideoDecoder("h264"), Header(Time(0, 0), "")
        frames = (frame for at, data in enumerate(packets, 1) for frame in decoder.decode(data, header, at * 33_333))
        return sum(frame.rgb.size > 0 for frame in frames)

    timing = time_side_by_side({"ours": decode}, options.seconds / 4)["ours"]
    return Row(f"Decoding {HD} H.264 to RGB", decode() * 1000 / timing.median_ms, None, "", "frames/s", None, None)


def _simulating(options: Options) -> Row:
    pictures, simulator = list(street_pictures(_SIMULATED, 8)), Simulator(_SIMULATED)
    frames = enumerate(cycle(pictures + pictures[-2:0:-1]))

    def step() -> None:
        number, picture = next(frames)
        simulator.step(picture, number * 33_333)

    return lone_row(f"Simulating one {_SIMULATED} frame", time_side_by_side({"ours": step}, options.seconds)["ours"])
