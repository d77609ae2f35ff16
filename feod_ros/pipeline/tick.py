"""What the pipeline gives."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from feod_ros.detections import Detections
from feod_ros.events.batch import Events
from feod_ros.ground.camera import Mount
from feod_ros.ground.tracks import Tracks3D
from feod_ros.inputs import Frame, Intrinsics
from feod_ros.pipeline.health import OK, Health
from feod_ros.rig.registration import Registration
from feod_ros.tracking import Tracks


@dataclass(frozen=True)
class FrameDetections:
    """The network's own result for a frame, in that frame's pixels."""

    frame: Frame
    detections: Detections
    class_names: tuple[str, ...]
    weak_scores: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))
    """Of the boxes that were under the threshold."""


@dataclass(frozen=True)
class FrameTracks:
    """The tracks as they were at a frame's instant, in that frame's pixels."""

    frame: Frame
    tracks: Tracks
    class_names: tuple[str, ...]

    def names(self) -> list[str]:
        return [self.class_names[label] for label in self.tracks.labels.tolist()]


@dataclass(frozen=True)
class Tick:
    """The objects at one instant on the frames' clock."""

    t_us: int
    tracks: Tracks
    """In the pixels of the frames, or of the event sensor where there are none. Ids are -1 with tracking off."""
    class_names: tuple[str, ...]
    registration: Registration
    frame: Frame | None
    """The newest frame, unless it is stale."""
    events: Events
    """The last few milliseconds, in the pixels of `registration.view`, for drawing."""
    intrinsics: Intrinsics | None = None
    """Of the camera whose pixels the boxes are in, from its CameraInfo or else from the rig file."""
    frame_id: str = ""
    """The frame camera's, which is kept while its frames are stale."""
    event_outline: NDArray[np.float32] | None = None
    """(N, 2): a polygon in frame pixels round what the event camera sees, unless that is the whole frame."""
    tracks_3d: Tracks3D | None = None
    health: Health = OK
    """OK, or WARN and why. With ERROR there is no tick."""
    mount: Mount | None = None
    """With `tracks_3d`, how the camera stands over the ground."""

    def names(self) -> list[str]:
        return [self.class_names[label] for label in self.tracks.labels.tolist()]


@dataclass(frozen=True)
class Moment:
    """An instant at which a tick was due, whether or not anything could be reported."""

    t_us: int
    health: Health
    frames: list[Frame]
    """Those that time has reached since the last."""


Output = Tick | FrameDetections | FrameTracks
