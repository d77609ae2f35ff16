"""Our node and a frame detector's, each live over DDS on the same videos: how old are the boxes, and how right?

The peer's timing is that of a real node that runs YOLO11n. Its weights are random, so it is scored on our own
network's boxes for the frames that it answered, passed through ByteTrack. The two sides then differ only in what they
do about delay. Neither is charged for exposure or readout: a camera's message is sent at the instant that it describes.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feod_ros.benchmarks import live, yolo, yolo_node
from feod_ros.benchmarks.measure import NO_PEERS, Options, Row
from feod_ros.benchmarks.scenes import PACKET_US, START_US
from feod_ros.detections import Detections
from feod_ros.errors import FeodError
from feod_ros.evaluation import bytetrack
from feod_ros.evaluation.coco import score
from feod_ros.evaluation.protocols import PROTOCOLS
from feod_ros.evaluation.results import Instant, RecordingResult
from feod_ros.evaluation.streaming import MIN_SCORE, NO_DELAY, run_streaming
from feod_ros.events.batch import Events
from feod_ros.inputs import EventChunk, Frame, Input
from feod_ros.messages.detections import detections_from_message, parse_detections
from feod_ros.outputs.cdr import stamp_us_of
from feod_ros.pipeline.network import load_model
from feod_ros.recordings.datasets import LabelledVideo
from feod_ros.recordings.packets import interleave
from feod_ros.recordings.video import Simulation
from feod_ros.settings import Settings

PEER = "YOLO11n, OpenVINO INT8, with ByteTrack"
SKIP_US = 700_000
"""Unscored at each video's start, where both sides have nothing to go on yet."""
FAST_PACKET_US = 1_000

Answers = list[tuple[int, bytes]]


class Clip(NamedTuple):
    frames: list[Frame]
    events: Events
    no_delay: RecordingResult
    """The network's own boxes for each frame."""

    def inputs(self, packet_us: int | None) -> list[Input]:
        """Without `packet_us`, the frames alone."""
        ends_us = range(START_US, self.frames[-1].t_us, packet_us) if packet_us else range(0)
        chunks = (EventChunk(self.events.between(end - ends_us.step, end), self.frames[0].size, end) for end in ends_us)
        return list(interleave(chunks, self.frames))


def rows(options: Options) -> Iterator[Row]:
    if not (live.has_ros() and options.videos and options.peer_python):
        note = f"needs ROS 2, --videos and the peer: {NO_PEERS}"
        yield Row("whole answer", None, None, PEER, "", None, None, note=note)
        return
    bytetrack.check_installed()
    yolo.exported(options.peer_python, "openvino", yolo_node.INPUT)
    clips = _clips(options.videos, max(1.5 * options.seconds, 2 * SKIP_US / 1e6))
    live.fill_caches(clips[0].inputs(PACKET_US)[:20])
    peer = _run((sys.executable, "-m", yolo_node.__name__, str(options.peer_python)), clips, None)
    peer_ms = ages_ms(peer)
    for name, packet_us, parameters in (
        ("4 ms packets, default settings", PACKET_US, ()),
        ("1 ms packets, rate:=500", FAST_PACKET_US, ("rate:=500",)),
    ):
        our_ms = ages_ms(_run(live.NODE_COMMAND, clips[:2], packet_us, *parameters))
        ours, theirs, p99s = our_ms.mean(), peer_ms.mean(), (np.percentile(side, 99) for side in (our_ms, peer_ms))
        yield Row(f"whole answer: mean age of the boxes, {name}", ours, theirs, PEER, "ms", theirs / ours, 10, *p99s)

    answers = _run(live.NODE_COMMAND, clips, PACKET_US, f"threshold:={MIN_SCORE}")
    best = _map([clip.no_delay for clip in clips])
    ours, theirs = _map(list(map(_as_published, clips, answers))), _map(list(map(_with_bytetrack, clips, peer)))
    yield Row("whole answer: mAP with no delay", best, best, "the same boxes", "%", None, None)
    yield Row("whole answer: streaming mAP", ours, theirs, PEER, "%", None, None)
    ratio = (best - theirs) / (best - ours) if best > ours else None
    yield Row("whole answer: mAP lost to delay", best - ours, best - theirs, PEER, "points", ratio, 2)


def ages_ms(runs: Sequence[Answers]) -> NDArray[np.float64]:
    """How long ago the instant was that the newest boxes describe, for a reader who looks every 0.1 ms."""
    ages = []
    for answers in runs:
        came_us, stamps_us = np.array([(at_us, stamp_us_of(raw)) for at_us, raw in answers]).T
        instants_us = np.arange(max(came_us[0], START_US + SKIP_US), min(came_us[-1], stamps_us[-1]), 100)
        ages.append(instants_us - stamps_us[came_us.searchsorted(instants_us, "right") - 1])
    return np.concatenate(ages) / 1e3


def standing(no_delay: RecordingResult, came_us: Sequence[int], found: Sequence[Detections]) -> RecordingResult:
    """At each labelled instant, the newest boxes that had come by then."""
    newest = np.searchsorted(came_us, [each.labels.t_us for each in no_delay.instants], "right") - 1
    pairs = zip(no_delay.instants, newest, strict=True)
    instants = [Instant(each.labels, found[row] if row >= 0 else Detections.empty()) for each, row in pairs]
    return replace(no_delay, instants=instants)


def _clips(paths: Sequence[Path], seconds: float) -> list[Clip]:
    clips, (open_detector, class_names) = [], load_model(Settings())
    for path in paths:
        video = LabelledVideo(path, Simulation(duration_s=seconds, origin_us=START_US))
        inputs = list(video)
        events = Events.concatenate([item.events for item in inputs if isinstance(item, EventChunk)])
        if not (results := run_streaming(video, open_detector, class_names, Settings(), [NO_DELAY])):
            raise FeodError(f"{path} has no labels beside it")
        clips.append(Clip([item for item in inputs if isinstance(item, Frame)], events, results[NO_DELAY]))
    return clips


def _run(command: Sequence[str], clips: Sequence[Clip], packet_us: int | None, *parameters: str) -> list[Answers]:
    from feod_ros.ros.tools.benchmarking import detecting

    with detecting(command, clips[0].inputs(packet_us), *parameters) as (probe, _):
        runs = [probe.answers(list(probe.player.serialized(clip.inputs(packet_us)))) for clip in clips]
    if not all(runs):
        raise FeodError("a node published nothing for one of the videos")
    return runs


def _as_published(clip: Clip, answers: Answers) -> RecordingResult:
    found = []
    for at_us, raw in answers:
        given = detections_from_message(parse_detections(raw), at_us)
        labels = np.array([clip.no_delay.model_names.index(name) for name in given.names], np.int64)
        found.append(Detections(np.float32(given.boxes), np.float32(given.scores), labels))  # type: ignore[arg-type]
    return standing(clip.no_delay, [at_us for at_us, _ in answers], found)


def _with_bytetrack(clip: Clip, answers: Answers) -> RecordingResult:
    by_stamp = {each.labels.t_us: each.found for each in clip.no_delay.instants}
    said = [(t_us := stamp_us_of(raw), by_stamp[t_us], np.empty(0)) for _, raw in answers]
    tracked = [found for _, found, _ in bytetrack.bytetrack(said, MIN_SCORE)]
    return standing(clip.no_delay, [at_us for at_us, _ in answers], tracked)


def _map(results: Sequence[RecordingResult]) -> float:
    return score(results, replace(PROTOCOLS["coco"], skip_us=SKIP_US)).overall.map or 0.0
