"""What every reader offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feod_ros.events.codecs import Counters
from feod_ros.inputs import Input
from feod_ros.size import Size

if TYPE_CHECKING:
    from feod_ros.rig.pairing import Pair


class Stream(NamedTuple):
    kind: Literal["events", "frames", "camera_info", "detections"]
    name: str
    encoding: str


class UnusedTopic(NamedTuple):
    name: str
    type_name: str
    reason: str


class BagMessage(NamedTuple):
    topic: str
    arrival_us: int
    message: Any
    """With rclpy's field names."""


class Recording(ABC):
    """Yields its inputs in the order of their arrival, in constant memory. It can be read any number of times."""

    path: Path
    streams: list[Stream]
    """Those that are read. A packet's encoding is known once reading has begun."""
    unused: Sequence[UnusedTopic] = ()
    """A bag's camera topics that are not read."""
    progress: float = 0.0
    """How far the present pass has come, from 0 to 1."""
    counters: Counters | None = None
    """What the present pass's decoder has seen, for formats that need one."""

    @abstractmethod
    def __iter__(self) -> Iterator[Input]: ...

    def topics(self, type_name: str) -> list[str]:
        """A bag's topics of this type. Other recordings have none."""
        return []

    def messages(self, type_name: str, topic: str | None = None) -> Iterator[BagMessage]:
        """A bag's messages of a standard type, on one topic or on all, in a pass of their own."""
        return iter(())


@dataclass(frozen=True)
class Labels:
    """The objects at one instant, on the frames' clock."""

    t_us: int
    boxes: NDArray[np.float32]
    """(N, 4): left, top, right, bottom, in the pixels of the recording's frames."""
    classes: NDArray[np.int64]
    """Indices into the recording's `class_names`; -1 for a region to ignore whatever the class."""
    track_ids: NDArray[np.int64]
    """-1 for none."""
    ignore: NDArray[np.bool_]
    """Boxes that count neither as a miss nor, when found, as a false alarm."""


class LabelledRecording(Recording):
    """In a dataset, frames and events show the same view on the same clock. A user's own recording has a rig."""

    name: str
    scenario: str
    class_names: tuple[str, ...]
    """The classes that it labels. Objects of other classes may be in view, unlabelled."""
    size: Size
    """Of its frames, and so of its labels."""
    clock: str = "sensor"
    """As the setting of that name."""

    @abstractmethod
    def labels(self) -> list[Labels]:
        """One entry for each labelled instant, in time order, including those with no objects."""

    def pairs(self, labelled: Sequence[Labels], window_us: int, history_us: int) -> Iterator[tuple[Labels, Pair]]:
        """What the cameras saw at some of the instants of `labels()`."""
        from feod_ros.rig.pairing import Pairer  # Merely reading a recording needs no OpenCV.

        pairer = Pairer(window_us, history_us=history_us, instants_us=[labels.t_us for labels in labelled])
        return zip(labelled, pairer.over(self, self.clock), strict=False)
