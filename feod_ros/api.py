"""The pipeline from Python, with no ROS."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from feod_ros.batch.batch import Result, run_batch
from feod_ros.batch.run import Run
from feod_ros.errors import FeodError
from feod_ros.inputs import Input
from feod_ros.pipeline.health_report import log_lost_packets
from feod_ros.pipeline.locating import with_tracks_3d
from feod_ros.pipeline.offline import checked_delay_us, replay, settings_for
from feod_ros.pipeline.tick import Output, Tick
from feod_ros.recordings import open_recording
from feod_ros.settings import Settings


def detect(
    source: str | PathLike | Iterable[Input],
    *,
    delay_ms: float = 0,
    detections_topic: str | None = None,
    odom_topic: str | None = None,
    **settings: Any,
) -> Iterator[Tick]:
    """The ticks of a recording, or of inputs in their order of arrival. `settings` are the node's parameters.

    There is no tick while nothing has looked. The topics are needed only if a bag has several.
    """
    chosen = _checked(settings)
    topic = chosen.detections_topic(detections_topic)
    inputs = open_recording(Path(source), detections_topic=topic) if isinstance(source, str | PathLike) else source
    outputs = replay(inputs, settings_for(inputs, chosen), delay_us=checked_delay_us(delay_ms))
    return _ticks(with_tracks_3d(outputs, chosen, inputs, odom_topic), inputs)


def detect_all(
    recordings: str | PathLike | Iterable[str | PathLike],
    out_dir: str | PathLike,
    *,
    formats: str | Iterable[str] | None = None,
    choose: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    delay_ms: float = 0,
    events_topic: str | None = None,
    image_topic: str | None = None,
    detections_topic: str | None = None,
    odom_topic: str | None = None,
    **settings: Any,
) -> list[Result]:
    """`feod detect RECORDINGS --out-dir OUT_DIR`, with its flags as keywords. Folders are searched.

    A recording that fails raises nothing: its result has an `error`.
    """
    paths = [recordings] if isinstance(recordings, str | PathLike) else recordings
    run = Run(_checked(settings), delay_ms, events_topic, image_topic, detections_topic, odom_topic)
    formats = [formats] if isinstance(formats, str) else formats
    return run_batch(map(Path, paths), Path(out_dir), run, formats, choose, workers, cluster)


def _checked(settings: dict[str, Any]) -> Settings:
    if unknown := settings.keys() - Settings.declarations().keys():
        raise FeodError(f"there is no setting {min(unknown)!r}: choose from {', '.join(Settings.declarations())}")
    return Settings(**settings)


def _ticks(outputs: Iterable[Output], source: object) -> Iterator[Tick]:
    yield from (output for output in outputs if isinstance(output, Tick))
    log_lost_packets(source)
