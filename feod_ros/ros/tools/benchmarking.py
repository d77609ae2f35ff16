"""The parts of `feod bench` that speak ROS."""

import gc
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from rclpy.node import Node
from rclpy.serialization import deserialize_message, serialize_message

from feod_ros.events.batch import Events
from feod_ros.inputs import Input
from feod_ros.ros.runtime import ros_context
from feod_ros.ros.tools.probe import Probe, running, spinning
from feod_ros.size import Size


@contextmanager
def detecting(
    command: Sequence[str], warm_up: Iterable[Input], *parameters: str, beside: Sequence[str] = ()
) -> Iterator[tuple[Probe, float]]:
    """A node that has had `warm_up` played to it until it detected, and `time.perf_counter` at its start.

    `beside` is the command of another node to run with it.
    """
    namespace, inputs = ["--ros-args", "-r", f"__ns:=/feod_bench_{os.getpid()}"], list(warm_up)
    flags = [word for each in ("clock:=sensor", *parameters) for word in ("-p", each)]
    with ros_context(namespace), ExitStack() as opened:
        node, started = Node("feod_bench"), time.perf_counter()
        opened.callback(node.destroy_node)
        if beside:
            opened.enter_context(running([*beside, *namespace]))
        process = opened.enter_context(running([*command, *namespace, *flags, "--log-level", "fatal"]))
        probe = Probe(node, process, encoding="evt3")
        opened.enter_context(spinning(node))
        probe.wait_until_detecting(lambda: inputs)
        gc.freeze()  # A full collection would stop the player and the probe for a tenth of a second.
        opened.callback(gc.unfreeze)
        yield probe, started


def event_array(events: Events, size: Size) -> tuple[bytes, Callable[[], object]]:
    """A serialised dvs_msgs/EventArray, and rclpy's own way to read it."""
    from builtin_interfaces.msg import Time
    from dvs_msgs.msg import Event, EventArray

    columns = zip(events.t.tolist(), events.x.tolist(), events.y.tolist(), events.p.tolist(), strict=True)
    listed = [Event(x=x, y=y, ts=Time(nanosec=t * 1000), polarity=bool(p)) for t, x, y, p in columns]
    raw = serialize_message(EventArray(width=size.width, height=size.height, events=listed))
    return raw, partial(deserialize_message, raw, EventArray)
