import re
import signal
import subprocess
import sys

import av
import numpy as np
import pytest
from square_scene import scene

pytest.importorskip("rclpy")

from ros_rig import stamp_us, until

from feod_ros.recordings.simulate import save_as_bag

FEOD = [sys.executable, "-m", "feod_ros"]


@pytest.fixture
def bag(tmp_path):
    save_as_bag(scene(1.5, scale=2), tmp_path / "square.mcap")
    return tmp_path / "square.mcap"


def test_a_looped_recording_drives_the_node_and_the_doctor_sees_both(start, bag, cleanup):
    node = start(use_sim_time=True)
    namespace = node.client.get_namespace()
    player = subprocess.Popen([*FEOD, "play", bag, "--loop", "--clock", "--ros-args", "-r", f"__ns:={namespace}"])
    cleanup.callback(player.kill)
    node.sees("car")
    until(lambda: (np.diff([stamp_us(tick) for tick in node.detections[:]]) < -1_000_000).any(), "the loop")
    node.sees("car")

    report = subprocess.run([*FEOD, "doctor", "--seconds", "2"], capture_output=True, text=True).stdout
    assert re.search(f"ok +events:={namespace}/events is event_camera_msgs", report)
    assert re.search(f"ok +image:={namespace}/image", report)
    assert f"{node.name} says" in report
    assert "the weights load" in report
    player.send_signal(signal.SIGINT)
    assert player.wait(30) == 0


def test_a_demo_that_is_killed_takes_its_node_with_it(ros, bag, tmp_path):
    command = [*FEOD, "demo", bag, "--out", tmp_path / "demo.mp4", "--model", "hyper_feod", "--backend", "torch"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as demo:
        next(line for line in demo.stderr if "waiting for the node" in line)
        demo.kill()
        demo.communicate(timeout=60)  # The pipe stays open for as long as the node lives.


def test_the_demo_runs_the_real_network_over_dds_and_records_it(ros, bag, tmp_path):
    out = tmp_path / "demo.mp4"
    report = subprocess.check_output([*FEOD, "demo", bag, "--out", out, "--backend", "torch"], text=True, timeout=300)
    assert int(re.search(r"rate: +(\d+) Hz", report)[1]) > 0
    assert "latency: p50" in report
    with av.open(out) as video:
        assert max(frame.to_ndarray(format="rgb24").max() for frame in video.decode(video=0)) > 200
