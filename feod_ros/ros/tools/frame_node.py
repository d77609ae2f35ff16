"""The least that a frame detector's node does: it takes the newest frame, looks at it, and answers under its stamp."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import rclpy
from numpy.typing import NDArray
from rclpy.node import Node
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from feod_ros.ground.names import NODE_NAME
from feod_ros.ros.runtime import ros_context


def serve(look: Callable[[NDArray[np.uint8]], object], ros_args: Sequence[str]) -> None:
    """For rgb8 frames, until interrupted. The answers hold no boxes: only their timing is of use."""
    with suppress(KeyboardInterrupt), ros_context(ros_args):
        node = Node(NODE_NAME)
        publisher = node.create_publisher(Detection2DArray, "~/detections", 10)

        def answer(image: Image) -> None:
            look(np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3))
            publisher.publish(Detection2DArray(header=image.header))

        node.create_subscription(Image, "image", answer, 1)
        node.create_timer(0.2, lambda: None)  # Python sees a signal only between waits.
        rclpy.spin(node)


if __name__ == "__main__":
    serve(lambda rgb: None, sys.argv[1:])
