import signal
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from square_scene import START_US, VIEW, box_at, events_between, frame_at

pytest.importorskip("rclpy")

from dvs_msgs.msg import Event, EventArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from ros_rig import box_of, stamp_us, until
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection2DArray, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import Marker, MarkerArray

from feod_ros.msg import TrackArray
from feod_ros.ros.conversions import stamp


@pytest.mark.parametrize(("reliable", "encoding"), [(False, "evt3"), (True, "mono")])
def test_boxes_come_in_frame_pixels_stamped_with_their_instant(start, cameras, reliable, encoding):
    node = start()
    results, tracks = node.listen(Detection2DArray, "frame_detections"), node.listen(TrackArray, "tracks")
    cameras(node, reliable=reliable, encoding=encoding)
    node.sees("car")
    result = node.next(results)
    assert (stamp_us(result) % 40_000, result.header.frame_id) == (0, "camera")
    np.testing.assert_allclose(box_of(result.detections[0]), box_at(stamp_us(result), 2))

    count = len(node.detections)
    until(lambda: len(node.detections) > count + 200)
    ticks = [tick for tick in node.detections[count:] if tick.detections]
    assert (np.diff([stamp_us(tick) for tick in ticks]) > 0).all()
    assert np.median([np.abs(box_of(tick.detections[0]) - box_at(stamp_us(tick), 2)).max() for tick in ticks]) < 4

    track = node.next(tracks, lambda message: message.tracks and 80 < abs(message.tracks[0].velocity_x) < 120).tracks[0]
    assert (track.class_id, str(track.id)) == ("car", node.sees("car").detections[0].id)
    assert track.detection_age >= 0
    assert "by plain scaling" in node.log
    assert node.stop() == 0
    assert "Traceback" not in node.log


def test_event_arrays_and_compressed_images_are_found_from_the_graph(start):
    node = start()
    results = node.listen(Detection2DArray, "frame_detections")
    event_topic = node.client.create_publisher(EventArray, "events", 10)
    image_topic = node.client.create_publisher(CompressedImage, "image/compressed", 10)
    times = iter(range(START_US, 2 * START_US, 40_000))

    def publish_until_answered():
        events = events_between((t_us := next(times)) - 40_000, t_us)[::-20][::-1]
        rows = zip(*(column.tolist() for column in (events.t, events.x, events.y, events.p)), strict=True)
        array = [Event(ts=stamp(t), x=x, y=y, polarity=bool(p)) for t, x, y, p in rows]
        event_topic.publish(EventArray(width=VIEW.width, height=VIEW.height, events=array))
        image = CompressedImage(format="png", data=cv2.imencode(".png", frame_at(t_us).rgb)[1].tobytes())
        image.header.stamp = stamp(t_us)
        image.header.stamp.nanosec += 789
        image_topic.publish(image)
        time.sleep(0.03)
        return results and "registered" in node.log

    until(publish_until_answered)
    assert results[0].header.stamp.nanosec % 1000 == 789
    np.testing.assert_allclose(box_of(results[0].detections[0]), box_at(stamp_us(results[0])))
    assert "dvs_msgs/msg/EventArray" in node.log


@pytest.mark.parametrize("reliable", [False, True])
def test_megabyte_images_arrive(start, cameras, reliable):
    node = start()
    results = node.listen(Detection2DArray, "frame_detections")
    rig = cameras(node, scale=5, reliable=reliable)
    node.sees("car")
    rig.speed, first = 0.25, len(results)
    until(lambda: len(results) > first + 15)
    assert np.median(np.diff([stamp_us(result) for result in results[first:]])) == 40_000


def test_rviz_gets_a_picture_and_markers_that_clear_themselves(start, cameras):
    node = start()
    markers, pictures = node.listen(MarkerArray, "markers"), node.listen(Image, "debug_image")
    assert max(node.next(pictures, lambda picture: True, "a picture that says why there is no output").data) > 200
    rig = cameras(node)
    clear, *drawn = node.next(markers, lambda message: any(marker.ns == "boxes" for marker in message.markers)).markers
    assert clear.action == Marker.DELETEALL
    assert len({(marker.ns, marker.id) for marker in [clear, *drawn]}) == len(drawn) + 1
    assert all(
        marker.lifetime.nanosec and marker.color.a and marker.header.frame_id == node.ground_frame for marker in drawn
    )
    assert any(marker.text.startswith("car#") for marker in drawn)
    picture = node.next(pictures, lambda picture: max(picture.data[len(picture.data) // 2 :]) > 200)
    assert (picture.width, picture.height, picture.encoding) == (640, 480, "rgb8")

    def is_dimmed(picture):
        return np.frombuffer(picture.data, np.uint8).reshape(480, -1)[100:].max() < 100

    rig.running = False
    node.next(pictures, is_dimmed, "a picture with no boxes")
    rig.running = True
    node.next(pictures, lambda picture: not is_dimmed(picture))
    assert node.transition("deactivate")
    until(lambda: len(markers[-1].markers) == 1, "the markers to be cleared")
    until(lambda: is_dimmed(pictures[-1]), "the boxes to be cleared")


def test_objects_get_a_place_only_once_the_geometry_is_known(start, cameras):
    node = start(camera_height=0.8)
    placed, markers = node.listen(Detection3DArray, "detections_3d"), node.listen(MarkerArray, "markers")
    cameras(node)
    node.says("no calibrated CameraInfo")
    node.sees("car")
    assert not placed
    info = CameraInfo(width=320, height=240, k=[200.0, 0.0, 159.5, 0.0, 200.0, 119.5, 0.0, 0.0, 1.0])
    topic = node.client.create_publisher(CameraInfo, "camera_info", 1)
    until(lambda: topic.publish(info) or placed)
    box = node.next(placed, lambda message: message.detections).detections[0].bbox
    assert box.center.position.x - box.size.x / 2 == pytest.approx(1.55 * 200 / 60, rel=0.1)
    node.next(markers, lambda message: {"cuboids", "velocities"} <= {marker.ns for marker in message.markers})


def test_threshold_classes_and_rate_change_while_it_runs(start, cameras):
    node = start()
    cameras(node)
    for name, hiding, showing in ("threshold", 0.95, 0.5), ("classes", ["pedestrian"], "car, pedestrian"):
        node.sees("car")
        assert node.set(name, hiding).successful
        node.next(node.detections, lambda message: not message.detections)
        assert node.set(name, showing).successful
    assert node.set("rate", 20).successful
    first = len(node.detections) + 5
    until(lambda: len(node.detections) > first + 15)
    assert np.median(np.diff([stamp_us(tick) for tick in node.detections[first:]])) == pytest.approx(50_000, abs=4_000)
    assert "from 1 to 1000" in node.set("rate", 5000).reason
    assert "has no 'zebra'" in node.set("classes", ["zebra"]).reason
    assert "unconfigured" in node.set("weights", "other.safetensors").reason


def test_lifecycle_cycles_leak_nothing(start, cameras):
    node = start(autostart=False)
    cameras(node)

    def cycle():
        assert node.transition("configure")
        assert node.transition("activate")
        node.sees("car")
        assert node.transition("deactivate")
        assert node.transition("cleanup")
        status = dict(line.split(":") for line in Path(f"/proc/{node.process.pid}/status").read_text().splitlines())
        return int(status["Threads"]), int(status["RssAnon"].split()[0])

    assert node.set("rig", "missing.yaml").successful
    assert not node.transition("configure")
    assert "missing.yaml" in node.log
    assert not node.detections
    assert node.set("rig", "").successful
    (threads, kilobytes), *_, (last_threads, last_kilobytes) = (cycle() for _ in range(5))
    assert last_threads <= threads
    assert last_kilobytes < kilobytes + 20_000
    until(node.is_silent)
    assert node.stop(signal.SIGTERM) == 0


def test_a_lifecycle_manager_cannot_kill_a_node_that_started_itself(start, cameras):
    node = start()
    cameras(node)
    node.sees("car")
    request = ChangeState.Request(transition=Transition(id=Transition.TRANSITION_CONFIGURE))
    assert not node.call(ChangeState, "change_state", request).success
    node.sees("car")


def test_two_nodes_in_two_namespaces_keep_apart(start, cameras):
    nodes = {1: start(), 3: start()}
    for scale, node in nodes.items():
        cameras(node, scale=scale)
    for scale, node in nodes.items():
        assert node.sees("car").detections[0].bbox.size_y == pytest.approx(30 * scale, rel=0.2)
    assert nodes[1].stop(signal.SIGTERM) == 0
    nodes[3].sees("car")


@pytest.mark.parametrize(
    ("parameters", "cause"), [({"rate": 0}, "rate must be"), ({"rig": "/no/rig.yaml"}, "/no/rig.yaml")]
)
def test_a_bad_parameter_gets_one_line_and_a_failure(start, parameters, cause):
    node = start(**parameters)
    assert node.process.wait(60) == 1
    (line,) = node.log.splitlines()
    assert cause in line


def test_another_detectors_late_boxes_are_tracked_under_its_own_class_names(start, cameras):
    node = start(model="external")
    rig, topic = cameras(node), node.client.create_publisher(Detection2DArray, "detections_in", 10)

    def detect_until_tracked():
        t_us = (rig.t_us - 200_000) // 40_000 * 40_000
        left, top, right, bottom = box_at(t_us, 2).astype(float)
        found = Detection2D(results=[ObjectHypothesisWithPose()])
        found.results[0].hypothesis.class_id, found.results[0].hypothesis.score = "叉车", 0.9
        found.bbox.center.position.x, found.bbox.center.position.y = (left + right) / 2, (top + bottom) / 2
        found.bbox.size_x, found.bbox.size_y = right - left, bottom - top
        topic.publish(Detection2DArray(header=Header(stamp=stamp(t_us), frame_id="camera"), detections=[found]))
        time.sleep(0.2)
        return len(ticks := [tick for tick in node.detections[:] if tick.detections]) > 200 and ticks

    ticks = until(detect_until_tracked)
    assert ticks[-1].detections[0].results[0].hypothesis.class_id == "叉车"
    # Held for those 200 ms, a box would be 20 pixels off.
    assert np.median([np.abs(box_of(tick.detections[0]) - box_at(stamp_us(tick), 2)).max() for tick in ticks]) < 8
    assert "libtorch" not in Path(f"/proc/{node.process.pid}/maps").read_text()


def test_a_first_start_gives_boxes_without_ids_and_says_so_until_the_tracker_is_compiled(start, cameras, monkeypatch):
    monkeypatch.setenv("SLOW_TRACKER", "1")
    cameras(node := start())
    assert node.sees("car").detections[0].id == ""
    node.says("the tracker is being compiled")
    node.set_fault("compiled")
    node.next(node.detections, lambda message: any(each.id for each in message.detections), "an id")
    node.next(node.statuses, lambda status: "compiled" not in status.message, "the warning's end")
