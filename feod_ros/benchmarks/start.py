"""The time to the first boxes: with nothing compiled yet, and with another detector in the network's place."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from feod_ros.benchmarks import live, scenes
from feod_ros.benchmarks.commands import FEOD, MODELS, seconds_for
from feod_ros.benchmarks.measure import Options, Row
from feod_ros.recordings.simulate import save_as_bag

RECORDING_S = 0.5
PLAYED_S = 8
"""Long enough that no break in time falls into a start."""
EXTERNAL_COMMAND = (sys.executable, "-m", "feod_ros.ros.tools.frame_node")
AS_EXTERNAL = ("--ros-args", "-r", "__node:=external", "-r", "~/detections:=detections_in")


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        save_as_bag(scenes.street(RECORDING_S), bag := Path(folder) / "scene.mcap")
        for title, model in MODELS.items():
            with _empty_cache() as variables:
                words = *FEOD, "detect", bag, "--model", model, "--out", "a.jsonl"
                took_s = seconds_for(*words, environment=os.environ | variables)
            yield _row(f"empty cache, `feod detect` with {title}, to the end of {RECORDING_S} s", took_s, None)
    if not live.has_ros():
        yield Row("start: the node", None, None, "", "s", None, None, note="needs ROS 2")
        return
    from feod_ros.ros.tools.benchmarking import detecting

    with _empty_cache() as variables:
        node = "env", *map("=".join, variables.items()), *live.NODE_COMMAND
        with detecting(node, scenes.street(PLAYED_S)) as (_, cold_s):
            pass
    yield _row("empty cache, the node with the default model, to its first boxes", cold_s, "<= 12 s")
    live.fill_caches(scenes.street(0.05))
    for title, parameter, beside, target in (
        ("the default model", "model:=auto", (), "<= 5 s"),
        ("an external detector", "model:=external", (*EXTERNAL_COMMAND, *AS_EXTERNAL), "<= 3 s"),
    ):
        with detecting(live.NODE_COMMAND, scenes.street(PLAYED_S), parameter, beside=beside) as (_, warm_s):
            pass
        yield _row(f"warm cache, the node with {title}, to its first boxes", warm_s, target)


@contextmanager
def _empty_cache() -> Iterator[dict[str, str]]:
    """Environment variables. The weights that were downloaded are kept."""
    with tempfile.TemporaryDirectory() as folder:
        yield {"XDG_CACHE_HOME": folder, "HF_HUB_CACHE": HF_HUB_CACHE}


def _row(name: str, seconds: float, target: str | None) -> Row:
    return Row(f"start: {name}", seconds, None, "", "s", None, target)
