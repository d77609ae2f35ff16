"""The node's thinning and filtering of events, for what pairs them with frames outside the pipeline."""

from feod_ros.events.batch import Events
from feod_ros.pipeline.intake import EventIntake
from feod_ros.rig.pairing import EventFilter
from feod_ros.settings import Settings
from feod_ros.size import Size


def node_filter(settings: Settings, sensor: Size) -> EventFilter:
    intake = EventIntake(sensor, settings)

    def kept(events: Events) -> Events:
        intake.add(events, None)
        passed = intake.buffer.between(int(events.t[0]) - 1, int(events.t[-1]))
        intake.buffer.drop_until(int(events.t[-1]))
        return passed

    return kept
