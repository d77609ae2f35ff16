"""One recording through the pipeline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from feod_ros.inputs import Input
from feod_ros.memory import keep_freed_memory
from feod_ros.outputs.writers import Write
from feod_ros.pipeline.health_report import log_lost_packets
from feod_ros.pipeline.locating import with_tracks_3d
from feod_ros.pipeline.network import OpenDetector
from feod_ros.pipeline.offline import checked_delay_us, replay, settings_for
from feod_ros.pipeline.tick import Moment, Output
from feod_ros.recordings import Recording, open_recording
from feod_ros.settings import Settings


@dataclass(frozen=True)
class Run:
    """All that decides a recording's results. The topics are needed only where a bag has several of a kind."""

    settings: Settings
    delay_ms: float = 0
    events_topic: str | None = None
    image_topic: str | None = None
    detections_topic: str | None = None
    odom_topic: str | None = None

    def __post_init__(self) -> None:
        checked_delay_us(self.delay_ms)
        self.settings.detections_topic(self.detections_topic)

    def open(self, path: Path) -> Recording:
        detections_topic = self.settings.detections_topic(self.detections_topic)
        return open_recording(path, self.events_topic, self.image_topic, detections_topic)

    def feed(
        self,
        writers: Sequence[Write],
        recording: Recording,
        inputs: Iterable[Input],
        open_detector: OpenDetector | None = None,
    ) -> None:
        """`inputs` are the recording's, by way of whatever counts them."""

        def write(output: Output | Moment) -> None:
            for writer in writers:
                writer(output)

        keep_freed_memory()
        settings = settings_for(recording, self.settings)
        outputs = replay(inputs, settings, open_detector, delay_us=checked_delay_us(self.delay_ms), watch=write)
        for output in with_tracks_3d(outputs, settings, recording, self.odom_topic):
            write(output)
        log_lost_packets(recording)
