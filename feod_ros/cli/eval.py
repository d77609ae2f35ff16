"""`feod eval`: COCO metrics of the network alone, or of the whole pipeline with slow frames and late results."""

import argparse
import json
import logging
from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatch
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
from tqdm import tqdm

from feod_ros.backends.detector import Detector
from feod_ros.cli import eval_streaming
from feod_ros.cli.labels import add_labels, labelled_recordings
from feod_ros.cli.options import NETWORK, add_settings, settings_from
from feod_ros.errors import FeodError
from feod_ros.evaluation import report
from feod_ros.evaluation.conditions import PARTS, Condition
from feod_ros.evaluation.photographs import run_photographs
from feod_ros.evaluation.protocols import PROTOCOLS, SYNONYMS, Protocol
from feod_ros.events.simulator import SensorModel
from feod_ros.pipeline.network import load_model
from feod_ros.recordings.datasets import LabelledRecording, Simulation, open_dataset
from feod_ros.recordings.datasets.photographs import PhotoFolder, photo_folders
from feod_ros.size import Size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    data = "recordings, with --labels; or DSEC-Detection, PKU-DAVIS-SOD, or labelled videos or photographs"
    parser.add_argument("data", type=Path, nargs="+", help=data)
    parser.add_argument("--split", default="", help="train, val or test")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the sequences to score, such as 'jaad_*'")
    parser.add_argument("--protocol", choices=PROTOCOLS, default="coco", help="which classes and boxes count")
    parser.add_argument("--sensor-seed", type=int, metavar="N", help="simulate a random sensor, not the default one")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    add_settings(parser, NETWORK)
    alone = parser.add_argument_group("the network alone")
    alone.add_argument("--condition", nargs="+", metavar="NAME", help=f"{', '.join(PARTS)}; join them with +")
    alone.add_argument("--stride", type=int, default=1, metavar="N", help="score every Nth labelled instant")
    eval_streaming.add_arguments(parser)
    add_settings(parser, ("threshold", "fade_time"))
    add_labels(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.labels and (arguments.split or arguments.sensor_seed is not None):
        raise FeodError("--split and --sensor-seed are for datasets, not for recordings with --labels")
    if not arguments.labels and len(arguments.data) > 1:
        raise FeodError("give one dataset, or recordings and their --labels")
    own, arguments.dataset = labelled_recordings(arguments, arguments.data), arguments.data[0]
    if not own and (folders := photo_folders(arguments.dataset / arguments.split)):
        rows = _photographs(arguments, folders)
    elif eval_streaming.is_wanted(arguments):
        if len({one.name for one in own}) < len(own):
            raise FeodError("for streaming, each recording's labels must be in one file")
        rows = eval_streaming.rows(arguments, _recordings(arguments, own))
    else:
        rows = _alone(arguments, _recordings(arguments, own))
    print(json.dumps([row.as_dict() for row in rows], indent=2) if arguments.json else report.tables(rows))


def _photographs(arguments: argparse.Namespace, folders: list[PhotoFolder]) -> list[report.Row]:
    if eval_streaming.is_wanted(arguments) or arguments.stride != 1 or arguments.protocol != "coco":
        raise FeodError("streaming, --stride and --protocol are for recordings, and these are photographs")
    if not (chosen := [folder for folder in folders if fnmatch(folder.name, arguments.only)]):
        raise FeodError(f"no folder of photographs in {arguments.dataset} matches {arguments.only!r}")
    conditions = {name: Condition.named(name) for name in arguments.condition or ["daylight"]}
    open_detector = lru_cache(1)(load_model(settings_from(arguments))[0])
    results = {name: run_photographs(chosen, open_detector, condition) for name, condition in conditions.items()}
    return [report.alone_row(name, found, Protocol()) for name, found in results.items()]


def _alone(arguments: argparse.Namespace, recordings: list[LabelledRecording]) -> list[report.Row]:
    from feod_ros.evaluation.network_alone import run_alone  # Imports torch.

    if arguments.stride < 1:
        raise FeodError(f"--stride must be at least 1, not {arguments.stride}")
    if not arguments.labels and (arguments.noise_filter or arguments.hot_pixel_filter or arguments.max_event_rate):
        raise FeodError("the event filters are part of the pipeline: give --delay-ms 0 to score with them")
    protocol = PROTOCOLS[arguments.protocol]
    conditions = {name: Condition.named(name) for name in arguments.condition or ["daylight"]}
    open_model = load_model(settings_from(arguments))[0]

    @lru_cache(1)
    def open_detector(view: Size) -> Detector:
        detector = open_model(view)
        if protocol.min_score is not None:
            detector.min_score = protocol.min_score
        return detector

    results: dict[str, list] = defaultdict(list)
    # Conditions take turns, so that a network with a history has its own for each.
    for (name, condition), recording in tqdm(list(product(conditions.items(), recordings)), disable=None):
        aged = replace(condition, frame_age_us=max(condition.frame_age_us, protocol.frame_age_us))
        for result in run_alone(recording, {"": open_detector}, {name: aged}, arguments.stride).values():
            results[name].append(replace(result, all_labels=recording.labels() if protocol.needs_all_labels else []))
    rows = [report.alone_row(name, results[name], protocol) for name in conditions]
    labelled = {SYNONYMS.get(name, name) for one in recordings for name in one.class_names}
    if arguments.labels and (unscored := labelled - rows[0].scores.by_class.keys()):
        names = ", ".join(sorted(unscored))
        logging.getLogger(__name__).info("not scored, as the model lacks the class or these frames do: %s", names)
    return rows


def _recordings(arguments: argparse.Namespace, own: list[LabelledRecording]) -> list[LabelledRecording]:
    seed = arguments.sensor_seed
    sensor = SensorModel() if seed is None else SensorModel.random(np.random.default_rng(abs(seed)))
    everything = own or open_dataset(arguments.dataset, arguments.split, Simulation(sensor))
    chosen = [one for one in everything if one.class_names and fnmatch(one.name, arguments.only)]
    if not chosen:
        raise FeodError(f"no labelled sequence in {arguments.dataset / arguments.split} matches {arguments.only!r}")
    return chosen
