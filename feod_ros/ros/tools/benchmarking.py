"""The parts of `feod bench` that speak ROS."""

import gc
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rclpy.node import Node
from rclpy.serialization import deserialize_message, serialize_message

from feod_ros.events.batch import Events
from feod_ros.inputs import Input
from feod_ros.ros.runtime import ros_context
from feod_ros.ros.tools.probe import Probe, running, spinning
from feod_ros.size import Size


@contextmanager
def detecting(command: Sequence[str], warm_up: Iterable[Input], *parameters: str) -> Iterator[tuple[Probe, float]]:
    """A node that has had `warm_up` played to it until it detected, and the seconds that it took from its start."""
    namespace = ["--ros-args", "-r", f"__ns:=/feod_bench_{os.getpid()}"]
    flags = [word for each in ("clock:=sensor", *parameters) for word in ("-p", each)]
    inputs = list(warm_up)
    with ros_context(namespace):
        node, started = Node("feod_bench"), time.perf_counter()
        with running([*command, *namespace, *flags, "--log-level", "fatal"]) as process:
            probe = Probe(node, process, encoding="evt3")
            with spinning(node):
                probe.wait_until_detecting(lambda: inputs)
                gc.freeze()  # A full collection would stop the player and the probe for a tenth of a second.
                yield probe, time.perf_counter() - started
                gc.unfreeze()
        node.destroy_node()


def event_array(events: Events, size: Size) -> tuple[bytes, Callable[[], object]]:
    """A serialised dvs_msgs/EventArray, and rclpy's own way to read it."""
    from builtin_interfaces.msg import Time
    from dvs_msgs.msg import Event, EventArray

    columns = zip(events.t.tolist(), events.x.tolist(), events.y.tolist(), events.p.tolist(), strict=True)
    listed = [Event(x=x, y=y, ts=Time(nanosec=t * 1000), polarity=bool(p)) for t, x, y, p in columns]
    raw = serialize_message(EventArray(width=size.width, height=size.height, events=listed))
    return raw, partial(deserialize_message, raw, EventArray)
