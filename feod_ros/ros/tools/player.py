"""Publishes a recording's inputs at the pace at which they arrived."""

import heapq
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import NamedTuple

from event_camera_msgs.msg import EventPacket
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image

from feod_ros.errors import MalformedMessageError
from feod_ros.inputs import EventChunk, Frame, Input, Intrinsics
from feod_ros.messages import EventPacketWriter, serialize_image
from feod_ros.messages.camera_info import serialize_camera_info
from feod_ros.messages.events import Encoding
from feod_ros.recordings import Recording
from feod_ros.recordings.bags.standard_messages import ODOMETRY, TF_MESSAGE, serialized
from feod_ros.ros.conversions import stamp
from feod_ros.ros.runtime import ros_context
from feod_ros.ros.topics import message_class
from feod_ros.size import Size

log = logging.getLogger(__name__)

CLOCK_PERIOD_US = 5_000
MAX_GAP_US = 5_000_000
"""A longer silence in the recording is skipped."""
DISCOVERY_S = 0.7
"""Subscribers get this long to find the topics before the first message, and to take the last."""
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Relayed(NamedTuple):
    publisher: Publisher
    arrival_us: int
    raw: bytes
    newest_event_us: int | None = None


class Player:
    def __init__(self, node: Node, speed: float = 1.0, clock: bool = False, encoding: Encoding = "mono") -> None:
        self._speed, self._encoding = speed, encoding
        self._events = node.create_publisher(EventPacket, "events", 200)
        self._image = node.create_publisher(Image, "image", 5)
        self._infos = [
            node.create_publisher(CameraInfo, name, LATCHED) for name in ("camera_info", "event_camera_info")
        ]
        self._clock = node.create_publisher(Clock, "/clock", 1) if clock else None
        self._writers: dict[Size, EventPacketWriter] = {}
        self._frame_id = ""
        self.on_send: Callable[[Relayed], None] = lambda message: None
        """Called just before each packet or frame goes out."""

    def has_listener(self) -> bool:
        return self._events.get_subscription_count() + self._image.get_subscription_count() > 0

    def play(self, inputs: Iterable[Input | Relayed]) -> None:
        now_us: int | None = None
        due = time.monotonic()
        for item in self.serialized(inputs):
            if isinstance(item, Intrinsics):
                self._infos[item.of_events].publish(serialize_camera_info(item, now_us or 0, self._frame_id))
                continue
            if now_us is None or abs(item.arrival_us - now_us) > MAX_GAP_US:
                now_us, due = item.arrival_us - 1, time.monotonic()
            while now_us < item.arrival_us:
                step_us = min(item.arrival_us - now_us, CLOCK_PERIOD_US)
                now_us, due = now_us + step_us, due + step_us / 1e6 / self._speed
                time.sleep(max(due - time.monotonic(), 0))
                if self._clock:
                    self._clock.publish(Clock(clock=stamp(now_us)))
            self.on_send(item)
            item.publisher.publish(item.raw)

    def serialized(self, inputs: Iterable[Input | Relayed]) -> Iterator[Relayed | Intrinsics]:
        """A list of these can be played at next to no cost, as a camera would send them."""
        for item in inputs:
            if isinstance(item, Relayed | Intrinsics):
                yield item
            elif isinstance(item, Frame):
                self._frame_id = item.frame_id or "camera"
                try:
                    yield Relayed(self._image, item.arrival_us, serialize_image(item.rgb, item.t_us, self._frame_id))
                except MalformedMessageError as error:
                    log.warning("skipped a frame: %s", error)
            elif isinstance(item, EventChunk):
                if item.size not in self._writers:
                    self._writers[item.size] = EventPacketWriter(item.size, "event_camera", self._encoding)
                newest_us = int(item.events.t[-1]) if len(item.events) else None
                for raw in self._writers[item.size].serialize_all(item.events, item.stamp_us or item.arrival_us):
                    yield Relayed(self._events, item.arrival_us, raw, newest_us)


class VehicleTopics:
    """A bag's /tf_static, /tf and odometry, which 3D output in `base_frame` needs."""

    def __init__(self, node: Node, recording: Recording) -> None:
        self._recording = recording
        self._relays: list[tuple[str, str, Publisher]] = []
        transforms, odometry = recording.topics(TF_MESSAGE), recording.topics(ODOMETRY)
        if len(odometry) > 1:
            odometry.sort(key=lambda topic: not topic.endswith("/odom"))
            log.warning("the bag has several odometry topics: playing %s on odom", odometry[0])
        static = [topic for topic in transforms if topic.endswith("tf_static")]
        if static and (publisher := _publisher(node, TF_MESSAGE, "/tf_static", LATCHED)):
            # A late subscriber gets only the last message, so that one holds them all.
            sent = (each.message for topic in static for each in recording.messages(TF_MESSAGE, topic))
            by_child = {transform.child_frame_id: transform for message in sent for transform in message.transforms}
            publisher.publish(serialized(SimpleNamespace(transforms=list(by_child.values())), TF_MESSAGE))
        moving = [(TF_MESSAGE, topic, "/tf") for topic in transforms if topic.rpartition("/")[2] == "tf"]
        for type_name, topic, played_as in (*moving, *((ODOMETRY, topic, "odom") for topic in odometry[:1])):
            if publisher := _publisher(node, type_name, played_as, 100):
                self._relays.append((type_name, topic, publisher))

    def mixed_into(self, inputs: Iterable[Input]) -> Iterator[Input | Relayed]:
        streams: list[Iterable[Input | Relayed]] = [inputs, *(self._relayed(*relay) for relay in self._relays)]
        return iter(heapq.merge(*streams, key=lambda item: getattr(item, "arrival_us", 0)))

    def _relayed(self, type_name: str, topic: str, publisher: Publisher) -> Iterator[Relayed]:
        for each in self._recording.messages(type_name, topic):
            yield Relayed(publisher, each.arrival_us, serialized(each.message, type_name))


def _publisher(node: Node, type_name: str, topic: str, qos: QoSProfile | int) -> Publisher | None:
    if (kind := message_class(type_name)) is None:
        log.warning("%s is not played, since the package %s is missing", topic, type_name.split("/")[0])
    return node.create_publisher(kind, topic, qos) if kind else None


def play_recording(
    recording: Recording,
    passes: Iterable[Iterable[Input]],
    ros_args: Sequence[str],
    *,
    speed: float,
    clock: bool,
    wait: bool,
) -> None:
    """Play each of `passes` over the recording. `wait` holds the first back until something subscribes."""
    with ros_context(ros_args):
        node = Node("feod_player")
        player, vehicle = Player(node, speed, clock), VehicleTopics(node, recording)
        while wait and not player.has_listener():
            time.sleep(0.05)
        time.sleep(DISCOVERY_S)
        for inputs in passes:
            player.play(vehicle.mixed_into(inputs))
        time.sleep(DISCOVERY_S)
