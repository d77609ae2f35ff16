"""The frames most worth labelling, spread over the recordings and over the time of each."""

import heapq
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from feod_ros.batch.doubts import REASONS, Candidate, Doubts, worth
from feod_ros.errors import FeodError
from feod_ros.inputs import Frame
from feod_ros.logs import logging_to
from feod_ros.outputs.coco import Picture, new_data_set, saved_picture
from feod_ros.outputs.writers import Source, Write
from feod_ros.recordings import Recording
from feod_ros.recordings.picture_names import PictureNames

APART_US = 3_000_000
"""A frame loses worth in proportion as it is nearer than this to one that has been chosen."""
NOTEWORTHY = 0.5


def check_count(count: int) -> None:
    if type(count) is not int or count < 1:
        raise FeodError(f"the number of frames to choose must be a whole number from 1, not {count!r}")


def chosen(recordings: Iterable[list[Candidate]], count: int) -> dict[int, list[Candidate]]:
    """By the recording's place in `recordings`, which are read one at a time."""
    best: list[tuple[float, int, int, Candidate]] = []
    for number, candidates in enumerate(recordings):
        for gain, candidate in _ranked(candidates):
            entry = gain, -number, -candidate.t_us, candidate
            if len(best) < count:
                heapq.heappush(best, entry)
            elif gain > best[0][0]:
                heapq.heapreplace(best, entry)
            else:
                break
    picks: dict[int, list[Candidate]] = {}
    for _, number, _, candidate in sorted(best, key=lambda entry: entry[1:3], reverse=True):
        picks.setdefault(-number, []).append(candidate)
    return picks


def unlike(candidates: list[Candidate], chosen_us: list[int]) -> list[Candidate]:
    """Without the frames that were chosen before, and with their neighbours worth less."""
    if not chosen_us:
        return candidates
    times_us = np.array(chosen_us)
    novelties = (min(np.abs(times_us - each.t_us).min() / APART_US, 1) for each in candidates)
    return [replace(each, novelty=novelty) for each, novelty in zip(candidates, novelties, strict=True) if novelty]


def _ranked(candidates: list[Candidate]) -> Iterator[tuple[float, Candidate]]:
    """With falling gains. A recording's nth frame counts 1/n, so that others get their turn."""
    times_us = np.array([each.t_us for each in candidates], np.int64)
    values = worth(np.array([each.doubts for each in candidates]).reshape(-1, len(REASONS)))
    novelty = np.array([each.novelty for each in candidates])
    for rank in range(1, len(np.unique(times_us)) + 1):
        index = int((gains := values * novelty).argmax())
        yield float(gains[index]) / rank, candidates[index]
        novelty = np.minimum(novelty, np.abs(times_us - times_us[index]) / APART_US)


def saved_pictures(recording: Recording, picks: list[Candidate], folder: Path) -> list[Picture]:
    """Reads the recording again, as far as the last of them, with no network."""
    wanted, pictures = {each.t_us: each for each in picks}, []
    with logging_to(logging.NullHandler()):  # Its faults were told the first time.
        names = PictureNames.of(recording)
        for frame in recording:
            if isinstance(frame, Frame) and (pick := wanted.pop(frame.t_us, None)):
                why = "; ".join(text for text, doubt in zip(REASONS, pick.doubts, strict=True) if doubt >= NOTEWORTHY)
                pictures.append(saved_picture(folder, names, frame, pick.found, why or "for coverage"))
            if not wanted:
                return pictures
    raise FeodError(f"{recording.path} no longer has the frames that were chosen")


@contextmanager
def chosen_writer(path: Path, source: Source, count: int) -> Iterator[Write]:
    """COCO output of one recording, with only the chosen frames."""
    doubts = Doubts(source.settings.threshold)
    with new_data_set(path) as data_set:
        yield doubts.add
        for picks in chosen([doubts.finish()], count).values():
            data_set.add(saved_pictures(source.recording, picks, data_set.folder), doubts.class_names)
