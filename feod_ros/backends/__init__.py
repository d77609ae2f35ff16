"""Loading a network and running it on the fastest runtime that is present. Importing this does not import torch."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from feod_ros.models.registry import shipped_weights
from feod_ros.size import Size

if TYPE_CHECKING:
    from feod_ros.backends.detector import Detector
    from feod_ros.backends.lazy_network import LazyNetwork
    from feod_ros.models.base import Network

BACKENDS = ("auto", "torch", "openvino", "openvino_int8", "cuda", "tensorrt", "tensorrt_int8")


def find_network(model: str | None, weights: Path | None = None, detr_folder: Path | None = None) -> LazyNetwork:
    """The network in `weights`, whichever model that is, or else `model` with its shipped weights.

    The files are checked now, but loaded only if a back end has nothing compiled for them.
    """
    from feod_ros.backends.lazy_network import LazyNetwork

    return LazyNetwork.stored(weights or shipped_weights(model or ""), detr_folder)


def load_network(model: str | None, weights: Path | None = None, detr_folder: Path | None = None) -> Network:
    """The same network as `find_network`, as a PyTorch module."""
    from feod_ros.models.checkpoint import load_checkpoint

    return load_checkpoint(weights or shipped_weights(model or ""), detr_folder)


def open_detector(
    network: Network | LazyNetwork, view: Size, backend: str = "auto", threads: int | None = None, *, live: bool = False
) -> Detector:
    """`threads` is for the CPU back ends; by default they leave a core free where there are more than two.

    A compiler is waited for, unless `live`: then PyTorch detects until it has finished.
    """
    from feod_ros.backends.choice import open_backend
    from feod_ros.backends.lazy_network import LazyNetwork

    return open_backend(
        network if isinstance(network, LazyNetwork) else LazyNetwork.of(network), view, backend, threads, live=live
    )
