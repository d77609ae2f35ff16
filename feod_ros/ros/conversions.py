"""The pipeline's output as ROS messages."""

from builtin_interfaces.msg import Time
from geometry_msgs.msg import TransformStamped

from feod_ros.ground.transforms import Matrix, quaternion_of


def stamp(t_us: int) -> Time:
    return Time(sec=t_us // 1_000_000, nanosec=t_us % 1_000_000 * 1000)


def transform_message(parent: str, child: str, pose: Matrix) -> TransformStamped:
    message = TransformStamped(child_frame_id=child)
    message.header.frame_id = parent
    translation, rotation = message.transform.translation, message.transform.rotation
    translation.x, translation.y, translation.z = pose[:3, 3].tolist()
    rotation.x, rotation.y, rotation.z, rotation.w = quaternion_of(pose)
    return message
