"""Choosing the frames to label."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from drives import contents
from square_scene import CLASS_NAMES, START_US, SquareDetector, box_at, frame_at, scene

from feod_ros.batch import doubts, plan
from feod_ros.batch.choice import chosen
from feod_ros.batch.doubts import Candidate, Doubts
from feod_ros.cli import main
from feod_ros.detections import Detections
from feod_ros.pipeline import offline
from feod_ros.pipeline.tick import FrameDetections
from feod_ros.recordings.picture_names import tag_and_stamp
from feod_ros.recordings.simulate import save_as_bag

HARD_US = START_US + 400_000
FLAGS = ["--model", "hyper_feod", "--network-rate", "0"]


def with_extra_box(score):
    """A detector that also sees something in a corner of one frame."""

    class Detector(SquareDetector):
        def detect(self, events, t_us):
            found = super().detect(events, t_us)
            if t_us != HARD_US:
                return found
            boxes = np.vstack([found.boxes, [120, 10, 150, 35]]).astype(np.float32)
            return Detections(boxes, np.append(found.scores, np.float32(score)), np.append(found.labels, 1))

    return Detector


def pictures_in(coco):
    return [Path(image["file_name"]).name for image in json.loads(Path(coco).read_text())["images"]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("score", "why"), [(0.33, "the model is unsure"), (0.95, "tracks break; frames and events disagree")]
)
def test_the_frame_that_the_model_struggled_with_is_chosen(monkeypatch, score, why):
    monkeypatch.setattr(offline, "load_model", lambda settings: (with_extra_box(score), CLASS_NAMES))
    save_as_bag(scene(0.8), Path("drive.mcap"))
    assert main(["detect", "drive.mcap", "--out", "a.json", "--choose", "1", *FLAGS]) == 0
    coco = json.loads(Path("a.json").read_text())
    ((image,), box) = coco["images"], coco["annotations"][0]["bbox"]
    assert (tag_and_stamp(image["file_name"])[1], image["why"]) == (HARD_US, why)
    assert list(cv2.boundingRect((cv2.imread(image["file_name"])[..., 0] > 125).astype(np.uint8))) == box
    assert box[0] == box_at(HARD_US)[0]


def test_choices_are_spread_over_drives_and_time():
    def drive(doubt):
        return [Candidate(100_000 * n, Detections.empty(), np.array([doubt(n), 0, 0])) for n in range(200)]

    picks = chosen([drive(lambda n: 9 if 50 <= n < 60 else 3), drive(lambda n: 2), [], drive(lambda n: 1)], 7)
    assert {number: len(each) for number, each in picks.items()} == {0: 3, 1: 3, 3: 1}
    assert sum(5e6 <= each.t_us < 6e6 for each in picks[0]) == 1
    assert np.diff([each.t_us for each in picks[0]]).min() >= 3e6
    assert len(chosen([drive(lambda n: 0)], 1000)[0]) == 200


def test_a_long_drive_keeps_a_bounded_number_of_frames_with_the_best_among_them(monkeypatch):
    monkeypatch.setattr(doubts, "MAX_FRAMES", 10)
    kept, frame = Doubts(0.4), frame_at(START_US)
    for number in range(1000):
        weak = np.array([0.39] * (number == 137), np.float32)
        kept.add(FrameDetections(replace(frame, t_us=number), Detections.empty(), (), weak))
    times = [each.t_us for each in kept.finish()]
    assert (137 in times, 5 < len(times) <= 10, times[-1] > 850) == (True, True, True)


def test_a_batch_chooses_without_running_again_and_never_replaces_corrections(in_process, monkeypatch, capsys):
    monkeypatch.setattr(plan.Plan, "open_detector", lambda self: SquareDetector)
    Path("drives").mkdir()
    for name, start_s in ("a", 0), ("b", 9), ("copy_of_a", 0):
        save_as_bag(scene(0.3, start_us=START_US + start_s * 10**6), Path(f"drives/{name}.mcap"))
    words = ["detect", "drives", "--out-dir", "out", *FLAGS]
    assert main([*words, "--format", "json"]) == 0
    monkeypatch.setattr(plan.Plan, "open_detector", lambda self: 1 / 0)
    assert main([*words, "--format", "json", "--choose", "4"]) == 0
    names = pictures_in("out/to_label.json")
    assert [name[:2] for name in names] == ["a-", "a-", "b-", "b-"]
    assert sorted(contents(Path("out/to_label_frames"))) == names

    for labels in Path("out/to_label.json"), Path("out/a.json"):
        labels.write_text(labels.read_text().replace("0.9", "0.8"))
    before = contents(Path("out"))
    assert main([*words, "--format", "json", "--choose", "4"]) == 0
    assert contents(Path("out")) == before
    assert main([*words, "--choose", "100"]) == main([*words, "--choose", "5"]) == 0
    assert before.items() <= contents(Path("out")).items()
    assert len({*names, *pictures_in("out/to_label_2.json")}) == 4 + len(pictures_in("out/to_label_2.json")) == 16
    assert not Path("out/to_label_3.json").exists()
    monkeypatch.setattr(plan.Plan, "open_detector", lambda self: SquareDetector)
    assert main([*words, "--format", "json", "--threshold", "0.5"]) == 1
    assert "a.json has been edited" in capsys.readouterr().err
    assert Path("out/a.json").read_bytes() == before["a.json"]
