"""Bags that carry another detector's boxes, so that real workers can run them with no network."""

import csv
import time

import numpy as np
from square_scene import VIEW, frame_at, scene, with_detections

from feod_ros.detections import Detections
from feod_ros.inputs import EventChunk, ExternalDetections
from feod_ros.messages.events import EVENT_PACKET, EventPacketWriter
from feod_ros.messages.images import IMAGE, serialize_image
from feod_ros.outputs.bag import DETECTION_ARRAY, FIELDS
from feod_ros.outputs.cdr import detection_array
from feod_ros.pipeline.tick import FrameDetections
from feod_ros.recordings.bag_writer import write_bag


def save_drive(path, inputs=None, name="car"):
    path.parent.mkdir(parents=True, exist_ok=True)
    packets = EventPacketWriter(VIEW, "sensor", "mono")
    with write_bag(path, {f"vision_msgs/msg/{kind}": fields for kind, fields in FIELDS.items()}) as bag:
        for item in with_detections(inputs or scene(0.2), 10_000):
            if isinstance(item, EventChunk):
                message = "/events", EVENT_PACKET, packets.serialize(item.events, item.arrival_us)
            elif isinstance(item, ExternalDetections):
                found = Detections(item.boxes, item.scores, np.array([0]))
                message = (
                    "/boxes",
                    DETECTION_ARRAY,
                    detection_array(FrameDetections(frame_at(item.t_us), found, (name,)), ""),
                )
            else:
                message = "/image", IMAGE, serialize_image(item.rgb, item.t_us, "camera")
            bag.write(*message[:2], item.arrival_us, message[2])
    return path


def rows_of(out_dir):
    with (out_dir / "summary.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
