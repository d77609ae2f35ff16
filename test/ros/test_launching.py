import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from feod_ros.errors import FeodError
from feod_ros.ground.names import GROUND_FRAME
from feod_ros.ros import launching
from feod_ros.settings import NodeSettings

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"
OWN_IMPORT = r"from feod_ros.ros import ((launch_scope|launching)(, )?)+"


def arguments(**given):
    declared = {**launching.DETECTOR_ARGUMENTS, **launching.REPLAY_ARGUMENTS}
    return {name: default for name, (default, _) in declared.items()} | given


def test_only_given_arguments_override_the_parameter_file():
    shipped = str(CONFIG / "davis346.yaml")
    assert launching.parameters(arguments(params="davis346"), CONFIG) == [shipped]
    given = arguments(params="davis346", model="cmtformer", use_sim_time="False")
    assert launching.parameters(given, CONFIG) == [shipped, {"model": "cmtformer", "use_sim_time": False}]


def test_every_parameter_is_an_argument_with_its_own_type():
    typed = {"threshold": "0.7", "rate": "100", "threads": "2", "tracking": "false", "rig": "2024"}
    (values,) = launching.parameters(arguments(**typed), CONFIG)
    assert repr(sorted(values.items())) == repr(
        [("rate", 100.0), ("rig", "2024"), ("threads", 2), ("threshold", 0.7), ("tracking", False)]
    )
    assert launching.DETECTOR_ARGUMENTS.keys() >= NodeSettings.declarations().keys()


@pytest.mark.parametrize("text", ["car,traffic light", "[car, traffic light]", "['car', \"traffic light\"]"])
def test_classes_may_be_typed_in_any_usual_way(text):
    (values,) = launching.parameters(arguments(classes=text), CONFIG)
    assert NodeSettings(**values).classes == ("car", "traffic light")


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"params": "nope.yaml"}, "no file"),
        ({"use_sim_time": "yes"}, "true or"),
        ({"threshold": "high"}, "threshold must be a number"),
        ({"rate": "0"}, "rate must be from"),
    ],
)
def test_a_bad_argument_is_refused(given, cause):
    with pytest.raises(FeodError, match=cause):
        launching.parameters(arguments(**given), CONFIG)


def test_a_misspelt_argument_is_named_and_a_parents_own_is_not():
    (text,) = launching.misspellings(["treshold:=0.7", "rate:=5", "lidar_port:=2368"])
    assert "'threshold'" in text


def test_a_parameter_file_is_never_silently_ignored(tmp_path):
    _, values = launching.parameters(arguments(params="prophesee_rgb", name="front"), CONFIG)
    assert values["clock"] == "host"
    path = tmp_path / "mine.yaml"
    path.write_text("car:\n  front:\n    ros__parameters: {marker_frame: road}\n")
    assert launching.parameters(arguments(params=str(path), namespace="car", name="front"), CONFIG) == [str(path)]
    assert launching.rviz_arguments(arguments(params=str(path), namespace="car", name="front"), CONFIG)[-1] == "road"
    with pytest.raises(FeodError, match="no ros__parameters for a node called /rear"):
        launching.parameters(arguments(params=str(path), name="rear"), CONFIG)


@pytest.mark.parametrize("moved", [{"namespace": "front"}, {"ros_namespace": "/car"}, {"name": "front"}])
def test_a_file_for_the_usual_node_follows_it_to_another_namespace_or_name(tmp_path, moved):
    path = tmp_path / "mine.yaml"
    path.write_text("/**:\n  ros__parameters: {rate: 50}\nfeod_detector:\n  ros__parameters: {threshold: 0.7}\n")
    assert launching.parameters(arguments(params=str(path), **moved), CONFIG) == [str(path), {"threshold": 0.7}]


def test_each_rig_gets_its_own_section_of_a_shared_file(tmp_path):
    path = tmp_path / "rigs.yaml"
    sides = "front", "rear"
    path.write_text("".join(f"/{side}/feod_detector:\n  ros__parameters: {{marker_frame: {side}}}\n" for side in sides))
    for side in sides:
        given = arguments(params=str(path), namespace=side)
        assert (launching.parameters(given, CONFIG), launching.rviz_arguments(given, CONFIG)[-1]) == ([str(path)], side)
    with pytest.raises(FeodError, match="/left/feod_detector"):
        launching.parameters(arguments(params=str(path), namespace="left"), CONFIG)


def test_a_parents_own_arguments_are_not_the_detectors():
    include = launching.Include({"threshold"}, set())
    command_line = launching.Include({"rate", "classes", "threshold"}, {"rate", "threshold", "use_sim_time"})
    table = ["rate", "name", "classes", "threshold", "use_sim_time", "lidar_port"]
    assert launching.foreign(table, [include, command_line]) == ["rate", "name"]
    assert launching.foreign(table, []) == []


@pytest.mark.parametrize(
    ("given", "frame"),
    [
        ({}, "feod_ground"),
        ({"namespace": "front", "ros_namespace": "/car"}, "car/front/feod_ground"),
        ({"namespace": "/front", "ros_namespace": "/car"}, "front/feod_ground"),
        ({"name": "rear"}, "rear/feod_ground"),
        ({"namespace": "front", "marker_frame": "road"}, "road"),
    ],
)
def test_rviz_opens_in_each_rigs_own_frame(given, frame):
    assert launching.rviz_arguments(arguments(**given), CONFIG)[-2:] == ["-f", frame]


def test_a_vehicle_remaps_topics_and_a_replay_uses_the_players():
    assert launching.remappings(arguments(image="/cam")) == [("events", "/event_camera/events"), ("image", "/cam")]
    replay = arguments(bag="my drive", image_topic="/left", **launching.replay_detector_arguments())
    assert launching.remappings(replay) == []
    expected = ["play", "my drive", "--clock", "--wait", "--speed", "1.0", "--image-topic", "/left", "--loop"]
    assert launching.player_arguments(replay) == expected


@pytest.mark.parametrize("path", sorted(CONFIG.glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_parameter_files_are_valid(path):
    assert NodeSettings(**yaml.safe_load(path.read_text())["/**/feod_detector"]["ros__parameters"]) != NodeSettings()


def test_rviz_looks_at_the_nodes_frame_and_topics():
    manager = yaml.safe_load((CONFIG / "feod.rviz").read_text())["Visualization Manager"]
    assert manager["Global Options"]["Fixed Frame"] == GROUND_FRAME
    topics = {display["Topic"]["Value"] for display in manager["Displays"] if "Topic" in display}
    assert dict(launching.rviz_remappings(arguments(name="rear"))) == {
        topic: topic.replace("feod_detector", "rear") for topic in topics
    }


def test_labels_are_laid_out_for_the_view_that_rviz_opens():
    pytest.importorskip("rclpy")
    from feod_ros.outputs import markers

    view = yaml.safe_load((CONFIG / "feod.rviz").read_text())["Visualization Manager"]["Views"]["Current"]
    shipped = tuple(view["Focal Point"].values()), view["Distance"], view["Pitch"]
    assert shipped == (markers.VIEW_FOCUS, markers.VIEW_DISTANCE, markers.VIEW_PITCH)


def test_launch_files_need_nothing_from_the_virtual_environment(tmp_path):
    for path in *(ROOT / "launch").glob("*.py"), ROOT / "feod_ros/ros/launch_scope.py":
        assert all(re.fullmatch(OWN_IMPORT, line) for line in re.findall(r"from feod_ros.*", path.read_text()))
    (tmp_path / "yaml").symlink_to(Path(yaml.__file__).parent)
    program = f"import sys; sys.path.append({str(tmp_path)!r}); import feod_ros.ros.launching"
    subprocess.run([sys.executable, "-S", "-E", "-c", program], cwd=ROOT, check=True)


def test_the_parameter_page_matches_the_declarations():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/parameter-table"], text=True, cwd=ROOT)
    assert page == (ROOT / "docs/reference/parameters.md").read_text()
