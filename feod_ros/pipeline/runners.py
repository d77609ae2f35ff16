"""Two ways to run the network: at once with a made-up delay, or on a thread of its own."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Protocol

from feod_ros.pipeline.network import Job, NetworkStage, Result

log = logging.getLogger(__name__)

NICENESS = 10
"""The network yields the CPU to intake and ticks. The runtime's own threads inherit this."""


class Runner(Protocol):
    is_live: bool
    """Whether passes take the time that the hardware needs, so that it sets their rate."""

    @property
    def busy(self) -> bool: ...

    def submit(self, job: Job, now_us: int) -> None: ...

    def collect(self, now_us: int) -> list[Result | Exception]: ...


class DelayedRunner:
    """Reproducible: each result is handed over `delay_us` of the recording's time after its job."""

    busy = is_live = False

    def __init__(self, stage: NetworkStage, delay_us: int = 0) -> None:
        self._stage, self._delay_us = stage, delay_us
        self._backend = ""
        self._pending: deque[tuple[int, Result]] = deque()

    def submit(self, job: Job, now_us: int) -> None:
        if self._pending and self._pending[-1][1].job.epoch != job.epoch:
            self._pending.clear()
        result = self._stage.run(job)
        self._stage.check_alignment(job)
        if (detector := self._stage.detector) and detector.description != self._backend:
            self._backend = detector.description
            log.info("the network runs on %s", self._backend)
        if result.refusal:
            log.warning("skipped the frame at %d us: %s", job.t_us, result.refusal)
        self._pending.append((now_us + self._delay_us, result))

    def collect(self, now_us: int) -> list[Result | Exception]:
        results: list[Result | Exception] = []
        while self._pending and self._pending[0][0] <= now_us:
            results.append(self._pending.popleft()[1])
        return results


class ThreadRunner:
    """Takes one job at a time and queues none. `notify` is called from its thread when `collect` has news."""

    is_live = True

    def __init__(
        self, stage: NetworkStage, notify: Callable[[], None], on_done: Callable[[Result | Exception], None]
    ) -> None:
        """`on_done` hears each job's result, or what it raised, on the thread that calls `collect`."""
        self._stage, self._notify, self._on_done = stage, notify, on_done
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Result | Exception] = SimpleQueue()
        self.busy = False
        self.passes = self.failures = 0
        self.pass_s = 0.0
        """A running mean by the wall clock, for reporting only."""
        self._thread = threading.Thread(target=self._work, name="feod-network", daemon=True)
        self._thread.start()

    def submit(self, job: Job, now_us: int) -> None:
        self.busy = True
        self._jobs.put(job)

    def collect(self, now_us: int) -> list[Result | Exception]:
        if self._outcomes.empty():
            return []
        outcome = self._outcomes.get()
        self.busy = False
        self._on_done(outcome)
        return [outcome]

    def close(self, timeout_s: float = 2.0) -> None:
        """A pass that outlasts the timeout is left to end by itself."""
        self._notify = lambda: None
        self._jobs.put(None)
        self._thread.join(timeout_s)
        self._outcomes = SimpleQueue()  # A result that nobody took holds its job's events.

    def _work(self) -> None:
        os.nice(NICENESS)  # On Linux, of this thread alone.
        while job := self._jobs.get():
            self._outcomes.put(outcome := self._run(job))
            self._notify()
            if isinstance(outcome, Result):
                self._stage.check_alignment(job)

    def _run(self, job: Job) -> Result | Exception:
        started = time.perf_counter()
        try:
            result = self._stage.run(job)
        except Exception as error:
            self.failures += 1
            return error
        if result.detections is not None:
            if self.passes:  # The first includes compiling.
                self.pass_s += (0.2 if self.pass_s else 1) * (time.perf_counter() - started - self.pass_s)
            self.passes += 1
        return result
