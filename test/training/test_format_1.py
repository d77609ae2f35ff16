import json
import shutil
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from dataset_replicas import write_pku
from fixed_pass import best_rows

from feod_ros.backends import int8
from feod_ros.backends.defaults import sized_for_machine
from feod_ros.backends.lazy_network import LazyNetwork
from feod_ros.cli import main
from feod_ros.models.checkpoint import load_checkpoint
from feod_ros.models.hyper_feod.config import PRESETS
from feod_ros.size import Size
from feod_ros.training.recipe import Recipe
from feod_ros.training.resume import SafeCheckpointIO

RELEASED = Path(__file__).parent / "format_1"
INT8_LAYERS = {"hyper_feod": 49, "cmtformer": 204}
"""How many that release rounded."""


@pytest.mark.parametrize("model", ["hyper_feod", "cmtformer"])
def test_released_weights_give_the_results_that_they_gave_then(model, tmp_path):
    stored = subprocess.run(
        ["git", "show", f"e3e8a5f:feod_ros/weights/{model}.safetensors"], capture_output=True, cwd=RELEASED
    )
    if stored.returncode:
        pytest.skip("this copy lacks the repository's history")
    (tmp_path / "old").write_bytes(stored.stdout)
    network = load_checkpoint(tmp_path / "old")
    expected = torch.tensor(json.loads((RELEASED / "expected.json").read_text())[model])
    torch.testing.assert_close(best_rows(network), expected, atol=1e-3, rtol=0)
    assert network.config.suppression_groups() == list(range(6))
    rounded = Counter(type(layer).__name__ for layer in int8.quantised(network, int8.CPU).modules())
    assert rounded["Int8Conv"] + rounded["Int8Linear"] == INT8_LAYERS[model]
    assert not rounded["PixelStem"] and not rounded["EqualisedConv"]
    on_a_gpu = sized_for_machine(LazyNetwork.of(network), Size(1280, 720), float("inf"))
    assert on_a_gpu.config.input_size(Size(1280, 720)) == (640, 352)


def test_a_released_run_resumes_from_its_weights_and_optimiser(tmp_path, monkeypatch):
    for name, preset in PRESETS.items():
        monkeypatch.setitem(PRESETS, name, replace(preset, candidates=preset.candidates + 1))
    run = shutil.copytree(RELEASED, tmp_path / "run")
    before = load_checkpoint(run / "weights.safetensors")
    write_pku(tmp_path / "pku")
    changes = ["--set=steps=3", "--set=learning_rate=1.0e-9", "--set=seed=5"]
    assert main(["train", str(run / "recipe.yaml"), str(tmp_path / "pku"), "--out", str(run), *changes]) == 0
    state = SafeCheckpointIO().load_checkpoint(run / "resume.safetensors")
    assert state["optimizer_states"][0]["state"][0]["step"] == 3
    torch.testing.assert_close(load_checkpoint(run / "weights.safetensors").merge.conv.weight, before.merge.conv.weight)
    assert load_checkpoint(run / "weights.safetensors").config == before.config


def test_a_recipe_that_starts_from_released_weights_keeps_their_settings():
    recipe = Recipe(model="hyper_feod", start_from=RELEASED / "weights.safetensors", network={"candidates": 7})
    assert recipe.network_config() == replace(load_checkpoint(recipe.start_from).config, candidates=7)
