import copy
import json
import shutil

import cv2
import numpy as np
import pytest
from labelled_drive import joined, saved, through_cvat, through_label_studio, write_drive
from square_scene import START_US, SquareDetector

from feod_ros.cli import main
from feod_ros.errors import FeodError
from feod_ros.inputs import Frame
from feod_ros.recordings import open_recording
from feod_ros.recordings.datasets.coco_file import read_coco
from feod_ros.rig.rig_file import Rig, save_rig


class CarFinder(SquareDetector):
    class_names = ("car", "car")


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    bag = tmp_path_factory.mktemp("drives") / "monday/drive.mcap"
    return bag, write_drive(bag)


@pytest.fixture
def evaluate(monkeypatch, capsys, tmp_path):
    """Gives the labels scored and their AP50, or None if it was refused; and what was said."""
    for module in ("eval", "eval_streaming"):
        monkeypatch.setattr(f"feod_ros.cli.{module}.load_model", lambda settings: (CarFinder, CarFinder.class_names))

    def run(coco, *words, encoding="utf-8"):
        labels = saved(coco, tmp_path / "labels.json", encoding)
        failed = main(["eval", *map(str, words), "--labels", str(labels), "--json"])
        printed = capsys.readouterr()
        overall = None if failed else json.loads(printed.out)[-1]["overall"]
        return overall and (overall["labels"], round(overall["ap50"])), printed.err

    return run


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("tool", [dict, through_cvat, through_label_studio])
def test_labels_survive_a_labelling_tool(tool, encoding, drive, evaluate):
    assert evaluate(tool(drive[1]), drive[0], encoding=encoding) == ((17, 100), "")


def test_what_detect_writes_is_read_back(drive, evaluate, monkeypatch, tmp_path):
    from feod_ros.outputs.coco import writer
    from feod_ros.outputs.writers import Source
    from feod_ros.pipeline.offline import replay
    from feod_ros.settings import Settings

    recording = open_recording(drive[0])
    with writer(tmp_path / "out.json", Source(recording, Settings())) as write:
        for output in replay(recording, Settings(), SquareDetector):
            write(output)
    coco = json.loads((tmp_path / "out.json").read_text())
    assert evaluate(through_label_studio(coco), drive[0])[0] == (20, 100)
    assert "model's own" in evaluate(coco, drive[0])[1]


def test_events_are_the_recordings_own_on_its_rig_and_clocks(evaluate, tmp_path):
    coco = write_drive(tmp_path / "drive.mcap", shift=40)
    homography = np.array([[0.5, 0, -20], [0, 0.5, 0], [0, 0, 1]])
    save_rig(Rig(homography), tmp_path / "rig.yaml")
    blind, rig = (tmp_path / "drive.mcap", "--condition", "no_frames"), ("--rig", tmp_path / "rig.yaml")
    assert evaluate(coco, *blind, *rig)[0] == (17, 100)
    save_rig(Rig(homography, time_offset_us=-400_000), tmp_path / "rig.yaml")
    assert evaluate(coco, *blind)[0] == evaluate(coco, *blind, *rig)[0] == (17, 0)


def test_the_whole_pipeline_is_scored_too(drive, evaluate):
    words = drive[0], "--frame-rate", 2, "--network-rate", 0, "--no-reference", "--motions"
    assert evaluate(drive[1], *words, "events")[0][1] > 90 > evaluate(drive[1], *words, "hold")[0][1]


def test_one_file_covers_recordings_of_one_name_wherever_they_have_gone(drive, evaluate, tmp_path):
    other = write_drive(tmp_path / "tuesday/drive.mcap", 0.4, START_US + 3_000_000)
    coco = through_cvat(joined(drive[1], other))
    assert evaluate(coco, drive[0], tmp_path / "tuesday") == ((24, 100), "")
    result, said = evaluate(coco, shutil.copy(drive[0], tmp_path / "renamed.mcap"))
    assert result == (17, 100) and "7 of the 24 pictures" in said
    assert "give only one" in evaluate(coco, drive[0], shutil.copy(drive[0], tmp_path))[1]


def test_another_recording_with_the_same_name_and_stamps_is_refused(drive, evaluate, tmp_path):
    write_drive(tmp_path / "drive.mcap", shift=40)
    result, said = evaluate(drive[1], tmp_path / "drive.mcap")
    assert result is None and "match no frame" in said


def test_a_bag_that_was_cut_short_keeps_the_labels_of_the_frames_that_it_has(drive, evaluate, tmp_path):
    write_drive(tmp_path / "drive.mcap", 0.4)
    result, said = evaluate(drive[1], tmp_path / "drive.mcap")
    assert result == (7, 100) and "lacks 10 of its 17" in said


def test_several_files_each_label_their_own_classes(drive, evaluate, tmp_path):
    other = write_drive(tmp_path / "other.mcap", 0.4, START_US + 3_000_000, name="tram")
    first = "--labels", saved(drive[1], tmp_path / "first.json")
    result, said = evaluate(other, drive[0], tmp_path / "other.mcap", *first)
    assert result == (17, 100) and said.endswith("do: tram\n")


def test_files_of_release_0_1_are_read_by_stamp_by_number_or_by_pixels(drive, evaluate, tmp_path):
    coco = copy.deepcopy(drive[1])
    for number, image in enumerate(coco["images"], 4):
        image["file_name"] = f"out_frames/{number:06d}.jpg"
    assert evaluate(coco, drive[0]) == evaluate(through_label_studio(coco), drive[0]) == ((17, 100), "")
    # As if the network had skipped the first frames: now the numbers would mislead.
    for number, image in enumerate(coco["images"], 1):
        image["file_name"] = f"out_frames/{number:06d}.jpg"
    assert "put the pictures beside" in evaluate(through_cvat(coco), drive[0])[1]
    (tmp_path / "images").mkdir()
    for number, frame in enumerate([one for one in open_recording(drive[0]) if isinstance(one, Frame)][3:], 1):
        cv2.imwrite(str(tmp_path / f"images/{number:06d}.jpg"), frame.rgb)
    assert evaluate(through_cvat(coco), drive[0]) == ((17, 100), "")


@pytest.mark.parametrize(
    ("empty", "words", "is_kept"),
    [(2, (), 1), (9, (), 0), (2, ("--empty-pictures=skip",), 0), (9, ("--empty-pictures=keep",), 1)],
)
def test_many_pictures_with_no_boxes_are_taken_for_unlabelled(empty, words, is_kept, drive, evaluate):
    (labels, ap50), said = evaluate(drive[1] | {"annotations": drive[1]["annotations"][empty:]}, drive[0], *words)
    assert labels == 17 - empty and (ap50 < 100) == is_kept and ("--empty-pictures" in said) == (not words)


def test_resized_pictures_are_scaled_and_cropped_ones_refused(drive, evaluate):
    coco = copy.deepcopy(drive[1])
    for image, annotation in zip(coco["images"], coco["annotations"], strict=True):
        image.update(width=160, height=120)
        annotation["bbox"] = [side / 2 for side in annotation["bbox"]]
    assert evaluate(coco, drive[0])[0] == (17, 100)
    coco["images"][0]["height"] = 90
    assert "uncropped" in evaluate(coco, drive[0])[1]


def test_a_picture_that_two_people_labelled_counts_once(drive, evaluate):
    again = {
        "images": [drive[1]["images"][0] | {"id": 0}],
        "annotations": [drive[1]["annotations"][-1] | {"image_id": 0}],
    }
    result, said = evaluate(joined(drive[1], again), drive[0])
    assert result == (17, 100) and "repeat a frame" in said


MASK = {"size": [4, 4], "counts": [5, 2, 2, 2, 5]}


def one_annotation(fields):
    images, categories = [{"id": 0, "file_name": "a.jpg", "width": None}], [{"id": "7", "name": " Traffic  Cone"}]
    return {"images": images, "categories": categories, "annotations": [{"image_id": 0, "category_id": 7} | fields]}


@pytest.mark.parametrize(
    ("fields", "box", "ignore"),
    [
        ({"bbox": [1, 2, 3, 4], "iscrowd": 1}, (1, 2, 4, 6), True),
        ({"bbox": [4, 6, -3, -4]}, (1, 2, 4, 6), False),
        ({"bbox": [0, 4, 10, 2], "attributes": {"rotation": 90}}, (4, 0, 6, 10), False),
        ({"segmentation": [[1, 2, 4, 2, 4, 3], [2, 5, 3, 5, 3, 6]]}, (1, 2, 4, 6), False),
        ({"bbox": [], "segmentation": MASK, "iscrowd": 1}, (1, 1, 3, 3), True),
        ({"segmentation": MASK, "iscrowd": 1, "attributes": {"occluded": False}}, (1, 1, 3, 3), False),
    ],
)
def test_every_kind_of_shape_gives_its_box(fields, box, ignore, tmp_path):
    [[row]] = (picture.rows for picture in read_coco(saved(one_annotation(fields), tmp_path / "a.json")))
    assert (row.class_name, row.box, row.ignore) == ("traffic cone", pytest.approx(box), ignore)


@pytest.mark.parametrize(
    ("coco", "cause"),
    [
        ([{"data": {"image": "a.jpg"}}], "COCO format"),
        (one_annotation({}), "neither bbox nor segmentation"),
        (one_annotation({"bbox": [1, 2, float("nan"), 4]}), "not finite"),
        (one_annotation({"category_id": 8}), "category_id 8"),
        (joined(one_annotation({}), one_annotation({})), "two images have the id 0"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(coco, cause, tmp_path):
    with pytest.raises(FeodError, match=cause):
        read_coco(saved(coco, tmp_path / "a.json"))


def test_any_value_anywhere_is_read_or_refused(tmp_path):
    odd = [
        None,
        True,
        -1,
        1e400,
        10**400,
        "",
        "x",
        [],
        [[]],
        {},
        [1, 2, 3],
        MASK | {"counts": 5},
        MASK | {"size": "ab"},
    ]
    clean, refused = one_annotation({"bbox": [], "segmentation": MASK, "iscrowd": 0, "attributes": {}}), 0
    for table in clean:
        for key, value in ((key, value) for key in (None, *clean[table][0]) for value in odd):
            coco = clean | {table: [clean[table][0] | {key: value}] if key else value}
            try:
                read_coco(saved(coco, tmp_path / "a.json"))
            except FeodError:
                refused += 1
    assert 50 < refused < 170


def test_a_recording_with_no_labels_says_what_is_missing(drive, capsys):
    assert main(["eval", str(drive[0])]) == 1
    assert "--labels" in capsys.readouterr().err
