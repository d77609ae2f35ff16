"""Naming outputs after their recordings. A recording keeps the name that it has in a folder, whatever joins it."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path

from feod_ros.batch.records import Record, measured

CHOSEN = "to_label"
"""The name of the frames that are chosen for labelling."""
MAX_BYTES = 200


def output_names(signatures: Mapping[Path, str], records: Mapping[str, Record]) -> dict[Path, str]:
    """For recordings, given with their signatures. Those that share a name get their folders' before it."""
    names = _known(signatures, records)
    new = [recording for recording in signatures if recording not in names]
    wishes = Counter(_folded(name) for recording in new for name in set(_descriptive(recording)))
    taken = {_folded(name) for name in records}
    taken |= set(filter(is_reserved, wishes))
    for recording in new:
        own = (name for name in _descriptive(recording) if wishes[_folded(name)] == 1 and _folded(name) not in taken)
        numbered = (f"{next(_descriptive(recording))}-{number}" for number in count(1))
        free = (name for name in numbered if _folded(name) not in taken and not wishes[_folded(name)])
        names[recording] = next(own, None) or next(free)
        taken.add(_folded(names[recording]))
    return names


def is_reserved(name: str) -> bool:
    return bool(re.fullmatch(rf"{CHOSEN}(_\d+)?", name))


def _known(signatures: Mapping[Path, str], records: Mapping[str, Record]) -> dict[Path, str]:
    """One that has moved goes before another that has come to its old place."""
    by_path = {record.recording: name for name, record in records.items()}
    places = {recording: by_path.get(os.path.realpath(recording)) for recording in signatures}
    names = {each: name for each, name in places.items() if name and records[name].signature == signatures[each]}
    wanted = {signature for recording, signature in signatures.items() if recording not in names}
    moved = {
        record.signature: name
        for name, record in records.items()
        if record.signature in wanted and measured(Path(record.recording))[1] != record.signature
    }
    for recording, signature in signatures.items():
        if recording not in names and signature in moved:
            names[recording] = moved.pop(signature)
    claimed = set(names.values())
    return {recording: name for recording, name in places.items() if name and name not in claimed} | names


def _descriptive(recording: Path) -> Iterator[str]:
    """From the shortest."""
    path = Path(os.path.abspath(recording))  # noqa: PTH100 (`absolute` would keep "..")
    stem = path.name if path.is_dir() else Path(re.sub(r"\.(zstd|active)$", "", path.name)).stem
    folders = path.parts[1:-1]
    names = ["_".join((*folders[len(folders) - depth :], stem)) for depth in range(len(folders) + 1)]
    for name in (*names, path.name.replace(".", "_")):
        yield name.encode(errors="replace")[-MAX_BYTES:].decode(errors="ignore").replace("?", "_").lstrip(".") or "_"


def _folded(name: str) -> str:
    """Some disks do not tell cases apart."""
    return name.casefold()
