"""The node's input topics, as the pipeline's inputs."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node

from feod_ros.errors import FeodError
from feod_ros.inputs import Frame, Input, Intrinsics
from feod_ros.messages import EVENT_TYPES, EventMessageDecoder, FrameDecoder
from feod_ros.messages.camera_info import (
    CAMERA_INFO,
    event_intrinsics,
    has_calibration_or_crop,
    intrinsics_from_message,
)
from feod_ros.messages.camera_topics import info_beside, infos_beside, is_rectified, twins
from feod_ros.messages.detections import DETECTION_ARRAY, detections_from_message
from feod_ros.messages.frames import video_codec
from feod_ros.ros.image_topic import ImageTopic
from feod_ros.ros.topics import RawTopic, Topic
from feod_ros.ros.transport import describe_transport
from feod_ros.ros.video_thread import VideoThread
from feod_ros.size import Size

log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 24_000_000
"""Ten million EVT3 events: 60 ms of work on a Zen 5 core. Packets beyond it are dropped, oldest first."""
LOG_PERIOD_S = 5.0


class Cameras:
    """Calls `add` for each input, and `advance` after each turn of them. `external` adds another detector's topic."""

    def __init__(
        self, node: Node, add: Callable[[Input], None], advance: Callable[[], None], external: bool = False
    ) -> None:
        self._clock, self._add, self._advance = node.get_clock(), add, advance
        self.decoder: EventMessageDecoder | None = None
        self._decoded_type = ""
        self.counts: Counter[str] = Counter()
        self.last_refusal: tuple[float, str] | None = None
        self._logged_at = -LOG_PERIOD_S
        self.frame_id = ""
        self._stills, self._video = FrameDecoder(), VideoThread(node, self._on_video)
        self._sensor_size: Size | None = None
        self._event_camera: Intrinsics | None = None
        log.info("transport: %s", describe_transport())

        events, image, frame_info, event_info, detections = map(
            node.resolve_topic_name, ("events", "image", "camera_info", "event_camera_info", "detections_in")
        )
        frame_infos = [frame_info, *infos_beside(image)]
        event_infos = [event_info, *({info_beside(events)} - set(frame_infos))]
        self.events = RawTopic(node, [events], EVENT_TYPES, self._on_packets, depth=200)
        self.image = ImageTopic(node, twins(image), self._on_images)
        self.detections = Topic(node, [detections], [DETECTION_ARRAY], self._on_boxes, depth=10) if external else None
        self._topics = [
            self.events,
            self.image,
            Topic(node, frame_infos, [CAMERA_INFO], partial(self._on_info, False), depth=1),
            Topic(node, event_infos, [CAMERA_INFO], partial(self._on_info, True), depth=1),
            *([self.detections] if self.detections else []),
        ]

    def host_us(self) -> int:
        return self._clock.now().nanoseconds // 1000

    def follow(self) -> None:
        for topic in self._topics:
            topic.follow()
        self.counts["lost frames"] = self.image.lost
        self.counts["skipped video packets"] = self._video.skipped_packets
        self.image.is_beside_libcaer = bool(self.decoder and self.decoder.encoding.startswith("libcaer"))

    def close(self) -> None:
        for topic in self._topics:
            topic.close()
        self._video.close()

    def refuse(self, topic: str, error: Exception) -> None:
        self.counts["malformed messages"] += 1
        self.last_refusal = now, text = time.monotonic(), f"skipped a message on {topic}: {error}"
        if now - self._logged_at >= LOG_PERIOD_S:
            self._logged_at = now
            log.warning("%s (%d so far)", text, self.counts["malformed messages"])

    def _on_packets(self, packets: list[bytes]) -> None:
        arrival_us = self.host_us()
        if self.decoder is None or self._decoded_type != self.events.type_name:
            self._decoded_type = self.events.type_name
            self.decoder = EventMessageDecoder(self._decoded_type)
        backlog = sum(map(len, packets[:-1]))
        for packet in packets:
            if backlog > MAX_BACKLOG_BYTES:
                backlog -= len(packet)
                self.counts["packets dropped under load"] += 1
                continue
            try:
                chunk = self.decoder.decode(packet, arrival_us)
                self.counts["events"] += len(chunk.events)
                self._add(chunk)
                if chunk.size != self._sensor_size:
                    self._sensor_size = chunk.size
                    self._add_event_camera()
            except FeodError as error:
                self.refuse(self.events.name, error)
        self._advance()

    def _on_images(self, messages: list[Any]) -> None:
        arrival_us = self.host_us()
        for message in messages:
            if video_codec(message):
                self._video.submit(message, arrival_us)
            else:
                self._add_frames(partial(self._stills.decode, message, arrival_us))
        self._advance()

    def _on_video(self, frames: Callable[[], list[Frame]]) -> None:
        self._add_frames(frames)
        self._advance()

    def _add_frames(self, frames: Callable[[], list[Frame]]) -> None:
        try:
            for frame in frames():
                self.frame_id = frame.frame_id
                self._add(frame)
        except FeodError as error:
            self.refuse(self.image.name, error)

    def _on_boxes(self, message: Any) -> None:
        try:
            self._add(detections_from_message(message, self.host_us()))
        except FeodError as error:
            self.refuse("detections_in", error)
        self._advance()

    def _on_info(self, of_events: bool, message: Any) -> None:
        topic = "event_camera_info" if of_events else "camera_info"
        if not has_calibration_or_crop(message, topic):
            return
        try:
            if of_events:
                self._event_camera = intrinsics_from_message(message, of_events=True)
                self._add_event_camera()
            else:
                self._add(intrinsics_from_message(message, rectified=is_rectified(self.image.name)))
        except FeodError as error:
            self.refuse(topic, error)

    def _add_event_camera(self) -> None:
        if camera := self._event_camera:
            self._add((self._sensor_size and event_intrinsics(camera, self._sensor_size)) or camera)
