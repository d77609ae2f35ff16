"""Detections and tracks as serialised ROS messages: that needs no ROS, and skips a dozen Python objects a box."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feod_ros.ground.tracks import Tracks3D
from feod_ros.inputs import Frame
from feod_ros.pipeline.tick import FrameDetections, Output, Tick

LITTLE_ENDIAN_CDR = b"\x00\x01\x00\x00"
# A score; a pose at the origin with w = 1; its zero covariance; the box's centre, angle and size.
_SCORE_POSE_BOX = struct.Struct("<d48xd288x5d")
UNKNOWN_VARIANCE = 1e6
DEFINITIONS = {
    "feod_ros/msg/Track": (
        "int64 id\nstring class_id\nfloat32 score\nfloat32 center_x\nfloat32 center_y\nfloat32 size_x\nfloat32 size_y\n"
        "float32 velocity_x\nfloat32 velocity_y\nfloat32 time_to_contact\nfloat32 detection_age"
    ),
    "feod_ros/msg/TrackArray": "std_msgs/Header header\nTrack[] tracks",
    "vision_msgs/msg/BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "vision_msgs/msg/Detection3D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox3D bbox\nstring id"
    ),
    "vision_msgs/msg/Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
    "feod_ros/msg/Track3D": (
        "int64 id\nstring class_id\nfloat32 score\ngeometry_msgs/Pose pose\ngeometry_msgs/Vector3 size\n"
        "geometry_msgs/Vector3 velocity\ngeometry_msgs/Vector3 relative_velocity\nfloat64[4] position_covariance\n"
        "float64[4] velocity_covariance\nfloat32 time_to_collision\nfloat32 detection_age"
    ),
    "feod_ros/msg/Track3DArray": "std_msgs/Header header\nbool has_odometry\nTrack3D[] tracks",
}
"""For writing bags with no ROS."""


def detection_array(output: Output, frame_id: str) -> bytes:
    """A tick is stamped with its instant and `frame_id`; a frame's detections and tracks take that frame's header."""
    if isinstance(output, Tick):
        stamp_ns = output.t_us * 1000
    else:
        stamp_ns, frame_id = stamp_ns_of(output.frame), output.frame.frame_id
    if isinstance(output, FrameDetections):
        found = output.detections
        names = [output.class_names[label] for label in found.labels.tolist()]
        return _array(stamp_ns, frame_id, found.boxes, found.scores, names, [""] * len(found))
    tracks = output.tracks
    return _array(stamp_ns, frame_id, tracks.boxes, tracks.scores, output.names(), _text_ids(tracks.ids))


def track_array(tick: Tick, frame_id: str) -> bytes:
    tracks = tick.tracks
    first, last = tracks.boxes[:, :2], tracks.boxes[:, 2:]
    columns = tracks.scores, (first + last) / 2, last - first, tracks.velocity, tracks.time_to_contact
    numbers = np.column_stack([*columns, tracks.age_us / 1e6]).astype("<f4")
    body = bytearray(header(tick.t_us * 1000, frame_id) + struct.pack("<I", len(tracks)))
    for track_id, name, row in zip(tracks.ids.tolist(), tick.names(), numbers, strict=True):
        body += bytes(-len(body) % 8) + struct.pack("<q", track_id) + string(name) + row.tobytes()
    return LITTLE_ENDIAN_CDR + body


def detection_3d_array(tick: Tick, located: Tracks3D) -> bytes:
    covariances = np.zeros((len(located), 6, 6))
    covariances[:, :2, :2] = located.position_covariances
    covariances[:, 2, 2], covariances[:, 5, 5] = (located.sizes[:, 2] / 4) ** 2, UNKNOWN_VARIANCE
    poses, scores = _poses(located), tick.tracks.scores[located.rows]
    numbers = np.column_stack([scores, poses, covariances.reshape(-1, 36), poses, located.sizes]).astype("<f8")
    start, names, ids = header(tick.t_us * 1000, located.frame_id), tick.names(), _text_ids(tick.tracks.ids)
    body = bytearray(start + struct.pack("<I", len(located)))
    for row, values in zip(located.rows.tolist(), numbers, strict=True):
        body += start + struct.pack("<I", 1) + string(names[row])
        add_doubles(body, values)
        body += string(ids[row])
    return LITTLE_ENDIAN_CDR + body


def track_3d_array(tick: Tick, located: Tracks3D) -> bytes:
    tracks, names, level = tick.tracks, tick.names(), np.zeros(len(located))
    motion = located.velocities, level, located.relative_velocities, level
    covariances = located.position_covariances.reshape(-1, 4), located.velocity_covariances.reshape(-1, 4)
    numbers = np.column_stack([_poses(located), located.sizes, *motion, *covariances]).astype("<f8")
    # The flag follows the frame's name at once, with no padding.
    body = bytearray(header(tick.t_us * 1000, located.frame_id)[: 13 + len(located.frame_id.encode())])
    body.append(located.has_odometry)
    body += bytes(-len(body) % 4) + struct.pack("<I", len(located))
    for row, values, time_s in zip(located.rows.tolist(), numbers, located.time_to_collision.tolist(), strict=True):
        body += bytes(-len(body) % 8) + struct.pack("<q", tracks.ids[row]) + string(names[row])
        body += struct.pack("<f", tracks.scores[row])
        add_doubles(body, values)
        body += struct.pack("<2f", time_s, tracks.age_us[row] / 1e6)
    return LITTLE_ENDIAN_CDR + body


def compressed_image(jpeg: bytes, stamp_ns: int, frame_id: str) -> bytes:
    start = header(stamp_ns, frame_id) + string("jpeg") + struct.pack("<I", len(jpeg))
    return LITTLE_ENDIAN_CDR + start + jpeg


def _poses(located: Tracks3D) -> NDArray:
    halves = located.headings / 2
    return np.column_stack([located.centres, np.zeros((len(located), 2)), np.sin(halves), np.cos(halves)])


def _text_ids(ids: NDArray) -> list[str]:
    return ["" if track_id < 0 else str(track_id) for track_id in ids.tolist()]


def stamp_ns_of(frame: Frame) -> int:
    return frame.t_us * 1000 + frame.sub_us_ns


def stamp(stamp_ns: int) -> bytes:
    return struct.pack("<iI", *divmod(stamp_ns, 1_000_000_000))


def header(stamp_ns: int, frame_id: str) -> bytes:
    return stamp(stamp_ns) + string(frame_id)


def add_doubles(body: bytearray, values: ArrayLike) -> None:
    """With the padding that they need, which is none if there are none."""
    if data := np.asarray(values, "<f8").tobytes():
        body += bytes(-len(body) % 8) + data


def string(text: str) -> bytes:
    """Padded to four bytes, which is what every field after a string here needs at least."""
    encoded = text.encode() + b"\0"
    return struct.pack("<I", len(encoded)) + encoded + bytes(-len(encoded) % 4)


def _array(
    stamp_ns: int, frame_id: str, boxes: NDArray, scores: NDArray, names: Sequence[str], ids: Sequence[str]
) -> bytes:
    start = header(stamp_ns, frame_id)
    one_result = start + struct.pack("<I", 1)
    body = bytearray(start + struct.pack("<I", len(names)))
    for (left, top, right, bottom), score, name, text_id in zip(
        boxes.tolist(), scores.tolist(), names, ids, strict=True
    ):
        body += one_result + string(name)
        body += bytes(-len(body) % 8)
        body += _SCORE_POSE_BOX.pack(score, 1, (left + right) / 2, (top + bottom) / 2, 0, right - left, bottom - top)
        body += string(text_id)
    return LITTLE_ENDIAN_CDR + body


def stamp_us_of(message: bytes) -> int:
    """The stamp of any serialised message that starts with a header."""
    seconds, nanoseconds = struct.unpack_from("<iI", message, len(LITTLE_ENDIAN_CDR))
    return seconds * 1_000_000 + nanoseconds // 1000
