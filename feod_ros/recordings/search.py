"""Finding the recordings in folders."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from feod_ros.errors import FeodError
from feod_ros.recordings.bags.bag import Bag
from feod_ros.recordings.video import VIDEO_SUFFIXES

BATCH_FOLDER = ".feod"
"""In a folder of results, it has a note for each file that a batch wrote. Those are not recordings."""
_BAG_FILE = re.compile(r".*\.(mcap|db3|bag)(\.zstd|\.active)?", re.IGNORECASE | re.DOTALL)
_DSEC_EVENTS = "events/left/events.h5"
_OTHER_SUFFIXES = (".raw", ".dat", ".hdf5", ".h5", ".aedat", ".aedat2", ".aedat4", *VIDEO_SUFFIXES)


def find_recordings(paths: Iterable[Path]) -> list[Path]:
    """Each file that is named, and the recordings at any depth of each folder, once each and in order of name.

    A bag's folder and a DSEC sequence are one recording. What cannot be opened is listed too, so that it is reported.
    """
    found: dict[Path, Path] = {}
    empty: list[Path] = []
    for path in paths:
        path = path.parent if path.name == "metadata.yaml" else path
        inside = list(_search(path, set())) if path.is_dir() else [path]
        empty += [] if inside else [path]
        for recording in inside:
            found.setdefault(recording.resolve(), recording)
    if not found:
        raise FeodError(f"{empty[0]} holds no recordings" if empty else "no recordings were given")
    return sorted({*found.values(), *(path for path in empty if not (path / BATCH_FOLDER).is_dir())})


def files_of(recording: Path) -> list[Path]:
    """Those whose change would change it."""
    if not recording.is_dir():
        return [recording]
    inside = sorted(file for file in recording.iterdir() if _BAG_FILE.fullmatch(file.name))
    return inside or [recording / _DSEC_EVENTS, *sorted(recording.glob("images/left/*/"))]


def note_of(output: Path) -> Path:
    return output.parent / BATCH_FOLDER / f"{output.name}.note"


def _search(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # Links may go round in a circle.
        return
    visited.add(folder.resolve())
    try:
        entries = sorted(entry for entry in folder.iterdir() if entry.name[0] != "." and entry.name != "lost+found")
    except OSError:
        yield folder
        return
    folders = [entry for entry in entries if entry.is_dir()]
    files = [entry for entry in entries if not entry.is_dir() and not note_of(entry).is_file()]
    bag_files = [file for file in files if _BAG_FILE.fullmatch(file.name)]
    if (folder / _DSEC_EVENTS).is_file():
        yield folder
        return
    has_lost_its_files = [entry.name for entry in entries] == ["metadata.yaml"]
    if has_lost_its_files or _is_one_bag(folder, bag_files):
        yield folder
    else:
        yield from bag_files
        yield from (file for file in files if file.suffix.lower() in _OTHER_SUFFIXES)
    for inner in folders:
        yield from _search(inner, visited)


def _is_one_bag(folder: Path, files: list[Path]) -> bool:
    """A recorder that lost power has written no metadata.yaml, but has named its files FOLDER_0, FOLDER_1 and so on."""
    if not files or (folder / "metadata.yaml").is_file():
        return bool(files)
    name = folder.resolve().name
    if not all(re.match(rf"{re.escape(name)}_\d+\.", file.name) for file in files):
        return False
    try:
        return files[0].name.startswith(f"{name}_0.") and (len(files) == 1 or bool(Bag(folder)))
    except (FeodError, OSError):
        return False
