"""`feod bench`: our speed beside a peer's, measured in the same run."""

import argparse
import dataclasses
import importlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from feod_ros.benchmarks.measure import Options, Row, unmeasured
from feod_ros.errors import FeodError

AREAS = (
    "intake",
    "recordings",
    "tracker",
    "network",
    "gpu",
    "training",
    "commands",
    "batch",
    "start",
    "live",
    "whole_answer",
)
BY_DEFAULT = tuple(area for area in AREAS if area != "batch")
"""That one takes minutes."""
MAX_SECONDS = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a list of rows")
    parser.add_argument(
        "--only", nargs="+", choices=AREAS, default=BY_DEFAULT, help="the areas (default: all but batch)"
    )
    parser.add_argument("--recording", type=Path, help="real events to use in place of simulated ones")
    parser.add_argument("--videos", type=Path, nargs="+", default=(), help="labelled 30 Hz videos, for whole_answer")
    parser.add_argument("--peer-python", type=Path, help="a Python that has Ultralytics; scripts/bench makes one")
    parser.add_argument("--seconds", type=float, default=Options.seconds, help="to time each side of a row for")


def run(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.seconds <= MAX_SECONDS:
        raise FeodError(f"--seconds must be above 0 and at most {MAX_SECONDS}, not {arguments.seconds:g}")
    if arguments.recording and not arguments.recording.exists():
        raise FeodError(f"{arguments.recording} does not exist")
    options = Options(arguments.recording, arguments.peer_python, arguments.seconds, arguments.videos)
    failures: list[str] = []
    rows = _rows(arguments.only, options, failures)
    if arguments.json:
        print(json.dumps([dataclasses.asdict(row) for row in rows], indent=1))
    else:
        print("| Work | Ours | Peer | Its figure | Ratio | Target |", "|---|---|---|---|---|---|", sep="\n")
        for row in rows:
            with tqdm.external_write_mode():
                print(_table_row(row), flush=True)
    return int(bool(failures))


def _rows(areas: Sequence[str], options: Options, failures: list[str]) -> Iterator[Row]:
    """An area that fails is added to `failures`, and the rest go on. One that lacks an extra has not failed."""
    for area in tqdm(areas, unit="area", disable=None, leave=False):
        try:
            yield from importlib.import_module(f"feod_ros.benchmarks.{area}").rows(options)
        except (ModuleNotFoundError, FeodError) as error:
            yield unmeasured(f"{area}: the remaining rows", error)
            if isinstance(error, FeodError):
                failures.append(area)


def _figure(row: Row, value: float | None, p99: float | None) -> str:
    if value is None:
        return f"not measured ({row.note})" if row.note else "not measured"
    return f"{_rounded(value)} {row.unit}" + (f" (p99 {_rounded(p99)})" if p99 else "")


def _rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _table_row(row: Row) -> str:
    peer = _figure(row, row.peer, row.peer_p99) if row.peer_name else ""
    ratio = "" if row.ratio is None else f"{_rounded(row.ratio)}x"
    target = f"{row.target:g}x" if isinstance(row.target, int | float) else row.target or ""
    return f"| {row.name} | {_figure(row, row.ours, row.ours_p99)} | {row.peer_name} | {peer} | {ratio} | {target} |"
