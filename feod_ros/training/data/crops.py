"""Samples cut at random from a few labelled frames and their recorded events."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from feod_ros.errors import FeodError
from feod_ros.models.boxes import area
from feod_ros.size import Size
from feod_ros.training.data.mosaic_tile import LEAST_VISIBLE, log_uniform
from feod_ros.training.data.samples import PADDING, Sample

ZOOMS = 0.7, 1.4
CLOSE_UP_ZOOMS, CLOSE_UP_SHARE = (1.4, 4.0), 0.25
"""A few frames seldom show anything near, and the network would forget what near objects look like."""
AIMED_SHARE = 0.75


class CroppedSamples:
    """A crop round an object teaches about as much as its whole frame, at a fraction of the cost."""

    def __init__(self, samples: Sequence[Sample], size: Size, event_stride: int, name: str = "") -> None:
        self._samples, self._size, self._stride = samples, np.array(size), event_stride
        self.instants = len(samples)
        self.names = [name]
        rows = [(i, row, int(one.classes[row])) for i, one in enumerate(samples) for row in np.flatnonzero(one.real)]
        if not rows:
            raise FeodError("the frames to train on have no labelled objects")
        self._objects = np.array(rows)
        # Objects of rare classes are aimed at more often.
        self._cdf = (np.bincount(self._objects[:, 2])[self._objects[:, 2]] ** -0.5).cumsum()

    def stream(self, rng: np.random.Generator, first_lane: int, lanes: int) -> Iterator[Sample]:
        while True:
            if rng.random() < AIMED_SHARE:
                index, row, _ = self._objects[self._cdf.searchsorted(rng.random() * self._cdf[-1])]
                aim = self._samples[index].boxes[row].view(2, 2).mean(0).numpy()
            else:
                index, aim = rng.integers(self.instants), rng.random(2)
            yield self._crop(self._samples[index], aim, rng)

    def _crop(self, sample: Sample, aim: np.ndarray, rng: np.random.Generator) -> Sample:
        """The crop is chosen in the window's cells, so that frames and events stay lined up."""
        stride, grid = self._stride, np.array(sample.window.shape[:0:-1])
        zoom = log_uniform(rng, *(CLOSE_UP_ZOOMS if rng.random() < CLOSE_UP_SHARE else ZOOMS))
        sides = self._size / stride / zoom * rng.uniform(0.9, 1.1, 2)
        sides = np.maximum(sides / max(1, (sides / grid).max()), 1).astype(int)
        corner = (aim * grid - sides * rng.uniform(0.2, 0.8, 2)).clip(0, grid - sides).astype(int)

        def cut(maps: Tensor, scale: int) -> Tensor:
            (left, top), (right, bottom) = scale * corner, scale * (corner + sides)
            size = (self._size[::-1] // stride * scale).tolist()
            return functional.interpolate(maps[None, :, top:bottom, left:right], size, mode="bilinear")[0]

        frame, stale = (
            cut(one.permute(2, 0, 1), stride).permute(1, 2, 0) for one in (sample.frame, sample.stale_frame)
        )
        whole = torch.from_numpy((sample.boxes.numpy().reshape(-1, 2) * grid - corner) / sides).float().view(-1, 4)
        boxes = whole.clamp(0, 1)
        visible = area(boxes) / area(whole).clamp(min=1e-12)
        return sample._replace(
            frame=frame,
            stale_frame=stale,
            window=cut(sample.window.float(), 1).half(),
            boxes=boxes,
            classes=sample.classes.masked_fill(visible == 0, PADDING),
            ignore=(sample.ignore | (visible < LEAST_VISIBLE)) & (visible > 0),
            continues=torch.tensor(False),
        )
