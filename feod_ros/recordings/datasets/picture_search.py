"""Finding the recording and the frame that each labelled picture shows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from feod_ros.errors import FeodError, MalformedMessageError
from feod_ros.inputs import Frame
from feod_ros.recordings.base import Recording
from feod_ros.recordings.datasets.coco_file import Picture
from feod_ros.recordings.datasets.photographs import PHOTO_SUFFIXES
from feod_ros.recordings.datasets.reading import read_rgb
from feod_ros.recordings.picture_names import PictureNames, base_name, tag_and_stamp

THUMBNAIL = 64, 36
MOST_DIFFERENCE = 1.5
"""The root mean square, in grey levels, between a frame's thumbnail and that of its JPEG."""
_NUMBERED = re.compile(r"(?:.*[-_])?(\d{6})\.\w+")
"""Release 0.1 numbered its pictures from 1."""


class Place(NamedTuple):
    recording: Recording
    t_us: int


def by_name(pictures: Sequence[Picture], recordings: Mapping[Recording, PictureNames]) -> dict[int, Place]:
    """By the picture's index, for those that are named after one of the recordings."""
    groups: dict[str, dict[int, int]] = defaultdict(dict)
    for index, picture in enumerate(pictures):
        if found := tag_and_stamp(picture.file_name):
            groups[found[0]][index] = found[1]
    places = {}
    for tag, stamps in groups.items():
        # Videos that open on the same title share a tag, and then their names decide.
        tagged = [one for one, names in recordings.items() if names.tag == tag]
        named = {i: [one for one in tagged if _has_slug(pictures[i], recordings[one].slug, tag)] for i in stamps}
        was_renamed = not any(named.values())
        for index, t_us in stamps.items():
            if owners := tagged if was_renamed else named[index]:
                places[index] = _only([Place(one, t_us) for one in owners], pictures[index])
    return places


def _has_slug(picture: Picture, slug: str, tag: str) -> bool:
    return bool(re.search(rf"(^|-|__){slug}-{tag}", base_name(picture.file_name), re.IGNORECASE))


def by_search(pictures: Mapping[int, Picture], recordings: Sequence[Recording], folder: Path) -> dict[int, Place]:
    """By a picture's `t_us`, or else its pixels if its file is in `folder`, or else its number. It reads them all."""
    stamps = {one: {frame.t_us for frame in _frames(one)} for one in recordings}
    places = {}
    for index, picture in pictures.items():
        owners = [one for one in recordings if picture.t_us in stamps[one]]
        # A tag that fits no recording overrules the stamp, which any two videos share.
        if picture.t_us is not None and len(owners) == 1 and not tag_and_stamp(picture.file_name):
            places[index] = Place(owners[0], picture.t_us)
    rest = {index: picture for index, picture in pictures.items() if index not in places}
    if files := _files(rest, folder):
        for index, place in _by_pixels(files, recordings).items():
            named = tag_and_stamp(rest[index].file_name)
            if not named or named[1] == place.t_us:
                places[index] = place
        return places
    numbers = {i: int(found[1]) for i, one in rest.items() if (found := _NUMBERED.fullmatch(base_name(one.file_name)))}
    # A frame that the network skipped got no number, so numbers count frames only if they reach the last.
    if len(recordings) == 1 and numbers and max(numbers.values()) == len(ordered := sorted(stamps[recordings[0]])):
        places |= {index: Place(recordings[0], ordered[n - 1]) for index, n in numbers.items() if n}
    return places


def _only(places: Sequence[Place], picture: Picture) -> Place:
    if len(places) > 1:
        paths = " or ".join(str(place.recording.path) for place in places[:2])
        raise FeodError(f"{picture.file_name} could be from {paths}, which begin alike: give only one of them")
    return places[0]


def _frames(recording: Recording) -> Iterator[Frame]:
    return (item for item in recording if isinstance(item, Frame))


def _files(pictures: Mapping[int, Picture], folder: Path) -> dict[int, Path]:
    """Where `feod detect`, Label Studio and CVAT put them, beside the label file."""
    roots = folder, folder / "images", folder.parent / "images", folder.parent / "images/default"
    files = {}
    for index, picture in pictures.items():
        paths = (root / name for name in (picture.file_name, base_name(picture.file_name)) for root in roots)
        with suppress(StopIteration):
            files[index] = next(path for path in paths if path.suffix.lower() in PHOTO_SUFFIXES and path.is_file())
    return files


def _by_pixels(files: Mapping[int, Path], recordings: Sequence[Recording]) -> dict[int, Place]:
    indices, wanted = list(files), np.stack([_thumbnail(read_rgb(path)) for path in files.values()])
    least, squares = np.full(len(files), MOST_DIFFERENCE**2 * wanted.shape[1]), (wanted**2).sum(1)
    places: dict[int, Place] = {}
    for recording in recordings:
        for frame in _frames(recording):
            with suppress(MalformedMessageError):
                seen = _thumbnail(frame.rgb)
                distances = squares - 2 * wanted @ seen + seen @ seen
                places |= {indices[row]: Place(recording, frame.t_us) for row in np.flatnonzero(distances < least)}
                least = np.minimum(least, distances)
    return places


def _thumbnail(rgb: NDArray[np.uint8]) -> NDArray[np.float64]:
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return cv2.resize(grey, THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float64).ravel()
