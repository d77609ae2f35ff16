"""COCO files of the frames that are chosen from a whole batch. None is replaced: a labelling tool may have it."""

import itertools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path

from feod_ros.batch.choice import chosen, unlike
from feod_ros.batch.doubts import Candidate
from feod_ros.batch.names import CHOSEN, is_reserved
from feod_ros.batch.notes import put_in_place, read_note
from feod_ros.batch.plan import Plan, digest
from feod_ros.batch.records import read_candidates, record_path
from feod_ros.batch.worker import Job, save_chosen
from feod_ros.errors import FeodError, one_line
from feod_ros.outputs.coco import new_data_set
from feod_ros.outputs.writers import COCO, frames_folder

log = logging.getLogger(__name__)


def write_chosen(
    submit: Callable[..., Future], plan: Plan, done: Sequence[Job], count: int, out_dir: Path, scratch: Path
) -> None:
    key, earlier_us = digest(count, [job.key for job in done]), dict[str, list[int]]()
    for earlier in sorted(path for path in out_dir.glob(f"{CHOSEN}*{COCO}") if is_reserved(path.stem)):
        if (note := read_note(earlier)).get("key") == key:
            log.info("%s holds these frames already", earlier)
            return
        for name, times_us in note.get("chosen", {}).items():
            earlier_us.setdefault(name, []).extend(times_us)
    jobs: list[Job] = []
    picks = chosen(_distinct(done, out_dir, earlier_us, jobs), count)
    if earlier_us and not picks:
        log.info("every frame has been chosen before")
        return
    output = _free_name(out_dir)
    with new_data_set(scratch / output.name) as data_set:
        saving = {
            jobs[number].recording: submit(save_chosen, plan, jobs[number].recording, frames, data_set.folder)
            for number, frames in picks.items()
        }
        for recording, future in saving.items():
            if error := future.exception():
                raise FeodError(f"cannot read the chosen frames of {recording}: {one_line(error)}")
            data_set.add(future.result(), plan.class_names)
    times_us = {jobs[number].name: [each.t_us for each in frames] for number, frames in picks.items()}
    put_in_place(scratch / output.name, output, key, chosen=times_us)
    log.info("chose %d frames from %d recordings: see %s", len(data_set.pictures), len(picks), output)


def _free_name(out_dir: Path) -> Path:
    paths = (out_dir / (f"{CHOSEN}_{number}" if number > 1 else CHOSEN) for number in itertools.count(1))
    outputs = (path.with_suffix(COCO) for path in paths)
    return next(output for output in outputs if not (output.exists() or frames_folder(output).exists()))


def _distinct(
    done: Sequence[Job], out_dir: Path, earlier_us: Mapping[str, list[int]], taken: list[Job]
) -> Iterator[list[Candidate]]:
    """Each recording's candidates, leaving out a copy of an earlier one. Those that are given join `taken`."""
    seen = set()
    for job in done:
        candidates = read_candidates(record_path(out_dir, job.name))
        content = digest([(each.t_us, each.found.boxes.tobytes(), each.doubts.tobytes()) for each in candidates])
        if content not in seen:
            seen.add(content)
            taken.append(job)
            yield unlike(candidates, earlier_us.get(job.name, []))
