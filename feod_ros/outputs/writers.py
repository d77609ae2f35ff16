"""The kinds of output file. Each is a module whose `writer(path, source)` gives a `Write` for the length of a block."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from feod_ros.errors import FeodError
from feod_ros.recordings import Recording
from feod_ros.settings import Settings

if TYPE_CHECKING:
    from feod_ros.pipeline.tick import Moment, Output

COCO = ".json"
MODULES = {".jsonl": "jsonl", ".mp4": "video", ".mcap": "bag", COCO: "coco"}
Write = Callable[["Output | Moment"], None]


class Source(NamedTuple):
    """What an output is made from."""

    recording: Recording
    settings: Settings


def check_suffix(suffix: str, settings: Settings, rule: str) -> None:
    if suffix not in MODULES:
        raise FeodError(f"{rule} {', '.join(MODULES)}, not {suffix or 'nothing'}")
    if suffix == COCO and settings.is_external:
        raise FeodError("COCO output holds our network's boxes, and the external model runs none")


def open_writer(path: Path, source: Source) -> AbstractContextManager[Write]:
    # Imported as they are needed, since their libraries are slow to load.
    return importlib.import_module(f"feod_ros.outputs.{MODULES[path.suffix.lower()]}").writer(path, source)


def frames_folder(coco: Path) -> Path:
    return coco.with_name(f"{coco.stem}_frames")
