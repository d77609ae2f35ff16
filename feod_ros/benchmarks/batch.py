"""`feod detect --out-dir` beside a shell loop, and its memory at ten times the recordings. The caches are warm."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path

from feod_ros.benchmarks.measure import Options, Row
from feod_ros.errors import FeodError
from feod_ros.inputs import EventChunk, Frame
from feod_ros.recordings import open_recording
from feod_ros.recordings.simulate import ORIGIN_US, save_as_bag
from feod_ros.sample import sample_recording

BAGS, BAG_US = 20, 500_000
POLL_S = 0.05


def rows(options: Options) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        bags = save_clips(Path(folder) / "bags", BAGS)
        yield speed_row(bags, "hyper_feod")
        yield speed_row(bags, "auto")
        yield memory_row(bags)


def save_clips(folder: Path, count: int, length_us: int = BAG_US) -> list[Path]:
    """The demo's scene, cut into bags."""
    folder.mkdir()
    inputs = (item for item in open_recording(sample_recording()) if isinstance(item, EventChunk | Frame))
    for number, clip in islice(groupby(inputs, lambda item: (item.arrival_us - ORIGIN_US) // length_us), count):
        save_as_bag(clip, folder / f"clip_{number:02}.mcap")
    return sorted(folder.iterdir())


def speed_row(bags: list[Path], model: str) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        loop, batch = Path(folder), Path(folder) / "batch"
        _detect(bags[0], "--model", model, "--out", loop / "warm.jsonl")
        _detect(bags[0], "--model", model, "--out-dir", loop / "warm", "--workers", 1)
        ours = _detect(*bags, "--model", model, "--out-dir", batch)[0]
        peer = sum(_detect(bag, "--model", model, "--out", loop / f"{bag.stem}.jsonl")[0] for bag in bags)
        if any(file.read_bytes() != (loop / file.name).read_bytes() for file in batch.glob("*.jsonl")):
            raise FeodError(f"with the model {model}, the batch's results are not the loop's")
    name = f"`feod detect --model {model} --out-dir` ({len(bags)} bags of {BAG_US / 1e6:g} s)"
    return Row(name, ours, peer, "A shell loop", "s", peer / ours, 3)


def memory_row(bags: list[Path]) -> Row:
    with tempfile.TemporaryDirectory(dir=bags[0].parents[1]) as folder:
        copies = [Path(folder) / f"{number}.mcap" for number in range(10 * len(bags))]
        for number, copy in enumerate(copies):
            os.link(bags[number % len(bags)], copy)
        flags = "--model", "hyper_feod", "--network-rate", 0, "--out-dir"
        _detect(bags[0], *flags, Path(folder) / "warm", "--workers", 1)
        few, many = (
            _detect(*each, *flags, Path(folder) / f"out_{len(each)}", watch_memory=True)[1] for each in (bags, copies)
        )
    name = f"Peak memory of all a batch's processes ({len(copies)} bags)"
    return Row(name, many, few, f"The same for {len(bags)}", "MB", few / many, "flat")


def _detect(*words: object, watch_memory: bool = False) -> tuple[float, float]:
    """Its seconds and its peak megabytes."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "feod_ros", "detect", *map(str, words)]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
        while watch_memory and process.poll() is None:
            peak = max(peak, _resident_bytes(process.pid))
            time.sleep(POLL_S)
        if process.wait():
            log.seek(0)
            raise FeodError(f"a timed command failed: {log.read()[-300:]}")
    return time.perf_counter() - start, peak / 1e6


def _resident_bytes(pid: int | str) -> int:
    """Of a process and all below it."""
    with suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        children = " ".join(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children"))
        return own + sum(map(_resident_bytes, children.split()))
    return 0
