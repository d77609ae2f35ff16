"""The `feod` command. Each subcommand is a module here with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import importlib
import logging
import signal
import sys
from collections.abc import Sequence

from feod_ros import __version__
from feod_ros.errors import FeodError, one_line
from feod_ros.logs import logging_to

COMMANDS = {
    "node": "run the detector node",
    "info": "describe a recording",
    "detect": "detect and track objects in one recording or many",
    "play": "publish a recording on ROS topics",
    "demo": "play a recording into the node and record its detections",
    "simulate": "turn a video into frames and events",
    "calibrate": "find how the two cameras line up",
    "train": "train a model",
    "eval": "score a model on labelled data",
    "adapt": "fit a model to your event sensor, without labels",
    "export": "write a model as ONNX",
    "bench": "measure speed beside peers",
    "doctor": "check the install and the live topics",
}
EXTRAS = {"train": "train", "adapt": "train", "eval": "eval", "export": "export"}
PACKAGE_EXTRAS = {"h5py": "eval", "hdf5plugin": "eval", "ray": "cluster"}
"""For what an input or a flag needs, whatever the command: a DSEC sequence, or `--cluster`."""
RUN_UNTIL_STOPPED = ("node", "play")


def _how_to_install(module: str, command: str) -> str:
    package = module.split(".")[0]
    if module == "feod_ros.msg":
        return "build feod_ros with `colcon build` and source the workspace"
    if package in ("rclpy", "message_filters") or package.endswith(("_msgs", "_interfaces")):
        return f"source ROS 2 with its {package} package, or run this through scripts/env"
    name = PACKAGE_EXTRAS.get(package) or EXTRAS.get(command)
    extra = f"[{name}]" if name else ""
    return f'run `pip install ".{extra}"` in the feod_ros folder'


def _run(words: list[str]) -> int:
    ros_start = words.index("--ros-args") if "--ros-args" in words else len(words)
    parser = argparse.ArgumentParser(prog="feod", description="Frame and event object detection.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported: torch alone takes seconds.
        if words[:1] == [name]:
            command = importlib.import_module(f"feod_ros.cli.{name}")
            command.add_arguments(subparser)
    arguments = parser.parse_args(words[:ros_start], argparse.Namespace(ros_args=words[ros_start:]))
    return command.run(arguments) or 0


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # As an exception, so that half-written files are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    to_stderr = logging.StreamHandler()
    to_stderr.setFormatter(logging.Formatter("feod: %(message)s"))
    try:
        with logging_to(to_stderr):
            return _run(words)
    except KeyboardInterrupt:
        return 0 if words[0] in RUN_UNTIL_STOPPED else 128 + signal.SIGINT
    except ModuleNotFoundError as error:
        cause = f"{error}: {_how_to_install(error.name or '', words[0])}"
    except (FeodError, OSError) as error:
        cause = one_line(error)
    print(f"feod: {cause}", file=sys.stderr)
    return 1
