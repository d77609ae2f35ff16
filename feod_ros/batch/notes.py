"""A note says what each output was made from, so a second run knows what to skip and what is not its own."""

import json
import shutil
from pathlib import Path

from feod_ros.batch.plan import digest
from feod_ros.errors import FeodError
from feod_ros.files import atomic_output
from feod_ros.models.detr_weights import sha256
from feod_ros.outputs.writers import COCO, frames_folder
from feod_ros.recordings.search import note_of


def is_current(output: Path, key: str) -> bool:
    """An output that someone has edited still counts, and is left to them."""
    note = read_note(output)
    if note.get("key") != key or not output.is_file():
        return False
    if _fingerprint(output) != note.get(output.name):
        return _is_precious(output)
    return all(part.exists() for part in _parts(output))


def check_replaceable(output: Path) -> None:
    note = read_note(output)
    for part in filter(Path.exists, _parts(output)):
        if part.name not in note:
            raise FeodError(f"{part} exists, and no batch wrote it: move it away, or choose another folder")
        if _is_precious(output) and _fingerprint(part) != note[part.name]:
            raise FeodError(f"{part} has been edited, so it is not replaced: move it away, or choose another folder")


def put_in_place(staged: Path, output: Path, key: str, **more: object) -> None:
    """Wherever this is cut short, the note vouches for no file that it does not describe."""
    check_replaceable(output)
    moves = list(zip(_parts(staged), _parts(output), strict=True))
    output.unlink(missing_ok=True)
    for _, folder in moves[:-1]:
        if folder.exists():
            shutil.rmtree(folder.replace(staged.with_name(f"{folder.name}.old")))
    with atomic_output(note_of(output)) as partial:
        partial.write_text(json.dumps({"key": key, **more, **{part.name: _fingerprint(part) for part, _ in moves}}))
    for part, target in moves:
        part.replace(target)


def _parts(output: Path) -> list[Path]:
    return [frames_folder(output), output] if output.suffix == COCO else [output]


def _is_precious(output: Path) -> bool:
    """Whether a changed one could be someone's labels or recording."""
    return output.suffix not in (".jsonl", ".csv")


def _fingerprint(path: Path) -> str:
    """By sizes, which costs no reading, but for labels: there a correction may change one digit."""
    if path.is_dir():
        return digest(sorted((file.name, file.stat().st_size) for file in path.iterdir() if file.name[0] != "."))
    return sha256(path) if path.suffix == COCO else str(path.stat().st_size)


def read_note(output: Path) -> dict:
    try:
        return dict(json.loads(note_of(output).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
