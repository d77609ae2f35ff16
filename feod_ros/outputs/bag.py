"""The node's topics and the pictures to go with them, as a ROS 2 bag that a viewer needs nothing else to show."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from numpy.typing import NDArray

from feod_ros.errors import MalformedMessageError
from feod_ros.ground.names import GROUND_FRAME
from feod_ros.outputs import annotations, cdr
from feod_ros.outputs.drawing import draw, draw_events, draw_idle, jpeg
from feod_ros.outputs.markers import markers_of
from feod_ros.outputs.writers import Source, Write
from feod_ros.pipeline.tick import FrameDetections, FrameTracks, Moment, Output, Tick
from feod_ros.recordings.bag_writer import BagWriter, write_bag
from feod_ros.settings import Settings

VIEW_PERIOD_US = 50_000
"""Between markers, and between pictures that are drawn."""
JPEG_QUALITY = 85
DETECTION_ARRAY = "vision_msgs/msg/Detection2DArray"
FIELDS = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "Point2D position\nfloat64 theta",
    "BoundingBox2D": "Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox2D bbox\nstring id",
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
}


@contextmanager
def writer(path: Path, source: Source) -> Iterator[Write]:
    vision = {f"vision_msgs/msg/{name}": fields for name, fields in FIELDS.items()}
    with write_bag(path, vision | cdr.DEFINITIONS | annotations.DEFINITIONS) as bag:
        yield _Topics(bag, source.settings).write


class _Topics:
    def __init__(self, bag: BagWriter, settings: Settings) -> None:
        self._bag, self._settings = bag, settings
        self._shown: Tick | None = None
        self._period: int | None = None

    def write(self, output: Output | Moment) -> None:
        if isinstance(output, Moment):
            self._write_moment(output)
        elif isinstance(output, Tick):
            self._write_tick(output)
        else:
            topic = "frame_detections" if isinstance(output, FrameDetections) else "frame_tracks"
            self._put(topic, DETECTION_ARRAY, output.frame.t_us, cdr.detection_array(output, ""))
            if isinstance(output, FrameTracks):
                self._annotate_frame(output)

    def _write_moment(self, moment: Moment) -> None:
        """Frames are kept even while nothing is reported, since that is where someone will want to look."""
        is_idle = moment.health.level == "ERROR"
        if is_idle and self._is_time_to_show(moment.t_us):
            self._shown = self._shown and replace(self._shown, frame=None)
            picture = draw_idle(self._shown, "; ".join(moment.health.problems.values()))
            self._put_picture("debug_image", picture, moment.t_us * 1000, "")
            if self._shown:
                self._annotate("event_annotations", annotations.no_output(picture.shape[1]), moment.t_us * 1000)
        for frame in moment.frames:
            with suppress(MalformedMessageError):  # The network's pass on this frame reports it.
                self._put_picture("image", frame.rgb, cdr.stamp_ns_of(frame), frame.frame_id)
            if is_idle:
                self._annotate("annotations", annotations.no_output(frame.size.width), cdr.stamp_ns_of(frame))

    def _write_tick(self, tick: Tick) -> None:
        t_us, tracking = tick.t_us, self._settings.tracking
        self._put("detections", DETECTION_ARRAY, t_us, cdr.detection_array(tick, tick.frame_id))
        if tracking:
            self._put("tracks", "feod_ros/msg/TrackArray", t_us, cdr.track_array(tick, tick.frame_id))
        elif tick.frame and tick.frame.t_us == t_us:
            self._annotate_frame(FrameTracks(tick.frame, tick.tracks, tick.class_names))
        if (located := tick.tracks_3d) is not None:
            self._put("detections_3d", "vision_msgs/msg/Detection3DArray", t_us, cdr.detection_3d_array(tick, located))
            self._put("tracks_3d", "feod_ros/msg/Track3DArray", t_us, cdr.track_3d_array(tick, located))
        if self._is_time_to_show(t_us):
            self._show(tick)

    def _show(self, tick: Tick) -> None:
        self._shown, stamp_ns = tick, tick.t_us * 1000
        self._put_picture("debug_image", draw(tick), stamp_ns, tick.frame_id)
        events, scale = draw_events(tick)
        self._put_picture("event_image", events, stamp_ns, tick.frame_id)
        self._annotate("event_annotations", annotations.annotations(tick, events.shape[1], scale), stamp_ns)
        if tick.tracks_3d is not None:
            markers = markers_of(tick, tick.mount, self._settings, GROUND_FRAME, VIEW_PERIOD_US / 1e6)
            self._put("markers", "visualization_msgs/msg/MarkerArray", tick.t_us, markers)

    def _is_time_to_show(self, t_us: int) -> bool:
        last, self._period = self._period, t_us // VIEW_PERIOD_US
        return last != self._period

    def _annotate_frame(self, output: FrameTracks) -> None:
        drawn = annotations.annotations(output, output.frame.size.width)
        self._annotate("annotations", drawn, cdr.stamp_ns_of(output.frame))

    def _annotate(self, topic: str, drawn: list[annotations.Annotation], stamp_ns: int) -> None:
        self._put(topic, annotations.IMAGE_ANNOTATIONS, stamp_ns // 1000, annotations.serialised(drawn, stamp_ns))

    def _put_picture(self, topic: str, rgb: NDArray, stamp_ns: int, frame_id: str) -> None:
        message = cdr.compressed_image(jpeg(rgb, JPEG_QUALITY), stamp_ns, frame_id)
        self._put(f"{topic}/compressed", "sensor_msgs/msg/CompressedImage", stamp_ns // 1000, message)

    def _put(self, topic: str, type_name: str, t_us: int, message: bytes) -> None:
        self._bag.write(f"/feod_detector/{topic}", type_name, t_us, message)
