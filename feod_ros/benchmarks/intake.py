"""From a message's bytes to the network's event window, beside the usual tools, on one core."""

from __future__ import annotations

import importlib.util
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from feod_ros.benchmarks.event_stream import SPAN_US, event_stream
from feod_ros.benchmarks.measure import NO_PEERS, Options, Row, Timing, time_row, time_side_by_side
from feod_ros.events.batch import Events
from feod_ros.events.buffer import EventBuffer
from feod_ros.events.codecs.evt3 import Evt3Decoder
from feod_ros.events.codecs.evt3_encoder import Evt3Encoder
from feod_ros.events.representations import Representation, SlidingWindow
from feod_ros.messages import EVENT_PACKET, EventMessageDecoder, EventPacketWriter
from feod_ros.recordings.prophesee import RawRecording
from feod_ros.size import Size

WINDOW = Representation("temporal_bins", 5, 50_000)
STEP_US = 12_500
ARRAY_EVENTS = 50_000
_BLOCK_BYTES = 1 << 18


def rows(options: Options) -> Iterator[Row]:
    events, size = event_stream(options.recording)
    source = f"{size}, {len(events) / SPAN_US:.3g} M events/s, {'real' if options.recording else 'simulated'}"
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield _event_array(events[:ARRAY_EVENTS], size, options)
        yield _decoding(events, size, source, options)
        yield _sliding(events, size, source, options)
        yield _decode_to_window(events, size, source, options)
    finally:
        torch.set_num_threads(threads)


def _event_array(events: Events, size: Size, options: Options) -> Row:
    name, peer_name = f"Intake of {len(events):,} events as dvs_msgs", "rclpy's deserialisation"
    try:
        from feod_ros.ros.tools.benchmarking import event_array

        raw, deserialise = event_array(events, size)
    except ImportError:
        return Row(name, None, None, peer_name, "ms", None, 500, note="needs ROS 2 with dvs_msgs")
    work = {
        "ours": lambda: EventMessageDecoder("dvs_msgs/msg/EventArray").decode(raw, 0),
        "peer": deserialise,
    }
    timings = time_side_by_side(work, options.seconds)
    return time_row(name, timings["ours"], timings["peer"], peer_name, 500)


def _decoding(events: Events, size: Size, source: str, options: Options) -> Row:
    """Each reads the same file. A Prophesee recording keeps the words that its sensor wrote."""
    words = Evt3Encoder().encode(events)
    if options.recording and options.recording.suffix == ".raw":
        recording = RawRecording(options.recording)
        with recording.path.open("rb") as file:
            file.seek(recording.data_offset)
            words = file.read(1 << 23) if recording.encoding == "evt3" else words
    with tempfile.TemporaryDirectory() as folder:
        path, header = Path(folder) / "events.raw", f"% evt 3.0\n% geometry {size}\n".encode()
        path.write_bytes(header + words)

        def in_blocks(decode: Callable[[bytes], Events]) -> int:
            with path.open("rb") as file:
                file.seek(len(header))
                return sum(len(decode(block)) for block in iter(lambda: file.read(_BLOCK_BYTES), b""))

        work = {"ours": lambda: in_blocks(Evt3Decoder(size).decode)}
        if _peers_present():
            import evt3
            import expelliarmus
            import faery

            work |= {
                "evt3, in blocks": lambda: in_blocks(evt3.Decoder(*size).feed),
                "evt3": lambda: len(evt3.decode_file(str(path))),
                "expelliarmus": lambda: len(expelliarmus.Wizard("evt3").read(path)),
                "faery": lambda: sum(len(batch) for batch in faery.events_stream_from_file(path)),
            }
        count = work["ours"]()
        return _rate_row(f"EVT3 decoding ({source})", count, time_side_by_side(work, options.seconds), 2)


def _sliding(events: Events, size: Size, source: str, options: Options) -> Row:
    ends_us = range(WINDOW.window_us, SPAN_US + 1, STEP_US)
    windows = [(events.between(end_us - WINDOW.window_us, end_us), end_us) for end_us in ends_us]
    tensors = [(_as_tensors(each.t, each.x, each.y, each.p), end_us) for each, end_us in windows]
    sliding, our_turns, their_turns = SlidingWindow(WINDOW, size, size), cycle(windows), cycle(tensors)
    if not np.array_equal(sliding.at(*windows[0]), _put(*tensors[0], size)):
        raise AssertionError("the two sides build different windows")
    work = {"ours": lambda: sliding.at(*next(our_turns)), "peer": lambda: _put(*next(their_turns), size)}
    timings = time_side_by_side(work, options.seconds)
    return time_row(f"A 50 ms window of 5 bins at 80 Hz ({source})", timings["ours"], timings["peer"], "torch put_", 5)


def _decode_to_window(events: Events, size: Size, source: str, options: Options) -> Row:
    """The whole stream, a packet and a window for each step. Only our side has a message to parse as well."""
    ends_us = range(STEP_US, SPAN_US + 1, STEP_US)
    parts = [events.between(end_us - STEP_US, end_us) for end_us in ends_us]
    writer, encoder = EventPacketWriter(size), Evt3Encoder()
    messages = [writer.serialize(part, end_us) for part, end_us in zip(parts, ends_us, strict=True)]
    packets = [encoder.encode(part) for part in parts]
    buffer, sliding = EventBuffer(), SlidingWindow(WINDOW, size, size)

    def ours() -> None:
        decoder = EventMessageDecoder(EVENT_PACKET)
        buffer.drop_until(SPAN_US)
        sliding.reset()
        for message, end_us in zip(messages, ends_us, strict=True):
            buffer.append(decoder.decode(message, end_us).events)
            buffer.drop_until(end_us - WINDOW.window_us)
            sliding.at(buffer.between(end_us - WINDOW.window_us, end_us), end_us)

    def peer() -> None:
        import evt3

        decoder = evt3.Decoder(*size)
        recent: deque[list[torch.Tensor]] = deque(maxlen=WINDOW.window_us // STEP_US)
        for packet, end_us in zip(packets, ends_us, strict=True):
            decoded = decoder.feed(packet)
            recent.append(_as_tensors(decoded.t, decoded.x, decoded.y, decoded.p))
            _put([torch.cat(column) for column in zip(*recent, strict=True)], end_us, size)

    work = {"ours": ours, "evt3 and torch put_": peer} if _peers_present() else {"ours": ours}
    timings = time_side_by_side(work, options.seconds)
    return _rate_row(f"Decode to window at 80 Hz ({source})", sum(map(len, parts)), timings, "2x and 50 M events/s")


def _peers_present() -> bool:
    return all(map(importlib.util.find_spec, ("evt3", "expelliarmus", "faery")))


def _as_tensors(t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> list[torch.Tensor]:
    """Once for each event, not for each window, and in the narrowest types that torch computes with."""
    return [*(torch.from_numpy(each.astype(np.int32)) for each in (t, x, y)), torch.from_numpy(p * np.float32(2) - 1)]


def _put(columns: list[torch.Tensor], end_us: int, size: Size) -> torch.Tensor:
    t, x, y, sign = columns
    bins = ((t - (end_us - WINDOW.window_us + 0.5)) * (WINDOW.bins / WINDOW.window_us)).int()
    places = ((bins * size.height + y) * size.width + x).long()
    return torch.zeros(WINDOW.bins, size.height, size.width).put_(places, sign, accumulate=True)


def _rate_row(name: str, count: int, timings: dict[str, Timing], target: str | float) -> Row:
    rates = {side: count / timing.median_ms / 1000 for side, timing in timings.items()}
    ours = rates.pop("ours")
    if not rates:
        return Row(name, ours, None, "evt3", "M events/s", None, target, note=NO_PEERS)
    fastest = max(rates, key=rates.__getitem__)
    return Row(name, ours, rates[fastest], fastest, "M events/s", ours / rates[fastest], target)
