import csv
import json
import subprocess
import sys
import time

import pytest
import torch
from dataset_replicas import write_dsec, write_pku
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import Timer

from feod_ros.cli import main
from feod_ros.errors import FeodError
from feod_ros.models.checkpoint import load_checkpoint, new_network
from feod_ros.training import resume
from feod_ros.training.data.loader import open_data
from feod_ros.training.loop import STATE, WEIGHTS
from feod_ros.training.module import TrainingModule, rate_factor
from feod_ros.training.recipe import RECIPES, load_recipe


@pytest.fixture(scope="module")
def pku(tmp_path_factory):
    root = tmp_path_factory.mktemp("pku")
    write_pku(root)
    return root


def words(recipe, data, out, *changes):
    return ["train", str(recipe), str(data), "--out", str(out), *(f"--set={change}" for change in changes)]


def state_of(out):
    return resume.SafeCheckpointIO().load_checkpoint(out / STATE)


def logged_steps(out, version):
    with (out / f"log/version_{version}/metrics.csv").open() as file:
        return [int(row["step"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("dataset", ["dsec", "pku"])
def test_the_papers_recipes_train_on_the_published_layouts(dataset, narrow_recipe, tmp_path):
    {"dsec": write_dsec, "pku": write_pku}[dataset](tmp_path / "data")
    narrow = [f"network.{key}={json.dumps(value)}" for key, value in load_recipe(str(narrow_recipe)).network.items()]
    small = ["size=[96,64]", "batch=2", "pool=4", "workers=0", "epochs=1"]
    assert main(words(f"hyper_feod_{dataset}", tmp_path / "data", tmp_path / "run", *narrow, *small)) == 0
    network = load_checkpoint(tmp_path / "run" / WEIGHTS)
    assert len(network.config.class_names) == {"dsec": 8, "pku": 3}[dataset] and network.activations
    assert state_of(tmp_path / "run")["global_step"] == 2


@pytest.mark.parametrize("muon", [False, True])
def test_a_run_resumes_with_its_step_and_its_optimiser(muon, narrow_recipe, pku, tmp_path):
    main(words(narrow_recipe, pku, tmp_path, f"muon={muon}"))
    main(words(narrow_recipe, pku, tmp_path, f"muon={muon}", "steps=5"))
    assert logged_steps(tmp_path, 1) == [3, 4]
    assert state_of(tmp_path)["optimizer_states"][0]["state"][0]["step"] == 5


def test_a_failed_save_leaves_the_last_checkpoint_whole(narrow_recipe, pku, tmp_path, monkeypatch):
    main(words(narrow_recipe, pku, tmp_path))

    def fill_the_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(resume, "save_file", fill_the_disk)
    assert main(words(narrow_recipe, pku, tmp_path, "steps=4")) == 1
    assert state_of(tmp_path)["global_step"] == 3


def test_divergence_and_another_network_do_not_replace_a_run(narrow_recipe, pku, tmp_path, capsys):
    main(words(narrow_recipe, pku, tmp_path))
    weights = (tmp_path / WEIGHTS).read_bytes()
    assert main(words(narrow_recipe, pku, tmp_path, "steps=6", "learning_rate=1.0e+30")) == 1
    assert "diverged" in capsys.readouterr().err
    assert main(words(narrow_recipe, pku, tmp_path, "steps=6", "network.head_width=16")) == 1
    assert "another network" in capsys.readouterr().err
    assert (tmp_path / WEIGHTS).read_bytes() == weights


def test_start_from_keeps_every_tensor_that_fits(narrow_recipe, pku, tmp_path):
    main(words(narrow_recipe, pku, tmp_path / "a", "learning_rate=0.01"))
    changes = f"start_from={tmp_path / 'a' / WEIGHTS}", "network.class_names=[car]", "learning_rate=1.0e-12", "seed=1"
    main(words(narrow_recipe, pku, tmp_path / "b", *changes))
    first, second = (load_checkpoint(tmp_path / name / WEIGHTS) for name in "ab")
    assert second.config.class_names == ("car",)
    torch.testing.assert_close(first.merge.conv.weight, second.merge.conv.weight)


def test_two_processes_share_an_epoch(narrow_recipe, pku, tmp_path):
    command = words(narrow_recipe, pku, tmp_path, "steps=null", "epochs=4", "minutes=5", "workers=1")
    subprocess.run([sys.executable, "-m", "feod_ros", *command, "--devices", "2"], check=True, timeout=280)
    assert state_of(tmp_path)["global_step"] == 4 * 4 / (2 * 2)


@pytest.mark.slow
def test_a_killed_run_resumes(narrow_recipe, pku, tmp_path):
    command = words(narrow_recipe, pku, tmp_path, "steps=100000", "save_every=1")
    with subprocess.Popen([sys.executable, "-m", "feod_ros", *command]) as process:
        while process.poll() is None and not (tmp_path / WEIGHTS).exists():
            time.sleep(0.1)
        process.kill()
    reached = state_of(tmp_path)["global_step"]
    assert main(words(narrow_recipe, pku, tmp_path, f"steps={reached + 2}")) == 0
    assert state_of(tmp_path)["global_step"] == reached + 2


def test_cmtformer_carries_its_history_along_a_recording(pku):
    shallow = [f"network.{part}_layers=1" for part in ("encoder", "temporal", "decoder")]
    recipe = load_recipe("cmtformer_pku", [*shallow, "size=[96,64]", "heights=[64]", "batch=1", "workers=0"])
    network, filled = new_network(recipe.model, recipe.network_config()), []
    network.register_forward_pre_hook(lambda _, inputs: filled.append(int(inputs[3][0].flatten(1).any(1).sum())))
    for stream in (network.frame_stream, network.event_stream):
        stream.requires_grad_(False)
    module = TrainingModule(network, recipe, open_data(recipe, network.config, [pku], pku)[0], Timer(), None)
    Trainer(accelerator="cpu", max_steps=6, logger=False, enable_checkpointing=False).fit(module)
    assert filled == [0, 1, 2, 3, 0, 1]


def test_the_papers_rate_drops_tenfold_after_epoch_20():
    recipe = load_recipe("cmtformer_dsec")
    assert [rate_factor(recipe, epoch / recipe.epochs) for epoch in (0, 19.9, 20)] == [1, 1, 0.1]


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_recipes_load_however_an_editor_saved_them(path, tmp_path):
    (tmp_path / "copy.yaml").write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-16"))
    assert load_recipe(str(tmp_path / "copy.yaml")) == load_recipe(path.stem)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("bacth=2", "bacth"),
        ("batch=0", "batch"),
        ("batch", "KEY=VALUE"),
        ("batch.size=2", "no keys"),
        ("steps=null", "needs a length"),
        ("model=yolo", "unknown model"),
        ("network.depth=3", "no setting depth"),
        ("network.widths=wide", "widths"),
        ("size=[100,64]", "multiple of 32"),
        ("augmentation={dark: 0.6, blur: 0.6}", "more than 1"),
        ("reuse=2", "needs a pool"),
        ("split=[", "not valid YAML"),
        ("deformable_detr=folder", "not for the paper preset of hyper_feod"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(narrow_recipe, change, message):
    with pytest.raises(FeodError, match=message):
        load_recipe(str(narrow_recipe), [change])


def test_a_timed_run_stops_and_counts_its_earlier_minutes(narrow_recipe, pku, tmp_path):
    command = words(narrow_recipe, pku, tmp_path, "steps=null", "minutes=0.005")
    assert main(command) == 0
    reached = state_of(tmp_path)["global_step"]
    assert main(command) == 0
    assert state_of(tmp_path)["global_step"] <= reached + 1


def test_other_data_is_not_mistaken_for_a_finished_run(narrow_recipe, pku, tmp_path, capsys):
    main(words(narrow_recipe, pku, tmp_path / "run"))
    write_pku(tmp_path / "other", name="002_train_normal")
    assert main(words(narrow_recipe, tmp_path / "other", tmp_path / "run")) == 1
    assert "or data" in capsys.readouterr().err


def test_weights_with_no_run_beside_them_are_not_overwritten(narrow_recipe, pku, tmp_path):
    (tmp_path / WEIGHTS).write_text("precious")
    assert main(words(narrow_recipe, pku, tmp_path)) == 1
    assert (tmp_path / WEIGHTS).read_text() == "precious"


@pytest.mark.parametrize("data", ["recordings", "footage"])
def test_holding_out_an_unknown_name_is_refused(data, narrow_recipe, pku, tmp_path, capsys):
    assert main(words(narrow_recipe, pku, tmp_path, "hold_out=[misspelt]", f"data={data}")) == 1
    assert "misspelt" in capsys.readouterr().err
