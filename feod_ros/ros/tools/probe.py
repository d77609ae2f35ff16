"""Runs a node in a process of its own, plays into it over DDS, and times what comes back."""

import math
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
from diagnostic_msgs.msg import DiagnosticArray
from numpy.typing import NDArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from vision_msgs.msg import Detection2DArray

from feod_ros.backends.child import end_with_parent
from feod_ros.errors import FeodError
from feod_ros.ground.names import NODE_NAME
from feod_ros.inputs import Input
from feod_ros.messages.detections import parse_detections
from feod_ros.messages.events import Encoding
from feod_ros.outputs.cdr import stamp_us_of
from feod_ros.ros.tools.player import Player, Relayed

NODE_COMMAND = (sys.executable, "-m", "feod_ros", "node")
SETTLE_S = 0.1
LAST_PACKETS_S = 0.01
"""These may wait for a next packet that never comes, so they are not timed."""
START_LIMIT_S = 600
MAX_AGE_US = 1_000_000
"""Detections that are older, or from the future, answer an earlier play."""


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

    def __init__(self, node: Node, process: subprocess.Popen, speed: float = 1.0, encoding: Encoding = "mono") -> None:
        self.player = Player(node, speed, encoding=encoding)
        self.diagnostics: list[dict[str, str]] = []
        """The values of each report that the node has made since the last play began."""
        self.first_boxes_at: float | None = None
        """By `time.perf_counter`, when detections first came that were not empty."""
        self._process = process
        self._sent: list[tuple[float, int]] = []
        self._received: list[tuple[float, int]] = []
        self._messages: list[tuple[float, bytes]] | None = None
        self._origin = math.inf
        self.player.on_send = self._on_send
        node.create_subscription(Detection2DArray, "feod_detector/detections", self._on_detections, 100, raw=True)
        self._node_name = f"{node.get_namespace().rstrip('/')}/{NODE_NAME}"
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def wait_until_detecting(self, inputs: Callable[[], Iterable[Input | Relayed]]) -> None:
        """Play the start of the inputs until the node answers, which a first start puts off while it compiles."""
        self._received.clear()
        self.play_until(inputs, lambda: bool(self._received), "published no detections")

    def play_until(
        self, inputs: Callable[[], Iterable[Input | Relayed]], enough: Callable[[], bool], fault: str
    ) -> None:
        deadline = time.monotonic() + START_LIMIT_S
        while not enough():
            if time.monotonic() > deadline:
                raise FeodError(f"the node {fault} within {START_LIMIT_S} s")
            self._require_node()
            if self.player.has_listener():
                self.player.play(_start_of(inputs(), enough))
            time.sleep(SETTLE_S)

    def measure(self, inputs: Iterable[Input | Relayed]) -> Measurement:
        self._sent.clear()
        self._received.clear()
        self.diagnostics.clear()
        self.player.play(inputs)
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
        sent = sent[sent["at"] < sent["at"].max(initial=0) - LAST_PACKETS_S]
        answers = np.maximum(received["t_us"].searchsorted(sent["t_us"]), received["at"].searchsorted(sent["at"]))
        # A packet that was never answered has waited until now, at least.
        latencies_ms = (np.append(received["at"], time.perf_counter())[answers] - sent["at"]) * 1e3
        return Measurement((len(during) - 1) / (ended - during[0]), latencies_ms, silent_ms)

    def answers(self, inputs: Iterable[Input | Relayed]) -> list[tuple[int, bytes]]:
        """The detections for `inputs`, serialised, each with the instant on the inputs' clock at which it came."""
        self._messages, self._origin = [], math.inf
        self.player.play(inputs)
        time.sleep(SETTLE_S)
        self._require_node()
        messages, self._messages = self._messages, None
        timed = [(round((at - self._origin) * 1e6), message) for at, message in messages]
        return [(at_us, message) for at_us, message in timed if 0 <= at_us - stamp_us_of(message) < MAX_AGE_US]

    def resident_gb(self) -> float:
        pages = int(Path(f"/proc/{self._process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e9

    def _require_node(self) -> None:
        if self._process.poll() is not None:
            raise FeodError(f"the node stopped with status {self._process.returncode}")

    def _on_send(self, message: Relayed) -> None:
        now = time.perf_counter()
        self._origin = min(self._origin, now - message.arrival_us / 1e6)  # The player is never early.
        if message.newest_event_us is not None:
            self._sent.append((now, message.newest_event_us))

    def _on_detections(self, message: bytes) -> None:
        self._received.append((now := time.perf_counter(), stamp_us_of(message)))
        if self.first_boxes_at is None and parse_detections(message).detections:
            self.first_boxes_at = now
        if (messages := self._messages) is not None:
            messages.append((now, message))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        ours = (status for status in message.status if status.name == self._node_name)
        self.diagnostics += [{each.key: each.value for each in status.values} for status in ours]


def _start_of(
    inputs: Iterable[Input | Relayed], enough: Callable[[], bool], most_s: float = 8.0
) -> Iterator[Input | Relayed]:
    deadline = time.monotonic() + most_s
    for item in inputs:
        if enough() or time.monotonic() > deadline:
            return
        yield item
