"""A row for each recording: what it held, what was found in it, and what was wrong."""

import csv
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from feod_ros.files import atomic_output
from feod_ros.inputs import Input
from feod_ros.pipeline.health_report import MAX_STEP_US
from feod_ros.pipeline.tick import Moment, Output, Tick
from feod_ros.recordings import Recording
from feod_ros.recordings.summary import summarised

OBJECTS = "objects_"
BEFORE_OBJECTS = ("recording", "name", "status", "duration_s", "frame_rate_hz", "event_rate_hz")
AFTER_OBJECTS = ("frames_usable", "events_usable", "reported", "alignment", "damage", "warnings", "error")
FAULTS = {"frames": {"no frames", "frames"}, "events": {"no events", "events"}}
"""The names of the problems under which each camera is not usable."""
DAMAGE_LOGGERS = ("feod_ros.recordings", "feod_ros.pipeline.runners")
WARNING_LOGGERS = ("feod_ros.pipeline.health_report", "feod_ros.pipeline.locating", "feod_ros.rig")
DAMAGE_COUNTERS = ("lost_packets", "stale_packets", "unknown_words")
MAX_MESSAGES = 10


class Tally(logging.Handler):
    """Follows one recording: its inputs, the pipeline's outputs, and the log."""

    def __init__(self) -> None:
        super().__init__()
        self.remarks: list[tuple[int, str]] = []
        """What was logged of the machine and not of the recording, with its level."""
        self._messages: dict[str, list[str]] = {"damage": [], "warnings": []}
        self._streams: dict[str, dict[str, Any]] = {}
        self._spent_us: Counter[str] = Counter()
        self._now_us: int | None = None
        self._misalignment = ""
        self._classes: dict[int, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING and record.name.startswith(DAMAGE_LOGGERS):
            kept = self._messages["damage"]
        elif record.name.startswith(WARNING_LOGGERS):
            kept = self._messages["warnings"]
        else:
            self.remarks.append((record.levelno, record.getMessage()))
            return
        if len(kept) <= MAX_MESSAGES:
            kept.append(record.getMessage() if len(kept) < MAX_MESSAGES else "and more")

    def counted(self, recording: Recording) -> Iterator[Input]:
        return summarised(recording, self._streams)

    def add(self, output: Output | Moment) -> None:
        if isinstance(output, Tick):
            self._classes.update(zip(output.tracks.ids.tolist(), output.names(), strict=True))
        elif isinstance(output, Moment):
            problems = output.health.problems
            if self._now_us is not None and 0 < (step_us := output.t_us - self._now_us) <= MAX_STEP_US:
                usable = [camera for camera, faults in FAULTS.items() if faults.isdisjoint(problems)]
                for name in "all", *usable, *["reported"] * (output.health.level != "ERROR"):
                    self._spent_us[name] += step_us
            self._now_us, self._misalignment = output.t_us, problems.get("alignment", self._misalignment)

    def row(self, recording: Recording, class_names: Sequence[str], tracking: bool) -> dict[str, Any]:
        """What is not known is None."""
        frames, events, total_us = self._streams["frames"], self._streams["events"], self._spent_us["all"]
        counters = asdict(recording.counters) if recording.counters else {}
        counted = [f"{counters[name]} {name.replace('_', ' ')}" for name in DAMAGE_COUNTERS if counters.get(name)]
        objects = Counter(self._classes.values())

        def share(name: str, is_present: bool = True) -> float | None:
            return round(self._spent_us[name] * is_present / total_us, 3) if total_us else None

        return {
            "duration_s": round(total_us / 1e6, 3),
            "frame_rate_hz": frames["rate_hz"] and round(frames["rate_hz"], 2),
            "event_rate_hz": events["rate_hz"] and round(events["rate_hz"]),
            **{OBJECTS + name: objects[name] if tracking else None for name in (*class_names, *objects)},
            "frames_usable": share("frames", frames["count"] > 0),
            "events_usable": share("events", events["count"] > 0),
            "reported": share("reported"),
            "alignment": self._misalignment or ("no fault seen" if frames["count"] and events["count"] else None),
            "damage": " | ".join(dict.fromkeys([*self._messages["damage"], *counted])),
            "warnings": " | ".join(self._messages["warnings"]),
        }


def write_summary(path: Path, rows: Sequence[Mapping[str, Any]], tracking: bool) -> None:
    objects = list(dict.fromkeys(name for row in rows for name in row if name.startswith(OBJECTS)))
    with (
        atomic_output(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        table = csv.DictWriter(file, [*BEFORE_OBJECTS, *objects, *AFTER_OBJECTS])
        table.writeheader()
        for row in rows:
            # An external detector's classes are known only from the recordings in which it reported them.
            unseen = dict.fromkeys(objects, 0) if tracking and "duration_s" in row else {}
            table.writerow(unseen | {name: _as_text(value) for name, value in row.items()})


def _as_text(value: object) -> object:
    """A spreadsheet would run a file's name that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else value
