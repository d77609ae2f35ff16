"""H.264 video at a constant rate, from pictures at any instants."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from feod_ros.errors import FeodError
from feod_ros.files import atomic_output
from feod_ros.outputs.drawing import draw
from feod_ros.outputs.writers import Source, Write
from feod_ros.pipeline.tick import Moment, Output, Tick

FPS = 50
THREADS = 4
"""The encoder's output depends on their number, so it may not follow the machine."""
MAX_GAP_US = 1_000_000
"""A longer gap, or a jump back, is cut out."""


class VideoWriter:
    def __init__(self, path: Path) -> None:
        self._container = av.open(str(path), "w", "mp4")
        self._stream = self._container.add_stream("libx264", FPS, options={"preset": "ultrafast", "crf": "23"})
        self._stream.codec_context.thread_count = THREADS
        self._due_us = 0
        self._picture: av.VideoFrame | None = None
        self.count = 0

    def wants(self, t_us: int) -> bool:
        return self._picture is None or not 0 < self._due_us - t_us <= 1_000_000 // FPS

    def write(self, t_us: int, rgb: NDArray[np.uint8]) -> None:
        if not self.wants(t_us):
            return
        codec = self._stream.codec_context
        if self._picture is None:
            codec.height, codec.width = (max(side // 2 * 2, 2) for side in rgb.shape[:2])
        if self._picture is None or not 0 <= t_us - self._due_us <= MAX_GAP_US:
            self._due_us = t_us
        while t_us - self._due_us >= 1_000_000 // FPS:
            self._encode()
        picture = av.VideoFrame.from_ndarray(rgb, "rgb24")
        self._picture = picture.reformat(codec.width, codec.height, "yuv420p")
        self._encode()

    def close(self) -> None:
        if self.count:
            self._container.mux(self._stream.encode())
        self._container.close()

    def _encode(self) -> None:
        assert self._picture is not None
        self._picture.pts = self.count
        self._container.mux(self._stream.encode(self._picture))
        self.count += 1
        self._due_us += 1_000_000 // FPS


@contextmanager
def video_file(path: Path) -> Iterator[VideoWriter]:
    with atomic_output(path) as partial, closing(VideoWriter(partial)) as video:
        yield video
        if not video.count:
            raise FeodError(f"there was nothing to show, so {path} was not written")


@contextmanager
def writer(path: Path, source: Source) -> Iterator[Write]:
    with video_file(path) as video:

        def write(output: Output | Moment) -> None:
            if isinstance(output, Tick) and video.wants(output.t_us):
                video.write(output.t_us, draw(output))

        yield write
