"""The events that the network and the tracker read: thinned under overload, filtered, and kept for a while."""

from dataclasses import replace

import numpy as np

from feod_ros.events.batch import Events
from feod_ros.events.blocks import BlockPool
from feod_ros.events.buffer import EventBuffer
from feod_ros.events.filters import NoiseFilter
from feod_ros.events.remap import Remap
from feod_ros.settings import Settings
from feod_ros.size import Size

BURST_US = 50_000
"""A burst is let through whole until it has used this much time's allowance of events."""


class EventIntake:
    def __init__(self, sensor: Size, settings: Settings, blocks: BlockPool | None = None) -> None:
        self.buffer = EventBuffer(blocks)
        self._events_per_us = settings.max_event_rate
        self._allowance = BURST_US * self._events_per_us
        self._newest_us: int | None = None
        self._filter = None
        if settings.noise_filter or settings.hot_pixel_filter:
            self._filter = NoiseFilter(sensor, background=settings.noise_filter, hot_pixels=settings.hot_pixel_filter)

    def add(self, events: Events, now_us: int | None, remap: Remap | None = None) -> int:
        """Returns how many were shed. Events that missed the tick at `now_us` are moved just past it."""
        kept = self._thinned(events)
        shed = len(events) - len(kept)
        if self._filter:
            kept = self._filter(kept)
        if remap:
            kept = remap(kept)
        if len(kept) and now_us is not None and kept.t[0] <= now_us:
            kept = replace(kept, t=np.maximum(kept.t, now_us + 1))
        self.buffer.append(kept)
        return shed

    def _thinned(self, events: Events) -> Events:
        since_us = int(events.t[0]) if self._newest_us is None else self._newest_us
        self._newest_us = int(events.t[-1])
        saved = min(self._allowance, BURST_US * self._events_per_us)
        allowance = saved + (self._newest_us - since_us) * self._events_per_us
        keep = min(len(events), int(allowance))
        self._allowance = allowance - keep
        return events.resampled(keep)
