"""Event messages in and out, as raw bytes: rclpy would make a Python object of every event."""

from __future__ import annotations

from typing import Literal

import numpy as np

from feod_ros.errors import FeodError, MalformedMessageError
from feod_ros.events.batch import Events
from feod_ros.events.codecs import DECODERS, Counters, Decoder
from feod_ros.events.codecs.evt3_encoder import Evt3Encoder
from feod_ros.events.codecs.mono import MAX_SPAN_US, encode_mono
from feod_ros.events.limits import MAX_EVENT_MESSAGE_BYTES, checked_size
from feod_ros.events.sanitise import sanitise
from feod_ros.inputs import EventChunk
from feod_ros.messages.event_array import read_event_array
from feod_ros.messages.wire import WireReader, WireWriter, microseconds
from feod_ros.size import Size

EVENT_PACKET = "event_camera_msgs/msg/EventPacket"
PACKET_TYPES = (EVENT_PACKET, "event_array_msgs/msg/EventArray")
ARRAY_TYPES = tuple(
    f"{package}/msg/EventArray" for package in ("dvs_msgs", "prophesee_event_msgs", "dv_ros_msgs", "dv_ros2_msgs")
)
EVENT_TYPES = PACKET_TYPES + ARRAY_TYPES
Encoding = Literal["evt3", "mono"]
"""Those that can be written."""

STALE_US = 250_000
"""A packet that is behind by less than this, and arrives within this of a good one, was repeated or overtaken.

Any other that is behind has started the stream again.
"""
_TRUSTED_EVENTS = 8
_MOST_EVENTS = MAX_EVENT_MESSAGE_BYTES // 16


class EventMessageDecoder:
    """Decodes one topic's messages, and follows it through lost, repeated and reordered packets and restarts."""

    def __init__(self, type_name: str, ros1: bool = False) -> None:
        if type_name not in EVENT_TYPES:
            raise FeodError(f"{type_name} is not an event type: use one of {', '.join(EVENT_TYPES)}")
        self._has_packets = type_name in PACKET_TYPES
        self._ros1 = ros1
        self.counters = Counters()
        self.encoding = "" if self._has_packets else "EventArray"
        self._decoder: Decoder | None = None
        self._last_raw = b""
        self._last_sequence = self._last_arrival_us = 0
        self._last_us: int | None = None

    def decode(self, raw: bytes, arrival_us: int) -> EventChunk:
        """A stale packet gives an empty chunk. Raises `MalformedMessageError`, after which decoding can go on."""
        if len(raw) > MAX_EVENT_MESSAGE_BYTES:
            raise MalformedMessageError(
                f"an event message has {len(raw)} bytes; the limit is {MAX_EVENT_MESSAGE_BYTES}"
            )
        raw = bytes(raw)
        wire = WireReader(raw, self._ros1)
        stamp_us = microseconds(wire.header().stamp)
        height, width = wire.numbers("I", 2)
        size = checked_size(width, height)
        soon = abs(arrival_us - self._last_arrival_us) < STALE_US
        if raw == self._last_raw:
            events = None
        else:
            events = self._packet(wire, size, stamp_us, soon) if self._has_packets else self._array(wire, size, soon)
        if events is None:
            self.counters.stale_packets += 1
            events = Events.empty()
        else:
            self._last_arrival_us = arrival_us
        self._last_raw = raw
        return EventChunk(events, size, arrival_us, stamp_us if self._has_packets and stamp_us else None)

    def _array(self, wire: WireReader, size: Size, soon: bool) -> Events | None:
        decoded = read_event_array(wire)
        wire.finish()
        events = sanitise(decoded, size)
        self.counters.dropped_events += len(decoded) - len(events)
        if len(events):
            # The middle event speaks for the packet, since the first or the last may be wrongly stamped.
            middle_us = int(events.t[len(events) // 2])
            if self._last_us is not None and middle_us < self._last_us:
                if soon and self._last_us - middle_us < STALE_US:
                    return None
                self.counters.restarts += 1
                self._last_us = None
            if len(events) >= _TRUSTED_EVENTS:
                self._last_us = middle_us
        return events

    def _packet(self, wire: WireReader, size: Size, stamp_us: int, soon: bool) -> Events | None:
        sequence, time_base_ns = wire.numbers("Q", 2)
        encoding, big_endian, data = wire.string(), wire.number("?"), wire.blob()
        wire.finish()
        if encoding not in DECODERS:
            raise MalformedMessageError(f"unknown event encoding {encoding[:32]!r}: use {', '.join(DECODERS)}")
        if self._decoder and self._last_us is not None:
            step, elapsed_us = sequence - self._last_sequence, stamp_us - self._last_us
            same_sensor = size == self._decoder.size and encoding == self.encoding
            if soon and same_sensor and (step < 0 or (step == 0 and sequence)) and -STALE_US < elapsed_us <= 0:
                return None
            if step < 0 or not same_sensor or elapsed_us <= -STALE_US:
                self.counters.restarts += 1
                self._decoder = None
            elif step > 1:
                self.counters.lost_packets += step - 1
                self._decoder.skip_gap(max(elapsed_us, 0))
        self._decoder, self.encoding = self._decoder or DECODERS[encoding](size, self.counters), encoding
        events = self._decoder.decode(data, time_base_ns, big_endian)
        # Set last, so that a packet that was refused counts as a gap.
        self._last_sequence, self._last_us = sequence, stamp_us
        return events


class EventPacketWriter:
    """Serialises one stream as `EventPacket`s. `mono` keeps the events' own times; `evt3` is smaller, and wraps."""

    def __init__(self, size: Size, frame_id: str = "", encoding: Encoding = "evt3") -> None:
        self._size, self._frame_id, self._encoding = checked_size(*size), frame_id, encoding
        self._evt3 = Evt3Encoder()
        self._sequence = 0

    def serialize(self, events: Events, stamp_us: int) -> bytes:
        time_base_us = int(events.t[0]) if self._encoding == "mono" and len(events) else 0
        data = encode_mono(events, time_base_us) if self._encoding == "mono" else self._evt3.encode(events)
        wire = WireWriter(stamp_us, self._frame_id).numbers("I", self._size.height, self._size.width)
        wire.numbers("Q", self._sequence, time_base_us * 1000).string(self._encoding).numbers("?", False).blob(data)
        self._sequence += 1
        return wire.finish()

    def serialize_all(self, events: Events, stamp_us: int) -> list[bytes]:
        """In several packets, if one cannot hold so long a time or so many events."""
        packets = []
        while True:
            count = min(events.t.searchsorted(events.t[0] + MAX_SPAN_US, "right"), _MOST_EVENTS) if len(events) else 0
            packets.append(self.serialize(events[:count], stamp_us))
            if not len(events := events[count:]):
                return packets


def warm_up() -> None:
    """Compile or load every kernel that a live message can reach."""
    size = Size(1, 1)
    for decoder in DECODERS.values():
        decoder(size).decode(b"")
    read_event_array(WireReader(bytes(4), ros1=True))
    sanitise(Events(np.array([1, 0]), np.zeros(2, np.uint16), np.zeros(2, np.uint16), np.zeros(2, np.uint8)), size)
