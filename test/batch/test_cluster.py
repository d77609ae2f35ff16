"""Two real Ray nodes on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from drives import contents, wait_until

from feod_ros.cache import cache_folder
from feod_ros.cli import main

pytest.importorskip("ray")

LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
"""Or Ray looks for its own address by the route to a public one."""


@pytest.fixture
def cluster():
    """The process that holds the nodes, and the environment to join them in."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Short, for the paths of sockets.
        # With its usage reports off, a head would still ask for cloud metadata, and report that they are off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "off", "HOME": home}
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        paths = {"RAY_TMPDIR": home, "XDG_CACHE_HOME": str(cache_folder().parent)}
        environment = os.environ | LOOPBACK_ONLY | quiet | token | paths | {"PYTHONPATH": os.pathsep.join(sys.path)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-m", "ray_nodes"], env=environment, **pipes) as nodes:
            yield nodes, environment


@pytest.mark.slow
def test_a_cluster_that_loses_a_node_halfway_gives_the_bytes_of_one_machine(cluster, clips, tmp_path):
    nodes, environment = cluster
    address = nodes.stdout.readline().strip()
    clips(8)
    (tmp_path / "drives/junk.mcap").write_text("not a bag")
    words = ["detect", str(tmp_path / "drives"), "--format", "jsonl,mcap,mp4", "--choose", "5"]
    words += ["--model", "hyper_feod", "--out-dir"]
    out = tmp_path / "cluster"
    command = [sys.executable, "-m", "feod_ros", *words, out, "--cluster", address]

    def both_are_halfway():
        with suppress(OSError):
            return len(list(out.glob("*.jsonl"))) >= 2 and len(list(out.glob(".feod/.feod-partial-*/tmp*"))) == 2

    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as batch:
        try:
            wait_until(lambda: both_are_halfway() or batch.poll() is not None, "both nodes to be at work", 600)
            assert batch.poll() is None, batch.stderr.read()
            print(file=nodes.stdin, flush=True)
            assert nodes.stdout.readline() == "killed\n"
            log = batch.communicate(timeout=600)[1]
        finally:
            batch.kill()
    assert "8 done, 0 done before, 1 failed" in log
    assert main([*words, str(tmp_path / "machine")]) == batch.returncode == 1
    assert b'"score"' in (out / "to_label.json").read_bytes()
    assert contents(out) == contents(tmp_path / "machine")


@pytest.mark.parametrize("address", ["local", "", "127.0.0.1:{port}"])
def test_an_address_with_no_cluster_is_refused_at_once_and_starts_none(tmp_path, capsys, address):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = address.format(port=closed.getsockname()[1])
        assert main(["detect", "a.mcap", "--out-dir", str(tmp_path), "--cluster", address]) == 1
    assert "cannot join the Ray cluster" in capsys.readouterr().err
