"""Gives ticks their metric tracks, in the node and over a recording."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from feod_ros.errors import FeodError
from feod_ros.ground.locator import Locator
from feod_ros.ground.names import GROUND_FRAME
from feod_ros.ground.odometry import Odometry
from feod_ros.ground.transforms import TransformTree
from feod_ros.pipeline.tick import Output, Tick
from feod_ros.recordings import Recording
from feod_ros.recordings.bags.standard_messages import ODOMETRY, TF_MESSAGE
from feod_ros.settings import Settings

log = logging.getLogger(__name__)


def located(tick: Tick, locator: Locator) -> Tick:
    found = locator.locate(
        tick.t_us, tick.tracks, tick.names(), tick.registration.frame, tick.intrinsics, tick.frame_id
    )
    return replace(tick, tracks_3d=found, mount=locator.mount(tick.frame_id))


def with_tracks_3d(
    outputs: Iterable[Output], settings: Settings, source: object, odom_topic: str | None = None
) -> Iterator[Output]:
    """If `source` is a recording, its TF and odometry are used."""
    locator = Locator(settings, settings.marker_frame or GROUND_FRAME, TransformTree(), Odometry())
    if not locator.is_wanted:
        yield from outputs
        return
    recording = source if isinstance(source, Recording) else None
    if recording:
        _read_odometry(recording, odom_topic, locator.odometry)
    has_tf = has_located = False
    warned: set[str] = set()
    for output in outputs:
        if isinstance(output, Tick):
            if recording and not has_tf and output.frame_id:
                _read_transforms(recording, settings.base_frame, output.frame_id, locator.tree)
                has_tf = True
            output = located(output, locator)
            has_located |= output.tracks_3d is not None
            if has_located:
                for name in locator.problems.keys() - warned:
                    log.warning("%s", locator.problems[name])
                    warned.add(name)
            elif "tf" in locator.problems and output.frame:
                raise FeodError(locator.problems["tf"])
        yield output
    if not has_located:
        for problem in locator.problems.values():
            log.warning("%s", problem)


def _read_odometry(recording: Recording, topic: str | None, odometry: Odometry) -> None:
    topics = list(recording.topics(ODOMETRY))
    if topic and topic not in topics:
        raise FeodError(f"{topic} is not an odometry topic of the recording, which has {', '.join(topics) or 'none'}")
    usual = [name for name in topics if name.endswith("/odom")] if len(topics) > 1 else topics
    if topic or len(usual) == 1:
        for _, _, message in recording.messages(ODOMETRY, topic or usual[0]):
            odometry.add(message)
    elif topics:
        log.warning("using no odometry, since there are several topics: choose from %s", ", ".join(topics))


def _read_transforms(recording: Recording, base_frame: str, camera_frame: str, tree: TransformTree) -> None:
    """Those of /tf_static. Older stacks repeat fixed transforms on /tf, so failing that, those that never change."""
    topics = sorted(recording.topics(TF_MESSAGE), key=lambda name: not name.endswith("tf_static"))
    for topic in topics:
        is_static = topic.endswith("tf_static")
        if not is_static and not (base_frame and tree.lookup(base_frame, camera_frame) is None):
            return
        newest: dict[str, Any] = {}
        moving = set()
        for _, _, message in recording.messages(TF_MESSAGE, topic):
            for transform in message.transforms:
                child, pose = transform.child_frame_id, transform.transform
                if not is_static and child in newest and pose != newest[child].transform:
                    moving.add(child)
                newest[child] = transform
        for child in newest.keys() - moving:
            tree.add(newest[child])
