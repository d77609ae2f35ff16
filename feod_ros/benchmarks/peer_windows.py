"""The usual ways to build an event window, each into an array that is kept from one window to the next."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from feod_ros.events.representations import Representation

WINDOW = Representation("temporal_bins", 5, 50_000)


def peer_columns(events: Any) -> list[NDArray]:
    """Once for each event, not for each window, and in the narrowest types that the peers compute with."""
    return [*(each.astype(np.int32) for each in (events.t, events.x, events.y)), events.p * np.float32(2) - 1]


def _put(columns: list[NDArray], end_us: int, out: NDArray) -> NDArray:
    t, x, y, sign = map(torch.from_numpy, columns)
    bins = ((t - (end_us - WINDOW.window_us + 0.5)) * (WINDOW.bins / WINDOW.window_us)).int()
    places = ((bins * out.shape[1] + y) * out.shape[2] + x).long()
    torch.from_numpy(out).zero_().put_(places, sign, accumulate=True)
    return out


def _add_at(columns: list[NDArray], end_us: int, out: NDArray) -> NDArray:
    t, x, y, sign = columns
    bins = (t - (end_us - WINDOW.window_us + 1)) // (WINDOW.window_us // WINDOW.bins)
    out.fill(0)
    np.add.at(out.reshape(-1), (bins * out.shape[1] + y) * out.shape[2] + x, sign)
    return out


PEER_WINDOWS = {"torch put_": _put, "NumPy add.at": _add_at}
