"""Keeps the view up to date with the cameras' sizes and calibrations."""

import logging

from feod_ros.inputs import Intrinsics
from feod_ros.rig.camera_infos import CameraInfos
from feod_ros.rig.registration import Registration
from feod_ros.rig.rig_file import Rig
from feod_ros.rig.view import View
from feod_ros.size import Size

log = logging.getLogger(__name__)

NOTABLE_SHARE = 0.1


class Geometry:
    def __init__(self, rig: Rig | None, is_external: bool) -> None:
        self.view: View | None = None
        self.sensor_size: Size | None = None
        self.frame_size: Size | None = None
        self.intrinsics: Intrinsics | None = None
        """Of the camera whose pixels the output is in."""
        self._rig, self._is_external = rig, is_external
        self._camera_infos = CameraInfos()

    def add_intrinsics(self, intrinsics: Intrinsics) -> None:
        if self._camera_infos.add(intrinsics):
            self.resize(self.sensor_size, self.frame_size)

    def resize(self, sensor_size: Size | None, frame_size: Size | None) -> None:
        """Raises `FeodError`, and changes nothing, if the rig file is for other cameras."""
        if not (sensor_size or frame_size):
            return
        rig, (of_frames, of_events) = self._rig, self._camera_infos.both
        sensor, frame = sensor_size or (rig.event_size if rig else None), frame_size or self._expected_frame_size()
        if sensor and frame:
            registration = Registration.best(frame, sensor, rig, of_frames, of_events if sensor_size else None)
            if sensor_size and frame_size:
                log.info("%s frames are registered to the %s events by %s", frame, sensor, registration.method)
        else:
            only = sensor or frame
            assert only is not None
            registration = Registration(only, only)
        self.view, self.sensor_size, self.frame_size = View.of(registration), sensor_size, frame_size
        if sensor_size and frame_size and (unused := self.view.unused_share) > NOTABLE_SHARE:
            log.info("%.0f%% of the event camera's view is outside the frame, so nothing is found there", 100 * unused)
        if frame:
            self.intrinsics = _calibrated(of_frames, rig.frame_intrinsics if rig else None, frame)
        else:
            self.intrinsics = _calibrated(of_events, rig.event_intrinsics if rig else None, sensor)

    def _expected_frame_size(self) -> Size | None:
        """Until a frame comes, the sensor's pixels serve, unless boxes come in the frame's or the sensor is turned."""
        rig, (of_frames, _) = self._rig, self._camera_infos.both
        if self._is_external and of_frames:
            return of_frames.size
        is_turned = rig is not None and bool((rig.homography.diagonal()[:2] * rig.homography[2, 2] < 0).any())
        return rig.frame_size if rig and (is_turned or self._is_external) else None


def _calibrated(own: Intrinsics | None, of_rig: Intrinsics | None, sent: Size | None) -> Intrinsics | None:
    """The camera's own calibration, or else the rig's, under the crop that the camera reports."""
    if own and own.is_calibrated:
        return own
    if own and own.uncropped and of_rig and of_rig.size == own.uncropped.size != sent:
        return of_rig.cropped(own.roi, own.size)
    return of_rig
