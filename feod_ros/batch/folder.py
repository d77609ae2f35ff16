"""A folder of results, held by one batch at a time."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from feod_ros.batch.names import output_names
from feod_ros.batch.notes import is_current
from feod_ros.batch.plan import Plan, digest
from feod_ros.batch.records import measured, read_candidates, read_records, record_path, write_record
from feod_ros.batch.worker import Job
from feod_ros.errors import FeodError
from feod_ros.recordings.search import BATCH_FOLDER

PARTIAL = ".feod-partial-"


class Entry(NamedTuple):
    recording: Path
    """As it was given."""
    job: Job
    size: int
    summary: dict[str, Any] | None
    """If the job has been done already."""


@contextmanager
def claimed(out_dir: Path) -> Iterator[Path]:
    """Yields a scratch folder on the same disk. What a killed run left behind is removed."""
    own = out_dir / BATCH_FOLDER
    if out_dir.is_file():
        raise FeodError(f"{out_dir} is a file, and not a folder")
    own.mkdir(parents=True, exist_ok=True)
    with (own / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FeodError(f"another batch is writing to {out_dir}") from None
        try:
            _sweep(own)
            yield Path(tempfile.mkdtemp(prefix=PARTIAL, dir=own))
        finally:
            _sweep(own)


def _sweep(folder: Path) -> None:
    for leftover in folder.glob(f"{PARTIAL}*"):
        shutil.rmtree(leftover, ignore_errors=True)


def survey(recordings: Sequence[Path], out_dir: Path, suffixes: Sequence[str], plan: Plan) -> list[Entry]:
    """What is left to do. No recording is opened."""
    records, sizes, signatures = read_records(out_dir), {}, {}
    for recording in recordings:
        sizes[recording], signatures[recording] = measured(recording)
    names, entries = output_names(signatures, records), []
    for recording in recordings:
        name, key = names[recording], digest(plan.key, signatures[recording])
        if name in records and records[name].recording != (moved_to := str(recording.resolve())):
            path = record_path(out_dir, name)
            write_record(path, records[name]._replace(recording=moved_to), read_candidates(path))
        outputs = [out_dir / f"{name}{suffix}" for suffix in suffixes]
        missing = [output for output in outputs if not is_current(output, key)]
        is_done = not missing and name in records and records[name].key == key
        job = Job(recording.absolute(), signatures[recording], key, name, missing, out_dir)
        entries.append(Entry(recording, job, sizes[recording], records[name].summary if is_done else None))
    return entries
