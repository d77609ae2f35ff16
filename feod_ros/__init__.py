"""Frame and event object detection for ROS 2."""

from pkgutil import extend_path
from typing import Any

from feod_ros.errors import FeodError

__all__ = ["FeodError", "detect", "detect_all"]

# The generated `feod_ros.msg` lives in the colcon install space, which a source checkout would otherwise hide.
__path__ = extend_path(__path__, __name__)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # On first use, so that `feod --help` and users of the messages need not wait for numba.
    if name in ("detect", "detect_all"):
        from feod_ros import api

        return getattr(api, name)
    raise AttributeError(f"module 'feod_ros' has no attribute {name!r}")
