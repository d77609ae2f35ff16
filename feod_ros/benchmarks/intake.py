"""From a message's bytes to the network's event window, beside the usual tools, on one core."""

from __future__ import annotations

import importlib.util
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from feod_ros.benchmarks.event_stream import SPAN_US, event_stream, on_sensor
from feod_ros.benchmarks.measure import NO_PEERS, Options, Row, Timing, time_row, time_side_by_side
from feod_ros.benchmarks.peer_windows import PEER_WINDOWS, WINDOW, peer_columns
from feod_ros.events.batch import Events
from feod_ros.events.buffer import EventBuffer
from feod_ros.events.codecs.evt3 import Evt3Decoder
from feod_ros.events.codecs.evt3_encoder import Evt3Encoder
from feod_ros.events.representations import SlidingWindow
from feod_ros.messages import EventMessageDecoder
from feod_ros.recordings.prophesee import RawRecording
from feod_ros.size import Size

STEP_US = 12_500
ARRAY_EVENTS = 50_000
SLOW_SENSORS = ((Size(346, 260), 0.9), (Size(640, 480), 0.07))
"""With their millions of events a second."""
_BLOCK_BYTES = 1 << 18


def rows(options: Options) -> Iterator[Row]:
    events, size = event_stream(options.recording)
    streams = [(events, size)]
    if not options.recording:
        streams += [(on_sensor(events, size, *each), each[0]) for each in SLOW_SENSORS]
    threads, brief = torch.get_num_threads(), replace(options, seconds=options.seconds / 4)
    torch.set_num_threads(1)
    try:
        yield _event_array(events[:ARRAY_EVENTS], size, brief)
        for events, size in streams:
            source = f"{size}, {len(events) / SPAN_US:.2g} M events/s, {'real' if options.recording else 'simulated'}"
            yield from (row(events, size, source, brief) for row in (_decoding, _sliding, _decode_to_window))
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
    """Each side writes into an array that it keeps."""
    ends_us = range(WINDOW.window_us, SPAN_US + 1, STEP_US)
    windows = [(events.between(end_us - WINDOW.window_us, end_us), end_us) for end_us in ends_us]
    sliding, out, our_turns = SlidingWindow(WINDOW, size, size), _blank(size), cycle(windows)
    work = {"ours": lambda: sliding.at(*next(our_turns), out)}
    for name, build in PEER_WINDOWS.items():
        turns = cycle([(peer_columns(each), end_us) for each, end_us in windows])
        work[name] = partial(lambda build, turns, out: build(*next(turns), out), build, turns, _blank(size))
    ours, *theirs = (call() for call in work.values())
    if not all(np.array_equal(ours, each) for each in theirs):
        raise AssertionError("the sides build different windows")
    timings = time_side_by_side(work, options.seconds)
    fastest = min(PEER_WINDOWS, key=lambda name: timings[name].median_ms)
    return time_row(f"A 50 ms window of 5 bins at 80 Hz ({source})", timings["ours"], timings[fastest], fastest, 2)


def _decode_to_window(events: Events, size: Size, source: str, options: Options) -> Row:
    """The whole stream, a packet and a window for each step."""
    ends_us, encoder = range(STEP_US, SPAN_US + 1, STEP_US), Evt3Encoder()
    packets = [(encoder.encode(events.between(end_us - STEP_US, end_us)), end_us) for end_us in ends_us]
    buffer, sliding, out = EventBuffer(), SlidingWindow(WINDOW, size, size), _blank(size)

    def ours() -> None:
        decoder = Evt3Decoder(size)
        buffer.drop_until(SPAN_US)
        sliding.reset()
        for packet, end_us in packets:
            buffer.append(decoder.decode(packet))
            buffer.drop_until(end_us - WINDOW.window_us)
            sliding.at(buffer.between(end_us - WINDOW.window_us, end_us), end_us, out)

    def peer(build: Callable, out: np.ndarray) -> None:
        import evt3

        decoder = evt3.Decoder(*size)
        recent: deque[list[np.ndarray]] = deque(maxlen=WINDOW.window_us // STEP_US)
        for packet, end_us in packets:
            recent.append(peer_columns(decoder.feed(packet)))
            build([np.concatenate(column) for column in zip(*recent, strict=True)], end_us, out)

    work: dict[str, Callable] = {"ours": ours}
    if _peers_present():
        work |= {f"evt3 and {name}": partial(peer, build, _blank(size)) for name, build in PEER_WINDOWS.items()}
    return _rate_row(f"Decode to window at 80 Hz ({source})", len(events), time_side_by_side(work, options.seconds), 2)


def _blank(size: Size) -> np.ndarray:
    return np.zeros((WINDOW.bins, size.height, size.width), np.float32)


def _peers_present() -> bool:
    return all(map(importlib.util.find_spec, ("evt3", "expelliarmus", "faery")))


def _rate_row(name: str, count: int, timings: dict[str, Timing], target: str | float) -> Row:
    rates = {side: count / timing.median_ms / 1000 for side, timing in timings.items()}
    ours = rates.pop("ours")
    if not rates:
        return Row(name, ours, None, "evt3", "M events/s", None, target, note=NO_PEERS)
    fastest = max(rates, key=rates.__getitem__)
    return Row(name, ours, rates[fastest], fastest, "M events/s", ours / rates[fastest], target)
