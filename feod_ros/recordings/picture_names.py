"""File names that say which frame of which recording a picture is.

Labelling tools drop keys that they do not know, and put folders and prefixes before a name. Its end survives.
"""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from feod_ros.errors import MalformedMessageError
from feod_ros.inputs import Frame
from feod_ros.recordings.base import Recording
from feod_ros.size import Size

LONGEST_SLUG = 30
"""Label Studio cuts an upload's whole path to 100 characters."""
EARLY_FRAMES = 300
_TAG_AND_STAMP = re.compile(r".*-([0-9a-f]{8})_(-?\d{1,18})(?![0-9a-z])", re.IGNORECASE | re.DOTALL)


class PictureNames(NamedTuple):
    slug: str
    """From the recording's name, for people."""
    tag: str
    """From its first frame, so it outlasts a move, a new name and another container."""
    size: Size | None
    """Of that frame, if there is one."""

    @staticmethod
    def of(recording: Recording) -> PictureNames:
        slug = re.sub(r"\W", "_", recording.path.absolute().stem, flags=re.ASCII)[:LONGEST_SLUG]
        digest = hashlib.sha256()
        if first := _first_frame(recording):
            digest.update(f"{first.t_us} {first.size}".encode() + first.rgb[::4, ::4].tobytes())
        return PictureNames(slug, digest.hexdigest()[:8], first.size if first else None)

    def name(self, t_us: int) -> str:
        return f"{self.slug}-{self.tag}_{t_us}.jpg"


def tag_and_stamp(file_name: str) -> tuple[str, int] | None:
    """
    >>> tag_and_stamp("images/5d41402a__9c1185a5-drive_07-3fa29c1b_1700000000123456.jpg")
    ('3fa29c1b', 1700000000123456)
    """
    found = _TAG_AND_STAMP.match(base_name(file_name))
    return (found[1].lower(), int(found[2])) if found else None


def base_name(file_name: str) -> str:
    """Of a path or a URL, from any system."""
    return re.split(r"[/\\]", unquote(file_name))[-1]


def _first_frame(recording: Recording) -> Frame | None:
    """The first that can be decoded and is not blank, unless all the early ones are."""
    has_frames, found = any(stream.kind == "frames" for stream in recording.streams), None
    for frame in islice((item for item in recording if isinstance(item, Frame)), EARLY_FRAMES * has_frames):
        with suppress(MalformedMessageError):
            is_blank, found = not np.ptp(frame.rgb[::4, ::4], axis=(0, 1)).any(), frame
            if not is_blank:
                break
    return found
