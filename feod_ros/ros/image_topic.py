"""The frame topic: counts the frames that DDS loses, and moves to a compressed twin that delivers more."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.subscription import Subscription

from feod_ros.messages import EVENT_TYPES
from feod_ros.messages.images import IMAGE, IMAGE_TYPES
from feod_ros.ros.qos_events import SubscriptionEventCallbacks, UnsupportedEventTypeError
from feod_ros.ros.topics import Topic, camera_topics, message_class
from feod_ros.ros.transport import advice_on_lost_images

log = logging.getLogger(__name__)

RAW_DEPTH, COMPRESSED_DEPTH = 3, 30
"""Only the newest raw frame matters, but video needs every packet."""
WINDOW_S, LOST_SHARE = 1.0, 0.2
"""The twin is tried when the raw topic is silent this long, or loses this share of its frames in that time."""
TRIAL_S, RETRY_S = 4.0, 30.0
"""A twin costs its publisher an encoder, so one that does no better is dropped, and left alone for a while."""
APS_ADVICE = "on a DAVIS under libcaer_driver, set aps_enabled to True: the driver's own launch files turn frames off"


class CountingTopic(Topic):
    """Delivers a list of all the waiting images, and counts those that never came."""

    def __init__(self, node: Node, names: Sequence[str], receive: Callable, compressed_depth: int = RAW_DEPTH) -> None:
        super().__init__(node, names, IMAGE_TYPES, receive, RAW_DEPTH)
        self._compressed_depth = compressed_depth
        self._lost_before = self._gaps = self._reported = 0
        self._sequence_number: int | None = None
        self.is_beside_libcaer = False
        """Whether the events come from libcaer_driver."""

    @property
    def lost(self) -> int:
        """Sequence numbers show a loss only once a frame comes, and Fast DDS reports none from a reliable publisher."""
        return self._lost_before + max(self._gaps, self._reported)

    def why_silent(self) -> str:
        reason, offer = super().why_silent(), self._chosen
        if not self.count and not self.lost and (self.is_beside_libcaer or self._shares_a_driver_with_events()):
            reason += f"; {APS_ADVICE}"
        if offer and offer.type_name == IMAGE and (self.lost or not offer.reliable):
            reason += f" ({advice_on_lost_images()})"
        return reason

    def _shares_a_driver_with_events(self) -> bool:
        def drivers(name: str) -> set[tuple[str, str]]:
            return {(p.node_namespace, p.node_name) for p in self._node.get_publishers_info_by_topic(name)}

        return any(drivers(self.name) & drivers(name) for name in camera_topics(self._node, EVENT_TYPES))

    def _subscribe(self, kind: type, qos: QoSProfile) -> Subscription:
        self._lost_before, self._gaps, self._reported, self._sequence_number = self.lost, 0, 0, None
        qos.depth = self._depth = RAW_DEPTH if self.type_name == IMAGE else self._compressed_depth
        # Before Iron, rclpy tells a callback nothing about its message.
        callback: Any = self._drain if hasattr(Subscription, "CallbackType") else lambda first: self._drain(first, {})
        try:
            events = SubscriptionEventCallbacks(message_lost=self._on_lost)
            return self._node.create_subscription(kind, self.name, callback, qos, event_callbacks=events)
        except UnsupportedEventTypeError:
            return self._node.create_subscription(kind, self.name, callback, qos)

    def _on_lost(self, status: Any) -> None:
        self._reported = status.total_count

    def _drain(self, first: Any, info: Any) -> None:
        waiting = [(first, info), *self._take_waiting(self._depth - 1)]
        for place, (_, each) in enumerate(waiting):
            previous, self._sequence_number = self._sequence_number, each.get("publication_sequence_number")
            # What our own full queue pushed out was not lost on the way. Each publisher counts for itself.
            overflowed = not place and len(waiting) == self._depth
            gap = self._sequence_number - previous - 1 if previous and self._sequence_number else 0
            if gap > 0 and not overflowed and self._node.count_publishers(self.name) == 1:
                self._gaps += gap
        self._deliver([message for message, _ in waiting], len(waiting))


class ImageTopic(CountingTopic):
    """`names` are a topic and its twins. It keeps the raw topic while it tries a twin, and takes the better one."""

    def __init__(self, node: Node, names: Sequence[str], receive: Callable) -> None:
        super().__init__(node, names, receive, COMPRESSED_DEPTH)
        self._trial: CountingTopic | None = None
        self._retry_at = 0.0
        self._start_window()

    def follow(self) -> None:
        super().follow()
        if self.type_name != IMAGE or not self._subscription:
            self._start_window()
        elif self._trial:
            self._judge(self._trial)
        elif time.monotonic() - self._window_at >= WINDOW_S:
            received, lost = self.count - self._window_count, self.lost - self._window_lost
            if not received or lost >= max(2, LOST_SHARE * (received + lost)):
                self._try_twin()
            self._start_window()

    def close(self) -> None:
        self._end_trial()
        super().close()

    def _start_window(self) -> None:
        self._window_at, self._window_count, self._window_lost = time.monotonic(), self.count, self.lost

    def _try_twin(self) -> None:
        offer = self._offer([name for name in self._names if name != self.name])
        if offer and message_class(offer.type_name) and time.monotonic() >= self._retry_at:
            self._trial = CountingTopic(self._node, [offer.name], lambda messages: None)
            self._trial.follow()

    def _judge(self, trial: CountingTopic) -> None:
        received = self.count - self._window_count
        # The margin is more than a queue, since the executor empties the two queues one after the other.
        if (1 - LOST_SHARE) * trial.count > received + RAW_DEPTH:
            warning = "%s delivered %d frames while %s delivered %d, so the node moves to the latter"
            log.warning(warning, self.name, received, trial.name, trial.count)
            self._names = [trial.name, *(name for name in self._names if name != trial.name)]
            self.close()
            super().follow()
        elif received > RAW_DEPTH and time.monotonic() - self._window_at > TRIAL_S:
            self._end_trial()
            self._retry_at = time.monotonic() + RETRY_S
        else:
            trial.follow()

    def _end_trial(self) -> None:
        if self._trial:
            self._trial.close()
        self._trial = None
        self._start_window()
