"""The real node over DDS, with the default network running, beside a node that only echoes."""

import importlib.util
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from feod_ros import messages
from feod_ros.api import detect
from feod_ros.benchmarks import scenes
from feod_ros.benchmarks.measure import Options, Row, Timing, time_row
from feod_ros.inputs import Input

NODE_COMMAND = (sys.executable, "-m", "feod_ros", "node")
ECHO_COMMAND = (sys.executable, "-m", "feod_ros.ros.tools.echo")
WARM_UP_S = 4
LOSSES = ("packets dropped under load", "lost packets")


class Load(NamedTuple):
    name: str
    scene: Callable[[float], Iterator[Input]]
    target: str
    before: Callable[[float], Iterator[Input]] = scenes.street
    """What the same cameras send while the node starts."""


LOADS = (
    Load("640x480, 1 M events/s, 4 ms packets", scenes.street, "<= 4 ms, p99 <= 12 ms"),
    Load("640x480, 1 M events/s, 1 ms packets", partial(scenes.street, packet_us=1_000), "<= 4 ms, p99 <= 7 ms"),
    Load("1280x720, 3 M events/s, 30 Hz frames", scenes.hd_street, "<= 4 ms, p99 <= 8 ms", scenes.hd_street),
    Load("1280x720, 40 M events/s, 30 Hz frames", scenes.hd_pan, "<= 4 ms, p99 <= 15 ms", scenes.hd_street),
)


def rows(options: Options) -> Iterator[Row]:
    if not has_ros():
        yield Row("live: packet to detections", None, None, "", "ms", None, None, note="needs ROS 2")
        return
    for load in LOADS:
        yield from load_rows(load, options)


def has_ros() -> bool:
    return importlib.util.find_spec("rclpy") is not None


def fill_caches(inputs: Iterable[Input], model: str = "auto") -> None:
    """Or the node would be timed while it compiles."""
    messages.warm_up()
    deque(detect(inputs, clock="sensor", model=model), 0)


def load_rows(load: Load, options: Options) -> Iterator[Row]:
    from feod_ros.ros.tools.benchmarking import detecting

    fill_caches(load.before(0.05))
    with detecting(NODE_COMMAND, load.before(WARM_UP_S)) as (probe, _):
        ours = probe.measure(list(probe.player.serialized(load.scene(3 * options.seconds))))
        reports, resident_gb = probe.diagnostics[:], probe.resident_gb()
    with detecting(ECHO_COMMAND, load.before(0.1)) as (probe, _):
        echoes = probe.measure(list(probe.player.serialized(load.scene(options.seconds))))
    if not (len(ours.latencies_ms) and len(echoes.latencies_ms) and reports):
        yield Row(f"live, {load.name}", None, None, "", "ms", None, load.target, note="no detections came in time")
        return

    def lone(name: str, value: float, unit: str, target: str | None = None) -> Row:
        return Row(f"live, {load.name}: {name}", value, None, "", unit, None, target)

    our_timing, echo_timing = (Timing.of(side.latencies_ms.tolist()) for side in (ours, echoes))
    name = f"live, {load.name}: packet to detections"
    yield time_row(name, our_timing, echo_timing, "a node that only echoes", load.target)
    yield lone("ticks", ours.ticks_per_second, "Hz", ">= 190 Hz")
    yield lone("network passes", float(np.median([float(each["network passes per second"]) for each in reports])), "Hz")
    yield lone("packets dropped or lost", sum(int(reports[-1][name]) for name in LOSSES), "packets", "none")
    if shed := int(reports[-1]["events shed under load"]):
        yield lone("events thinned away, by the last report", shed / 1e6, "M events")
    yield lone("resident memory", resident_gb, "GB", "<= 1.5 GB")
    if load is LOADS[0]:
        yield lone("silence after a break in time", ours.silent_ms, "ms", "<= 1000 ms")
