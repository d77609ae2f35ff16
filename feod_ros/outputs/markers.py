"""rviz markers: cuboids on the ground where the geometry is known, and else the boxes on an upright image plane.

rviz lights solid shapes from the viewer, which leaves their tops and sides nearly black. Lines, and triangles with a
colour at each corner, are not lit, so everything here is made of those.
"""

import itertools
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from feod_ros.ground.camera import Mount, directions
from feod_ros.ground.collision import footprint
from feod_ros.ground.tracks import Tracks3D
from feod_ros.outputs.drawing import colour_of
from feod_ros.outputs.labels import COLLISION, Colour, Layout, id_suffix, label_order, rgba
from feod_ros.outputs.marker_array import TRIANGLE_LIST, MarkerArray, pose_of
from feod_ros.outputs.text import in_ascii
from feod_ros.pipeline.tick import Tick
from feod_ros.settings import Settings

PLANE_DISTANCE_M, PLANE_WIDTH_M = 10.0, 16.0
ARROW_S = 1.0
RINGS_M = (10, 20, 30, 40, 60)
RING_LABEL_BEARING = 0.4
"""Clear of the lane ahead, and still inside the shipped view."""
GREY, WHITE = (120, 130, 145), (235, 235, 235)
VIEW_FOCUS, VIEW_DISTANCE, VIEW_PITCH = (15.0, 0.0, 0.0), 40.0, 0.55
"""The view of config/feod.rviz, in the ground frame. Labels are sized and kept apart for it."""
_SIN, _COS = np.sin(VIEW_PITCH), np.cos(VIEW_PITCH)
_VIEW_AXES = np.array([(0, -1, 0), (-_SIN, 0, -_COS), (_COS, 0, -_SIN)])
"""Right, down and ahead."""
VIEW_HALF_ANGLES = (0.37, 0.41)
"""The slopes of that view's edges."""
TEXT_ANGLE = 0.019
_LABEL_STEPS = np.array(list(itertools.product((0, -0.6, 0.6), np.arange(-3, 3.5, 0.5))))
"""Where a label may go, in its own widths to the right and heights upwards. It takes the nearest place that is free."""

_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_EDGES = _CORNERS[[corner for a in range(8) for bit in (1, 2, 4) if not a & bit for corner in (a, a | bit)]]
_FACES = {(1, 3, 7, 5): 1.0, (0, 1, 3, 2): 0.8, (4, 5, 7, 6): 0.8, (0, 1, 5, 4): 0.65, (2, 3, 7, 6): 0.65}
"""The top, the ends and the sides, with their brightness."""


def markers_of(tick: Tick, mount: Mount | None, settings: Settings, ground_frame: str, period_s: float) -> bytes:
    """A serialised `MarkerArray`, which lasts until the next is due."""
    if tick.tracks_3d is not None and mount:
        markers = Markers(tick.tracks_3d.frame_id, period_s)
        markers.add_rig(tick, mount, footprint(settings, mount))
        markers.add_cuboids(tick, tick.tracks_3d, mount)
    else:
        markers = Markers(ground_frame, period_s)
        markers.add_image_plane(tick)
    return markers.serialised()


class Markers(MarkerArray):
    def add_image_plane(self, tick: Tick) -> None:
        width, height = tick.registration.frame
        scale = PLANE_WIDTH_M / width

        def corners(left: float, top: float, right: float, bottom: float) -> NDArray:
            x, y = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]).T
            return np.column_stack([np.full(4, PLANE_DISTANCE_M), (width / 2 - x) * scale, (height - y) * scale])

        plane = corners(0, 0, width, height)
        self.add_lines("image", _loop(plane), WHITE)
        self._add_camera(np.zeros(3), plane, 1.0)
        boxes = np.array([corners(*box) for box in tick.tracks.boxes.tolist()]).reshape(-1, 4, 3)
        colours = [colour_of(label) for label in tick.tracks.labels.tolist()]
        for box, colour in zip(boxes, colours, strict=True):
            self.add_lines("boxes", _loop(box), colour)
        rows = np.arange(len(boxes))
        self._add_labels(tick, rows, boxes[:, :2].mean(axis=1), [""] * len(rows), colours, np.eye(4))

    def add_rig(self, tick: Tick, mount: Mount, vehicle: NDArray) -> None:
        """The camera, the vehicle's footprint, and the ground in view with rings of range."""
        assert tick.intrinsics is not None
        image, pose = tick.registration.frame, mount.ground_pose()
        turn, origin = pose[:3, :3], pose[:3, 3]
        pixels = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * image
        rays = directions(pixels, image, tick.intrinsics, mount)
        self._add_camera(origin + np.array([0, 0, mount.height_m]), rays @ turn.T, 1.2)
        (rear, right), (front, left) = vehicle
        outline = [(x, y, origin[2]) for x, y in ((rear, right), (front, right), (front, left), (rear, left))]
        self.add_lines("vehicle", _loop(np.array(outline)), WHITE)

        bearings = np.arctan2(rays[:, 1], rays[:, 0])
        angles = np.linspace(bearings.min(), bearings.max(), 13)
        arc = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(len(angles))]) @ turn.T
        sides = [np.zeros(3), RINGS_M[-1] * arc[0], np.zeros(3), RINGS_M[-1] * arc[-1]]
        rings = [radius * np.repeat(arc, 2, axis=0)[1:-1] for radius in RINGS_M]
        self.add_lines("ranges", origin + np.vstack([sides, *rings]), GREY, 0.07)
        for radius in RINGS_M:
            position = origin + radius * arc[np.abs(angles - RING_LABEL_BEARING).argmin()] + (0, 0, 0.5)
            self.add_text("ranges", f"{radius}m", position, GREY, TEXT_ANGLE * _seen(position[None], pose)[0, 2])

    def add_cuboids(self, tick: Tick, located: Tracks3D, mount: Mount) -> None:
        notes, colours = [], []
        for index, row in enumerate(located.rows):
            centre, size, time_s = located.centres[index], located.sizes[index], located.time_to_collision[index]
            colour = COLLISION if np.isfinite(time_s) else colour_of(tick.tracks.labels[row])
            pose = pose_of(centre, located.headings[index])
            corners, shades = _unit_cube(colour)
            # Lichtblick ignores the scale of triangles.
            self.add("cuboids", TRIANGLE_LIST, colour, (1, 1, 1), pose, corners * size, shades)
            self.add_lines("edges", _EDGES * size, colour, pose=pose)
            velocity = located.velocities[index]
            if velocity @ velocity > max(0.3**2, np.trace(located.velocity_covariances[index])):
                self._add_arrow(centre - (0, 0, size[2] / 2), ARROW_S * velocity, colour)
            notes.append(f"{np.hypot(*centre[:2]):.0f}m" + (f",{time_s:.1f}s" if np.isfinite(time_s) else ""))
            colours.append(colour)
        tops = located.centres + located.sizes * (0, 0, 0.5)
        self._add_labels(tick, located.rows, tops, notes, colours, mount.ground_pose())

    def _add_camera(self, position: NDArray, rays: NDArray, length: float) -> None:
        corners = position + length * rays / np.linalg.norm(rays, axis=1, keepdims=True)
        spokes = [point for corner in corners for point in (position, corner)]
        self.add_lines("camera", np.vstack([spokes, _loop(corners), position, position * (1, 1, 0)]), WHITE, 0.04)

    def _add_arrow(self, start: NDArray, step: NDArray, colour: Colour) -> None:
        tip, (x, y) = start + np.append(step, 0), 0.35 * step / np.hypot(*step)
        barbs = tip - np.array([(x + y / 2, y - x / 2, 0), (x - y / 2, y + x / 2, 0)])
        self.add_lines("velocities", [start, tip, tip, barbs[0], tip, barbs[1]], colour, 0.08)

    def _add_labels(
        self, tick: Tick, rows: NDArray, anchors: NDArray, notes: list[str], colours: list[Colour], ground: NDArray
    ) -> None:
        all_names, layout, seen = tick.names(), Layout(), _seen(anchors, ground)
        names = [all_names[row] for row in rows]
        # No label may cover what stands under an anchor: the whole of a person, or the middle of a car.
        layout.reserve(np.tile(seen[:, :2], 2) + np.array([-0.4, 0, 0.4, 1.5]) / seen[:, 2:])
        for index in label_order(names, seen[:, 2]):
            # rviz's font has only ASCII, and before Jazzy it draws a space a metre wide.
            name = in_ascii(names[index]).replace(" ", "_") + id_suffix(tick.tracks.ids[rows[index]])
            lines = list(filter(None, (name, notes[index])))
            height = TEXT_ANGLE * seen[index, 2]
            half = TEXT_ANGLE * np.array([0.27 * max(map(len, lines)), 0.55 * len(lines)])
            steps = (_LABEL_STEPS * (1, -1.1) - (0, 0.65)) * 2 * half
            steps = steps[(np.hypot(*steps.T) + np.maximum(steps[:, 1], 0)).argsort(kind="stable")]
            if (inside := (np.abs(seen[index, :2] + steps) + half < VIEW_HALF_ANGLES).all(axis=1)).any():
                steps = steps[inside]
            centres = seen[index, :2] + steps
            if (choice := layout.place(np.hstack([centres - half, centres + half]))) is None:
                continue
            step = steps[choice]
            to_edge = step - np.clip(step, -half, half)
            centre, edge = (
                anchors[index] + seen[index, 2] * np.array([step, to_edge]) @ _VIEW_AXES[:2] @ ground[:3, :3].T
            )
            self.add_text("labels", "\n".join(lines), centre, colours[index], height)
            if step[0] or abs(step[1]) > 2 * half[1]:
                self.add_lines("labels", [anchors[index], edge], colours[index], 0.02)


def _seen(points: NDArray, ground: NDArray) -> NDArray:
    """(N, 3): where the shipped view shows the points, as slopes, and their distances from it."""
    x, y, z = (((points - ground[:3, 3]) @ ground[:3, :3] - VIEW_FOCUS) @ _VIEW_AXES.T).T
    z = np.maximum(z + VIEW_DISTANCE, 1)
    return np.column_stack([x / z, y / z, z])


def _loop(corners: NDArray) -> NDArray:
    return np.roll(np.repeat(corners, 2, axis=0), -1, axis=0)


@lru_cache
def _unit_cube(colour: Colour) -> tuple[NDArray, NDArray]:
    corners = [face[corner] for face in _FACES for corner in (0, 1, 2, 0, 2, 3)]
    shades = [rgba(colour, brightness, 0.4) for brightness in _FACES.values() for _ in range(6)]
    return _CORNERS[corners], np.array(shades)
