"""A COCO file of boxes, as `feod detect` wrote it or as a labelling tool exported it."""

from __future__ import annotations

import json
import logging
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from feod_ros.errors import FeodError
from feod_ros.recordings.datasets.label_file import Row, class_name_of
from feod_ros.recordings.datasets.reading import reading
from feod_ros.size import Size

log = logging.getLogger(__name__)


class Picture(NamedTuple):
    file_name: str
    size: Size | None
    t_us: int | None
    """Only a file that no tool has rewritten has it."""
    rows: list[Row]


def read_coco(path: Path) -> list[Picture]:
    """Ids only join the file's own tables: pictures are known by their file's name, and classes by theirs."""
    if path.suffix.lower() == ".zip":
        raise FeodError(f"unpack {path}, and give the .json file in it")
    with reading(path):
        try:
            return _pictures(json.loads(path.read_bytes()))
        except (AttributeError, OverflowError, RuntimeError) as error:
            raise ValueError("it does not have COCO's structure") from error


def _pictures(data: Any) -> list[Picture]:
    if not isinstance(data, dict) or "images" not in data:
        raise ValueError("it has no list of images: export the labels in the COCO format")
    names = {key: _class_name(entry["name"]) for key, entry in _by_id(data["categories"], "categories").items()}
    pictures = {key: _picture(entry) for key, entry in _by_id(data["images"], "images").items()}
    for number, entry in enumerate(data["annotations"], 1):
        for key, table in ("image_id", pictures), ("category_id", names):
            if str(entry[key]) not in table:
                raise ValueError(f"annotation {number} has the {key} {entry[key]!r}, which the file does not list")
        try:
            pictures[str(entry["image_id"])].rows.append(_row(entry, names[str(entry["category_id"])]))
        except (TypeError, ValueError) as error:
            raise ValueError(f"annotation {number} has no usable box: {error}") from error
    if data["annotations"] and all("score" in entry for entry in data["annotations"]):
        log.warning("every box still has a score, so these labels seem to be a model's own")
    return list(pictures.values())


def _by_id(entries: Iterable[dict], table: str) -> dict[str, dict]:
    if repeated := [key for key, count in Counter(str(entry["id"]) for entry in entries).items() if count > 1]:
        raise ValueError(f"two {table} have the id {repeated[0]}, as when files are joined without renumbering")
    return {str(entry["id"]): entry for entry in entries}


def _class_name(text: Any) -> str:
    name = class_name_of(unicodedata.normalize("NFKC", str(text)))
    if not name or not name.isprintable():
        raise ValueError(f"the category {name[:40]!r} is empty or holds control characters")
    return name


def _picture(entry: dict) -> Picture:
    # With no picture to measure, Label Studio writes null and CVAT 0.
    size = Size(int(entry.get("width") or 0), int(entry.get("height") or 0))
    t_us = None if entry.get("t_us") is None else int(entry["t_us"])
    return Picture(str(entry["file_name"]), size if min(size) > 0 else None, t_us, [])


def _row(entry: dict, class_name: str) -> Row:
    attributes, shape = entry.get("attributes") or {}, entry.get("segmentation")
    x, y, width, height = map(float, entry.get("bbox") or _bounds(shape))
    if not math.isfinite(x + y + width + height):
        raise ValueError("it is not finite")
    # CVAT gives a turned box as it was before the turn. One that was drawn backwards has negative sides.
    angle, centre = math.radians(float(attributes.get("rotation") or 0)), (x + width / 2, y + height / 2)
    cosine, sine, width, height = map(abs, (math.cos(angle), math.sin(angle), width, height))
    across, down = (width * cosine + height * sine) / 2, (width * sine + height * cosine) / 2
    # CVAT, whose every annotation has `occluded`, sets iscrowd on anything that was painted with its brush.
    is_painted = isinstance(shape, dict) and "occluded" in attributes
    ignore = (int(entry.get("iscrowd") or 0) and not is_painted) or int(entry.get("ignore") or 0)
    box = centre[0] - across, centre[1] - down, centre[0] + across, centre[1] + down
    track_id = attributes.get("track_id")
    return Row(track_id if isinstance(track_id, int) and 0 <= track_id < 2**62 else -1, box, class_name, bool(ignore))


def _bounds(shape: Any) -> tuple[float, ...]:
    """Of polygons, or of a run-length mask."""
    if not shape:
        raise ValueError("it has neither bbox nor segmentation")
    if isinstance(shape, dict):
        from faster_coco_eval.core import mask

        coded = mask.frPyObjects(shape, *shape["size"]) if isinstance(shape["counts"], list) else shape
        return tuple(np.ravel(mask.toBbox(coded)))
    points = np.hstack(shape).astype(float).reshape(-1, 2)
    return (*points.min(0), *np.ptp(points, axis=0))
