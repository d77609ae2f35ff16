import importlib.util
import itertools
import os
from contextlib import ExitStack, closing

import pytest

NAMES = itertools.count()


@pytest.fixture(scope="session")
def ros():
    if not importlib.util.find_spec("rclpy"):
        pytest.skip("ROS 2 is not sourced")
    from feod_ros.ros.runtime import ros_context
    from feod_ros.tracking import Tracker

    Tracker.warm_up()  # Or the first node would start without its tracker.
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    with ros_context():
        yield


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(ros, cleanup, tmp_path_factory):
    """Starts a node, with these parameters, in a namespace of its own."""
    from rclpy.node import Node
    from ros_rig import NodeProcess

    from feod_ros.ros.tools.probe import spinning

    def start_node(**parameters):
        client = Node("client", namespace=f"/test_{os.getpid()}_{next(NAMES)}")
        cleanup.callback(client.destroy_node)
        node = NodeProcess(client, tmp_path_factory.mktemp("node"), parameters)
        cleanup.callback(lambda: (node.process.kill(), node.process.wait(), print(node.log)))
        cleanup.enter_context(spinning(client))
        return node

    return start_node


@pytest.fixture
def cameras(start, cleanup):
    from ros_rig import Cameras

    return lambda node, **options: cleanup.enter_context(closing(Cameras(node.client, **options)))
