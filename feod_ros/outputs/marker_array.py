"""A serialised `visualization_msgs/MarkerArray`, in the layout that it has had since Humble."""

import math
import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feod_ros.outputs import cdr
from feod_ros.outputs.labels import Colour, rgba

LIFETIME_S = 0.5
"""On top of one period: markers vanish by themselves if the node falls silent or dies."""
LINE_LIST, TEXT_VIEW_FACING, TRIANGLE_LIST = 5, 9, 11
ADD, DELETE_ALL = 0, 3
Pose = tuple[float, ...]
"""A position and a quaternion."""
ORIGIN: Pose = (0, 0, 0, 0, 0, 0, 1)
_NONE, _EMPTY_TEXT = struct.pack("<I", 0), cdr.string("")
_NO_TEXTURE = _EMPTY_TEXT + cdr.header(0, "") + _EMPTY_TEXT + _NONE + _NONE
_NO_MESH = _EMPTY_TEXT + _EMPTY_TEXT + _NONE + b"\0"


def pose_of(position: NDArray, heading: float = 0.0) -> Pose:
    return (*position, 0, 0, math.sin(heading / 2), math.cos(heading / 2))


class MarkerArray:
    """One message, which first clears the last. Its stamps are zero, so that rviz does not need the clock."""

    def __init__(self, frame_id: str, period_s: float = 0.0) -> None:
        self._header, self._lifetime = cdr.header(0, frame_id), cdr.stamp(round((period_s + LIFETIME_S) * 1e9))
        self._body, self._count = bytearray(_NONE), 0
        self.add("", 0, (0, 0, 0), (0, 0, 0), action=DELETE_ALL)

    def add_text(self, space: str, text: str, position: NDArray, colour: Colour, height: float) -> None:
        self.add(space, TEXT_VIEW_FACING, colour, (0, 0, height), pose_of(position), text=text)

    def add_lines(self, space: str, ends: ArrayLike, colour: Colour, width: float = 0.05, pose: Pose = ORIGIN) -> None:
        self.add(space, LINE_LIST, colour, (width, 0, 0), pose, ends)

    def add(
        self,
        space: str,
        kind: int,
        colour: Colour,
        scale: Sequence[float] | NDArray,
        pose: Pose = ORIGIN,
        points: ArrayLike = (),
        shades: ArrayLike = (),
        text: str = "",
        action: int = ADD,
    ) -> None:
        """`points` is (N, 3), and `shades` is RGBA for each of them or for none."""
        body, points, shades = self._body, np.asarray(points), np.asarray(shades, "<f4")
        body += bytes(-len(body) % 4) + self._header + cdr.string(space) + struct.pack("<3i", self._count, kind, action)
        cdr.add_doubles(body, [*pose, *scale])
        body += struct.pack("<4f", *rgba(colour)) + self._lifetime + struct.pack("<?3xI", False, len(points))
        cdr.add_doubles(body, points)
        body += struct.pack("<I", len(shades)) + shades.tobytes() + _NO_TEXTURE + cdr.string(text) + _NO_MESH
        self._count += 1

    def serialised(self) -> bytes:
        return cdr.LITTLE_ENDIAN_CDR + struct.pack("<I", self._count) + self._body[4:]
