"""One line of JSON for each tick."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feod_ros.files import atomic_output
from feod_ros.outputs.writers import Source, Write
from feod_ros.pipeline.tick import Moment, Output, Tick


def rounded(values: NDArray, digits: int) -> list:
    return values.astype(np.float64).round(digits).tolist()


def left_top_width_height(boxes: NDArray) -> list:
    corners = boxes.astype(np.float64).round(2)
    return rounded(np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]), 2)


def record(tick: Tick) -> dict:
    tracks = tick.tracks
    columns: dict[str, list] = {
        "id": [None if track_id < 0 else track_id for track_id in tracks.ids.tolist()],
        "class": tick.names(),
        "score": rounded(tracks.scores, 4),
        "box": left_top_width_height(tracks.boxes),
        "velocity": rounded(tracks.velocity, 1),
        "time_to_contact": [time if math.isfinite(time) else None for time in rounded(tracks.time_to_contact, 3)],
        "age_us": tracks.age_us.tolist(),
    }
    if tick.tracks_3d is not None:
        located = tick.tracks_3d.records()
        columns["ground"] = [located.get(row) for row in range(len(tracks))]
    rows = zip(*columns.values(), strict=True)
    return {"t_us": tick.t_us, "detections": [dict(zip(columns, row, strict=True)) for row in rows]}


@contextmanager
def writer(path: Path, source: Source) -> Iterator[Write]:
    with atomic_output(path) as partial, partial.open("w", encoding="utf-8") as file:

        def write(output: Output | Moment) -> None:
            if isinstance(output, Tick):
                file.write(json.dumps(record(output)) + "\n")

        yield write
