"""The work that is handed out. It is the same on this machine and on a cluster."""

import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from feod_ros.batch.choice import saved_pictures
from feod_ros.batch.doubts import Candidate, Doubts
from feod_ros.batch.notes import check_replaceable, put_in_place
from feod_ros.batch.plan import Plan
from feod_ros.batch.records import Record, record_path, write_record
from feod_ros.batch.summary import Tally
from feod_ros.errors import FeodError, one_line
from feod_ros.files import refuse_overwriting
from feod_ros.logs import logging_to
from feod_ros.outputs.coco import Picture
from feod_ros.outputs.writers import Source, open_writer


class Job(NamedTuple):
    """Its paths are absolute."""

    recording: Path
    signature: str
    key: str
    name: str
    outputs: list[Path]
    """Those that are missing or out of date."""
    out_dir: Path


class Outcome(NamedTuple):
    summary: dict[str, Any]
    error: str = ""
    remarks: tuple[tuple[int, str], ...] = ()


def detect_one(plan: Plan, job: Job, scratch: Path) -> Outcome:
    tally = Tally()
    try:
        with logging_to(tally):
            return Outcome(_detect(plan, job, scratch, tally), "", tuple(dict.fromkeys(tally.remarks)))
    except Exception as error:  # Whatever one recording trips, the others go on.
        return Outcome({}, one_line(error))


def _detect(plan: Plan, job: Job, scratch: Path, tally: Tally) -> dict[str, Any]:
    if not scratch.is_dir():
        raise FeodError(f"a worker cannot see {job.out_dir}: every machine needs it, and the recordings, at one path")
    for output in job.outputs:
        refuse_overwriting(job.recording, output)
        check_replaceable(output)
    run, settings = plan.run, plan.run.settings
    recording, doubts = run.open(job.recording), Doubts(settings.threshold)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        staged = [Path(folder) / output.name for output in job.outputs]
        with ExitStack() as files:
            writers = [files.enter_context(open_writer(path, Source(recording, settings))) for path in staged]
            run.feed([*writers, tally.add, doubts.add], recording, tally.counted(recording), plan.open_detector())
        for path, output in zip(staged, job.outputs, strict=True):
            put_in_place(path, output, job.key)
    summary = tally.row(recording, plan.class_names, settings.tracking)
    record = Record(str(job.recording.resolve()), job.signature, job.key, summary)
    write_record(record_path(job.out_dir, job.name), record, doubts.finish())
    return summary


def save_chosen(plan: Plan, recording: Path, picks: list[Candidate], folder: Path) -> list[Picture]:
    with logging_to(logging.NullHandler()):
        return saved_pictures(plan.run.open(recording), picks, folder)
