"""YOLO11n in OpenVINO INT8 as a ROS node: PEER_PYTHON --ros-args …"""

import sys
from pathlib import Path

import cv2

from feod_ros.backends.processor import default_threads
from feod_ros.benchmarks import yolo
from feod_ros.size import Size

INPUT = Size(640, 352)

if __name__ == "__main__":
    from feod_ros.ros.tools.frame_node import serve

    predict = yolo.on_cpu(Path(sys.argv[1]), INPUT, default_threads())
    serve(lambda rgb: (cv2.resize(rgb, INPUT), predict()), sys.argv[2:])
