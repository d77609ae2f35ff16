"""The streaming half of `feod eval`: the whole pipeline, with slow frames and late results."""

import argparse
import logging
import math
from dataclasses import replace
from itertools import product
from pathlib import Path

from tqdm import tqdm

from feod_ros.cli.options import settings_from
from feod_ros.errors import FeodError
from feod_ros.evaluation import bytetrack, report
from feod_ros.evaluation.protocols import PROTOCOLS
from feod_ros.evaluation.staged import STAGES
from feod_ros.evaluation.streaming import BYTETRACK, NO_DELAY, Run, run_streaming
from feod_ros.files import atomic_output
from feod_ros.pipeline.network import load_model
from feod_ros.recordings.datasets import LabelledRecording, LabelledVideo
from feod_ros.tracking import MOTIONS

MAX_RUNS = 48
"""Streaming runs go side by side, each with its own buffers."""
MAX_DELAY_MS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("streaming, which any of these but --skip-ms turns on").add_argument
    add("--frame-rate", type=float, nargs="+", metavar="HZ", help="frames given (default: all)")
    add("--delay-ms", type=float, nargs="+", metavar="MS", help="how late results come (default: 0)")
    add("--network-rate", dest="network_rates", type=float, nargs="+", metavar="HZ", help="passes; 0 is once per frame")
    add("--motions", nargs="+", choices=(*MOTIONS, BYTETRACK), help="the trackers to compare (default: our three)")
    add("--stage", choices=STAGES, help="score the videos with entrances, fast pans or a passing fence put in")
    add("--plot", type=Path, metavar="FILE", help="draw AP50 against delay, as .png or .svg")
    add("--skip-ms", type=float, metavar="MS", help="unscored at each start (default: longest delay)")
    add("--at-frames", action="store_true", help="score only the instants at which a frame's result comes in")
    add("--by-sequence", action="store_true", help="give each sequence's AP50 too")
    add("--no-reference", action="store_true", help="leave out the 'no delay' row, which takes the longest")


def is_wanted(arguments: argparse.Namespace) -> bool:
    options = (
        "frame_rate",
        "delay_ms",
        "network_rates",
        "motions",
        "stage",
        "plot",
        "at_frames",
        "by_sequence",
        "no_reference",
    )
    return any(getattr(arguments, name) for name in options)


def rows(arguments: argparse.Namespace, recordings: list[LabelledRecording]) -> list[report.Row]:
    if not arguments.plot:
        return _scored(arguments, recordings)
    from feod_ros.evaluation.plot import plot_delays

    if arguments.plot.suffix not in (".png", ".svg"):
        raise FeodError(f"--plot writes .png or .svg, not {arguments.plot.name}")
    with atomic_output(arguments.plot) as partial:
        scored = _scored(arguments, recordings)
        plot_delays(scored, partial)
    return scored


def _scored(arguments: argparse.Namespace, recordings: list[LabelledRecording]) -> list[report.Row]:
    rates, delays_ms = arguments.frame_rate or [None], arguments.delay_ms or [0]
    skip_ms = max(delays_ms) if arguments.skip_ms is None else arguments.skip_ms
    if arguments.condition or arguments.stride != 1:
        raise FeodError("--condition and --stride are for the network alone, not for streaming")
    if not all(rate is None or 0.1 <= rate < math.inf for rate in rates):
        raise FeodError("--frame-rate must be at least 0.1")
    if not all(0 <= span <= MAX_DELAY_MS for span in (*delays_ms, skip_ms)):
        raise FeodError(f"--delay-ms and --skip-ms must be from 0 to {MAX_DELAY_MS}")
    settings = settings_from(arguments)
    network_rates = [replace(settings, network_rate=rate).network_rate for rate in arguments.network_rates or ()]
    runs = {} if arguments.no_reference else {NO_DELAY._replace(at_frames=arguments.at_frames): "no delay"}
    for rate, delay_ms, passes, motion in product(
        rates, delays_ms, network_rates or [settings.network_rate], arguments.motions or MOTIONS
    ):
        if motion == BYTETRACK:
            bytetrack.check_installed()
            passes = 0  # It takes a result as a frame.
        name = f"{motion}, {f'{rate:g} Hz' if rate else 'every frame'}, {delay_ms:g} ms"
        name += f", network rate {passes:g}" if len(network_rates) > 1 else ""
        runs[Run(motion, rate, round(delay_ms * 1000), passes, at_frames=arguments.at_frames)] = name
    if len(runs) > MAX_RUNS:
        raise FeodError(f"that is {len(runs)} runs; at most {MAX_RUNS} go in one command")
    protocol = PROTOCOLS[arguments.protocol]
    if protocol.frame_age_us:
        raise FeodError(f"--protocol {arguments.protocol} sets the frame's age, so it is for the network alone")
    protocol = replace(protocol, skip_us=max(protocol.skip_us, round(skip_ms * 1000)))
    logging.getLogger("feod_ros.pipeline").setLevel(logging.WARNING)  # Every run would announce every sequence.
    recordings = _staged(recordings, arguments.stage) if arguments.stage else recordings
    open_detector, class_names = load_model(settings)
    published = {run: run._replace(threshold=settings.threshold) if run.motion else run for run in runs}
    both = list(dict.fromkeys([*runs, *published.values()]))
    results = {
        one.name: run_streaming(one, open_detector, class_names, settings, both)
        for one in tqdm(recordings, disable=None)
    }
    return [
        report.streaming_row(
            name,
            run,
            {sequence: each[run] for sequence, each in results.items()},
            [each[published[run]] for each in results.values()],
            protocol,
            arguments.by_sequence,
        )
        for run, name in runs.items()
    ]


def _staged(recordings: list[LabelledRecording], stage: str) -> list[LabelledRecording]:
    videos = [one for one in recordings if isinstance(one, LabelledVideo)]
    if len(videos) < len(recordings):
        raise FeodError("--stage needs videos: it changes the pictures that the events are simulated from")
    if not (clips := [clip for video in videos for clip in STAGES[stage](video)]):
        raise FeodError("no labelled object with an id moves far enough sideways to make an entrance")
    return list(clips)
