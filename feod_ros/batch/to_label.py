"""One COCO file of the frames that are chosen from a whole batch."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path

from feod_ros.batch.choice import chosen
from feod_ros.batch.doubts import Candidate
from feod_ros.batch.names import CHOSEN
from feod_ros.batch.notes import check_replaceable, is_current, put_in_place
from feod_ros.batch.plan import Plan, digest
from feod_ros.batch.records import read_candidates, record_path
from feod_ros.batch.worker import Job, save_chosen
from feod_ros.errors import FeodError, one_line
from feod_ros.outputs.coco import new_data_set
from feod_ros.outputs.writers import COCO

log = logging.getLogger(__name__)


def write_chosen(
    submit: Callable[..., Future], plan: Plan, done: Sequence[Job], count: int, out_dir: Path, scratch: Path
) -> None:
    output, key = out_dir / f"{CHOSEN}{COCO}", digest(count, [job.key for job in done])
    if is_current(output, key):
        log.info("%s was chosen before, and is left as it is", output)
        return
    check_replaceable(output)
    jobs: list[Job] = []
    picks = chosen(_distinct(done, out_dir, jobs), count)
    with new_data_set(scratch / output.name) as data_set:
        saving = {
            jobs[number].recording: submit(save_chosen, plan, jobs[number].recording, frames, data_set.folder)
            for number, frames in picks.items()
        }
        for recording, future in saving.items():
            if error := future.exception():
                raise FeodError(f"cannot read the chosen frames of {recording}: {one_line(error)}")
            data_set.add(future.result(), plan.class_names)
    put_in_place(scratch / output.name, output, key)
    log.info("chose %d frames from %d recordings: see %s", len(data_set.pictures), len(picks), output)


def _distinct(done: Sequence[Job], out_dir: Path, taken: list[Job]) -> Iterator[list[Candidate]]:
    """Each recording's candidates, leaving out a copy of an earlier one. Those that are given join `taken`."""
    seen = set()
    for job in done:
        candidates = read_candidates(record_path(out_dir, job.name))
        content = digest([(each.t_us, each.found.boxes.tobytes(), each.doubts.tobytes()) for each in candidates])
        if content not in seen:
            seen.add(content)
            taken.append(job)
            yield candidates
