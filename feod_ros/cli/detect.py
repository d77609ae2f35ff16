"""`feod detect`: the node's pipeline over a recording, into files."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from feod_ros.cli.options import add_settings, settings_from
from feod_ros.cli.recording import add_recording, with_progress
from feod_ros.files import refuse_overwriting
from feod_ros.outputs.writers import Source, check_suffix, open_writer
from feod_ros.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        action="append",
        help=".jsonl (a line a tick), .mp4, .mcap (the node's topics), or .json (COCO, with the frames beside it); "
        "repeat it for several",
    )
    parser.add_argument("--delay-ms", type=float, default=0, help="results arrive this late, as on slower hardware")
    parser.add_argument("--detections-topic", metavar="TOPIC", help="for --model external, if the bag has several")
    parser.add_argument("--odom-topic", metavar="TOPIC", help="for 3D output, if the bag has several")
    add_settings(parser, Settings.declarations())


def run(arguments: argparse.Namespace) -> None:
    from feod_ros.batch.run import Run

    settings, outs = settings_from(arguments), list({out.resolve(): out for out in arguments.out}.values())
    for out in outs:
        check_suffix(out.suffix.lower(), settings, "--out")
    topics = arguments.events_topic, arguments.image_topic, arguments.detections_topic, arguments.odom_topic
    run = Run(settings, arguments.delay_ms, *topics)
    recording = run.open(arguments.recording)
    for out in outs:
        refuse_overwriting(recording.path, out)
    with ExitStack() as files:
        writers = [files.enter_context(open_writer(out, Source(recording, settings))) for out in outs]
        run.feed(writers, recording, with_progress(recording))
