"""The real node with the square detector, so that it starts fast. The file FAULT_FILE can make it misbehave."""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

from square_scene import CLASS_NAMES, SquareDetector

from feod_ros.backends.child import in_background
from feod_ros.cli import main
from feod_ros.pipeline.kernels import compile_aside
from feod_ros.ros import node


class FaultyDetector(SquareDetector):
    def detect(self, events, t_us):
        fault = Path(os.environ["FAULT_FILE"])
        while fault.read_text() == "hang":
            time.sleep(0.01)
        if fault.read_text() == "throw":
            raise RuntimeError("out of memory")
        if fault.read_text() == "slow":
            time.sleep(0.3)
        found = super().detect(events, t_us)
        self.calls.clear()
        return replace(found, boxes=found.boxes * float("nan")) if fault.read_text() == "nan" else found


def compiling_until_told(*warm_ups, **options):
    def wait():
        while Path(os.environ["FAULT_FILE"]).read_text() != "compiled":
            time.sleep(0.01)

    compile_aside(*warm_ups).result()
    return in_background(wait if options else lambda: None)


if os.environ.get("SLOW_TRACKER"):
    node.compile_aside = compiling_until_told
node.load_model = lambda settings, live: (FaultyDetector, CLASS_NAMES)
sys.exit(main(["node", *sys.argv[1:]]))
