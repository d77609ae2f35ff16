"""Starts the real node, plays a recording into it over DDS, and records its debug image."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from rclpy.node import Node

from feod_ros.inputs import Input
from feod_ros.outputs.video import video_file
from feod_ros.recordings import Recording
from feod_ros.rig.synchroniser import Restart, synchronised
from feod_ros.ros.runtime import ros_context
from feod_ros.ros.tools.probe import NODE_COMMAND, Measurement, Probe, running, spinning
from feod_ros.ros.tools.video_recorder import recording_debug_image

log = logging.getLogger(__name__)

VIDEO_RATE = 25


def run_demo(
    recording: Recording, out: Path, speed: float, parameters: Mapping, progress: Callable[[Recording], Iterable[Input]]
) -> Measurement:
    namespace = ["--ros-args", "-r", f"__ns:=/feod_demo_{os.getpid()}"]
    flags = [
        word
        for name, value in {**parameters, "clock": "sensor", "view_rate": VIDEO_RATE}.items()
        for word in ("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}")
    ]
    with (
        video_file(out) as video,
        ros_context(namespace),
        running([*NODE_COMMAND, *namespace, *flags, "--log-level", "error"]) as process,
    ):
        node = Node("feod_demo")
        probe = Probe(node, process, speed)
        with spinning(node):
            log.info("waiting for the node")
            probe.wait_until_detecting(lambda: _on_one_clock(recording))
            with recording_debug_image(node, video):
                return probe.measure(_on_one_clock(progress(recording)))


def _on_one_clock(inputs: Iterable[Input]) -> Iterator[Input]:
    return (item for item in synchronised(inputs) if not isinstance(item, Restart))
