"""Joining one COCO file to the recordings whose frames it labels."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from feod_ros.errors import FeodError
from feod_ros.recordings.base import LabelledRecording, Recording
from feod_ros.recordings.datasets.coco_file import Picture, read_coco
from feod_ros.recordings.datasets.coco_recording import Cameras, CocoRecording
from feod_ros.recordings.datasets.picture_search import Place, by_name, by_search
from feod_ros.recordings.picture_names import PictureNames, tag_and_stamp

log = logging.getLogger(__name__)

EMPTY_PICTURES = ("auto", "keep", "skip")
MOST_EMPTY_SHARE = 0.2
"""Tools export a picture that nobody opened just as one with no objects. More than this share is unfinished work."""


def with_coco_labels(
    recordings: Mapping[Recording, PictureNames], path: Path, cameras: Cameras, empty_pictures: str = "auto"
) -> list[LabelledRecording]:
    """Those that have labelled frames. A class counts as labelled, in every picture, if the file has a box of it."""
    pictures = read_coco(path)
    class_names = tuple(sorted({row.class_name for picture in pictures for row in picture.rows if not row.ignore}))
    if not class_names:
        raise FeodError(f"{path} holds no boxes")
    found: dict[Place, Picture] = {}
    places = _places(pictures, {one: names for one, names in recordings.items() if names.size}, path)
    for index, place in sorted(places.items()):
        if place not in found or not found[place].rows:
            found[place] = pictures[index]
    if len(found) < len(places):
        # Label Studio lists a picture once for each person who labelled it, the newest first.
        log.warning("%d pictures repeat a frame, which takes the first one's boxes", len(places) - len(found))
    grouped: dict[Recording, dict[int, Picture]] = defaultdict(dict)
    for (recording, t_us), picture in _without_unlabelled(found, empty_pictures).items():
        grouped[recording][t_us] = picture
    if not grouped:
        raise FeodError(f"{path} has no boxes on the frames of these recordings")
    stems = Counter(one.path.absolute().stem for one in recordings)
    return [
        CocoRecording(one, stem if stems[stem] == 1 else str(one.path), names.size, grouped[one], class_names, cameras)
        for one, names in recordings.items()
        for stem in [one.path.absolute().stem]
        if one in grouped and names.size
    ]


def _places(pictures: Sequence[Picture], recordings: Mapping[Recording, PictureNames], path: Path) -> dict[int, Place]:
    places = by_name(pictures, recordings)
    # While some names fit, the other names are of recordings that were not given, and a search would be in vain.
    unnamed = {i: one for i, one in enumerate(pictures) if not (places and tag_and_stamp(one.file_name))}
    if unnamed:
        places |= by_search(unnamed, list(recordings), path.absolute().parent)
    if lost := [picture.file_name for index, picture in enumerate(pictures) if index not in places]:
        problem = f"{len(lost)} of the {len(pictures)} pictures in {path}, such as {lost[0]}, match no frame given"
        if not places:
            advice = "give the recordings that they came from, or put the pictures beside that file"
            raise FeodError(f"{problem}: {advice}")
        log.warning("%s, and are left out", problem)
    return places


def _without_unlabelled(pictures: dict[Place, Picture], choice: str) -> dict[Place, Picture]:
    boxed = {place: picture for place, picture in pictures.items() if picture.rows}
    empty = len(pictures) - len(boxed)
    if not empty or choice != "auto":
        return boxed if choice == "skip" else pictures
    fact = f"{empty} of {len(pictures)} pictures have no boxes"
    if empty > MOST_EMPTY_SHARE * len(pictures):
        log.warning("%s, and are left out as unlabelled; if they show no objects, give --empty-pictures keep", fact)
        return boxed
    log.info("%s, and count as showing no objects; if they are unlabelled, give --empty-pictures skip", fact)
    return pictures
