"""How objects are labelled, in pictures and in 3D: captions, and places that do not overlap."""

import numpy as np
from numpy.typing import NDArray

from feod_ros.ground.sizes import usual_size

Colour = tuple[int, int, int]
COLLISION: Colour = (255, 70, 70)


def rgba(colour: Colour, brightness: float = 1.0, alpha: float = 1.0) -> tuple[float, float, float, float]:
    red, green, blue = (brightness * value / 255 for value in colour)
    return red, green, blue, alpha


def id_suffix(track_id: int) -> str:
    return "" if track_id < 0 else f"#{track_id}"


def is_vulnerable(class_name: str) -> bool:
    """People and what they ride. Their labels are placed first, and no other label may cover them."""
    return 0 < usual_size(class_name).width < 1


def label_order(names: list[str], distances: NDArray) -> list[int]:
    return sorted(range(len(names)), key=lambda row: (not is_vulnerable(names[row]), distances[row]))


class Layout:
    """Rectangles as left, top, right, bottom."""

    def __init__(self) -> None:
        self._taken = np.empty((0, 4))

    def reserve(self, rectangles: NDArray) -> None:
        self._taken = np.vstack([self._taken, rectangles])

    def place(self, candidates: NDArray) -> int | None:
        """Take the first of the candidates that is free."""
        one, other = candidates[:, None], self._taken[None]
        overlaps = ((one[..., :2] < other[..., 2:]) & (other[..., :2] < one[..., 2:])).all(axis=-1).any(axis=-1)
        if overlaps.all():
            return None
        index = int(overlaps.argmin())
        self.reserve(candidates[index])
        return index
