"""The view: the grid on which the network and the tracker work.

It has the frame's field of view and shape, so the network sees a frame just as it would with no event camera. It has
the sensor's pixel pitch, so events are as dense on it as on the sensor.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from feod_ros.events.limits import MAX_SENSOR_SIDE
from feod_ros.events.remap import Remap
from feod_ros.rig.registration import Registration, same_shape
from feod_ros.size import Size

NODES = 65
"""The sensor is projected at this many points a side, and interpolated between them."""
MIN_REGION_PX = 8

Region = tuple[int, int, int, int]


@dataclass(frozen=True, eq=False)
class View:
    registration: Registration
    """The scaling between the frame and the view."""
    event_region: Region | None
    """Left, top, right and bottom of what the event camera sees, in view pixels. None if the cameras do not overlap."""
    event_outline: NDArray[np.float32] | None = None
    """The same as a polygon in frame pixels, unless it is the whole frame."""
    remap: Remap | None = None
    """From the sensor to the view, unless they are the same."""
    unused_share: float = 0.0
    """Of the sensor: what lies outside the frame."""

    @property
    def size(self) -> Size:
        return self.registration.view

    @property
    def frame(self) -> Size:
        return self.registration.frame

    @cached_property
    def to_frame(self) -> NDArray[np.float32]:
        """Multiplies a box in view pixels to give one in frame pixels."""
        return np.tile(np.divide(self.frame, self.size, dtype=np.float32), 2)

    def visible_boxes(self, boxes: NDArray) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """The boxes in frame pixels, clipped to the frame, and which of them have anything left."""
        clipped = np.minimum(np.maximum(boxes * self.to_frame, 0), np.array([*self.frame, *self.frame], np.float32))
        return clipped, (clipped[:, 2] > clipped[:, 0]) & (clipped[:, 3] > clipped[:, 1])

    @staticmethod
    def of(rig: Registration) -> View:
        """From how the frame lies on the event sensor."""
        frame, sensor = rig.frame, rig.view
        if rig.is_scaling and same_shape(frame, sensor):
            return View(rig, (0, 0, *sensor))
        nodes, pitch, unused = _project_sensor(rig)
        scale = min(1 / pitch, MAX_SENSOR_SIDE / max(frame))
        size = Size(*(max(1, round(side * scale)) for side in frame))
        registration = Registration(frame, size, method=rig.method)
        nodes = (nodes + 0.5) * np.divide(size, frame) - 0.5
        remap, seen = Remap(nodes, sensor, size), _coverage(nodes, size)
        if seen.mean() > 0.98:
            return View(registration, (0, 0, *size), None, remap, unused)
        contours = cv2.findContours(seen, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        if not contours:
            return View(registration, None, None, remap, unused)
        outline = registration.points_to_frame(cv2.approxPolyDP(max(contours, key=cv2.contourArea), 1, True)[:, 0])
        return View(registration, _region(seen), outline.astype(np.float32), remap, unused)


def _project_sensor(rig: Registration) -> tuple[NDArray, float, float]:
    """(NODES, NODES, 2) in frame pixels, NaN where a lens model folds over; the frame pixels to a sensor pixel; and the
    share of the sensor that lies outside the frame.
    """
    xs, ys = (np.linspace(-0.5, side - 0.5, NODES) for side in rig.view)
    nodes = rig.points_to_frame(np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)).reshape(NODES, NODES, 2)
    down, across = np.stack(np.gradient(nodes, ys, xs, axis=(0, 1)))
    areas = across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0]
    middle = NODES // 2, NODES // 2
    # Far outside its picture, a distortion polynomial turns back into it.
    unfolded = cv2.connectedComponents((areas * areas[middle] > 0).astype(np.uint8), connectivity=4)[1]
    nodes[unfolded != unfolded[middle]] = np.nan
    inside = np.asarray(((nodes >= 0) & (nodes < rig.frame)).all(axis=2))
    pitch = float(np.sqrt(np.median(np.abs(areas[inside])))) if inside.any() else 1.0
    return nodes, pitch, 1 - float(inside[1:-1, 1:-1].mean())


def _coverage(points: NDArray, size: Size) -> NDArray[np.uint8]:
    """1 for each view pixel that the sensor sees."""
    cells = np.stack([points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]], axis=2).reshape(-1, 4, 2)
    seen = np.zeros((size.height, size.width), np.uint8)
    for cell in cells[(np.abs(cells) < 4 * MAX_SENSOR_SIDE).all(axis=(1, 2))].round().astype(np.int32):
        cv2.fillConvexPoly(seen, cell, (1,))
    return seen


def _region(seen: NDArray[np.uint8]) -> Region | None:
    """The rows and columns that are at least half as well covered as the best."""
    columns, rows = (np.flatnonzero(2 * (sums := seen.sum(axis, np.int64)) >= sums.max()) for axis in (0, 1))
    if min(len(columns), len(rows)) < MIN_REGION_PX:
        return None
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
