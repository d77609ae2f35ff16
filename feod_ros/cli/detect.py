"""`feod detect`: the node's pipeline over recordings, into files."""

import argparse
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from feod_ros.cli.options import add_settings, settings_from
from feod_ros.cli.recording import add_recording, with_progress
from feod_ros.errors import FeodError
from feod_ros.files import refuse_overwriting
from feod_ros.outputs.writers import COCO, Source, check_suffix, open_writer
from feod_ros.settings import Settings

if TYPE_CHECKING:
    from feod_ros.batch.run import Run

FOR_BATCHES = ("format", "workers", "cluster")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_recording(parser, "+")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument(
        "--out",
        type=Path,
        action="append",
        help=".jsonl (a line a tick), .mp4, .mcap (for a viewer), or .json (COCO, with the frames beside it); "
        "repeat it for several",
    )
    where.add_argument(
        "--out-dir",
        type=Path,
        metavar="DIR",
        help="for many recordings, or folders of them: an output for each, and summary.csv; what is done is skipped",
    )
    parser.add_argument(
        "--format",
        action="append",
        metavar="jsonl|mp4|mcap|json",
        help="with --out-dir; repeat it (default: jsonl, or with --choose json)",
    )
    parser.add_argument(
        "--choose",
        type=int,
        metavar="N",
        help="COCO output holds only the N frames most worth labelling; with --out-dir they go in to_label.json",
    )
    parser.add_argument("--workers", type=int, help="with --out-dir (default: one for each core)")
    parser.add_argument(
        "--cluster", metavar="ADDRESS", help="with --out-dir: a running Ray cluster's HOST:PORT, or auto"
    )
    parser.add_argument("--delay-ms", type=float, default=0, help="results arrive this late, as on slower hardware")
    parser.add_argument("--detections-topic", metavar="TOPIC", help="for --model external, if the bag has several")
    parser.add_argument("--odom-topic", metavar="TOPIC", help="for 3D output, if the bag has several")
    add_settings(parser, Settings.declarations())


def run(arguments: argparse.Namespace) -> int:
    from feod_ros.batch.run import Run

    topics = arguments.events_topic, arguments.image_topic, arguments.detections_topic, arguments.odom_topic
    chosen_run = Run(settings_from(arguments), arguments.delay_ms, *topics)
    if arguments.out_dir:
        from feod_ros.batch.batch import run_batch

        how = arguments.format, arguments.choose, arguments.workers, arguments.cluster
        return int(any(each.error for each in run_batch(arguments.recording, arguments.out_dir, chosen_run, *how)))
    if len(arguments.recording) > 1:
        raise FeodError("--out takes one recording: use --out-dir for several")
    if given := [name for name in FOR_BATCHES if getattr(arguments, name) is not None]:
        raise FeodError(f"--{given[0]} goes with --out-dir, not with --out")
    _detect_one(arguments.recording[0], arguments.out, chosen_run, arguments.choose)
    return 0


def _detect_one(path: Path, outs: list[Path], run: "Run", choose: int | None) -> None:
    outs, openers = list({out.resolve(): out for out in outs}.values()), {}
    for out in outs:
        check_suffix(out.suffix.lower(), run.settings, "--out must end in")
    if choose is not None:
        from feod_ros.batch.choice import check_count, chosen_writer

        check_count(choose)
        if all(out.suffix.lower() != COCO for out in outs):
            raise FeodError(f"--choose needs an --out that ends in {COCO}")
        openers[COCO] = partial(chosen_writer, count=choose)
    source = Source(run.open(path), run.settings)
    for out in outs:
        refuse_overwriting(path, out)
    with ExitStack() as files:
        writers = [files.enter_context(openers.get(out.suffix.lower(), open_writer)(out, source)) for out in outs]
        run.feed(writers, source.recording, with_progress(source.recording))
