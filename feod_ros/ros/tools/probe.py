"""Runs a node in a process of its own, plays into it over DDS, and times what comes back."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from vision_msgs.msg import Detection2DArray

from feod_ros.backends.child import end_with_parent
from feod_ros.errors import FeodError
from feod_ros.inputs import EventChunk, Input
from feod_ros.outputs.cdr import stamp_us_of
from feod_ros.ros.tools.player import Player

NODE_COMMAND = (sys.executable, "-m", "feod_ros", "node")
SETTLE_S = 0.1
START_LIMIT_S = 600


@dataclass(frozen=True)
class Measurement:
    ticks_per_second: float
    latencies_ms: NDArray[np.float64]
    """For each packet, from its publication to the arrival of the first detections that include it."""
    silent_ms: float = 0.0
    """From the first packet to the first detections. The latencies are of the packets after that."""


@contextmanager
def running(command: Sequence[str]) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(command, preexec_fn=partial(end_with_parent, os.getpid(), signal.SIGTERM)) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


@contextmanager
def spinning(node: Node) -> Iterator[None]:
    executor, stop = SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def spin() -> None:
        while not stop.is_set():
            executor.spin_once(timeout_sec=0.1)

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class Probe:
    """Its inputs must be on one clock, so that a stamp tells which packets it includes."""

    def __init__(self, node: Node, process: subprocess.Popen, speed: float = 1.0) -> None:
        self._process = process
        self._sent: list[tuple[float, int]] = []
        self._received: list[tuple[float, int]] = []
        self._player = Player(node, speed)
        self._player.on_packet = self._on_packet
        node.create_subscription(Detection2DArray, "feod_detector/detections", self._on_detections, 100, raw=True)

    def wait_until_detecting(self, inputs: Callable[[], Iterable[Input]]) -> None:
        """Play the start of the inputs until the node answers, which a first start puts off while it compiles."""
        self._received.clear()
        deadline = time.monotonic() + START_LIMIT_S
        while not self._received:
            if time.monotonic() > deadline:
                raise FeodError(f"the node published no detections within {START_LIMIT_S} s")
            self._require_node()
            if self._player.has_listener():
                self._player.play(_start_of(inputs(), lambda: bool(self._received)))
            time.sleep(SETTLE_S)

    def measure(self, inputs: Iterable[Input]) -> Measurement:
        self._sent.clear()
        self._received.clear()
        self._player.play(inputs)
        ended = time.perf_counter()
        time.sleep(SETTLE_S)
        self._require_node()
        sent, received = (np.array(log, [("at", "f8"), ("t_us", "i8")]) for log in (self._sent, self._received[:]))
        # What still answers the earlier playing comes before the last step back in time.
        steps_back = np.flatnonzero(np.diff(received["t_us"]) < 0)
        received = received[steps_back[-1] + 1 if len(steps_back) else 0 :]
        during = received["at"][received["at"] <= ended]
        if len(during) < 2:
            return Measurement(0.0, np.empty(0))
        # Playing again is a break in time, after which the node rightly says nothing until its network has looked.
        silent_ms, sent = float(during[0] - sent["at"][0]) * 1e3, sent[sent["at"] >= during[0]]
        answers = np.maximum(received["t_us"].searchsorted(sent["t_us"]), received["at"].searchsorted(sent["at"]))
        answered = answers < len(received)
        latencies_ms = (received["at"][answers[answered]] - sent["at"][answered]) * 1e3
        return Measurement((len(during) - 1) / (during[-1] - during[0]), latencies_ms, silent_ms)

    def resident_gb(self) -> float:
        pages = int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e9

    def _require_node(self) -> None:
        if self._process.poll() is not None:
            raise FeodError(f"the node stopped with status {self._process.returncode}")

    def _on_packet(self, chunk: EventChunk) -> None:
        if len(chunk.events):
            self._sent.append((time.perf_counter(), int(chunk.events.t[-1])))

    def _on_detections(self, message: bytes) -> None:
        self._received.append((time.perf_counter(), stamp_us_of(message)))


def _start_of(inputs: Iterable[Input], enough: Callable[[], bool], most_s: float = 2.0) -> Iterator[Input]:
    deadline = time.monotonic() + most_s
    for item in inputs:
        if enough() or time.monotonic() > deadline:
            return
        yield item
