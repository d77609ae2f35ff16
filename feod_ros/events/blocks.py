"""Memory for the event buffer. The first write to a fresh page costs more than decoding the events that fill it."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from feod_ros.events.batch import Events
from feod_ros.size import Size

BLOCK_EVENTS = 4_000_000
_EVENT_BYTES = 13
_MOST_SPARES = 5
_PIXELS_PER_BLOCK = 300_000


class BlockPool:
    """Hands a block out again once nothing refers to any part of it.

    With `ahead`, another thread touches a block's pages before it is needed: a huge page's fault can take 5 ms.
    """

    def __init__(self, block_events: int = BLOCK_EVENTS, ahead: bool = False) -> None:
        self._count, self._ahead = block_events, ahead
        self._spares: deque[NDArray[np.uint8]] = deque(maxlen=_MOST_SPARES)
        self._preparing = threading.Lock()
        self._made, self._wanted = 0, 1
        self._keep_ahead()

    def expect(self, sensor: Size) -> None:
        """A fast pan needs several blocks at once, sooner than they could be made, and more on a larger sensor."""
        self._wanted = min(2 + sensor.width * sensor.height // _PIXELS_PER_BLOCK, _MOST_SPARES)
        self._keep_ahead()

    def take(self, least: int) -> Events:
        """Uninitialised room for at least that many events."""
        count = self._count
        if least > count:
            return Events.empty(2 * least)
        memory = self._spares.pop() if self._spares else self._new(np.empty)
        # Every view of the block keeps this array alive, since NumPy follows a chain of bases no further than a buffer.
        lease = np.frombuffer(memory.data, np.uint8)
        weakref.finalize(lease, _give_back, weakref.ref(self), memory)
        self._keep_ahead()
        t, x, y, p = np.split(lease, [8 * count, 10 * count, 12 * count])
        return Events(t.view(np.int64), x.view(np.uint16), y.view(np.uint16), p)

    def close(self) -> None:
        self._ahead = False
        with self._preparing:
            self._spares = deque(maxlen=0)

    @property
    def _is_short(self) -> bool:
        return not self._spares or self._made < self._wanted

    def _keep_ahead(self) -> None:
        if self._ahead and self._is_short and self._preparing.acquire(blocking=False):
            threading.Thread(target=self._prepare, name="feod-memory", daemon=True).start()

    def _new(self, allocate: Callable[..., NDArray[np.uint8]]) -> NDArray[np.uint8]:
        self._made += 1
        return allocate(_EVENT_BYTES * self._count, np.uint8)

    def _prepare(self) -> None:
        try:
            os.nice(5)  # Of this thread alone: behind the ticks, but ahead of the network.
            while self._ahead and self._is_short:
                self._spares.append(self._new(np.ones))
        finally:
            self._preparing.release()


def _give_back(owner: "weakref.ref[BlockPool]", memory: NDArray[np.uint8]) -> None:
    if pool := owner():
        pool._spares.append(memory)
