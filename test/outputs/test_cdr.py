from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from square_scene import START_US, VIEW, frame_at

from feod_ros.detections import Detections
from feod_ros.events.batch import Events
from feod_ros.ground.tracks import Tracks3D
from feod_ros.outputs import cdr
from feod_ros.pipeline.tick import FrameDetections, Tick
from feod_ros.rig.registration import Registration
from feod_ros.tracking import Tracks

pytest.importorskip("rclpy")

from rclpy.serialization import deserialize_message
from vision_msgs.msg import Detection2DArray, Detection3DArray

from feod_ros.msg import Track3DArray, TrackArray

TEXT = st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=9)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(TEXT, st.lists(st.tuples(TEXT, st.integers(0, 10**12)), max_size=4))
def test_rclpy_reads_back_what_we_serialise_whatever_the_padding(frame_id, objects):
    names, ids = tuple(name for name, _ in objects), np.array([number for _, number in objects], np.int64)
    ones = np.ones(len(ids), np.float32)
    boxes, velocity = np.outer(ones, [10, 20, 40, 80]), np.outer(ones, [3, -4])
    tracks = Tracks(ids, boxes, ones / 2, np.arange(len(ids)), velocity, ones * np.inf, ones.astype(int) * 250_000)
    tick = Tick(START_US + 5, tracks, names, Registration(VIEW, VIEW), None, Events.empty())

    detections = deserialize_message(cdr.detection_array(tick, frame_id), Detection2DArray)
    assert (detections.header.frame_id, detections.header.stamp.nanosec) == (frame_id, 5_000)
    assert [(found.results[0].hypothesis.class_id, int(found.id)) for found in detections.detections] == objects
    for found in detections.detections:
        box, result = found.bbox, found.results[0]
        assert (box.center.position.x, box.center.position.y, box.size_x, box.size_y) == (25, 50, 30, 60)
        assert (found.header, result.hypothesis.score, result.pose.pose.orientation.w) == (detections.header, 0.5, 1)

    message = deserialize_message(cdr.track_array(tick, frame_id), TrackArray)
    assert message.header == detections.header
    for track, (name, number) in zip(message.tracks, objects, strict=True):
        fields = [getattr(track, field) for field in track.get_fields_and_field_types()]
        assert fields == [number, name, 0.5, 25, 50, 30, 60, 3, -4, np.inf, 0.25]

    def each(*values):
        return np.multiply.outer(ones[1:], np.array(values, float))

    motion = each(7, 8), each(9, 10), each([11, 12], [12, 14]), each([15, 16], [16, 18]), ones[1:] * 1.5
    located = Tracks3D(frame_id, True, np.arange(len(ids))[1:], each(1, 2, 3), each(4, 5, 6), ones[1:] * 2.0, *motion)
    metric = deserialize_message(cdr.track_3d_array(tick, located), Track3DArray)
    cuboids = deserialize_message(cdr.detection_3d_array(tick, located), Detection3DArray)
    assert (metric.header, cuboids.header, metric.has_odometry) == (detections.header, detections.header, True)
    for track, cuboid, (name, number) in zip(metric.tracks, cuboids.detections, objects[1:], strict=True):
        assert (track.id, track.class_id, track.time_to_collision, track.detection_age) == (number, name, 1.5, 0.25)
        vectors = track.pose.position, track.size, track.velocity, track.relative_velocity
        assert [(v.x, v.y, v.z) for v in vectors] == [(1, 2, 3), (4, 5, 6), (7, 8, 0), (9, 10, 0)]
        assert [*track.position_covariance, *track.velocity_covariance] == [11, 12, 12, 14, 15, 16, 16, 18]
        assert (track.score, track.pose.orientation.z) == pytest.approx((0.5, np.sin(1)))
        (result,) = cuboid.results
        assert (cuboid.id, result.hypothesis.class_id, result.pose.covariance[7]) == (str(number), name, 14)
        assert (cuboid.bbox.center, result.pose.pose, cuboid.bbox.size) == (track.pose, track.pose, track.size)


@pytest.mark.parametrize("name", ["Track", "TrackArray", "Track3D", "Track3DArray"])
def test_bags_get_the_definitions_of_the_message_files(name):
    lines = (Path(__file__).parents[2] / f"msg/{name}.msg").read_text().splitlines()
    assert cdr.DEFINITIONS[f"feod_ros/msg/{name}"].splitlines() == [x for x in lines if x and x[0] != "#"]


def test_a_frames_detections_carry_its_exact_header():
    result = FrameDetections(replace(frame_at(START_US + 7), sub_us_ns=123), Detections.empty(), ())
    header = deserialize_message(cdr.detection_array(result, "other"), Detection2DArray).header
    assert (header.stamp.sec, header.stamp.nanosec, header.frame_id) == (START_US // 10**6, 7_123, "camera")
