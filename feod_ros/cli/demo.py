"""`feod demo`: start the real node, play a recording into it over DDS, and record its debug image."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from feod_ros.cli.options import NETWORK, add_settings, add_speed, given_settings, settings_from
from feod_ros.cli.recording import with_progress
from feod_ros.files import refuse_overwriting
from feod_ros.pipeline.network import load_model
from feod_ros.pipeline.offline import replay
from feod_ros.recordings import open_recording
from feod_ros.sample import sample_recording

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, nargs="?", help="any recording (default: a simulated street scene)")
    parser.add_argument("--out", type=Path, default=Path("demo.mp4"), help="an MP4 video (default: demo.mp4)")
    add_speed(parser)
    parser.add_argument("--prepare", action="store_true", help="only download what the demo needs")
    add_settings(parser, (*NETWORK, "rig", "rate", "threshold"))


def run(arguments: argparse.Namespace) -> None:
    from feod_ros.ros.tools.demo import run_demo

    settings = settings_from(arguments)
    recording = open_recording(arguments.recording or sample_recording())
    refuse_overwriting(recording.path, arguments.out)
    if arguments.prepare:
        load_model(settings)
        return
    log.info("getting the network ready, which a first start compiles")
    # On a first start this waits for the compilers, so that the video does not show the node without them.
    next(replay(recording, replace(settings, clock="sensor")), None)
    measured = run_demo(recording, arguments.out, arguments.speed, given_settings(arguments), with_progress)
    print(f"video:   {arguments.out}")
    print(f"rate:    {measured.ticks_per_second:.0f} Hz")
    if len(measured.latencies_ms):
        p50, p99 = np.percentile(measured.latencies_ms, (50, 99))
        print(f"latency: p50 {p50:.1f} ms, p99 {p99:.1f} ms, from an event packet to the detections that include it")
