"""Whole commands with warm caches, once each, from the start of their process to its end."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from feod_ros.benchmarks import scenes
from feod_ros.benchmarks.event_stream import HD
from feod_ros.benchmarks.measure import Options, Row, time_row, time_side_by_side
from feod_ros.errors import FeodError
from feod_ros.inputs import Frame, Intrinsics
from feod_ros.recordings.simulate import save_as_bag

SCENE_S = 4
MODELS = {"the default model": "auto", "Hyper-FEOD": "hyper_feod"}
CAMERA = Intrinsics(HD, (1500.0, 0, 640, 0, 1500, 360, 0, 0, 1))
MOUNT = ("--camera-height", 7, "--camera-pitch", 16)
FEOD = ("-m", "feod_ros")
API = "import sys, feod_ros; sum(1 for _ in feod_ros.detect(sys.argv[1], model='hyper_feod'))"


def rows(options: Options) -> Iterator[Row]:
    work = {"ours": partial(seconds_for, *FEOD, "--help"), "peer": partial(seconds_for, "-c", "")}
    timings = time_side_by_side(work, options.seconds / 4)
    yield time_row("`feod --help`", timings["ours"], timings["peer"], "Python, doing nothing", None)
    with tempfile.TemporaryDirectory() as name:
        short, bag, video, mask = (Path(name) / file for file in ("short.mcap", "hd.mcap", "hd.avi", "mask.png"))
        save_as_bag(scenes.hd_street(0.05), short)
        save_as_bag([CAMERA, *scenes.hd_street(SCENE_S)], bag)
        _write_video([item for item in scenes.hd_street(1) if isinstance(item, Frame)], video)
        cv2.imwrite(str(mask), np.tri(*HD[::-1], 600, np.uint8) * 255)
        source = f"{SCENE_S} s of {HD}, 3 M events/s, 30 Hz frames"
        for title, model in MODELS.items():
            detect: tuple = (*FEOD, "detect", "--model", model, "--out", "a.jsonl")
            seconds_for(*detect, short)  # Fills the caches.
            yield _row(f"`feod detect` with {title} (0.05 s, so its start)", seconds_for(*detect, short))
            yield _row(f"`feod detect` with {title} ({source})", seconds_for(*detect, bag), f"< {SCENE_S} s")
        detect = (*FEOD, "detect", bag, "--model", "hyper_feod", "--out")
        for title, words in {
            "The same from Python": ("-c", API, bag),
            "The same with a mask and 3D": (*detect, "a.jsonl", "--mask", mask, *MOUNT),
            **{f"The same to {kind}": (*detect, f"a{kind}") for kind in (".mcap", ".json", ".mp4")},
            f"`feod info` ({source})": (*FEOD, "info", bag),
            f"`feod simulate` (1 s of {HD} at 30 Hz)": (*FEOD, "simulate", video, "--out", "a.mcap"),
        }.items():
            yield _row(title, seconds_for(*words))


def seconds_for(*words: object, environment: Mapping[str, str] | None = None) -> float:
    """Python with these arguments, in a folder of its own, which takes the output away with it."""
    with tempfile.TemporaryDirectory() as folder:
        command, started = [sys.executable, *map(str, words)], time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        took_s = time.perf_counter() - started
    if done.returncode:
        raise FeodError(f"a timed command failed: {done.stderr[-300:]}")
    return took_s


def _row(name: str, seconds: float, target: str | None = None) -> Row:
    return Row(name, seconds, None, "", "s", None, target)


def _write_video(frames: list[Frame], path: Path) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, frames[0].size)
    for frame in frames:
        writer.write(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2BGR))
    writer.release()
