"""Our node and a frame detector's, each live over DDS on the same videos: how old are the boxes, and how right?

The peer's timing is that of a real node that runs YOLO11n. Its weights are random, so it is scored on our own
network's boxes for the frames that it answered, passed through ByteTrack. The two sides then differ only in what they
do about delay. Neither is charged for exposure or readout: a camera's message is sent at the instant that it describes.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feod_ros.benchmarks import live, yolo, yolo_node
from feod_ros.benchmarks.commands import MODELS
from feod_ros.benchmarks.measure import NO_PEERS, Options, Row, Timing, time_row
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

PEER, STAND_IN = "YOLO11n, OpenVINO INT8", "the same boxes at YOLO11n's times, with ByteTrack if that helps"
SKIP_US = 700_000
"""Unscored at each video's start, where both sides have nothing to go on yet."""
FAST_PACKET_US = 1_000

Answers = list[tuple[int, bytes]]


class Clip(LabelledVideo):
    """A video's first seconds, simulated once."""

    def __init__(self, path: Path, seconds: float) -> None:
        super().__init__(path, Simulation(duration_s=seconds, origin_us=START_US))
        if not self.class_names:
            raise FeodError(f"{path} has no labels beside it")
        self._inputs = list(super().__iter__())

    def __iter__(self) -> Iterator[Input]:
        return iter(self._inputs)

    def sent(self, packet_us: int | None) -> list[Input]:
        """As the drivers would send it. Without `packet_us`, the frames alone."""
        frames = [item for item in self if isinstance(item, Frame)]
        events = Events.concatenate([item.events for item in self if isinstance(item, EventChunk)])
        ends_us = range(START_US, frames[-1].t_us + packet_us, packet_us) if packet_us else range(0)
        chunks = (EventChunk(events.between(end - ends_us.step, end), self.size, end) for end in ends_us)
        return list(interleave(chunks, frames))


def rows(options: Options) -> Iterator[Row]:
    if not (live.has_ros() and options.videos and options.peer_python):
        note = f"needs ROS 2, --videos and the peer: {NO_PEERS}"
        yield Row("whole answer", None, None, PEER, "", None, None, note=note)
        return
    bytetrack.check_installed()
    yolo.exported(options.peer_python, "openvino", yolo_node.INPUT)
    clips = [Clip(path, max(1.5 * options.seconds, 2 * SKIP_US / 1e6)) for path in options.videos]
    peer = _run((sys.executable, "-m", yolo_node.__name__, str(options.peer_python)), clips, None)
    for title, model in MODELS.items():
        yield from _accuracy_rows(f"whole answer, {title}, simulated events", model, clips, peer)
    end_us = clips[0].labels()[-1].t_us
    peer_ms = ages_ms(peer[0], end_us)
    for name, packet_us, parameters in (
        ("4 ms packets, default settings", PACKET_US, ()),
        ("1 ms packets, rate:=500", FAST_PACKET_US, ("rate:=500",)),
    ):
        our_ms = ages_ms(_run(live.NODE_COMMAND, clips[:1], packet_us, *parameters)[0], end_us)
        ours, theirs = (Timing(float(side.mean()), float(np.percentile(side, 99))) for side in (our_ms, peer_ms))
        yield time_row(f"whole answer: mean age of the boxes, {name}", ours, theirs, PEER, 10)


def _accuracy_rows(name: str, model: str, clips: Sequence[Clip], peer: Sequence[Answers]) -> Iterator[Row]:
    settings = Settings(model=model)
    opened = load_model(settings)
    for clip in {clip.size: clip for clip in clips}.values():
        live.fill_caches(clip.sent(PACKET_US)[:20], model)
    no_delay = [run_streaming(clip, *opened, settings, [NO_DELAY])[NO_DELAY] for clip in clips]
    answers = _run(live.NODE_COMMAND, clips, PACKET_US, f"model:={model}", f"threshold:={MIN_SCORE}")
    best, ours = _map(no_delay), _map(list(map(_as_published, no_delay, answers)))
    # ByteTrack holds new objects back, which is no fault of the delay, so the peer may also do without it.
    theirs = max(_map(list(map(partial(_at_peers_times, tracked=each), no_delay, peer))) for each in (False, True))
    yield Row(f"{name}: mAP with no delay", best, None, "", "%", None, None)
    yield Row(f"{name}: streaming mAP", ours, theirs, STAND_IN, "%", None, None)
    ratio = (best - theirs) / (best - ours) if best > ours else None
    yield Row(f"{name}: mAP lost to delay", best - ours, best - theirs, STAND_IN, "points", ratio, 2)


def ages_ms(answers: Answers, end_us: int) -> NDArray[np.float64]:
    """How long ago the instant was that the newest boxes describe, for a reader who looks every 0.1 ms."""
    came_us, stamps_us = np.array([(at_us, stamp_us_of(raw)) for at_us, raw in answers]).T
    instants_us = np.arange(max(came_us[0], START_US + SKIP_US), end_us, 100)
    return (instants_us - stamps_us[came_us.searchsorted(instants_us, "right") - 1]) / 1e3


def standing(no_delay: RecordingResult, came_us: Sequence[int], found: Sequence[Detections]) -> RecordingResult:
    """At each labelled instant, the newest boxes that had come by then."""
    newest = np.searchsorted(came_us, [each.labels.t_us for each in no_delay.instants], "right") - 1
    pairs = zip(no_delay.instants, newest, strict=True)
    instants = [Instant(each.labels, found[row] if row >= 0 else Detections.empty()) for each, row in pairs]
    return replace(no_delay, instants=instants)


def _run(command: Sequence[str], clips: Sequence[Clip], packet_us: int | None, *parameters: str) -> list[Answers]:
    from feod_ros.ros.tools.benchmarking import detecting

    with detecting(command, clips[0].sent(packet_us), *parameters) as (probe, _):
        runs = [probe.answers(list(probe.player.serialized(clip.sent(packet_us)))) for clip in clips]
    if not all(runs):
        raise FeodError("a node published nothing for one of the videos")
    return runs


def _as_published(no_delay: RecordingResult, answers: Answers) -> RecordingResult:
    found = []
    for at_us, raw in answers:
        given = detections_from_message(parse_detections(raw), at_us)
        labels = np.array([no_delay.model_names.index(name) for name in given.names], np.int64)
        found.append(Detections(np.float32(given.boxes), np.float32(given.scores), labels))  # type: ignore[arg-type]
    return standing(no_delay, [at_us for at_us, _ in answers], found)


def _at_peers_times(no_delay: RecordingResult, answers: Answers, tracked: bool) -> RecordingResult:
    by_stamp = {each.labels.t_us: each.found for each in no_delay.instants}
    said = [(t_us := stamp_us_of(raw), by_stamp[t_us], np.empty(0)) for _, raw in answers]
    found = [boxes for _, boxes, _ in (bytetrack.bytetrack(said, MIN_SCORE) if tracked else said)]
    return standing(no_delay, [at_us for at_us, _ in answers], found)


def _map(results: Sequence[RecordingResult]) -> float:
    return score(results, replace(PROTOCOLS["coco"], skip_us=SKIP_US)).overall.map or 0.0
