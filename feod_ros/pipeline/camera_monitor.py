"""Holds the two cameras up against each other, to notice one that is covered, stuck or knocked."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from feod_ros.calibration.monitor import AlignmentMonitor
from feod_ros.errors import MalformedMessageError
from feod_ros.events.buffer import EventHistory
from feod_ros.inputs import Frame
from feod_ros.pipeline.content import Thumbnail, shows_motion
from feod_ros.rig.view import View
from feod_ros.size import Size

MOTION_WINDOW_US = 100_000
MOTION_HOLDS_US, STILLNESS_HOLDS_US = 50_000, 10_000
"""How long a finding is reused. Stillness is checked more often, so that nothing new waits for it."""
FROZEN_AFTER_US = 300_000
COVERED_AFTER_US = 600_000
SLOWEST_MOTION_US = 2_000_000
"""A change that takes longer, as of a creeping shadow, makes too few events to show."""
ALIGNMENT_PERIOD_US = 500_000
MAX_ALIGNED_EVENTS = 150_000
"""Ten for each cell that is matched. All those of a fast pan would hold the network up for 30 ms."""
MAX_FRAME_GAP_US = 200_000

BLANK = "the frames are blank: the lens is covered, or the exposure is far off"
FROZEN = "the frame camera is frozen: its picture stays the same"


@dataclass(frozen=True)
class Evidence:
    """What the cameras gave for one instant."""

    picture_us: int | None = None
    """When the picture in use was taken, or None if there is no usable one."""
    frame_fault: str = ""
    """What is wrong with the newest frame. It may be in use all the same."""
    has_motion: bool = False
    """Whether the events show more than noise."""
    events_covered: bool = False
    """Whether the frames show motion that the events have missed."""
    misalignment: str = ""


class CameraMonitor:
    """For one stretch of time without a break."""

    def __init__(self, view: View, has_changed: bool = False) -> None:
        self.view = view
        self.has_changed = has_changed
        """A picture that has never changed may be a test image, so it is reported as frozen and still used."""
        self.evidence = Evidence()
        self._rgb: NDArray[np.uint8] | None = None
        self._thumbnail: Thumbnail | None = None
        self._is_blank = self._is_frozen = self._was_noisy = self._just_changed = False
        self._changed_us = self._differed_us = self._unseen_motion_us = 0
        self._motion_checked_us: int | None = None
        # Made now, so that compiling its kernels holds up the first pass and no later one.
        left, top, right, bottom = view.event_region or (0, 0, *view.size)
        self._alignment = AlignmentMonitor(Size(right - left, bottom - top))
        self._aligned_us: int | None = None

    def check_events(self, events: EventHistory, t_us: int) -> None:
        holds_us = MOTION_HOLDS_US if self.evidence.has_motion else STILLNESS_HOLDS_US
        if self._motion_checked_us is not None and abs(t_us - self._motion_checked_us) < holds_us:
            return
        self._motion_checked_us, region = t_us, self.view.event_region
        # In halves, since the newer one usually settles it.
        has_motion = region is not None and any(
            shows_motion(events.between(t_us - span_us, t_us), region)
            for span_us in (MOTION_WINDOW_US // 2, MOTION_WINDOW_US)
        )
        self._unseen_motion_us *= not has_motion
        covered = self._unseen_motion_us >= COVERED_AFTER_US
        self.evidence = replace(self.evidence, has_motion=has_motion, events_covered=covered)

    def check_frame(self, frame: Frame, small: NDArray[np.uint8], has_events: bool) -> None:
        """After `check_events`. `small` is the frame at any modest size."""
        previous, self._rgb = self._rgb, frame.rgb
        changed = 1.0 if previous is None else _changed_share(previous, frame.rgb)
        if changed:
            self._check_new_picture(frame, Thumbnail(small), has_events)
            self.has_changed |= previous is not None
            self._changed_us, self._is_frozen = frame.t_us, False
            self._was_noisy = self._just_changed and changed > 0.5
        self._just_changed = previous is not None and changed > 0
        has_motion, is_stuck = self.evidence.has_motion, frame.t_us - self._changed_us >= FROZEN_AFTER_US
        # A noisy sensor never repeats itself. Quiet events cannot vouch for its picture, as their lens may be covered.
        self._is_frozen |= is_stuck and (has_motion or self._was_noisy)
        fault = BLANK if self._is_blank else FROZEN if self._is_frozen else ""
        picture_us: int | None = self._changed_us if has_motion and self.has_changed else frame.t_us
        if self._is_blank or (self._is_frozen and self.has_changed):
            picture_us = None
        self.evidence = replace(self.evidence, picture_us=picture_us, frame_fault=fault)

    def lose_frame(self, fault: str = "") -> None:
        self.evidence = replace(self.evidence, picture_us=None, frame_fault=fault)

    def check_alignment(self, before: Frame, after: Frame, events: EventHistory) -> None:
        recently = self._aligned_us is not None and after.t_us - self._aligned_us < ALIGNMENT_PERIOD_US
        if recently or after.t_us - before.t_us > MAX_FRAME_GAP_US or not self.view.event_region:
            return
        if self.evidence.picture_us != after.t_us or not self.evidence.has_motion:
            return
        self._aligned_us = after.t_us
        left, top, right, bottom = self.view.event_region
        try:
            first, second = (self.view.registration.warp(each.rgb, self.view.size) for each in (before, after))
        except MalformedMessageError:
            return
        between = events.between(before.t_us, after.t_us)
        between = between.resampled(min(len(between), MAX_ALIGNED_EVENTS))
        if self.view.event_outline is not None:
            between = between[(between.x >= left) & (between.x < right) & (between.y >= top) & (between.y < bottom)]
            between = replace(between, x=between.x - np.uint16(left), y=between.y - np.uint16(top))
        self._alignment.add(first[top:bottom, left:right], second[top:bottom, left:right], between)
        self.evidence = replace(self.evidence, misalignment=self._alignment.problem or "")

    def _check_new_picture(self, frame: Frame, thumbnail: Thumbnail, has_events: bool) -> None:
        self._is_blank, region = thumbnail.is_blank, self.view.event_region
        before, self._thumbnail = self._thumbnail, None if self._is_blank else thumbnail
        if before and region and has_events and not (self._is_blank or self.evidence.has_motion):
            moved = thumbnail.differs_from(before, np.divide(region, [*self.view.size] * 2))
            # Against the last picture that differed, so that slow motion adds up.
            self._thumbnail = thumbnail if moved else before
            if moved and (took_us := frame.t_us - self._differed_us) <= SLOWEST_MOTION_US:
                self._unseen_motion_us += min(took_us, MAX_FRAME_GAP_US)
        if self._thumbnail is thumbnail:
            self._differed_us = frame.t_us


def _changed_share(before: NDArray[np.uint8], after: NDArray[np.uint8]) -> float:
    """Roughly, but 0 only if they are the same. A sample settles it for any real camera."""
    if before.shape != after.shape:
        return 1.0
    share = float((before[::16, ::16] != after[::16, ::16]).any(axis=2).mean())
    return share or 1e-6 * bool(cv2.norm(before, after, cv2.NORM_INF))
