"""The node's output topics. Nothing is built for a topic that nobody reads."""

from contextlib import ExitStack

from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from feod_ros.ground.locator import Locator
from feod_ros.msg import Track3DArray, TrackArray
from feod_ros.outputs import cdr
from feod_ros.pipeline.locating import located
from feod_ros.pipeline.tick import FrameDetections, FrameTracks, Output, Tick
from feod_ros.ros.qos_events import UNWATCHED

try:
    from feod_ros.ros.annotations import ImageAnnotations, image_annotations

    HAS_FOXGLOVE = True
except ImportError:
    HAS_FOXGLOVE = False


class Publishers:
    def __init__(self, node: Node) -> None:
        with ExitStack() as opened:

            def topic(kind: type, name: str, depth: int = 10) -> Publisher:
                publisher = node.create_publisher(kind, f"~/{name}", depth, event_callbacks=UNWATCHED)
                opened.callback(node.destroy_publisher, publisher)
                return publisher

            self.detections = topic(Detection2DArray, "detections")
            self.frame_detections = topic(Detection2DArray, "frame_detections")
            self.frame_tracks = topic(Detection2DArray, "frame_tracks")
            self.detections_3d = topic(Detection3DArray, "detections_3d")
            self.tracks = topic(TrackArray, "tracks")
            self.tracks_3d = topic(Track3DArray, "tracks_3d")
            self.markers = topic(MarkerArray, "markers", 1)
            self.debug_image = topic(Image, "debug_image", 1)
            self.annotations = topic(ImageAnnotations, "annotations") if HAS_FOXGLOVE else None
            self.close = opened.pop_all().close

    def publish(self, output: Output, locator: Locator) -> Output:
        """Returns the output, with its metric tracks if anyone reads them. The boxes go out first."""
        if isinstance(output, FrameDetections):
            self.frame_detections.publish(cdr.detection_array(output, ""))
        elif isinstance(output, FrameTracks):
            self.frame_tracks.publish(cdr.detection_array(output, ""))
            if self.annotations and self.annotations.get_subscription_count():
                self.annotations.publish(image_annotations(output))
        else:
            self.detections.publish(cdr.detection_array(output, output.frame_id))
            if locator.settings.tracking and self.tracks.get_subscription_count():
                self.tracks.publish(cdr.track_array(output, output.frame_id))
            if locator.is_wanted:
                return self._publish_3d(output, locator)
        return output

    def _publish_3d(self, tick: Tick, locator: Locator) -> Tick:
        wants_boxes, wants_tracks = self.detections_3d.get_subscription_count(), self.tracks_3d.get_subscription_count()
        if not (
            wants_boxes
            or wants_tracks
            or self.markers.get_subscription_count()
            or self.debug_image.get_subscription_count()
        ):
            return tick
        tick = located(tick, locator)
        if tick.tracks_3d is not None:
            if wants_tracks and locator.settings.tracking:
                self.tracks_3d.publish(cdr.track_3d_array(tick, tick.tracks_3d))
            if wants_boxes:
                self.detections_3d.publish(cdr.detection_3d_array(tick, tick.tracks_3d))
        return tick
