"""Samples kept in a temporary file, so that memory does not grow with their number."""

import tempfile
from collections.abc import Iterable

import numpy as np
import torch

from feod_ros.training.data.samples import Sample

_LARGE = ("window", "frame", "stale_frame")


def stored(samples: Iterable[Sample]) -> list[Sample]:
    hollow = []
    with tempfile.TemporaryFile() as file:
        for sample in samples:
            file.writelines(getattr(sample, name).contiguous().numpy().data for name in _LARGE)
            hollow.append(sample._replace(**{name: getattr(sample, name).to("meta") for name in _LARGE}))
        if not hollow:
            return []
        file.flush()
        everything = torch.from_numpy(np.memmap(file, np.uint8, "c"))
    parts = iter(everything.split([getattr(sample, name).nbytes for sample in hollow for name in _LARGE]))

    def filled(like: torch.Tensor) -> torch.Tensor:
        return next(parts).view(like.dtype).view(like.shape)

    return [sample._replace(**{name: filled(getattr(sample, name)) for name in _LARGE}) for sample in hollow]
