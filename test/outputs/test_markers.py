import itertools
from dataclasses import replace

import numpy as np
import pytest
from road_scene import IMAGE, PERSON, Thing, drive, optical_rotation, tracks_of
from rosbags.typesys import Stores, get_typestore

from feod_ros.events.batch import Events
from feod_ros.ground.camera import Mount
from feod_ros.outputs import markers
from feod_ros.pipeline.tick import Tick
from feod_ros.rig.registration import Registration


@pytest.mark.parametrize(("yaw", "ros"), [(0, Stores.ROS2_HUMBLE), (180, Stores.ROS2_JAZZY), (0, Stores.ROS2_KILTED)])
def test_everyone_in_a_group_has_a_label_that_is_near_in_view_and_clear_of_the_others(yaw, ros):
    places = np.array([(26, -1), (26, -1.8), (29, -2.6), (23, -4), (23, -4.8), (19, -6)]) * np.cos(np.radians(yaw))
    things = [Thing("pedestrian", *place, size=PERSON) for place in places]
    ((_, located, ids, _),) = drive(things, 0.01, angles=(0, 0, yaw))
    tracks = replace(tracks_of(np.zeros((6, 4)), ids), labels=np.zeros(6, np.int64))
    tick = Tick(0, tracks, ("pedestrian",), Registration(IMAGE, IMAGE), None, Events.empty())
    mount, drawn = Mount(1.5, optical_rotation(), yaw=np.radians(yaw)), markers.Markers("base_link")
    drawn.add_cuboids(tick, located, mount)

    message = get_typestore(ros).deserialize_cdr(drawn.serialised(), "visualization_msgs/msg/MarkerArray")
    cuboids = [marker for marker in message.markers if marker.ns == "cuboids"]
    assert [(each.pose.position.x, 2 * each.points[0].z) for each in cuboids] == list(
        zip(located.centres[:, 0], located.sizes[:, 2], strict=True)
    )
    assert {(len(each.points), len(each.colors), each.header.frame_id) for each in cuboids} == {(30, 30, "base_link")}
    labels = {marker.text.split()[0]: marker.pose.position for marker in message.markers if marker.text}
    points = np.array([(at.x, at.y, at.z) for at in (labels[f"pedestrian#{each}"] for each in range(6))])
    assert np.linalg.norm(points - located.centres, axis=1).max() < 9
    seen = markers._seen(points, mount.ground_pose())[:, :2]
    assert (np.abs(seen) < markers.VIEW_HALF_ANGLES).all()
    for one, other in itertools.combinations(seen / markers.TEXT_ANGLE, 2):
        assert (np.abs(one - other) > (6, 2)).any()
