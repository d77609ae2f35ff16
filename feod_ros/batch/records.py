"""What a folder of results remembers of each recording: its name there, its summary and its frames' doubts."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from feod_ros.batch.doubts import REASONS, Candidate
from feod_ros.batch.plan import digest
from feod_ros.detections import Detections
from feod_ros.files import atomic_output
from feod_ros.recordings.search import BATCH_FOLDER, files_of

SUFFIX = ".record"


class Record(NamedTuple):
    recording: str
    """Its path, with links resolved."""
    signature: str
    """Of its files' sizes and times."""
    key: str
    summary: dict[str, Any]


def measured(recording: Path) -> tuple[int, str]:
    """Its bytes, and a signature that changes with it and outlasts a move."""
    stats = []
    with suppress(OSError):  # Its worker will say what is wrong.
        stats = [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files_of(recording)]
    return sum(size for _, size, _ in stats), digest(stats)


def record_path(out_dir: Path, name: str) -> Path:
    return out_dir / BATCH_FOLDER / f"{name}{SUFFIX}"


def read_records(out_dir: Path) -> dict[str, Record]:
    """By name. One that is damaged is left out, and so is made again."""
    records = {}
    for path in sorted((out_dir / BATCH_FOLDER).glob(f"*{SUFFIX}")):
        try:
            with safe_open(path, "numpy") as file:
                records[path.stem] = Record(*json.loads(file.metadata()["record"]))
        except (SafetensorError, ValueError, TypeError, KeyError):
            continue
    return records


def write_record(path: Path, record: Record, candidates: list[Candidate]) -> None:
    found = [Detections.empty(), *(each.found for each in candidates)]
    arrays = {name: np.concatenate([getattr(each, name) for each in found]) for name in ("boxes", "scores", "labels")}
    arrays["ends"] = np.cumsum([len(each) for each in found])
    arrays["t_us"] = np.array([each.t_us for each in candidates], np.int64)
    arrays["doubts"] = np.array([each.doubts for each in candidates]).reshape(-1, len(REASONS))
    with atomic_output(path) as partial:
        partial.write_bytes(save(arrays, {"record": json.dumps(record)}))


def read_candidates(path: Path) -> list[Candidate]:
    arrays = load_file(path)
    found, ends = Detections(arrays["boxes"], arrays["scores"], arrays["labels"]), arrays["ends"].tolist()
    rows = zip(arrays["t_us"].tolist(), ends, ends[1:], arrays["doubts"], strict=False)
    return [Candidate(t_us, found[start:end], doubts) for t_us, start, end, doubts in rows]
