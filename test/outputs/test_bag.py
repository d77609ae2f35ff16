"""The .mcap output, read by its own definitions, as a viewer reads it."""

from collections import defaultdict
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from square_scene import CLASS_NAMES, START_US, VIEW, SquareDetector, box_at, scene

from feod_ros.cli import main
from feod_ros.inputs import Frame, Intrinsics
from feod_ros.pipeline import offline
from feod_ros.recordings.simulate import save_as_bag


@pytest.fixture
def topics_of(tmp_path, monkeypatch):
    def detect(inputs, *flags):
        monkeypatch.setattr(offline, "load_model", lambda settings: (SquareDetector, CLASS_NAMES))
        save_as_bag(inputs, tmp_path / "drive.mcap")
        assert main(["detect", str(tmp_path / "drive.mcap"), "--out", str(tmp_path / "a.mcap"), *flags]) == 0
        topics = defaultdict(list)
        with AnyReader([tmp_path / "a.mcap"]) as reader:
            for topic, _, raw in reader.messages():
                topics[topic.topic.removeprefix("/feod_detector/")].append(reader.deserialize(raw, topic.msgtype))
        return topics

    return detect


def pixels(message):
    return cv2.imdecode(message.data, cv2.IMREAD_COLOR)


def box(annotations):
    first, _, last, _ = annotations.points[0].points
    return [first.x, first.y, last.x, last.y]


@pytest.mark.parametrize("flags", [[], ["--no-tracking"]])
def test_each_picture_has_annotations_with_its_stamp_round_its_object(topics_of, flags):
    topics = topics_of(scene(0.4, scale=2), *flags)
    assert len(topics["image/compressed"]) == 10
    for image, drawn in zip(topics["image/compressed"], topics["annotations"], strict=True):
        assert image.header.stamp == drawn.points[0].timestamp == drawn.texts[0].timestamp
        left, top, width, height = cv2.boundingRect((pixels(image)[..., 0] > 125).astype(np.uint8))
        np.testing.assert_allclose(box(drawn), [left, top, left + width, top + height], atol=4)
        assert drawn.texts[0].text == ("car" if flags else "car#1")
    events, drawn = topics["event_image/compressed"][-1], topics["event_annotations"][-1]
    assert events.header.stamp == drawn.points[0].timestamp
    left, top, width, height = cv2.boundingRect((pixels(events).max(axis=2) > 150).astype(np.uint8))
    np.testing.assert_allclose(box(drawn), [left, top, left + width, top + height], atol=12)
    assert len(topics["tracks"]) == (0 if flags else len(topics["detections"]))
    assert "markers" not in topics


def test_a_recording_with_no_frames_still_has_a_picture_with_boxes(topics_of):
    topics = topics_of(scene(0.4, frames=False))
    np.testing.assert_allclose(box(topics["event_annotations"][-1]), box_at(START_US + 350_000, 4), atol=12)
    assert "image/compressed" not in topics


def test_frames_at_which_nothing_could_look_are_kept_and_say_so(topics_of):
    def covered(frame: Frame):
        return replace(frame, convert=lambda: np.zeros((*VIEW[::-1], 3), np.uint8))

    inputs = [covered(frame) if frame.t_us >= START_US + 200_000 else frame for frame in scene(0.6, events=False)]
    topics = topics_of(inputs)
    assert len(topics["image/compressed"]) == len(topics["annotations"]) == 15
    assert [drawn.texts[0].text for drawn in topics["annotations"][::14]] == ["car#1", "No output"]


def test_3d_is_there_as_markers_which_viewers_draw(topics_of):
    camera = Intrinsics(VIEW, (100, 0, 79.5, 0, 100, 44.5, 0, 0, 1))
    topics = topics_of([camera, *scene(0.21)], "--camera-height", "1.5")
    (cuboid,) = (marker for marker in topics["markers"][-1].markers if marker.ns == "cuboids")
    located = topics["tracks_3d"][-1]
    assert cuboid.header.frame_id == located.header.frame_id
    assert cuboid.pose.position.x == pytest.approx(located.tracks[0].pose.position.x, abs=0.05)
