from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from labelled_drive import saved, through_label_studio, write_drive
from square_scene import START_US, frame_at

from feod_ros.backends import int8
from feod_ros.cli import main
from feod_ros.models.checkpoint import load_checkpoint, save_checkpoint
from feod_ros.models.registry import MODELS, network_class, shipped_weights
from feod_ros.size import Size
from feod_ros.training.data.crops import CroppedSamples
from feod_ros.training.data.frames import split
from feod_ros.training.data.samples import Sample, class_numbers
from feod_ros.training.fine_tuning.classes import with_labelled
from feod_ros.training.fine_tuning.retention import Answers, retention_loss
from feod_ros.training.initial_weights import _take_over
from feod_ros.training.recipe import load_recipe, node_model


def small(model, **changes):
    return network_class(model)(replace(network_class(model).presets["shipped"], **changes)).eval()


@pytest.mark.parametrize("model", MODELS)
def test_each_class_keeps_its_answers_when_classes_are_reordered_and_added(model, caplog):
    torch.manual_seed(0)
    earlier = small(model, class_names=("pedestrian", "car", "bus"))
    for parameter in earlier.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    inputs = 255 * torch.rand(1, 64, 96, 3), torch.rand(1, 6, 32, 48), torch.zeros(1)
    with caplog.at_level("INFO"), torch.no_grad():
        network, is_new = _take_over(small(model, class_names=("bus", "cone", "person", "car")), earlier, "old")
        before, after = earlier(*inputs), network(*inputs)
    assert is_new == [False, True, False, False]
    assert "taken over: bus, person, car" in caplog.text and "new classes: cone" in caplog.text
    assert "afresh" not in caplog.text
    torch.testing.assert_close(after.for_loss["dense_logits"][..., [2, 3, 0]], before.for_loss["dense_logits"])
    torch.testing.assert_close(after.scores[..., [2, 3, 0]].logit(), before.scores.logit(), atol=0.1, rtol=0)


def test_every_layer_that_the_recipe_names_is_in_one_of_the_models():
    with torch.device("meta"):
        names = [name for model in MODELS for name, _ in small(model).named_parameters()]
    recipe = load_recipe("fine_tune", model="hyper_feod")
    assert [part for part in (*recipe.frozen, *recipe.slower) if not any(part in name for name in names)] == []


def test_classes_are_renamed_and_matched_in_any_case():
    rename, labelled = {"Van": "Car"}, ["van", "cone", "tram"]
    names = with_labelled(("car", "Cone"), labelled, rename)
    assert names == ("car", "Cone", "tram") and class_numbers(labelled, names, rename) == [0, 1, 2]


def test_the_recipe_starts_from_either_model_by_name_or_from_the_nodes():
    assert load_recipe("fine_tune").model == node_model(None)
    for model in MODELS:
        recipe = load_recipe("fine_tune", model=model)
        assert recipe == load_recipe("fine_tune", [f"start_from={model}"]) and str(recipe.start_from) == model


def test_a_crop_keeps_frame_events_and_boxes_together(batch_of):
    sample = Sample(*(field[0] for field in batch_of([(30, 20, 60, 44, 0, 0)], stride=2)))
    crops = CroppedSamples([sample], Size(64, 32), 2).stream(np.random.default_rng(0), 0, 1)
    for crop in (crop for _, crop in zip(range(30), crops, strict=False) if crop.real.any()):
        for bright in crop.frame[..., 0] > 145, crop.window[0] > 0.5:
            rows, columns = (bright.nonzero().T + 0.5) / torch.tensor(bright.shape)[:, None]
            extent = torch.stack([columns.min(), rows.min(), columns.max(), rows.max()])
            torch.testing.assert_close(extent, crop.boxes[0], atol=0.07, rtol=0)


def test_neighbouring_frames_are_not_split_between_training_and_validation():
    training, held_out = split([[scene] * 4 for scene in range(25)], 0.2)
    assert len(held_out) == 20 and not set(training) & set(held_out)
    assert split([list(range(10))], 0.2)[1] == [8, 9]


def test_retention_holds_old_classes_except_on_an_object_of_a_new_one(batch_of):
    batch = batch_of([(0, 0, 48, 32, 1, 0)], known=(False, True))
    boxes = torch.tensor([[[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1]]])
    wanted = Answers(torch.tensor([[[2.0, -5], [2, -5]]]), boxes)
    logits = torch.tensor([[[0.0, 0], [0, 0]]], requires_grad=True)
    # Queries may come in any order.
    retention_loss({"queries": Answers(logits, boxes.flip(1))}, {"queries": wanted}, batch, batch.known[0]).backward()
    assert logits.grad.sign().tolist() == [[[-1, 0], [1, 0]]]


def test_fine_tuning_learns_a_new_class_from_a_bag_and_the_weights_run_in_int8(tmp_path, capsys):
    coco = through_label_studio(write_drive(tmp_path / "drive.mcap", 1.6, name="crate"))
    shipped = load_checkpoint(shipped_weights("hyper_feod"))
    shipped.config = replace(shipped.config, input_pixels=96 * 64, max_input_pixels=None, nms_iou=0.4)
    save_checkpoint(shipped, tmp_path / "start")
    words = ["train", "fine_tune", tmp_path / "drive.mcap", "--labels", saved(coco, tmp_path / "labels.json")]
    words += ["--weights", tmp_path / "start", "--out", tmp_path / "run", "--set=size=[96,64]", "--set=batch=4"]
    words = [*map(str, words), "--set=steps=30", "--set=save_every=15"]
    assert main(words) == 0
    printed = capsys.readouterr()
    row = next(line.split() for line in printed.out.splitlines() if line.startswith("crate"))
    assert row[1:3] == ["7", "-"] and float(row[3]) > 80
    assert "step 15:" in printed.err and "class crate" in printed.err

    tuned = load_checkpoint(tmp_path / "run/weights.safetensors")
    assert tuned.config == replace(shipped.config, class_names=(*shipped.config.class_names, "crate"))
    for name, (low, high, _) in shipped.activations.items():
        assert (tuned.activations[name][0] <= low).all() and (tuned.activations[name][1] >= high).all()
    with torch.no_grad():
        scores = int8.quantised(tuned, int8.CPU)(torch.zeros(1, 64, 96, 3), torch.zeros(1, 6, 32, 48), torch.zeros(1))
    assert scores.scores.shape[-1] == 7

    assert main([*words, "--out", str(tmp_path / "free"), "--set=retention=1.0e-9"]) == 0
    frame = torch.tensor(cv2.resize(frame_at(START_US).rgb, (96, 64)))[None]
    with torch.no_grad():
        start, held, free = (
            network(frame, torch.zeros(1, 6, 32, 48), torch.zeros(1)).for_loss["dense_logits"][..., :6]
            for network in (shipped, tuned, load_checkpoint(tmp_path / "free/weights.safetensors"))
        )
    assert 2 * (held - start).abs().mean() < (free - start).abs().mean()
    capsys.readouterr()

    # A finished run says the same again, and neither other events nor corrected labels are mistaken for it.
    assert main(words) == 0 and " ".join(row) in " ".join(capsys.readouterr().out.split())
    assert main([*words, "--max-event-rate=0.01"]) == 1
    coco["annotations"][0]["bbox"][2] += 9
    saved(coco, tmp_path / "labels.json")
    assert main(words) == 1 and "or data" in capsys.readouterr().err
