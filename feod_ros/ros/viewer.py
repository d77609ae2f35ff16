"""Markers and the debug image, made on a thread of their own so that they delay nothing."""

import os
import threading
import time
from collections.abc import Callable

from feod_ros.ground.camera import Mount
from feod_ros.messages import serialize_image
from feod_ros.outputs.drawing import draw, draw_idle
from feod_ros.outputs.marker_array import LIFETIME_S, MarkerArray
from feod_ros.outputs.markers import markers_of
from feod_ros.pipeline.tick import Tick
from feod_ros.ros.publishers import Publishers
from feod_ros.settings import NodeSettings

NICENESS = 5


class Viewer:
    def __init__(
        self, topics: Publishers, settings: NodeSettings, ground_frame: str, why_idle: Callable[[], str]
    ) -> None:
        self.settings = settings
        self.failures: dict[str, str] = {}
        """By topic, until it next succeeds."""
        self._topics, self._ground_frame, self._why_idle = topics, ground_frame, why_idle
        self._scene: tuple[Tick, Mount | None] | None = None
        self._has_news = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="feod-viewer", daemon=True)
        self._thread.start()

    def show(self, tick: Tick, mount: Mount | None) -> None:
        self._scene = tick, mount
        self._has_news.set()

    def close(self) -> None:
        self._closing.set()
        self._has_news.set()
        self._thread.join()
        self._topics.markers.publish(MarkerArray(self._ground_frame).serialised())
        self._attempt("debug_image", lambda: self._publish_picture("the node is not active"))
        self._scene = None  # Its events keep a whole block of the buffer.

    @property
    def _period_s(self) -> float:
        return 1 / min(self.settings.view_rate, self.settings.rate)

    def _run(self) -> None:
        os.nice(NICENESS)
        while True:
            has_news = self._has_news.wait(self._period_s + LIFETIME_S)
            if self._closing.is_set():
                return
            started = time.monotonic()
            if has_news:
                self._has_news.clear()
                self._attempt("markers", self._publish_markers)
                self._attempt("debug_image", self._publish_picture)
            else:
                self._attempt("debug_image", lambda: self._publish_picture(self._why_idle()))
            if self._closing.wait(started + 1 / self.settings.view_rate - time.monotonic()):
                return

    def _attempt(self, topic: str, publish: Callable[[], None]) -> None:
        try:
            publish()
        except Exception as error:  # The next tick may well succeed, and the diagnostics tell of this one.
            self.failures = {**self.failures, topic: f"cannot make ~/{topic}: {type(error).__name__}: {error}"}
        else:
            self.failures = {name: text for name, text in self.failures.items() if name != topic}

    def _publish_markers(self) -> None:
        if not (self._scene and self._topics.markers.get_subscription_count()):
            return
        tick, mount = self._scene
        self._topics.markers.publish(markers_of(tick, mount, self.settings, self._ground_frame, self._period_s))

    def _publish_picture(self, why_idle: str | None = None) -> None:
        if not self._topics.debug_image.get_subscription_count():
            return
        tick = self._scene[0] if self._scene else None
        picture = draw(tick) if tick and why_idle is None else draw_idle(tick, why_idle or "")
        header = (tick.t_us, tick.frame_id) if tick else (0, "")
        self._topics.debug_image.publish(serialize_image(picture, *header))
