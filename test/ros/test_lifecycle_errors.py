from dataclasses import replace

import pytest
from square_scene import CLASS_NAMES, SquareDetector

pytest.importorskip("rclpy")

from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.node import Node
from ros_rig import Cameras, until
from visualization_msgs.msg import MarkerArray

from feod_ros.backends import availability
from feod_ros.errors import FeodError
from feod_ros.outputs import markers
from feod_ros.ros import node as node_module
from feod_ros.ros.tools.probe import spinning


def fail(*arguments, **options):
    raise ValueError("no room")


@pytest.fixture
def node(ros, cleanup, monkeypatch):
    monkeypatch.setattr(node_module, "load_model", lambda settings, **options: (SquareDetector, CLASS_NAMES))
    node = node_module.DetectorNode()
    cleanup.callback(node.destroy_node)
    cleanup.callback(node.release)
    return node


@pytest.mark.parametrize(("broken", "transition"), [("create_publisher", "configure"), ("create_timer", "activate")])
def test_a_failed_start_names_its_cause_leaves_nothing_behind_and_can_be_tried_again(
    node, monkeypatch, broken, transition
):
    subscriptions = len(list(node.subscriptions))
    with monkeypatch.context() as patch, pytest.raises(FeodError, match=f"cannot {transition}: ValueError: no room"):
        patch.setattr(node, broken, fail)
        node.start()
    assert (node.is_active, len(list(node.subscriptions))) == (False, subscriptions)
    assert getattr(node, f"trigger_{transition}")() == TransitionCallbackReturn.SUCCESS


def test_a_back_end_that_cannot_run_fails_configure(node, monkeypatch):
    monkeypatch.setattr(availability, "cuda_problem", lambda: "there is no GPU")
    node.settings = replace(node.settings, backend="cuda")
    with pytest.raises(FeodError, match=r"cannot configure: .*there is no GPU"):
        node.start()


def test_an_error_in_the_viewer_is_reported_and_markers_resume(node, cleanup, monkeypatch):
    client, heard = Node("client"), []
    cleanup.callback(client.destroy_node)
    client.create_subscription(MarkerArray, "feod_detector/markers", heard.append, 1)
    node.start()
    with monkeypatch.context() as patch:
        patch.setattr(markers.Markers, "add_image_plane", fail)
        for each in node, client:
            cleanup.enter_context(spinning(each))
        cleanup.callback(Cameras(client).close)
        problem = ("markers", "cannot make ~/markers: ValueError: no room", True)
        until(lambda: problem in list(node._active_pipeline.problems()))
        assert not heard
    until(lambda: heard and not list(node._active_pipeline.problems()))
