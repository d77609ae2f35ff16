"""Tracks as Foxglove's image annotations, which a viewer draws over a picture with the same stamp."""

import struct
from typing import NamedTuple

from feod_ros.outputs import cdr
from feod_ros.outputs.drawing import colour_of
from feod_ros.outputs.labels import COLLISION, id_suffix, rgba
from feod_ros.pipeline.tick import FrameTracks, Tick

LINE_LOOP = 2
THICKNESS = 2.0
BLACK = (0.0, 0.0, 0.0, 1.0)
IMAGE_ANNOTATIONS = "foxglove_msgs/msg/ImageAnnotations"
_STAMP = "builtin_interfaces/Time timestamp\n"
DEFINITIONS = {
    "foxglove_msgs/msg/Point2": "float64 x\nfloat64 y",
    "foxglove_msgs/msg/Color": "float64 r\nfloat64 g\nfloat64 b\nfloat64 a",
    "foxglove_msgs/msg/CircleAnnotation": (
        f"{_STAMP}Point2 position\nfloat64 diameter\nfloat64 thickness\nColor fill_color\nColor outline_color"
    ),
    "foxglove_msgs/msg/PointsAnnotation": (
        f"{_STAMP}uint8 type\nPoint2[] points\nColor outline_color\nColor[] outline_colors\nColor fill_color\n"
        "float64 thickness"
    ),
    "foxglove_msgs/msg/TextAnnotation": (
        f"{_STAMP}Point2 position\nstring text\nfloat64 font_size\nColor text_color\nColor background_color"
    ),
    IMAGE_ANNOTATIONS: "CircleAnnotation[] circles\nPointsAnnotation[] points\nTextAnnotation[] texts",
}
"""A bag carries its own definitions. Live, the installed ones are used, as their fields vary with the release."""


class Annotation(NamedTuple):
    """An outline, and its caption."""

    corners: list[tuple[float, float]]
    colour: tuple[float, float, float, float]
    text: str = ""
    position: tuple[float, float] = (0.0, 0.0)
    font_size: float = 0.0


def annotations(output: FrameTracks | Tick, width: int, scale: float = 1.0) -> list[Annotation]:
    """For a picture of this `width`, which is `scale` times the frame's."""
    tracks, size, drawn = output.tracks, _font_size(width), []
    for row, name in enumerate(output.names()):
        left, top, right, bottom = (tracks.boxes[row] * scale).tolist()
        corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
        colour = rgba(colour_of(tracks.labels[row]))
        drawn.append(Annotation(corners, colour, name + id_suffix(tracks.ids[row]), (left, max(top, size)), size))
    # Viewers match annotations to a picture by their stamps, so even one with no objects needs an annotation.
    return drawn or [Annotation([], BLACK)]


def no_output(width: int) -> list[Annotation]:
    """Or a picture with no boxes would pass for a clear road."""
    size = _font_size(width)
    return [Annotation([], rgba(COLLISION), "No output", (size, 2 * size), size)]


def serialised(drawn: list[Annotation], stamp_ns: int) -> bytes:
    stamp, captions = cdr.stamp(stamp_ns), [each for each in drawn if each.text]
    body = bytearray(struct.pack("<2I", 0, len(drawn)))
    for each in drawn:
        body += stamp + struct.pack("<B3xI", LINE_LOOP, len(each.corners))
        cdr.add_doubles(body, [*(value for corner in each.corners for value in corner), *each.colour])
        body += struct.pack("<I", 0)
        cdr.add_doubles(body, [0, 0, 0, 0, THICKNESS])
    body += struct.pack("<I", len(captions))
    for each in captions:
        body += stamp
        cdr.add_doubles(body, each.position)
        body += cdr.string(each.text)
        cdr.add_doubles(body, [each.font_size, *BLACK, *each.colour])
    return cdr.LITTLE_ENDIAN_CDR + body


def _font_size(width: int) -> float:
    return max(10.0, width / 64)
