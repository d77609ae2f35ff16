"""What a recording holds."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from feod_ros.inputs import EventChunk, Frame, Input


def summarise(inputs: Iterable[Input]) -> dict[str, dict[str, Any]]:
    """Counts, sizes, mean rates, and times on each camera's own clock. What a stream without data lacks is None."""
    summary: dict[str, dict[str, Any]] = {}
    deque(summarised(inputs, summary), 0)
    return summary


def summarised(inputs: Iterable[Input], summary: dict[str, dict[str, Any]]) -> Iterator[Input]:
    """Passes the inputs on, and at their end fills `summary`."""
    unknown = dict.fromkeys(("first_us", "last_us", "width", "height", "rate_hz"))
    events: dict[str, Any] = {"count": 0, "on": 0, **unknown}
    frames: dict[str, Any] = {"count": 0, **unknown}
    for item in inputs:
        if isinstance(item, EventChunk):
            events.update(item.size._asdict())
            if len(item.events):
                events["on"] += int(np.count_nonzero(item.events.p))
                _extend(events, len(item.events), int(item.events.t[0]), int(item.events.t[-1]))
        elif isinstance(item, Frame):
            frames.update(item.size._asdict())
            _extend(frames, 1, item.t_us, item.t_us)
        yield item
    for stream in (events, frames):
        if stream["first_us"] != stream["last_us"]:
            stream["rate_hz"] = (stream["count"] - 1) * 1e6 / (stream["last_us"] - stream["first_us"])
    summary.update(events=events, frames=frames)


def _extend(stream: dict[str, Any], count: int, first_us: int, last_us: int) -> None:
    if stream["count"]:
        first_us, last_us = min(first_us, stream["first_us"]), max(last_us, stream["last_us"])
    stream.update(count=stream["count"] + count, first_us=first_us, last_us=last_us)
