"""Memory for the event buffer. The first write to a fresh page costs more than decoding the events that fill it."""

import os
import threading
import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

from feod_ros.events.batch import Events

BLOCK_EVENTS = 4_000_000
_EVENT_BYTES = 13
_MOST_SPARES = 2


class BlockPool:
    """Hands a block out again once nothing refers to any part of it.

    With `ahead`, another thread touches a block's pages before it is needed: a huge page's fault can take 5 ms.
    """

    def __init__(self, block_events: int = BLOCK_EVENTS, ahead: bool = False) -> None:
        self._count, self._ahead = block_events, ahead
        self._spares: deque[NDArray[np.uint8]] = deque(maxlen=_MOST_SPARES)
        self._preparing = threading.Lock()
        if ahead:
            self._spares.append(np.ones(_EVENT_BYTES * block_events, np.uint8))

    def take(self, least: int) -> Events:
        """Uninitialised room for at least that many events."""
        count = self._count
        if least > count:
            return Events.empty(2 * least)
        memory = self._spares.pop() if self._spares else np.empty(_EVENT_BYTES * count, np.uint8)
        # Every view of the block keeps this array alive, since NumPy follows a chain of bases no further than a buffer.
        lease = np.frombuffer(memory.data, np.uint8)
        weakref.finalize(lease, _give_back, weakref.ref(self), memory)
        if self._ahead and not self._spares and self._preparing.acquire(blocking=False):
            threading.Thread(target=self._prepare, name="feod-memory", daemon=True).start()
        t, x, y, p = np.split(lease, [8 * count, 10 * count, 12 * count])
        return Events(t.view(np.int64), x.view(np.uint16), y.view(np.uint16), p)

    def _prepare(self) -> None:
        os.nice(5)  # Of this thread alone: behind the ticks, but ahead of the network.
        self._spares.append(np.ones(_EVENT_BYTES * self._count, np.uint8))
        self._preparing.release()


def _give_back(owner: "weakref.ref[BlockPool]", memory: NDArray[np.uint8]) -> None:
    if pool := owner():
        pool._spares.append(memory)
