"""The recent events, kept by time and not by count, so that no window is cut short."""

from dataclasses import dataclass
from itertools import pairwise

from feod_ros.events.batch import Events
from feod_ros.events.blocks import BlockPool

OVERLAP_US = 25_000
"""A new block starts with a copy of this much, so that what a tick reads lies in one block."""
_ALWAYS = -(1 << 62)


@dataclass(frozen=True)
class EventHistory:
    """What a buffer held at one moment. It never changes, so any thread may read it."""

    parts: tuple[tuple[int, Events], ...] = ()
    """Oldest first: an instant, and all the events after it that had come when the next part began."""

    @staticmethod
    def of(events: Events) -> "EventHistory":
        return EventHistory(((_ALWAYS, events),) if len(events) else ())

    def between(self, after_us: int, until_us: int) -> Events:
        """The events with `after_us < t <= until_us`. Only a long span that crosses blocks is copied."""
        pieces: list[Events] = []
        end_us = until_us
        for from_us, events in reversed(self.parts):
            if from_us <= after_us and until_us < events.t[-1]:
                return events.between(after_us, until_us)
            if from_us < end_us:
                pieces.insert(0, events.between(after_us, end_us))
                end_us = from_us
            if from_us <= after_us:
                break
        return Events.concatenate(pieces)


class EventBuffer:
    """Storage is only ever written past what has been handed out, so reading copies nothing."""

    def __init__(self, blocks: BlockPool | None = None) -> None:
        self.history = EventHistory()
        self._blocks = blocks or BlockPool()
        self._block = Events.empty()
        self._end = 0

    def __len__(self) -> int:
        parts = self.history.parts
        earlier = sum(len(events.between(_ALWAYS, next_us)) for (_, events), (next_us, _) in pairwise(parts))
        return earlier + (len(parts[-1][1]) if parts else 0)

    def append(self, events: Events) -> None:
        """Add events that are no older than those held."""
        if not len(events):
            return
        *earlier, (from_us, last) = self.history.parts or [(_ALWAYS, Events.empty())]
        if self._end + len(events) > len(self._block):
            if len(last) and last.t[0] <= last.t[-1] - OVERLAP_US:
                earlier.append((from_us, last))
                from_us = int(last.t[-1]) - OVERLAP_US
                last = last.between(from_us, int(last.t[-1]))
            self._block, self._end = self._blocks.take(2 * (len(last) + len(events))), 0
            self._write(last)
        self._write(events)
        kept = self._block[self._end - len(last) - len(events) : self._end]
        self.history = EventHistory((*earlier, (from_us, kept)))

    def drop_until(self, t_us: int) -> None:
        """Forget the events at or before `t_us`."""
        parts = self.history.parts
        while len(parts) > 1 and parts[1][0] <= t_us:
            parts = parts[1:]
        if parts:
            oldest = parts[0][1][parts[0][1].t.searchsorted(t_us, "right") :]
            self.history = EventHistory(((_ALWAYS, oldest), *parts[1:]) if len(oldest) else ())

    def between(self, after_us: int, until_us: int) -> Events:
        return self.history.between(after_us, until_us)

    def _write(self, events: Events) -> None:
        room = slice(self._end, self._end + len(events))
        block = self._block
        block.t[room], block.x[room], block.y[room], block.p[room] = events.t, events.x, events.y, events.p
        self._end = room.stop
